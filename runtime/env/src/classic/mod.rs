//! Gymnasium's classic-control environments, step for step.
//!
//! The order and the precision of each operation are those of Gymnasium 1.4 on NumPy 2, since an
//! unstable system turns a last digit into another episode.

pub(crate) mod acrobot;
pub(crate) mod cart_pole;
pub(crate) mod mountain_car;
pub(crate) mod pendulum;
mod seeding;

use anyhow::Result;

use self::seeding::NumpyRandom;
use crate::built_in::BuiltIn;
use crate::{Environments, Order, Part, Slot, Space, Spec};

/// A system with fewer variables leaves the rest at zero.
pub type State = [f64; 4];

pub struct Task {
    ids: &'static [&'static str],
    actions: Actions,
    max_episode_steps: u64,
    terminates_by_falling: bool,
    step_s: Option<f64>,
    frames_per_s: f64,
    start: fn(&mut NumpyRandom) -> State,
    /// Returns the reward, and whether the episode has terminated.
    pub step: fn(&mut State, f64) -> (f64, bool),
    observe: fn(&State, &mut Vec<f64>),
}

enum Actions {
    OneOf(u8),
    UpTo(f64),
}

impl Task {
    pub fn start(&self, seed: u64) -> State {
        (self.start)(&mut NumpyRandom::new(seed))
    }

    /// Observations are float32.
    pub fn observe(&self, state: &State, observation: &mut Vec<f64>) {
        observation.clear();
        (self.observe)(state, observation);
        observation.iter_mut().for_each(|value| *value = f64::from(*value as f32));
    }

    fn spec(&self) -> Spec {
        let mut observation = Vec::new();
        self.observe(&State::default(), &mut observation);
        let (shape, low, high) = match self.actions {
            Actions::OneOf(count) => (Vec::new(), 0.0, f64::from(count - 1)),
            Actions::UpTo(limit) => (vec![1], -limit, limit),
        };
        let part = Part { key: None, dtype: "float32".to_owned(), shape: vec![observation.len()] };
        Spec {
            id: self.ids[0].to_owned(),
            observation: vec![part],
            action: Space {
                is_discrete: shape.is_empty(),
                shape,
                low: vec![Some(low)],
                high: vec![Some(high)],
            },
            max_episode_steps: Some(self.max_episode_steps),
            terminates_by_falling: self.terminates_by_falling,
            step_s: self.step_s,
            frames_per_s: Some(self.frames_per_s),
            ..Spec::default()
        }
    }
}

struct Classic {
    task: &'static Task,
    spec: Spec,
    /// For each slot: its state, and the steps since its reset.
    running: Vec<(State, u64)>,
}

impl BuiltIn for Task {
    fn ids(&self) -> &[&'static str] {
        self.ids
    }

    fn open(&'static self, count: usize) -> Box<dyn Environments> {
        Box::new(Classic {
            task: self,
            spec: self.spec(),
            running: vec![Default::default(); count],
        })
    }
}

impl Environments for Classic {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn advance(&mut self, slots: &mut [Slot]) -> Result<()> {
        for (slot, (state, steps)) in slots.iter_mut().zip(&mut self.running) {
            match slot.order {
                Order::Rest => continue,
                Order::Reset { seed } => {
                    (*state, *steps) = (self.task.start(seed), 0);
                    slot.clear_outcome();
                }
                Order::Step => {
                    (slot.reward, slot.terminated) = (self.task.step)(state, slot.action[0]);
                    *steps += 1;
                    slot.truncated = *steps >= self.task.max_episode_steps;
                }
            }
            self.task.observe(state, &mut slot.observation);
        }
        Ok(())
    }
}
