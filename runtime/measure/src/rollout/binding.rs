//! A loaded policy as a controller: each environment has its own row, state and random draws.

use anyhow::{Result, bail};
use rand::Rng;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rldb_abi::TensorInfo;
use rldb_abi::host::Session;
use rldb_env::Slot;
use rldb_tensor::{DataType, push_f64, read_f64};
use serde::{Deserialize, Serialize};

use super::Controller;
use super::explore::{best_of, draw_from};
use super::lane::Stream;

/// How a model's tensors meet an environment.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Binding {
    pub feeds: Vec<Feed>,
    /// Pairs of an output and the input that it feeds.
    pub states: Vec<(Place, Place)>,
    /// The outputs whose rows, end to end, `choice` turns into the action.
    pub results: Vec<Place>,
    pub choice: Choice,
    /// Those that the graph chose the action by. Its argmax would hide a NaN among them.
    pub scores: Vec<Place>,
    pub batch_size: usize,
    /// Rows affect each other, so each batch is copies of one.
    pub couples_rows: bool,
    /// The backend may keep state of its own, so there is one environment.
    pub resets_backend: bool,
}

/// An input or output by its index. Its batch axis comes after `outer` elements' worth of axes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub tensor: usize,
    pub outer: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Feed {
    pub place: Place,
    pub source: Source,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Source {
    /// For each element of a row, its index in the observation.
    Observed(Vec<u32>),
    /// All true where the environment has none.
    Mask,
    /// 1 at an episode's first step, and then 0.
    EpisodeStart,
    /// Standard normal values, drawn for each step or once for an episode.
    Noise { lasts_an_episode: bool },
}

/// A discrete action has a count of scores and a lowest value for each of its elements.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Choice {
    AsGiven,
    Best(Vec<(usize, f64)>),
    /// A lone score is the logit of 1 against 0.
    Drawn(Vec<(usize, f64)>),
}

impl Choice {
    /// Turns a row of results into an action.
    pub fn apply(
        &self,
        mut results: &mut [f64],
        random: Option<&mut Pcg64>,
        action: &mut Vec<f64>,
    ) {
        action.clear();
        let (Choice::Best(parts) | Choice::Drawn(parts)) = self else {
            return action.extend(&*results);
        };
        let mut random = random.filter(|_| matches!(self, Choice::Drawn(_)));
        for &(count, lowest) in parts {
            let scores = results.split_off_mut(..count).unwrap_or_default();
            let chosen = match (&mut random, scores) {
                (Some(random), [logit]) => draw_from(&mut [0.0, *logit], random),
                (Some(random), logits) => draw_from(logits, random),
                (None, scores) => best_of(scores),
            };
            action.push(lowest + chosen);
        }
    }
}

pub struct BoundPolicy {
    session: Session,
    binding: Binding,
    memories: Vec<Memory>,
    row: Vec<u8>,
    results: Vec<f64>,
}

struct Memory {
    states: Vec<Vec<u8>>,
    /// The policy has not acted since its state was cleared.
    is_fresh: bool,
    random: Pcg64,
}

impl BoundPolicy {
    pub fn new(session: Session, binding: Binding, slots: usize) -> BoundPolicy {
        let zeros = |(_, input): &(Place, Place)| {
            vec![0; session.input(input.tensor).len() / binding.batch_size]
        };
        let memory = |_| Memory {
            states: binding.states.iter().map(zeros).collect(),
            is_fresh: true,
            random: Stream::Policy.for_seed(0),
        };
        let memories = (0..slots).map(memory).collect();
        BoundPolicy { session, binding, memories, row: Vec::new(), results: Vec::new() }
    }

    fn put(&mut self, index: usize, slot: &Slot, rows: std::ops::Range<usize>) -> Result<()> {
        let (size, memory) = (self.binding.batch_size, &mut self.memories[index]);
        for Feed { place, source } in &self.binding.feeds {
            let TensorInfo { name, data_type, .. } = &self.session.model().inputs()[place.tensor];
            let data_type = *data_type;
            if let Some(value) = first_misfit(source, data_type, slot) {
                bail!(
                    "input '{name}' takes {data_type}, which cannot hold the observed {value}; use \
                     the environment and the wrappers that it was trained with"
                );
            }
            let tensor = self.session.input_mut(place.tensor);
            self.row.clear();
            encode(source, data_type, slot, memory, tensor.len() / size, &mut self.row);
            rows.clone().for_each(|row| write_row(tensor, place.outer, (row, size), &self.row));
        }
        for ((_, place), state) in self.binding.states.iter().zip(&memory.states) {
            let tensor = self.session.input_mut(place.tensor);
            rows.clone().for_each(|row| write_row(tensor, place.outer, (row, size), state));
        }
        Ok(())
    }

