//! One environment's run of episodes, and the account of the present one.

use anyhow::{Result, ensure};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64;
use rldb_env::{Environments, Order, Slot, Wrapped};

use super::delay::Lateness;
use super::explore::{dither, random_action};
use super::{EpisodeResult, Keep, Schedule};
use crate::judge::is_outside;

/// Each use of chance has a stream of its own, so that none disturbs another.
#[derive(Clone, Copy)]
pub enum Stream {
    Exploring = 1,
    Sampling,
    Latency,
    Policy,
}

impl Stream {
    pub fn for_seed(self, seed: u64) -> Pcg64 {
        Pcg64::seed_from_u64(seed ^ (self as u64).rotate_right(8))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Waiting,
    Running,
    Over,
}

pub struct Lane {
    phase: Phase,
    played: EpisodeResult,
    bounds: Vec<(f64, f64)>,
    is_discrete: bool,
    terminates_by_falling: bool,
    /// For a robot, whose steps can be split.
    decimation: Option<u64>,
    bare_vectors: Vec<usize>,
    exploring: Pcg64,
    sampling: Pcg64,
    lateness: Lateness,
}

impl Lane {
    pub fn new(first_episode: u64, environments: &Wrapped) -> Lane {
        let space = &environments.spec().action;
        Lane {
            phase: Phase::Waiting,
            played: EpisodeResult { index: first_episode, ..EpisodeResult::default() },
            bounds: space.bounds().collect(),
            is_discrete: space.is_discrete,
            terminates_by_falling: environments.spec().terminates_by_falling,
            decimation: environments.spec().robot.as_ref().map(|robot| robot.decimation.into()),
            bare_vectors: environments.spec().bare_vectors.clone(),
            exploring: Stream::Exploring.for_seed(0),
            sampling: Stream::Sampling.for_seed(0),
            lateness: Lateness::default(),
        }
    }

    pub fn episode(&self) -> u64 {
        self.played.index
    }

    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Returns the episode's seed.
    pub fn start(&mut self, schedule: &Schedule) -> u64 {
        let seed = self.seed(schedule);
        self.phase = Phase::Running;
        self.exploring = Stream::Exploring.for_seed(seed);
        self.sampling = Stream::Sampling.for_seed(seed);
        self.lateness = Lateness::new(&schedule.delay, &mut Stream::Latency.for_seed(seed));
        seed
    }

    fn seed(&self, schedule: &Schedule) -> u64 {
        schedule.first_seed.wrapping_add(self.played.index)
    }

    pub fn note_chunk(&mut self, holds_action: bool) {
        self.lateness.is_within_chunk = holds_action;
    }

    /// A controller that is still busy with an earlier one never sees it.
    pub fn takes_observation(&self) -> bool {
        self.lateness.is_free_during(self.played.length)
    }

    pub fn note_observation(&mut self, slot: &Slot, schedule: &Schedule) {
        let (step, kept) = (self.played.length as usize, &mut self.played.kept);
        let width = slot.observation.len() + schedule.kept_mask_len;
        let place = match schedule.keep {
            Keep::Sample(count) | Keep::Opening(count) if step < count => {
                kept.resize(kept.len() + width, 0.0);
                step
            }
            // Vitter's (1985) algorithm R.
            Keep::Sample(_) => self.sampling.random_range(0..=step as u64) as usize,
            _ => return,
        };
        let Some(row) = kept.get_mut(place * width..(place + 1) * width) else { return };
        let (observation, mask) = row.split_at_mut(slot.observation.len());
        observation.copy_from_slice(&slot.observation);
        for (at, flag) in mask.iter_mut().enumerate() {
            *flag = f64::from(slot.mask.get(at) != Some(&false));
        }
    }

    /// Turns the controller's action into the one that the environment gets.
    pub fn settle_action(&mut self, slot: &mut Slot, schedule: &Schedule) -> Result<()> {
        let is_new = self.takes_observation();
        let share = schedule.random_share;
        if is_new && share > 0.0 && self.exploring.random::<f64>() < share {
            random_action(&self.bounds, self.is_discrete, slot, &mut self.exploring);
        }
        if schedule.dither != 0.0 && !self.is_discrete {
            dither(&self.bounds, schedule.dither, &mut slot.action, &mut self.exploring);
        }
        if !slot.action.iter().all(|value| value.is_finite()) {
            slot.order = Order::Rest;
            self.phase = Phase::Over;
            self.played.is_broken = true;
            return Ok(());
        }
        let fits = |(value, (low, high)): (&f64, &(f64, f64))| match self.is_discrete {
            true => (*low..=*high).contains(value) && value.fract() == 0.0,
            // Rescaling in float32 may pass a bound by a last digit.
            false => (low - value).max(value - high) <= 1e-5 * value.abs(),
        };
        if !slot.action.iter().zip(&self.bounds).all(fits) {
            ensure!(
                !self.is_discrete,
                "the action {:?} is not in the environment's space, which is whole numbers within \
                 {:?}; use the environment that the policy was trained in",
                slot.action,
                self.bounds
            );
            self.played.unbounded_steps += 1;
            let is_out = |&at: &usize| is_outside(slot.action[at], self.bounds[at]);
            let places = 0..slot.action.len().min(self.bounds.len());
            self.played.left_bounds.extend(places.filter(is_out));
        }
        let step = self.played.length;
        let is_late = if let Some(decimation) = self.decimation {
            slot.is_missed = !is_new;
            if is_new {
                slot.physics_delay = self.lateness.physics_delay(&schedule.delay, step, decimation);
            }
            !is_new || slot.physics_delay >= decimation
        } else {
            if is_new {
                slot.own_action.clone_from(&slot.action);
            }
            self.lateness.hold_back(&schedule.delay, step, is_new, &mut slot.action)
        };
        self.played.late_steps += u64::from(is_late);
        slot.is_last_step = step + 1 >= schedule.max_steps;
        Ok(())
    }

    pub fn count_step(&mut self, slot: &Slot, bare: &[f64], schedule: &Schedule) -> Result<()> {
        ensure!(
            slot.reward.is_finite(),
            "the environment gave a reward of {} at step {} of seed {}; mend the environment",
            slot.reward,
            self.played.length,
            self.seed(schedule)
        );
        let played = &mut self.played;
        played.reward += slot.reward;
        played.length += 1;
        match schedule.keep {
            Keep::Trace => {
                let shown = if slot.poses.is_empty() { bare } else { &slot.poses };
                played.kept.extend([shown, &slot.action, &[slot.reward]].concat());
            }
            Keep::Vectors => {
                played.kept.extend(self.bare_vectors.iter().map(|&place| bare[place]));
                played.kept.extend(&slot.action);
            }
            _ => {}
        }
        if slot.is_over() || slot.is_last_step {
            played.success = slot.success;
            played.terminated = slot.terminated;
            played.fell = slot.terminated && self.terminates_by_falling;
            played.gait = slot.gait;
            played.was_cut = !slot.is_over();
            self.phase = Phase::Over;
        }
        Ok(())
    }

    pub fn take_if_over(&mut self, schedule: &Schedule) -> Option<EpisodeResult> {
        if self.phase != Phase::Over {
            return None;
        }
        self.phase = Phase::Waiting;
        let next =
            EpisodeResult { index: self.played.index + schedule.lanes, ..EpisodeResult::default() };
        Some(std::mem::replace(&mut self.played, next))
    }
}
