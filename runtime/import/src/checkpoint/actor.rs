//! The steps that the three libraries' actors share.

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::metadata;
use rldb_record::ErrorCode;
use rldb_tensor::DataType;
use serde_json::json;

use super::{AS_MODULE, Section};
use crate::Options;
use crate::clip::{bounds, unbounded_box};
use crate::net::{Activation, Flow, Net, RecurrentLayer};
use crate::torch::Weights;

/// PyTorch's default, for layer and batch normalisation alike.
const NORM_EPSILON: f64 = 1e-5;

/// The graph so far, and what it is built from.
pub struct Actor<'a> {
    pub net: Net<'a>,
    pub weights: Weights<'a>,
    pub options: &'a Options,
    library: &'static str,
    /// The lowest and the highest value of each action, once a step has bounded it.
    range: Option<[Vec<f64>; 2]>,
}

/// By any name that one of the libraries has for it.
pub fn activation_named(name: &str) -> Option<Activation> {
    Some(match &*name.to_ascii_lowercase() {
        // rsl_rl's `crelu` is PyTorch's CELU, and with an alpha of 1 that is ELU.
        "elu" | "celu" | "crelu" => Activation::Elu { alpha: 1.0 },
        "relu" => Activation::RELU,
        "lrelu" | "leaky_relu" => Activation::LeakyRelu { slope: 0.01 },
        "selu" => Activation::Plain("Selu"),
        "tanh" => Activation::TANH,
        "sigmoid" => Activation::Plain("Sigmoid"),
        "softsign" => Activation::Plain("Softsign"),
        "softplus" => Activation::SOFTPLUS,
        "gelu" => Activation::Gelu { by_tanh: false },
        "swish" | "silu" => Activation::Silu,
        "mish" => Activation::Mish,
        "identity" | "none" => Activation::Identity,
        _ => return None,
    })
}

impl Section<'_> {
    pub fn activation(&self) -> Result<Option<Activation>> {
        let known = |name| {
            let unknown = || self.unsupported(&format!("is {name:?}, an unknown activation"));
            Ok(activation_named(name).ok_or_else(unknown)?)
        };
        self.text()?.map(known).transpose()
    }
}

