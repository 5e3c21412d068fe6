//! An episode as it is played, and the arrays that it becomes.

use rldb_tensor::{DataType, push_f64};
use rldb_wire::training::Array;

use crate::Ending;
use crate::actor::{Actor, Seen};
use crate::interface::Interface;

/// An episode, or a stretch of a long one. Each column is in the bytes of its array.
#[derive(Default)]
pub struct Piece {
    pub episode: u64,
    pub first_step: u64,
    pub steps: u64,
    /// Absent where the episode goes on in the next piece.
    pub ending: Option<Ending>,
    /// One for each step, and the one after the last.
    observations: Vec<u8>,
    actions: Vec<u8>,
    masks: Vec<u8>,
    rewards: Vec<u8>,
    versions: Vec<u8>,
    log_chances: Vec<u8>,
    resets: Vec<u8>,
}

fn action_type(interface: &Interface) -> DataType {
    if interface.choice.is_discrete() { DataType::I64 } else { DataType::F32 }
}

impl Piece {
    /// `was_fresh`: the step began with no recurrent state.
    pub fn add_step(&mut self, seen: &Seen, actor: &Actor, was_fresh: bool) {
        self.steps += 1;
        self.observations.extend(&seen.observation);
        self.masks.extend(seen.mask.iter().map(|&flag| u8::from(flag)));
        let data_type = action_type(&actor.interface);
        actor.action.iter().for_each(|&value| push_f64(data_type, value, &mut self.actions));
        self.versions.extend(actor.version.to_le_bytes());
        self.log_chances.extend((actor.log_chance as f32).to_le_bytes());
        self.resets.push(was_fresh.into());
    }

    /// What the last step earned.
    pub fn add_reward(&mut self, reward: f64) {
        self.rewards.extend(reward.to_le_bytes());
    }

    /// Takes what was recorded, and leaves the start of what follows it.
    pub fn finish(&mut self, last_observation: &[u8], ending: Option<Ending>) -> Piece {
        self.observations.extend(last_observation);
        self.ending = ending;
        let (episode, first_step) = match ending {
            Some(_) => (self.episode + 1, 0),
            None => (self.episode, self.first_step + self.steps),
        };
        std::mem::replace(self, Piece { episode, first_step, ..Piece::default() })
    }

    fn columns(&self) -> [&Vec<u8>; 7] {
        let Piece { observations, actions, masks, rewards, versions, log_chances, resets, .. } =
            self;
        [observations, actions, masks, rewards, versions, log_chances, resets]
    }

    pub fn data_bytes(&self) -> usize {
        self.columns().iter().map(|column| column.len()).sum()
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Piece>() + self.columns().iter().map(|column| column.capacity()).sum::<usize>()
    }

    pub fn into_arrays(self, interface: &Interface) -> Vec<Array> {
        let (steps, mut arrays) = (self.steps as usize, Vec::new());
        let mut add = |name: &str, data_type: DataType, shape: &[usize], data: Vec<u8>| {
            let shape = shape.iter().map(|&length| length as u64).collect();
            let (name, dtype) = (name.to_owned(), data_type.numpy_code());
            arrays.push(Array { name, dtype, shape, data: data.into() });
        };
        let (row_bytes, mut start) = (self.observations.len() / (steps + 1), 0);
        for part in &interface.observed {
            let name = match interface.observed.len() {
                1 => "observations".to_owned(),
                _ => format!("obs.{}", part.name),
            };
            let rows = (0..=steps).map(|row| &self.observations[row * row_bytes + start..]);
            let data = rows.map(|row| &row[..part.size_bytes()]).collect::<Vec<_>>().concat();
            add(&name, part.data_type, &[&[steps + 1], &part.shape[..]].concat(), data);
            start += part.size_bytes();
        }
        add("actions", action_type(interface), &[steps, interface.choice.width()], self.actions);
        add("rewards", DataType::F64, &[steps], self.rewards);
        add("model_versions", DataType::I64, &[steps], self.versions);
        if interface.mask_width > 0 {
            add("masks", DataType::Bool, &[steps, interface.mask_width], self.masks);
        }
        if interface.choice.samples_scores() {
            add("log_probs", DataType::F32, &[steps], self.log_chances);
        }
        if interface.is_recurrent {
            add("state_resets", DataType::Bool, &[steps], self.resets);
        }
        for (name, ending) in [("terminated", Ending::Terminated), ("truncated", Ending::Truncated)]
        {
            add(name, DataType::Bool, &[], vec![(self.ending == Some(ending)).into()]);
        }
        add("episode", DataType::I64, &[], self.episode.to_le_bytes().into());
        add("first_step", DataType::I64, &[], self.first_step.to_le_bytes().into());
        arrays
    }
}
