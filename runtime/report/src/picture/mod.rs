//! Draws the episodes of the built-in environments, as a GIF or in a terminal.

pub mod braille;
pub mod gif;
pub mod play;
mod scenes;
mod shapes;

use anyhow::{Context, Result, ensure};
use rldb_record::{Episode, Trace};

use self::scenes::{SCENES, Scene};
use self::shapes::Shape;
use crate::units::{count, reward};

const FRAMES_PER_S: std::ops::RangeInclusive<f64> = 0.1..=1000.0;
const MOST_STEPS: usize = 100_000;
const RECORD_AGAIN: &str = "record the episode again";

/// An episode whose trace is known to be whole.
pub struct Animation<'a> {
    scene: &'static Scene,
    trace: &'a Trace,
    /// Up to and including each step.
    returns: Vec<f64>,
}

impl<'a> Animation<'a> {
    pub fn of(episode: &'a Episode) -> Result<Animation<'a>> {
        let Episode { index, env_id, .. } = episode;
        Animation::checked(episode)
            .with_context(|| format!("cannot draw episode {index} of {env_id}"))
    }

    fn checked(episode: &'a Episode) -> Result<Animation<'a>> {
        let scene = SCENES.iter().find(|scene| scene.env_id == episode.env_id);
        let scene = scene.with_context(|| {
            let known: Vec<&str> = SCENES.iter().map(|scene| scene.env_id).collect();
            format!("only {} are built in; use `rldb record` for any other", known.join(", "))
        })?;
        let trace = episode.trace.as_ref();
        let trace = trace.with_context(|| format!("it has no trace; {RECORD_AGAIN}"))?;
        let Trace { frames_per_s, observations, actions, rewards, .. } = trace;
        ensure!(
            FRAMES_PER_S.contains(frames_per_s),
            "its frames_per_s is {frames_per_s}; give it {} to {}",
            FRAMES_PER_S.start(),
            FRAMES_PER_S.end()
        );
        let steps = observations.len();
        ensure!(
            steps <= MOST_STEPS,
            "it has more than {} steps; record a shorter one",
            count(MOST_STEPS as u64)
        );
        ensure!(
            steps > 0 && actions.len() == steps && rewards.len() == steps,
            "its trace has {steps} observations, {} actions and {} rewards; {RECORD_AGAIN}",
            actions.len(),
            rewards.len()
        );
        for (step, ((observation, action), reward)) in
            (1..).zip(observations.iter().zip(actions).zip(rewards))
        {
            ensure!(
                observation.len() == scene.observation_size && action.len() == 1,
                "step {step} needs an observation of {} values and an action of 1; {RECORD_AGAIN}",
                scene.observation_size
            );
            ensure!(
                observation.iter().chain(action).chain([reward]).all(|value| value.is_finite()),
                "step {step} holds NaN or infinity; check the policy with `rldb verify`"
            );
        }
        let running = rewards.iter().scan(0.0, |sum, &reward| {
            *sum += f64::from(reward);
            Some(*sum)
        });
        Ok(Animation { scene, trace, returns: running.collect() })
    }

    pub fn steps(&self) -> usize {
        self.returns.len()
    }

    /// What moves, after a step that counts from 0.
    fn moving_parts(&self, step: usize) -> Vec<Shape> {
        let effort = self.scene.control.effort(self.trace.actions[step][0]);
        (self.scene.moving_parts)(&self.trace.observations[step], effort)
    }

    /// In ASCII, and padded so that its words stay in place.
    pub fn caption(&self, step: usize) -> String {
        let digits = self.steps().to_string().len();
        format!(
            "step {:>digits$}/{}  return {:<8}  action {}",
            step + 1,
            self.steps(),
            reward(self.returns[step]),
            self.scene.control.describe(self.trace.actions[step][0])
        )
    }
}