impl<'a> Actor<'a> {
    pub fn new(
        net: Net<'a>,
        weights: Weights<'a>,
        options: &'a Options,
        library: &'static str,
    ) -> Actor<'a> {
        Actor { net, weights, options, library, range: None }
    }

    /// The error for what only the run's YAML could say. `what` completes "it does not record".
    pub fn needs_config(&self, code: ErrorCode, what: &str) -> rldb_record::Error {
        let or_say = if code == ErrorCode::RunConfig { "" } else { ", or say what it lacks" };
        code.with(format!(
            "it is a checkpoint of {}, which does not record {what}, and no params/agent.yaml was \
             found in its run's folder; name the run's YAML{or_say}",
            self.library
        ))
    }

    /// The hidden layers' activation, from the YAML or from the user, who must agree.
    pub fn activation(&self, stated: Option<Section<'_>>) -> Result<Activation> {
        let written = stated.as_ref().map(Section::activation).transpose()?.flatten();
        let Some(name) = &self.options.activation else {
            return match (written, stated) {
                (Some(activation), _) => Ok(activation),
                (_, Some(stated)) => bail!(stated.mismatch("is missing")),
                _ => bail!(self.needs_config(ErrorCode::Activation, "its activation")),
            };
        };
        let given = activation_named(name).ok_or_else(|| {
            ErrorCode::Activation.with(format!(
                "{name:?} is not an activation; choose from elu, relu, lrelu, selu, crelu, tanh, \
                 sigmoid, softplus, softsign, gelu, swish, mish and identity"
            ))
        })?;
        if let Some(stated) = stated.filter(|_| written.is_some_and(|written| written != given)) {
            let problem = format!("is not {name}; leave the activation out, or name another YAML");
            bail!(ErrorCode::Activation.with(stated.error(&problem).message));
        }
        Ok(given)
    }

    pub fn algorithm(&mut self, name: Option<&str>) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        self.net.metadata(metadata::ALGO, name.to_lowercase());
        crate::check_algo(self.options, &[name])
    }

    /// Declares the input, of the size that the weights called `first` take.
    pub fn observe(&mut self, first: &str) -> Result<Flow> {
        let size = *self.weights.take(first)?.shape().last().context("its first layer is empty")?;
        self.net.metadata(metadata::OBSERVATION_SPACE, unbounded_box(&[size], DataType::F32));
        Ok(self.net.input("observation", DataType::F32, &[size]))
    }

    /// Tells the user how the observation is made of the environment's groups, if of several.
    pub fn note_groups(&mut self, stated: &Section<'_>) {
        let groups = stated.items();
        if groups.len() > 1 {
            let names = Vec::from_iter(groups.iter().filter_map(Section::as_text)).join(", ");
            self.net.built_in(format!("one observation, which is these groups in order: {names}"));
        }
    }

    /// One value for each of `flow`'s, rounded to float32 as all three libraries do before use.
    pub fn statistic(&mut self, name: &str, flow: &Flow) -> Result<Vec<f64>> {
        let values = self.weights.take(name)?.to_f64();
        let (count, size) = (values.len(), flow.width());
        ensure!(
            count == size,
            "its statistics are of {count} values, and its first layer takes {size}; {AS_MODULE}"
        );
        Ok(values)
    }

    pub fn normalise(&mut self, flow: &Flow, mean: &[f64], deviation: &[f64]) -> Result<Flow> {
        self.net.built_in("observations normalised");
        self.net.standardise(flow, mean, deviation)
    }

    /// `what` names the values for the user.
    pub fn clip(&mut self, flow: &Flow, what: &str, limit: Option<f64>) -> Result<Flow> {
        let Some(limit) = limit else { return Ok(flow.clone()) };
        self.net.built_in(format!("{what} clipped to [-{0}, {0}]", limit as f32));
        self.net.clip(flow, -limit, limit)
    }

    pub fn dense(&mut self, flow: &Flow, module: &str) -> Result<Flow> {
        self.net.dense(flow, &self.weights.linear(module)?)
    }

    /// A batch normalisation if the module has running statistics, a layer normalisation if it has
    /// only a scale and a bias, and otherwise nothing.
    pub fn norm(&mut self, flow: &Flow, module: &str) -> Result<Flow> {
        if !self.weights.has_under(module) {
            return Ok(flow.clone());
        }
        let has_statistics = self.weights.has(&format!("{module}.running_mean"));
        let mut take = |part| self.weights.take(&format!("{module}.{part}"));
        let (scale, bias) = (take("weight")?, take("bias")?);
        if !has_statistics {
            return self.net.layer_norm(flow, &scale, &bias, NORM_EPSILON);
        }
        let stored = [take("running_mean")?, take("running_var")?, scale, bias];
        self.net.batch_norm(flow, &stored, NORM_EPSILON)
    }

    /// `stated` are the YAML's kind, size and number of layers.
    pub fn recurrent(
        &mut self,
        flow: &Flow,
        module: &str,
        stated: Option<[Section<'_>; 3]>,
    ) -> Result<Flow> {
        let layers: Vec<RecurrentLayer> = self.weights.recurrent(module)?;
        if let Some([kind, size, count]) = stated {
            let found = layers[0].cell().operator();
            ensure!(
                kind.text()?.is_none_or(|kind| kind.eq_ignore_ascii_case(found)),
                kind.mismatch(&format!("does not fit the weights, which are those of {found}"))
            );
            size.check_sizes(&[layers[0].size()], 0)?;
            count.check_sizes(&[layers.len()], 0)?;
        }
        self.net.recurrent(flow, &layers)
    }

    /// Notes that the action is now within these bounds, whatever it was before.
    pub fn lies_within(&mut self, low: &[f64], high: &[f64]) {
        self.range = Some([low.to_vec(), high.to_vec()]);
    }

    /// The error, unless both of the environment's bounds are given. `why` says what they are for.
    pub fn missing_bounds(&self, why: &str) -> Option<rldb_record::Error> {
        let is_missing = self.options.action_low.is_none() || self.options.action_high.is_none();
        is_missing.then(|| {
            ErrorCode::ActionBounds.with(format!(
                "{why}, which neither the checkpoint nor a YAML records; give the lower and the \
                 upper bound of the environment's action space"
            ))
        })
    }

    pub fn given_bounds(&self, count: usize, why: &str) -> Result<[Vec<f64>; 2]> {
        self.missing_bounds(why).map_or_else(|| bounds(self.options, count), |it| Err(it.into()))
    }

    /// Ends the graph with the wrapper's clip, and then with that of the user's bounds.
    pub fn continuous_action(&mut self, flow: &Flow, limit: Option<f64>) -> Result<()> {
        ensure!(
            !self.options.stochastic,
            ErrorCode::NotStochastic.with(format!(
                "only the deterministic actions of a checkpoint of {} are built; use those",
                self.library
            ))
        );
        let action = self.clip(flow, "actions", limit)?;
        let (count, limit) = (flow.width(), limit.unwrap_or(f64::INFINITY));
        let open = || [vec![f64::NEG_INFINITY; count], vec![f64::INFINITY; count]];
        let mut space = unbounded_box(&[count], DataType::F32);
        for (end, values) in ["low", "high"].into_iter().zip(self.range.take().unwrap_or_else(open))
        {
            let held = values.iter().map(|value| f64::from(value.clamp(-limit, limit) as f32));
            space[end] = crate::clip::bound_as_json(&Vec::from_iter(held));
        }
        self.net.metadata(metadata::ACTION_SPACE, space);
        self.net.continuous_action(&action)
    }

    /// One choice for each of `counts`, from scores that lie end to end.
    pub fn discrete_action(
        &mut self,
        scores: &Flow,
        counts: &[usize],
        is_multi: bool,
    ) -> Result<()> {
        let (space, shape) = match is_multi {
            true => (json!({"type": "MultiDiscrete", "nvec": counts}), vec![counts.len()]),
            false => (json!({"type": "Discrete", "n": counts[0], "start": 0}), Vec::new()),
        };
        self.net.metadata(metadata::ACTION_SPACE, space);
        self.net.discrete_action(scores, counts, &shape)
    }

    /// A fork of a library may add an estimator or a normaliser, and the actor's layers still fit.
    pub fn check_all_is_used(&self, is_idle: fn(&str) -> bool) -> Result<()> {
        let is_count =
            |name: &str| name.ends_with("count") || name.ends_with("num_batches_tracked");
        // A normaliser may also be a pickled object, in which no tensor is looked for.
        let is_hidden = |key: &&String| {
            key.to_lowercase().contains("norm") && !is_idle(key) && !self.weights.has_under(key)
        };
        let unused = self.weights.first_unused(|name| is_idle(name) || is_count(name));
        let hidden = || self.weights.keys().iter().find(is_hidden).map(String::as_str);
        match unused.or_else(hidden) {
            Some(name) => bail!(
                "it holds {name:?}, which no actor of {} that rldb knows would use, so its actions \
                 could be wrong; {AS_MODULE}",
                self.library
            ),
            None => Ok(()),
        }
    }
}
