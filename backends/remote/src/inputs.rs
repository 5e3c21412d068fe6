//! What to send: from our server's description, the protocol's metadata, or the host's word.

use std::fmt;

use anyhow::{Context, Result, ensure};
use rldb_abi::{Cause, DataType, TensorInfo};
use rldb_tensor::Tensor;
use rldb_wire::Protocol;
use rldb_wire::client::Greeting;
use rldb_wire::limits::{ARRAYS, AXES};
use rldb_wire::oip::{self, TensorMetadata};
use serde_json::Value;

use crate::open_axes::settle;
use crate::options::{Observed, Options, type_named};

const OBSERVATION: &str = "observation";
/// Parsed JSON takes up to 32 times the room of its text.
const MOST_DESCRIPTION_BYTES: usize = 8 << 20;

pub struct Input {
    pub info: TensorInfo,
    pub keys: Vec<String>,
    /// It may lack the batch axis that the host sees.
    pub sent_shape: Vec<usize>,
    is_mask: bool,
}

#[derive(Default)]
pub struct Layout {
    pub inputs: Vec<Input>,
    pub texts: Vec<(Vec<String>, String)>,
    /// Known only where every input has a batch axis.
    pub batch_size: Option<usize>,
    pub state_is_on_server: bool,
    /// From our own server.
    pub description: Option<Value>,
    /// The server describes nothing, and the layout is the host's.
    pub is_assumed: bool,
    pub sends_batch_axis: bool,
}

impl Input {
    fn named(name: &str, data_type: DataType, shape: Vec<usize>) -> Input {
        let info = TensorInfo { name: name.to_owned(), data_type, shape: shape.clone() };
        Input { info, keys: vec![name.to_owned()], sent_shape: shape, is_mask: false }
    }

    pub fn blank(&self) -> Result<Tensor> {
        Tensor::filled(self.info.data_type, &self.info.shape, f64::from(u8::from(self.is_mask)))
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "'{}' as {} {:?}", self.keys.join(":"), self.info.data_type, self.sent_shape)
    }
}

impl Layout {
    pub fn new(
        greeting: &Greeting,
        protocol: Protocol,
        options: &Options,
        batch_size: usize,
    ) -> Result<Layout> {
        let mut layout = match (&greeting.description, &greeting.inputs[..]) {
            (Some(text), _) => Layout::described(text, options, batch_size)?,
            (None, []) => Layout::assumed(protocol, options, batch_size)?,
            (None, declared) => Layout::declared(declared, options, batch_size)?,
        };
        ensure!(
            layout.is_assumed || !options.gives_layout(),
            "the server describes its inputs, so drop the options key, dtype and batch_axis"
        );
        layout.texts = options.texts.iter().map(|(key, text)| (keys(key), text.clone())).collect();
        if !layout.is_assumed {
            layout.check_size(options.client.max_bytes.saturating_mul(batch_size))?;
        }
        Ok(layout)
    }

    /// Loading makes every input, on the server's word alone.
    fn check_size(&self, most_bytes: usize) -> Result<()> {
        let infos = || self.inputs.iter().map(|input| &input.info);
        ensure!(
            infos().len() <= ARRAYS && infos().all(|info| info.shape.len() <= AXES),
            "it describes over {ARRAYS} inputs, or one with over {AXES} axes"
        );
        let bytes = infos().map(TensorInfo::size_bytes).fold(0, usize::saturating_add);
        ensure!(
            bytes <= most_bytes,
            "it describes inputs of {} MB; if that is right, raise the option max_message_mb",
            bytes >> 20
        );
        Ok(())
    }

    fn described(text: &str, options: &Options, asked: usize) -> Result<Layout> {
        ensure!(text.len() <= MOST_DESCRIPTION_BYTES, "its description is over the limit of 8 MB");
        let mut description: Value = serde_json::from_str(text).context("its description")?;
        let is_dynamic = description["batch"] == "dynamic";
        let listed = description.get_mut("inputs").and_then(Value::as_array_mut);
        let listed = listed.context("its description lists no inputs")?;
        let is_state = |input: &Value| input["role"] == "state" || input["role"] == "episode_start";
        let mut layout = Layout {
            state_is_on_server: options.state_is_on_server == Some(true)
                && listed.iter().any(is_state),
            ..Layout::default()
        };
        if layout.state_is_on_server {
            // The host would take the rows of one episode to be independent.
            ensure!(
                asked == 1,
                Cause::BatchSize
                    .with("state=server takes one observation at a time; use a batch of 1")
            );
            listed.retain(|input| !is_state(input));
        }
        for input in listed {
            let mut read = || {
                let lengths = input["shape"].as_array()?.iter();
                let length = |length: &Value| length.as_u64().map_or(asked, |n| n as usize);
                let shape: Vec<usize> = lengths.map(length).collect();
                if let Some(axis) = input["batch_axis"].as_u64() {
                    layout.batch_size = Some(*shape.get(axis as usize)?);
                }
                let data_type = type_named(input["dtype"].as_str()?).ok()?;
                let named = Input::named(input["name"].as_str()?, data_type, shape);
                Some(Input { is_mask: input["role"] == "mask", ..named })
            };
            let input = read().context("its description is damaged")?;
            layout.inputs.push(input);
        }
        let only = layout.batch_size.unwrap_or(1);
        ensure!(is_dynamic || asked == 1 || asked == only, "it takes only batches of {only}");
        Ok(Layout { description: Some(description), ..layout })
    }

