//! The policy network, as `make_policy_network` builds it. Its weights' names tell its form.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, Tensor, all_finite};

use super::saved::thawed;
use crate::archive::Budget;
use crate::net::{Activation, Flow, Linear, Net};
use crate::pickle::Object;

/// A real policy has a few dozen weights and modules, at most four deep.
const MAX_ENTRIES: usize = 1000;
/// Flax's default, which Brax keeps.
const LAYER_NORM_EPSILON: f64 = 1e-6;
const CUSTOM: &str =
    "so it is not one of Brax's own networks; export it to ONNX with your own code";

/// How the last layer's output becomes the action.
#[derive(Clone, Copy, PartialEq)]
pub enum Head {
    /// The first half of the output is the mean, which is squashed.
    TanhNormal,
    /// The mean has a layer of its own, and is not squashed.
    Normal,
    /// ARS has one matrix, and nothing else.
    Linear,
}

pub struct Actor {
    /// Each with the scale and the bias of the layer normalisation that follows its activation.
    pub hidden: Vec<(Linear, Option<[Tensor; 2]>)>,
    /// It gives the mean alone.
    last: Linear,
    pub head: Head,
}

/// The weights that have not been taken yet, by their paths.
struct Weights<'a> {
    left: Vec<(String, Object<'a>)>,
    budget: &'a Budget,
}

impl<'a> Weights<'a> {
    fn list(policy: Object<'a>, budget: &'a Budget) -> Result<Weights<'a>> {
        let (mut left, mut pending, mut count) = (Vec::new(), vec![(String::new(), policy)], 0);
        while let Some((path, object)) = pending.pop() {
            let before = pending.len();
            for (key, inner) in thawed(object).entries().into_iter().flatten() {
                count += 1;
                ensure!(count <= MAX_ENTRIES, "it is over the limit of {MAX_ENTRIES} weights");
                budget.spend(path.len() + key.len())?;
                let slash = if path.is_empty() { "" } else { "/" };
                pending.push((format!("{path}{slash}{key}"), inner));
            }
            if pending.len() == before {
                left.push((path, object));
            }
        }
        Ok(Weights { left, budget })
    }

    fn has(&self, name: &str) -> bool {
        self.left.iter().any(|(path, _)| path == name)
    }

    fn take(&mut self, name: &str) -> Result<Tensor> {
        let at = self.left.iter().position(|(path, _)| path == name);
        let at = at.with_context(|| format!("it lacks the weights '{name}', {CUSTOM}"))?;
        let array = self.left.swap_remove(at).1.array();
        let Some(array) = array.filter(|it| it.data_type().is_float() && !it.is_empty()) else {
            bail!(
                "'{name}' is not an array of 16-, 32- or 64-bit floats; save the policy as \
                 float32, with brax.io.model.save_params"
            );
        };
        self.budget.spend(array.len() * size_of::<f32>())?;
        let array = array.cast(DataType::F32)?;
        ensure!(
            all_finite(DataType::F32, array.bytes()),
            "'{name}' holds NaN or infinity, so its training diverged; use an earlier checkpoint"
        );
        Ok(array)
    }

    /// Flax's kernels have their outputs on the last axis.
    fn matrix(&mut self, name: &str) -> Result<Tensor> {
        let kernel = self.take(name)?;
        ensure!(
            kernel.shape().len() == 2,
            "'{name}' is {:?}, not a matrix; save one policy, without an axis for devices or seeds",
            kernel.shape()
        );
        kernel.transposed(&[1, 0])
    }

    fn dense(&mut self, module: &str) -> Result<Linear> {
        let weight = self.matrix(&format!("{module}/kernel"))?;
        let bias = self.take(&format!("{module}/bias"))?;
        ensure!(bias.shape() == &weight.shape()[..1], "the bias of '{module}' does not fit it");
        Ok(Linear { name: module.to_owned(), weight, bias: Some(bias) })
    }

    /// A deterministic action needs no deviation, but only a known one shows that the layer before
    /// it is the mean.
    fn pass_over_deviation(&mut self, mean: &Linear) -> Result<()> {
        let fits = if self.has("params/Dense_1/kernel") {
            self.dense("params/Dense_1")?.weight.shape() == mean.weight.shape()
        } else {
            let names = ["params/std_param/value", "params/std_logparam/log_value"];
            self.take(names[usize::from(self.has(names[1]))])?.len() == mean.outputs()
        };
        ensure!(fits, "its deviations do not fit its means, {CUSTOM}");
        Ok(())
    }
}

