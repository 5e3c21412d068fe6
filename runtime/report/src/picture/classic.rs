//! An episode of a built-in environment, drawn flat from its observations.

use anyhow::{Context, Result, ensure};
use rldb_record::{Episode, Trace};

use super::gif::{Film, mixed};
use super::scenes::{SCENES, Scene};
use super::shapes::{Ink, Shape};
use super::{RECORD_AGAIN, Show, braille, check_length, running_sum};
use crate::units::reward;

/// An episode whose trace is known to be whole.
pub struct Animation<'a> {
    pub scene: &'static Scene,
    trace: &'a Trace,
    /// Up to and including each step.
    returns: Vec<f64>,
}

impl<'a> Animation<'a> {
    pub fn of(episode: &'a Episode) -> Result<Animation<'a>> {
        let scene = SCENES.iter().find(|scene| scene.env_id == episode.env_id);
        let scene = scene.with_context(|| {
            let known: Vec<&str> = SCENES.iter().map(|scene| scene.env_id).collect();
            format!("only {} are built in; use `rldb record` for any other", known.join(", "))
        })?;
        let trace = episode.trace.as_ref();
        let trace = trace.with_context(|| format!("it has no trace; {RECORD_AGAIN}"))?;
        let Trace { frames_per_s, observations, actions, rewards, .. } = trace;
        let steps = observations.len();
        check_length(*frames_per_s, steps)?;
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
        Ok(Animation { scene, trace, returns: running_sum(rewards) })
    }

    /// What moves, after a step that counts from 0.
    pub fn moving_parts(&self, step: usize) -> Vec<Shape> {
        let effort = self.scene.control.effort(self.trace.actions[step][0]);
        (self.scene.moving_parts)(&self.trace.observations[step], effort)
    }

    /// One frame a step.
    pub fn gif(&self) -> Result<Vec<u8>> {
        let mut film = Film::new(palette(), self.frames_per_s())?;
        let mut backdrop = film.blank().clone();
        self.scene.window.paint(&mut backdrop, &(self.scene.backdrop)(), true);
        for step in 0..self.frames() {
            let picture = film.blank();
            picture.data_mut().copy_from_slice(backdrop.data());
            self.scene.window.paint(picture, &self.moving_parts(step), true);
            film.add(&self.caption(step), 0)?;
        }
        film.finish()
    }
}

impl Show for Animation<'_> {
    fn frames(&self) -> usize {
        self.returns.len()
    }

    fn frames_per_s(&self) -> f64 {
        self.trace.frames_per_s
    }

    fn lines(&self, step: usize, columns: usize, rows: usize) -> Result<Vec<String>> {
        Ok(braille::lines(self, step, columns, rows))
    }

    fn ending(&self) -> String {
        format!("{} steps", self.frames())
    }

    fn caption(&self, step: usize) -> String {
        let digits = self.frames().to_string().len();
        format!(
            "step {:>digits$}/{}  return {:<8}  action {}",
            step + 1,
            self.frames(),
            reward(self.returns[step]),
            self.scene.control.describe(self.trace.actions[step][0])
        )
    }
}

/// The inks, and the shades between each two that their edges need.
fn palette() -> Vec<[u8; 3]> {
    const SHADES: u32 = 11;
    let mut colors = Ink::ALL.map(Ink::rgb).to_vec();
    for (index, from) in Ink::ALL.iter().enumerate() {
        for to in &Ink::ALL[index + 1..] {
            colors.extend((1..SHADES).map(|part| mixed(from.rgb(), to.rgb(), part, SHADES)));
        }
    }
    colors
}
