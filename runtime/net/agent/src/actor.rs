//! One loaded model, from an observation to its action.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::Rng;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rldb_abi::TensorInfo;
use rldb_local::{LocalPolicy, Origin};
use rldb_onnx::metadata;
use rldb_onnx::signature::{InputRole, OutputRole};
use rldb_tensor::{DataType, push_f64, read_f64};

use crate::choice::{Choice, Outputs};
use crate::{ActionSpace, Exploration, Model, Options};

/// No file can be beside this one, so a model from the network cannot name any for its weights.
const NOWHERE: &str = "/dev/null/model.onnx";

/// What every later model must share with the first.
#[derive(Clone)]
pub struct Interface {
    tensors: Vec<String>,
    stated_space: Option<ActionSpace>,
    /// The inputs that take the observation, without their batch axis.
    pub observed: Vec<TensorInfo>,
    pub mask_width: usize,
    pub is_recurrent: bool,
    pub choice: Choice,
}

/// A step's inputs. The observation is in its inputs' own types, end to end.
#[derive(Clone, Default)]
pub struct Seen {
    pub observation: Vec<u8>,
    pub mask: Vec<bool>,
}

pub struct Actor {
    pub version: u64,
    pub interface: Interface,
    pub action: Vec<f64>,
    pub log_chance: f64,
    policy: LocalPolicy,
    samples_in_graph: bool,
    noise_lasts_an_episode: bool,
    is_fresh: bool,
    given: Vec<f64>,
    scores: Vec<f64>,
    bytes: Vec<u8>,
}

impl Actor {
    /// `first` is the interface of the agent's first model, unless this is that one.
    pub fn load(model: &Model, options: &Options, first: Option<&Interface>) -> Result<Actor> {
        let graph = rldb_onnx::Model::decode(model.onnx.clone(), Path::new(NOWHERE))?;
        let policy = LocalPolicy::load(Origin::Graph(&graph), &options.loading())?;
        let interface = match first {
            Some(first) => first.check(&policy, &graph).map(|()| first.clone())?,
            None => Interface::of(&policy, &graph, options)?,
        };
        Ok(Actor {
            version: model.version,
            interface,
            action: Vec::new(),
            log_chance: 0.0,
            policy,
            samples_in_graph: options.exploration == Exploration::Sample,
            noise_lasts_an_episode: graph.metadata(metadata::NOISE) == Some("episode"),
            is_fresh: true,
            given: Vec::new(),
            scores: Vec::new(),
            bytes: Vec::new(),
        })
    }

    /// Whether it has not acted since it was reset.
    pub fn is_fresh(&self) -> bool {
        self.is_fresh
    }

    pub fn reset(&mut self) -> Result<()> {
        self.is_fresh = true;
        self.policy.reset()
    }

    /// Takes the place of `old` within its episode.
    pub fn follow(&mut self, old: &Actor) {
        self.is_fresh = old.is_fresh;
        if let Some(index) = self.policy.inputs().iter().position(is_noise) {
            self.policy.input_mut(index).copy_from_slice(old.policy.input(index));
        }
    }

    pub fn act(&mut self, seen: &Seen, random: &mut Pcg64) -> Result<()> {
        self.feed(seen, random);
        self.policy.run()?;
        self.is_fresh = false;
        self.given.clear();
        self.scores.clear();
        for (index, info) in self.policy.outputs().iter().enumerate() {
            let elements = self.policy.output(index).chunks_exact(info.data_type.size_bytes());
            let mut values = elements.map(|element| read_f64(info.data_type, element));
            let role = self.policy.signature().outputs[index].role;
            // Minus infinity is how some models score a masked action.
            let is_score = role == OutputRole::Scores || self.interface.choice.is_discrete();
            let is_sound = |value: f64| value.is_finite() || (is_score && value < 0.0);
            match role {
                OutputRole::Action => self.given.extend(values.clone()),
                OutputRole::Scores => self.scores.extend(values.clone()),
                _ => {}
            }
            ensure!(values.all(is_sound), "its output '{}' holds NaN or infinity", info.name);
        }
        let choice = &self.interface.choice;
        let outputs = (&self.given[..], &self.scores[..]);
        self.log_chance = choice.apply(outputs, &seen.mask, random, &mut self.action)?;
        ensure!(!self.log_chance.is_nan(), "it scores every allowed action as minus infinity");
        Ok(())
    }

    fn feed(&mut self, seen: &Seen, random: &mut Pcg64) {
        let mut rest = &seen.observation[..];
        let draws = self.samples_in_graph && (self.is_fresh || !self.noise_lasts_an_episode);
        for index in 0..self.policy.inputs().len() {
            let info = &self.policy.inputs()[index];
            let elements = 0..info.shape.iter().product::<usize>();
            let mut push = |value| push_f64(info.data_type, value, &mut self.bytes);
            let bytes = match self.policy.signature().inputs[index].role {
                InputRole::State { .. } => continue,
                InputRole::Mask => {
                    elements.for_each(|at| push(u8::from(seen.mask[at]).into()));
                    &self.bytes[..]
                }
                InputRole::Observation if is_noise(info) && !draws => continue,
                InputRole::Observation if is_noise(info) => {
                    elements.for_each(|_| push(random.sample(StandardNormal)));
                    &self.bytes[..]
                }
                InputRole::Observation => rest.split_off(..info.size_bytes()).unwrap_or_default(),
            };
            self.policy.input_mut(index).copy_from_slice(bytes);
            self.bytes.clear();
        }
    }
}