impl Actor {
    pub fn read(policy: Object<'_>, budget: &Budget) -> Result<Actor> {
        let mut weights = Weights::list(policy, budget)?;
        ensure!(
            !weights.left.iter().any(|(path, _)| path.contains("/CNN_")),
            "it is one of Brax's vision networks, which are not supported; export it to ONNX with \
             your own code"
        );
        if policy.array().is_some() {
            let last =
                Linear { name: "policy".to_owned(), weight: weights.matrix("")?, bias: None };
            return Ok(Actor { hidden: Vec::new(), last, head: Head::Linear });
        }
        let (head, mlp) = match weights.has("params/MLP_0/hidden_0/kernel") {
            true => (Head::Normal, "params/MLP_0"),
            false => (Head::TanhNormal, "params"),
        };
        let has_norms = weights.has(&format!("{mlp}/LayerNorm_0/scale"));
        let mut hidden = Vec::new();
        let last = loop {
            let at = hidden.len();
            let layer = weights.dense(&format!("{mlp}/hidden_{at}"))?;
            let is_last = !weights.has(&format!("{mlp}/hidden_{}/kernel", at + 1));
            if is_last && head == Head::TanhNormal {
                break first_half(layer)?;
            }
            let mut take = |part| weights.take(&format!("{mlp}/LayerNorm_{at}/{part}"));
            let norm = if has_norms { Some([take("scale")?, take("bias")?]) } else { None };
            hidden.push((layer, norm));
            if is_last {
                let mean = weights.dense("params/Dense_0")?;
                weights.pass_over_deviation(&mean)?;
                break mean;
            }
        };
        if let Some((unused, _)) = weights.left.first() {
            bail!("it has the weights '{unused}', which the graph would leave unused, {CUSTOM}");
        }
        Ok(Actor { hidden, last, head })
    }

    pub fn observation_size(&self) -> usize {
        self.hidden.first().map_or(&self.last, |(first, _)| first).weight.shape()[1]
    }

    pub fn action_size(&self) -> usize {
        self.last.outputs()
    }

    pub fn apply(
        &self,
        net: &mut Net<'_>,
        mut flow: Flow,
        activation: &Activation,
        mean_clip_scale: Option<f64>,
    ) -> Result<Flow> {
        for (layer, norm) in &self.hidden {
            flow = net.dense(&flow, layer)?;
            flow = net.activate(&flow, activation)?;
            if let Some([scale, bias]) = norm {
                flow = net.layer_norm(&flow, scale, bias, LAYER_NORM_EPSILON)?;
            }
        }
        let mean = net.dense(&flow, &self.last)?;
        match (self.head, mean_clip_scale) {
            (Head::TanhNormal, _) => {
                net.built_in("tanh squashing");
                net.activate(&mean, &Activation::TANH)
            }
            (Head::Normal, Some(scale)) => {
                net.built_in(format!("mean squashed by softsign, times {scale}"));
                let squashed = net.activate(&mean, &Activation::Plain("Softsign"))?;
                net.with_scalar("Mul", &squashed, scale)
            }
            _ => Ok(mean),
        }
    }
}

/// The other half gives the deviations, which need not be computed.
fn first_half(layer: Linear) -> Result<Linear> {
    let Linear { name, weight, bias } = layer;
    let outputs = weight.shape()[0];
    ensure!(
        outputs.is_multiple_of(2),
        "'{name}' does not give a mean and a deviation for each action, {CUSTOM}"
    );
    let means = Vec::from_iter(0..outputs / 2);
    let bias = bias.map(|bias| bias.take(0, &means)).transpose()?;
    Ok(Linear { name, weight: weight.take(0, &means)?, bias })
}