    fn declared(declared: &[TensorMetadata], options: &Options, asked: usize) -> Result<Layout> {
        let (mut inputs, mut is_batched) = (Vec::new(), true);
        let takes_bare = |input: &TensorMetadata| input.shape.iter().skip(1).any(|&n| n < 0);
        let bare = declared.iter().find(|input| takes_bare(input));
        for input in declared {
            let observed = options.observed.get(&input.name);
            let observed = observed.or(options.observed.get("").filter(|_| bare == Some(input)));
            let (shape, has_batch_axis) = settle(input, observed, asked)?;
            is_batched &= has_batch_axis;
            let data_type = oip::type_named(&input.datatype);
            let data_type = data_type.with_context(|| format!("input '{}'", input.name))?;
            inputs.push(Input::named(&input.name, data_type, shape));
        }
        Ok(Layout {
            inputs,
            batch_size: is_batched.then_some(asked),
            state_is_on_server: options.state_is_on_server == Some(true),
            ..Layout::default()
        })
    }

    fn assumed(protocol: Protocol, options: &Options, batch_size: usize) -> Result<Layout> {
        ensure!(
            !options.observed.is_empty(),
            Cause::ObservationShape.with(
                "the server describes no tensors; give observations, an environment, or the shape \
                 of an observation or of each of its keys"
            )
        );
        for name in options.keys.keys().chain(options.data_types.keys()) {
            ensure!(
                options.observed.contains_key(name),
                "the option key or dtype is for the input '{name}', and the inputs are {:?}",
                options.observed.keys().collect::<Vec<_>>()
            );
        }
        let sends_batch_axis = options.has_batch_axis.unwrap_or(protocol != Protocol::WebSocket);
        ensure!(
            sends_batch_axis || batch_size == 1,
            "it is sent one observation at a time; if it takes batches, set the option \
             batch_axis=yes"
        );
        let input = |(name, observed): (&String, &Observed)| {
            let own_type = observed.data_type.filter(|own| !own.is_float());
            let data_type = options.data_types.get(name).copied().or(own_type);
            let shown = if name.is_empty() { OBSERVATION } else { name };
            let shape = [&[batch_size], &observed.row[..]].concat();
            let mut input = Input::named(shown, data_type.unwrap_or(DataType::F32), shape);
            input.keys = options.keys.get(name).map_or(input.keys, |key| keys(key));
            input.sent_shape.drain(..usize::from(!sends_batch_axis));
            input
        };
        Ok(Layout {
            inputs: options.observed.iter().map(input).collect(),
            batch_size: Some(batch_size),
            state_is_on_server: options.state_is_on_server.unwrap_or(protocol != Protocol::Grpc),
            is_assumed: true,
            sends_batch_axis,
            ..Layout::default()
        })
    }

    pub fn settings(&self) -> Vec<(String, String)> {
        let text =
            |pointer| Some(self.description.as_ref()?.pointer(pointer)?.as_str()?.to_owned());
        let sent = self.inputs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let shares_state = self.state_is_on_server && self.batch_size > Some(1);
        let warning =
            "if the server keeps state, a batch of one episode's steps gets wrong actions";
        let all = [
            ("state", Some(if self.state_is_on_server { "server" } else { "client" }.to_owned())),
            ("batch_size", self.batch_size.map(|size| size.to_string())),
            ("description", self.description.as_ref().map(Value::to_string)),
            ("server_backend", text("/backend/name")),
            ("server_model_sha256", text("/model/sha256")),
            ("sent", self.is_assumed.then_some(sent)),
            ("warning", shares_state.then(|| warning.to_owned())),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

fn keys(joined: &str) -> Vec<String> {
    joined.split(':').map(String::from).collect()
}