fn is_noise(input: &TensorInfo) -> bool {
    input.name == metadata::NOISE_INPUT
}

fn width(policy: &LocalPolicy, role: OutputRole) -> usize {
    let outputs = policy.outputs().iter().zip(&policy.signature().outputs);
    let own = outputs.filter(|(_, output)| output.role == role);
    own.map(|(info, _)| info.shape.iter().product::<usize>()).sum()
}

fn stated_space(policy: &LocalPolicy, graph: &rldb_onnx::Model) -> Option<ActionSpace> {
    let text = graph.metadata(metadata::ACTION_SPACE)?;
    ActionSpace::from_json(text, width(policy, OutputRole::Action))
}

fn describe(policy: &LocalPolicy) -> Vec<String> {
    let line = |side, info: &TensorInfo, role: String| {
        let TensorInfo { name, data_type, shape } = info;
        format!("{side} '{name}' {data_type} {shape:?} ({})", role.to_lowercase())
    };
    let inputs = policy.inputs().iter().zip(&policy.signature().inputs);
    let outputs = policy.outputs().iter().zip(&policy.signature().outputs);
    (inputs.map(|(info, input)| line("input", info, format!("{:?}", input.role))))
        .chain(outputs.map(|(info, output)| line("output", info, format!("{:?}", output.role))))
        .collect()
}

impl Interface {
    fn of(policy: &LocalPolicy, graph: &rldb_onnx::Model, options: &Options) -> Result<Interface> {
        let signature = policy.signature();
        let mut actions = signature.outputs_with(OutputRole::Action);
        let outputs = Outputs {
            actions: width(policy, OutputRole::Action),
            are_floats: actions.all(|output| output.port.data_type.is_float()),
            scores: width(policy, OutputRole::Scores),
            takes_noise: policy.inputs().iter().any(is_noise),
        };
        let stated_space = stated_space(policy, graph);
        let space = options.action_space.clone().or(stated_space.clone());
        let choice = Choice::new(space, outputs, options.exploration)?;
        let (mut observed, mut mask_width) = (Vec::new(), choice.mask_width());
        for (input, info) in signature.inputs.iter().zip(policy.inputs()) {
            if input.role == InputRole::Mask {
                let flags = info.shape.iter().product();
                ensure!(
                    mask_width == 0 || mask_width == flags,
                    "its mask has {flags} flags, for {mask_width} actions"
                );
                mask_width = flags;
            } else if input.role == InputRole::Observation && !is_noise(info) {
                let mut row = info.clone();
                input.batch_axis.map(|axis| row.shape.remove(axis));
                observed.push(row);
            }
        }
        let (tensors, is_recurrent) = (describe(policy), signature.is_recurrent());
        Ok(Interface { tensors, stated_space, observed, mask_width, is_recurrent, choice })
    }

    fn check(&self, policy: &LocalPolicy, graph: &rldb_onnx::Model) -> Result<()> {
        let tensors = describe(policy);
        let count = tensors.len().max(self.tensors.len());
        if let Some(at) = (0..count).find(|&at| tensors.get(at) != self.tensors.get(at)) {
            let text = |all: &[String]| all.get(at).cloned().unwrap_or("nothing".to_owned());
            anyhow::bail!("it has {} in place of {}", text(&tensors), text(&self.tensors));
        }
        let spaces = self.stated_space.as_ref().zip(stated_space(policy, graph));
        ensure!(spaces.is_none_or(|(old, new)| *old == new), "it has another action space");
        Ok(())
    }

    pub fn observation_len(&self) -> usize {
        self.observed.iter().map(|row| row.shape.iter().product::<usize>()).sum()
    }

    pub fn encode<T: Copy + Into<f64>>(&self, mut values: &[T], bytes: &mut Vec<u8>) -> Result<()> {
        let (given, wanted) = (values.len(), self.observation_len());
        ensure!(
            given == wanted,
            "the observation has {given} values, and the model takes {wanted}"
        );
        bytes.clear();
        for row in &self.observed {
            let own = values.split_off(..row.shape.iter().product()).context("too few values")?;
            let own = own.iter().map(|&value| value.into());
            match row.data_type {
                DataType::F32 => own.for_each(|v: f64| bytes.extend((v as f32).to_le_bytes())),
                DataType::U8 => bytes.extend(own.map(|value| value as u8)),
                other => own.for_each(|value| push_f64(other, value, bytes)),
            }
        }
        Ok(())
    }
}
