//! Episodes in closed loop, on a batch of environments.

mod binding;
mod delay;
mod explore;
mod lane;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
pub use binding::{Binding, Feed, InputSource, PolicyController};
pub use delay::{Delay, whole_steps};
use rldb_env::robot::Gait;
use rldb_env::{Environments, Order, Slot, Wrapped};
use serde::{Deserialize, Serialize};

use self::lane::Lane;
use crate::Clock;

/// Whatever chooses the actions.
pub trait Controller {
    /// An episode starts in this slot.
    fn start(&mut self, slot: usize, seed: u64) -> Result<()>;

    /// A life was lost in this slot.
    fn restart(&mut self, _slot: usize) -> Result<()> {
        Ok(())
    }

    /// Whether this slot's next action is part of a chunk that has been computed already.
    fn holds_action(&self, _slot: usize) -> bool {
        false
    }

    /// Fills the `action` of each slot that is `wanted`.
    fn act(&mut self, slots: &mut [Slot], wanted: &[usize]) -> Result<()>;
}

/// Episode `i` is reset with `first_seed + i`, and always runs in lane `i % lanes`. So even an
/// environment with a memory gives the same episodes on every run.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Schedule {
    pub first_seed: u64,
    /// All of them, in however many processes.
    pub lanes: u64,
    /// The lane of this process's first slot. The others follow it.
    pub first_lane: u64,
    /// An episode is cut off here.
    pub max_steps: u64,
    /// The chance that a random action replaces the controller's.
    pub random_share: f64,
    /// Each continuous action is moved at random, by up to this share of its range or of 2,
    /// whichever is less. A negative one gives the opposite moves.
    pub dither: f64,
    pub delay: Delay,
    pub keep: Keep,
    /// Each observation that is kept is followed by this many flags of its mask.
    pub kept_mask_len: usize,
    /// The file for each episode's pictures, if any.
    pub videos: Vec<PathBuf>,
}

/// What an episode leaves besides its return.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keep {
    #[default]
    Nothing,
    /// Up to this many observations, each step as likely as any other.
    Sample(usize),
    /// Up to this many observations from the start, for a policy that needs them in order.
    Opening(usize),
    /// For each step: the bare observation after it or a robot's poses, its action and its reward.
    Trace,
    /// For each step: the spec's `bare_vectors` after it, and its action.
    Vectors,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EpisodeResult {
    pub index: u64,
    pub reward: f64,
    pub length: u64,
    pub success: Option<bool>,
    /// The environment ended it, and not a time limit.
    pub terminated: bool,
    /// It terminated, in an environment where that means a fall.
    pub fell: bool,
    /// The steps that did not get the action for their own observation.
    pub late_steps: u64,
    /// The steps whose continuous action was outside its space.
    pub unbounded_steps: u64,
    /// The values of the action that were ever further outside than rounding explains.
    pub left_bounds: BTreeSet<usize>,
    /// It reached `max_steps`.
    pub was_cut: bool,
    /// It ended at an action that held NaN or infinity.
    pub is_broken: bool,
    /// In a robot task.
    pub gait: Option<Gait>,
    /// The rows that [`Keep`] asks for, end to end.
    pub kept: Vec<f64>,
}

pub struct Rollout {
    pub environments: Wrapped,
    schedule: Schedule,
    slots: Vec<Slot>,
    lanes: Vec<Lane>,
    wanted: Vec<usize>,
    /// All that were taken, in episodes that were finished or not.
    pub steps: u64,
}

impl Rollout {
    pub fn new(environments: Wrapped, schedule: Schedule) -> Rollout {
        let lane = |slot| Lane::new(schedule.first_lane + slot as u64, &environments);
        Rollout {
            slots: vec![Slot::default(); environments.count()],
            lanes: (0..environments.count()).map(lane).collect(),
            wanted: Vec::new(),
            steps: 0,
            environments,
            schedule,
        }
    }

    /// Plays for about `slice_ns`, and adds the episodes that finish to `played`. Only those whose
    /// index is below `end` are played, and it may fall from one call to the next. Returns whether
    /// any of them are left.
    pub fn play(
        &mut self,
        mut controller: Option<&mut dyn Controller>,
        end: u64,
        (clock, slice_ns): (&impl Clock, u64),
        played: &mut Vec<EpisodeResult>,
    ) -> Result<bool> {
        let began = clock.now_ns();
        while self.give_orders(&mut controller, end)? {
            self.choose_actions(&mut controller)?;
            self.environments.advance(&mut self.slots)?;
            for (index, lane) in self.lanes.iter_mut().enumerate() {
                let slot = &self.slots[index];
                self.steps += u64::from(slot.order == Order::Step);
                if slot.order == Order::Step {
                    lane.count_step(
                        slot,
                        self.environments.bare(&self.slots, index),
                        &self.schedule,
                    )?;
                }
                played.extend(lane.take_if_over(&self.schedule));
            }
            if clock.now_ns() - began >= slice_ns {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn give_orders(
        &mut self,
        controller: &mut Option<&mut dyn Controller>,
        end: u64,
    ) -> Result<bool> {
        self.wanted.clear();
        for (index, (lane, slot)) in self.lanes.iter_mut().zip(&mut self.slots).enumerate() {
            if lane.episode() >= end {
                slot.order = Order::Rest;
            } else if lane.is_running() {
                slot.order = Order::Step;
                lane.note_observation(slot, &self.schedule);
                if let Some(controller) = controller.as_mut().filter(|_| slot.restarted) {
                    controller.restart(index)?;
                }
                lane.note_chunk(controller.as_ref().is_some_and(|it| it.holds_action(index)));
                self.wanted.extend(lane.takes_observation().then_some(index));
            } else {
                let seed = lane.start(&self.schedule);
                slot.order = Order::Reset { seed };
                slot.video = self.schedule.videos.get(lane.episode() as usize).cloned();
                controller.as_mut().map(|controller| controller.start(index, seed)).transpose()?;
            }
        }
        Ok(self.slots.iter().any(|slot| slot.order != Order::Rest))
    }

    fn choose_actions(&mut self, controller: &mut Option<&mut dyn Controller>) -> Result<()> {
        if let Some(controller) = controller {
            controller.act(&mut self.slots, &self.wanted)?;
        }
        for (lane, slot) in self.lanes.iter_mut().zip(&mut self.slots) {
            if slot.order == Order::Step {
                lane.settle_action(slot, &self.schedule)?;
            }
        }
        Ok(())
    }
}
