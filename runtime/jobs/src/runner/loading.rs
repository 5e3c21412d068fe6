//! Loads a model in a worker, and gives roles to the tensors that its backend describes.

use anyhow::{Context, Result, bail};
use rldb_abi::TensorInfo;
use rldb_onnx::Port;
use rldb_onnx::signature::{InputRole, OutputRole, Signature};
use rldb_record::Backend;

use super::OUT_OF_TURN;
use crate::label::Label;
use crate::model_file::{ModelFile, Plan, Prepared};
use crate::open_backend::{Delivery, OpenBackend};
use crate::output::Console;
use crate::rows::output_batch_axis;
use crate::worker::protocol::{Described, Reply, Request};

pub struct LoadOn<'a> {
    pub model: &'a ModelFile,
    pub prepared: &'a Prepared,
    pub options: &'a [(String, String)],
    pub threads: usize,
    pub profile: bool,
}

pub struct Loaded {
    pub signature: Signature,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub batch_size: usize,
    pub ns: u64,
    pub warnings: Vec<String>,
}

impl LoadOn<'_> {
    pub fn send(&self, backend: &mut OpenBackend, console: &mut Console) -> Result<Loaded> {
        let mut options = self.options.to_vec();
        self.model.label().map(|label| label.add_device(&mut options)).transpose()?;
        self.model.add_observed(&backend.abilities.option_keys, &mut options);
        let request = Request::Load {
            location: self.model.id.path.clone(),
            batch_size: self.prepared.batch_size.unwrap_or(1),
            threads: self.threads,
            options: options.clone(),
            profile: self.profile,
        };
        let graph = self.prepared.graph.as_ref().zip(self.prepared.encoded.as_deref());
        let graph = graph.map(|(graph, encoded)| Delivery { graph, encoded, pinned: graph });
        let mut warnings = Vec::new();
        let (reply, _) = backend.deliver(&request, &options, graph, &mut warnings, console)?;
        let Reply::Loaded { inputs, outputs, ns, .. } = reply else { bail!(OUT_OF_TURN) };
        self.model.take_description(&mut backend.id)?;
        for (key, value) in self.model.label().into_iter().flat_map(Label::build_settings) {
            backend.id.options.entry(key.to_owned()).or_insert(value.to_owned());
        }
        let infos = |all: Vec<Described>| {
            all.into_iter()
                .map(Described::into_info)
                .collect::<Option<Vec<_>>>()
                .context(OUT_OF_TURN)
        };
        let mut loaded = self.interpret(infos(inputs)?, infos(outputs)?, &backend.id)?;
        let (states, actions) =
            (loaded.signature.state_indices()?, loaded.signature.action_indices()?);
        let starts = loaded.signature.input_indices(&InputRole::EpisodeStart);
        let (reply, _) = backend.worker.ask(&Request::Bind { states, starts, actions }, &[])?;
        let Reply::Done { ns: bind_ns } = reply else { bail!(OUT_OF_TURN) };
        loaded.ns = ns + bind_ns;
        loaded.warnings.extend(warnings);
        Ok(loaded)
    }

    /// Gives roles to the tensors that the backend describes.
    fn interpret(
        &self,
        inputs: Vec<TensorInfo>,
        outputs: Vec<TensorInfo>,
        backend: &Backend,
    ) -> Result<Loaded> {
        let (input_ports, output_ports) = (ports(&inputs), ports(&outputs));
        let graph = self.model.graph().zip(self.prepared.graph.as_ref());
        let agreed = graph.and_then(|(own, prepared)| {
            own.signature.agreed(prepared, &input_ports, &output_ports)
        });
        let (signature, batch_size, warning) = match agreed {
            Some(signature) => (signature, self.prepared.batch_size.unwrap_or(1), None),
            None => {
                let mut signature = self.model.signature_of(&input_ports, &output_ports)?;
                if let Some(size) = backend.options.get("batch_size") {
                    signature.assume_batch(size.parse()?);
                }
                let batch_size =
                    self.prepared.batch_size.or(signature.batch.only_size()).unwrap_or(1);
                self.model.input_shapes(&signature, batch_size, &Plan::default())?;
                let warning = self.prepared.graph.as_ref().map(|_| {
                    format!(
                        "{} describes other tensors, so it may not run this graph",
                        backend.name
                    )
                });
                (signature, batch_size, warning)
            }
        };
        for (output, info) in signature.outputs.iter().zip(&outputs) {
            if output.role != OutputRole::Other {
                output_batch_axis(&signature, &info.name, &info.shape, batch_size)?;
            }
        }
        Ok(Loaded {
            signature,
            inputs,
            outputs,
            batch_size,
            ns: 0,
            warnings: Vec::from_iter(warning),
        })
    }
}

fn ports(tensors: &[TensorInfo]) -> Vec<Port> {
    tensors.iter().map(|info| Port::fixed(&info.name, info.data_type, &info.shape)).collect()
}
