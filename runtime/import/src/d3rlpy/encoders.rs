//! d3rlpy's encoders. Their layers are numbered in sequence, those without weights included.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{Config, Policy};
use crate::net::{Activation, Flow};

/// PyTorch's default, which d3rlpy keeps.
const NORM_EPSILON: f64 = 1e-5;
const DEFAULT_STRIDES: [usize; 3] = [4, 2, 1];
const DEFAULT_HIDDEN_LAYERS: usize = 2;

/// A place in an `nn.Sequential`.
struct Cursor {
    module: String,
    index: usize,
}

impl Cursor {
    fn new(module: &str, sequence: &str) -> Cursor {
        Cursor { module: format!("{module}.{sequence}"), index: 0 }
    }

    fn next(&mut self) -> String {
        self.index += 1;
        format!("{}.{}", self.module, self.index - 1)
    }
}

impl Policy<'_> {
    pub fn encode(&mut self, module: &str, factory: Config<'_>, input: &Flow) -> Result<Flow> {
        let module = format!("{module}._encoder");
        let has_convolutions = self.weights.has_under(&format!("{module}._cnn_layers"));
        let features = match factory.kind() {
            "pixel" | "default" if has_convolutions => self.pixel_encoder(&module, factory, input),
            "vector" | "default" => self.vector_encoder(&module, factory, input),
            "simba" => self.simba_encoder(&module, factory, input),
            other => bail!("its encoder '{other}' is custom code; use d3rlpy's own export"),
        }?;
        let unused = self.weights.first_unused(|name| {
            !name.starts_with(&module) || name.ends_with("num_batches_tracked")
        });
        match unused {
            Some(name) => bail!(
                "its weights '{name}' belong to no layer that it describes; use d3rlpy's own export"
            ),
            None => Ok(features),
        }
    }

    fn vector_encoder(&mut self, module: &str, factory: Config<'_>, input: &Flow) -> Result<Flow> {
        let count = factory.get("hidden_units").as_array().map_or(DEFAULT_HIDDEN_LAYERS, Vec::len);
        let (mut flow, mut cursor) = (input.clone(), Cursor::new(module, "_layers"));
        for layer in 1..=count {
            flow = self.net.dense(&flow, &self.weights.linear(&cursor.next())?)?;
            flow = self.after_layer(flow, factory, &mut cursor, layer == count)?;
        }
        Ok(flow)
    }

    fn pixel_encoder(&mut self, module: &str, factory: Config<'_>, input: &Flow) -> Result<Flow> {
        let stride = |filter: &Value| filter[2].as_u64().map(|stride| stride as usize);
        let strides = factory
            .get("filters")
            .as_array()
            .map_or(Some(DEFAULT_STRIDES.to_vec()), |all| all.iter().map(stride).collect());
        let (mut flow, mut cursor) = (input.clone(), Cursor::new(module, "_cnn_layers"));
        for stride in strides.context("its filters are damaged; save it again")? {
            flow = self.net.convolution(&flow, &self.weights.linear(&cursor.next())?, stride)?;
            flow = self.after_layer(flow, factory, &mut cursor, false)?;
        }
        let mut cursor = Cursor::new(module, "_last_layers");
        flow = self.net.dense(&flow, &self.weights.linear(&cursor.next())?)?;
        self.after_layer(flow, factory, &mut cursor, true)
    }

    /// Activation, batch norm, layer norm and dropout, each if it is set, in that order.
    fn after_layer(
        &mut self,
        mut flow: Flow,
        factory: Config<'_>,
        cursor: &mut Cursor,
        is_last: bool,
    ) -> Result<Flow> {
        let is_set = |key| factory.get(key) == true;
        if !(is_last && is_set("exclude_last_activation")) {
            let last = factory.get("last_activation").as_str().filter(|_| is_last);
            flow = self.net.activate(
                &flow,
                &activation(last.or(factory.get("activation").as_str()).unwrap_or("relu"))?,
            )?;
            cursor.next();
        }
        if is_set("use_batch_norm") {
            let layer = cursor.next();
            let [mean, variance, scale, bias] = ["running_mean", "running_var", "weight", "bias"]
                .map(|name| self.weights.take(&format!("{layer}.{name}")));
            flow = self.net.batch_norm(&flow, &[mean?, variance?, scale?, bias?], NORM_EPSILON)?;
        }
        if is_set("use_layer_norm") {
            flow = self.layer_norm(&flow, &cursor.next())?;
        }
        if !factory.get("dropout_rate").is_null() {
            cursor.next();
        }
        Ok(flow)
    }

    fn layer_norm(&mut self, flow: &Flow, layer: &str) -> Result<Flow> {
        let (scale, bias) = (
            self.weights.take(&format!("{layer}.weight"))?,
            self.weights.take(&format!("{layer}.bias"))?,
        );
        self.net.layer_norm(flow, &scale, &bias, NORM_EPSILON)
    }

    /// Lee et al. (2024): residual blocks between a dense layer and a layer norm.
    fn simba_encoder(&mut self, module: &str, factory: Config<'_>, input: &Flow) -> Result<Flow> {
        let mut cursor = Cursor::new(module, "_layers");
        let mut flow = self.net.dense(input, &self.weights.linear(&cursor.next())?)?;
        for _ in 0..factory.number("n_blocks")? as usize {
            let block = format!("{}._layers", cursor.next());
            let mut branch = self.layer_norm(&flow, &format!("{block}.0"))?;
            branch = self.net.dense(&branch, &self.weights.linear(&format!("{block}.1"))?)?;
            branch = self.net.activate(&branch, &Activation::RELU)?;
            branch = self.net.dense(&branch, &self.weights.linear(&format!("{block}.3"))?)?;
            flow = self.net.combine("Add", &flow, &branch)?;
        }
        self.layer_norm(&flow, &cursor.next())
    }
}

fn activation(name: &str) -> Result<Activation> {
    Ok(match name {
        "relu" => Activation::RELU,
        "tanh" => Activation::TANH,
        "gelu" => Activation::Gelu { by_tanh: false },
        "swish" => Activation::Silu,
        "geglu" => Activation::Geglu,
        "none" => Activation::Identity,
        other => bail!("its activation '{other}' is not one of d3rlpy's; use d3rlpy's own export"),
    })
}
