//! The episodes that were played, and what is wrong with them.

use anyhow::{Result, bail};
use rldb_measure::rollout::EpisodeResult;
use rldb_record::{Delay, Warning, WarningCode};

pub struct Outcome {
    pub episodes: Vec<EpisodeResult>,
    pub terminates_by_falling: bool,
    pub delay: Option<Delay>,
    pub n_envs: u64,
    pub threads: usize,
    pub steps_per_s: f64,
    pub warnings: Vec<Warning>,
}

impl Outcome {
    /// A policy that gave NaN has no return.
    pub fn check_sound(&self, first_seed: u64) -> Result<()> {
        let Some(played) = self.episodes.iter().find(|played| played.is_broken) else {
            return Ok(());
        };
        bail!(
            "its action held NaN or infinity at step {} of seed {}; check its weights, and what \
             the environment observes",
            played.length,
            first_seed.wrapping_add(played.index)
        )
    }
}

pub fn doubts(episodes: &[EpisodeResult], max_steps: u64) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let cut = episodes.iter().filter(|played| played.was_cut).count();
    if cut > 0 {
        warnings.push(WarningCode::EpisodesCut.with(format!(
            "{cut} of the episodes had not ended after {max_steps} steps, and were cut off there; \
             --max-episode-steps moves that"
        )));
    }
    let unbounded: u64 = episodes.iter().map(|played| played.unbounded_steps).sum();
    if unbounded > 0 {
        warnings.push(WarningCode::OutOfBounds.with(format!(
            "{unbounded} actions were outside the environment's bounds, and were passed on as \
             they are; the export may lack its clip or its rescaling"
        )));
    }
    let blown = episodes.iter().filter(|played| played.gait.is_some_and(|it| it.blew_up)).count();
    if blown > 0 {
        warnings.push(WarningCode::BlewUp.with(format!(
            "the simulation blew up in {blown} of the episodes, which count as falls; check the \
             actions' scale and the gains, or shorten the task's timestep"
        )));
    }
    warnings
}
