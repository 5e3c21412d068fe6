//! Actions that arrive late, while the environment goes on with the one before.

use std::collections::VecDeque;

use rand::Rng;
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Delay {
    #[default]
    None,
    /// Every observation gets an action, which arrives this much later: in physics steps for a
    /// robot, and otherwise in steps.
    Fixed(u64),
    /// Latencies in units of a step, replayed in order. One processor works on one observation at
    /// a time. Where a step cannot be split, an action that is ready before its step ends is on time.
    Replayed(Vec<f64>),
}

#[derive(Default)]
pub struct Lateness {
    /// Each with the step of its observation, and the step at which it arrives.
    pending: VecDeque<(u64, u64, Vec<f64>)>,
    held: Vec<f64>,
    /// When the processor is free, in steps.
    busy_until: f64,
    next_latency: usize,
    /// This step's action came with an earlier one, so it costs no time, and is as late as that was.
    pub is_within_chunk: bool,
    /// How long the last call's step waited for it, in steps.
    last_wait: f64,
}

impl Lateness {
    pub fn new(delay: &Delay, random: &mut Pcg64) -> Lateness {
        let next_latency = match delay {
            Delay::Replayed(latencies) => random.random_range(0..latencies.len() as u64) as usize,
            _ => 0,
        };
        Lateness { next_latency, ..Lateness::default() }
    }

    pub fn is_free_during(&self, step: u64) -> bool {
        self.is_within_chunk || self.busy_until < (step + 1) as f64
    }

    /// For a robot, which holds its actions back by itself: the physics steps from the start of
    /// `step` until the action for its observation arrives.
    pub fn physics_delay(&mut self, delay: &Delay, step: u64, decimation: u64) -> u64 {
        match delay {
            Delay::None => 0,
            Delay::Fixed(physics_steps) => *physics_steps,
            Delay::Replayed(latencies) => {
                whole_steps((self.work_on(latencies, step) - step as f64) * decimation as f64)
            }
        }
    }

    /// Returns when the action is ready.
    fn work_on(&mut self, latencies: &[f64], step: u64) -> f64 {
        if self.is_within_chunk {
            return step as f64 + self.last_wait;
        }
        self.busy_until = self.busy_until.max(step as f64) + latencies[self.next_latency];
        self.next_latency = (self.next_latency + 1) % latencies.len();
        self.last_wait = self.busy_until - step as f64;
        self.busy_until
    }

    /// Takes `action` in if it `is_new`, and replaces it with the one that is in force at `step`.
    /// Returns whether that was made for an earlier observation. An episode begins once its first
    /// action is there, so that none has to be made up.
    pub fn hold_back(
        &mut self,
        delay: &Delay,
        step: u64,
        is_new: bool,
        action: &mut Vec<f64>,
    ) -> bool {
        let arrival = match delay {
            Delay::None => return false,
            _ if !is_new => None,
            Delay::Fixed(steps) => Some(step + steps),
            Delay::Replayed(latencies) => Some(self.work_on(latencies, step) as u64),
        };
        let arrival = arrival.map(|arrival| if step == 0 { 0 } else { arrival });
        self.pending.extend(arrival.map(|arrival| (step, arrival, action.clone())));
        let mut is_late = true;
        while let Some((observed, _, arrived)) = self.pending.pop_front_if(|next| next.1 <= step) {
            self.held = arrived;
            is_late = observed != step;
        }
        action.clone_from(&self.held);
        is_late
    }
}

/// Rounded up, but not for the last digit of a division.
pub fn whole_steps(steps: f64) -> u64 {
    (steps - 1e-9).ceil() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each step, the step whose observation its action was made for.
    fn sources(delay: Delay) -> Vec<f64> {
        let mut lateness = Lateness::default();
        let source = |step: u64| {
            let (mut action, is_new) = (vec![step as f64], lateness.is_free_during(step));
            let is_late = lateness.hold_back(&delay, step, is_new, &mut action);
            assert_eq!(is_late, action[0] != step as f64);
            action[0]
        };
        (0..8).map(source).collect()
    }

    #[test]
    fn a_fixed_delay_shifts_every_action() {
        assert_eq!(sources(Delay::Fixed(0)), sources(Delay::None));
        assert_eq!(sources(Delay::Fixed(2)), [0.0, 0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    }

    #[test]
    fn a_latency_within_the_step_is_on_time() {
        assert_eq!(sources(Delay::Replayed(vec![0.9])), sources(Delay::None));
    }

    #[test]
    fn a_robot_feels_each_latency_to_the_physics_step() {
        let (mut lateness, delay) =
            (Lateness::default(), Delay::Replayed(vec![0.01, 0.5, 2.3, 0.1]));
        let delays = Vec::from_iter((0..5).map(|step| {
            lateness.is_free_during(step).then(|| lateness.physics_delay(&delay, step, 4))
        }));
        assert_eq!(delays, [Some(1), Some(2), Some(10), None, Some(2)]);
    }

    /// For each step, which of the actions was in force, with a call for every three.
    fn in_chunks(latency: f64) -> Vec<f64> {
        let (mut lateness, mut played) = (Lateness::default(), 0);
        let in_force = |step: u64| {
            lateness.is_within_chunk = played % 3 != 0;
            let (mut action, is_new) = (vec![f64::from(played)], lateness.is_free_during(step));
            played += i32::from(is_new);
            lateness.hold_back(&Delay::Replayed(vec![latency]), step, is_new, &mut action);
            action[0]
        };
        (0..12).map(in_force).collect()
    }

    #[test]
    fn a_chunk_is_as_late_as_its_call_and_runs_out_only_if_that_outlasts_it() {
        assert_eq!(in_chunks(2.5), [0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9].map(f64::from));
        assert_eq!(in_chunks(4.0), [0, 0, 0, 0, 0, 1, 2, 2, 3, 4, 5, 5].map(f64::from));
    }

    #[test]
    fn a_busy_processor_misses_observations_while_the_last_action_is_held() {
        assert_eq!(sources(Delay::Replayed(vec![2.5])), [0.0, 0.0, 0.0, 0.0, 0.0, 2.0, 2.0, 5.0]);
        let one_stall = Delay::Replayed([vec![0.1, 0.1, 2.2], vec![0.1; 5]].concat());
        assert_eq!(sources(one_stall), [0.0, 1.0, 1.0, 1.0, 4.0, 5.0, 6.0, 7.0]);
    }
}