    fn take(&mut self, index: usize, slot: &mut Slot, row: usize) {
        let (size, memory) = (self.binding.batch_size, &mut self.memories[index]);
        memory.is_fresh = false;
        for ((place, _), state) in self.binding.states.iter().zip(&mut memory.states) {
            read_row(self.session.output(place.tensor), place.outer, (row, size), state);
        }
        let mut read = |places: &[Place], values: &mut Vec<f64>| {
            values.clear();
            for place in places {
                let data_type = self.session.model().outputs()[place.tensor].data_type;
                read_row(
                    self.session.output(place.tensor),
                    place.outer,
                    (row, size),
                    &mut self.row,
                );
                let elements = self.row.chunks_exact(data_type.size_bytes());
                values.extend(elements.map(|element| read_f64(data_type, element)));
            }
        };
        read(&self.binding.results, &mut self.results);
        self.binding.choice.apply(&mut self.results, Some(&mut memory.random), &mut slot.action);
        read(&self.binding.scores, &mut self.results);
        if self.results.iter().any(|score| score.is_nan()) {
            slot.action.fill(f64::NAN);
        }
    }
}

impl Controller for BoundPolicy {
    fn start(&mut self, slot: usize, seed: u64) -> Result<()> {
        self.memories[slot].random = Stream::Policy.for_seed(seed);
        self.restart(slot)
    }

    fn restart(&mut self, slot: usize) -> Result<()> {
        self.memories[slot].states.iter_mut().for_each(|state| state.fill(0));
        self.memories[slot].is_fresh = true;
        if self.binding.resets_backend {
            self.session.reset()?;
        }
        Ok(())
    }

    fn act(&mut self, slots: &mut [Slot], wanted: &[usize]) -> Result<()> {
        let copies = if self.binding.couples_rows { self.binding.batch_size } else { 1 };
        for batch in wanted.chunks(self.binding.batch_size / copies) {
            for (row, &index) in batch.iter().enumerate() {
                self.put(index, &slots[index], row..row + copies)?;
            }
            self.session.run()?;
            for (row, &index) in batch.iter().enumerate() {
                self.take(index, &mut slots[index], row);
            }
        }
        Ok(())
    }
}

/// A cast would turn pixels from 0 to 1 into black, and the policy would still earn something.
fn first_misfit(source: &Source, to: DataType, slot: &Slot) -> Option<f64> {
    let Source::Observed(indices) = source else { return None };
    let mut values = indices.iter().map(|&index| slot.observation[index as usize]);
    match to {
        DataType::U8 => values.find(|&value| f64::from(value as u8) != value),
        _ if to.is_float() => None,
        _ => values.find(|value| value.fract() != 0.0),
    }
}

fn encode(
    source: &Source,
    to: DataType,
    slot: &Slot,
    Memory { is_fresh, random, .. }: &mut Memory,
    bytes: usize,
    row: &mut Vec<u8>,
) {
    let elements = 0..bytes / to.size_bytes();
    match source {
        Source::Observed(indices) => {
            let values = indices.iter().map(|&index| slot.observation[index as usize]);
            match to {
                DataType::F32 => values.for_each(|value| row.extend((value as f32).to_le_bytes())),
                DataType::U8 => row.extend(values.map(|value| value as u8)),
                _ => values.for_each(|value| push_f64(to, value, row)),
            }
        }
        Source::Mask => elements.for_each(|at| {
            push_f64(to, u8::from(slot.mask.get(at) != Some(&false)).into(), row);
        }),
        Source::EpisodeStart => elements.for_each(|_| push_f64(to, f64::from(*is_fresh), row)),
        Source::Noise { lasts_an_episode } => {
            // A copy gives the same draws at every step.
            let random = if *lasts_an_episode { &mut random.clone() } else { random };
            elements.for_each(|_| push_f64(to, random.sample(StandardNormal), row));
        }
    }
}

fn write_row(tensor: &mut [u8], outer: usize, (row, size): (usize, usize), values: &[u8]) {
    let run = values.len() / outer;
    for block in 0..outer {
        tensor[(block * size + row) * run..][..run].copy_from_slice(&values[block * run..][..run]);
    }
}

fn read_row(tensor: &[u8], outer: usize, (row, size): (usize, usize), values: &mut Vec<u8>) {
    let run = tensor.len() / (outer * size);
    values.clear();
    (0..outer).for_each(|block| values.extend(&tensor[(block * size + row) * run..][..run]));
}
