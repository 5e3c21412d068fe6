//! How late an environment's actions are: from what the user asks for to its own steps.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use rldb_env::{Echoes, Spec, find_echoes};
use rldb_measure::judge::short;
use rldb_measure::rollout::{Delay, EpisodeResult, Keep, Schedule, whole_steps};
use rldb_record::{self as record, Warning, WarningCode, fill};

use super::{Actor, Environment, Goal, Measured, Rollouts};

/// An echo is looked for in about this many steps, and in episodes of at most half as many.
const PROBED_STEPS: u64 = 400;
/// It moves an action by too little to harm a policy, and by far more than rounding does.
const DITHER: f64 = 0.01;
const RANDOM_DISCRETE_SHARE: f64 = 0.2;

#[derive(Debug, Clone)]
pub enum Lateness {
    None,
    Steps(u64),
    Ms(f64),
    Measured(Rc<Measured>),
}

impl Environment {
    /// The same, with its echoes of the action found. `actor` plays a few steps for that.
    pub fn ready_for_delay(&self, actor: Actor<'_>) -> Result<Environment> {
        let mut ready = self.clone();
        if !self.setup.traits().may_echo {
            return Ok(ready);
        }
        let mut probed = self.clone().alone();
        probed.options.max_episode_steps = Some(PROBED_STEPS / 2);
        let mut played = Vec::new();
        let mut echoes = probed.probe(actor, DITHER, &mut played)?;
        if echoes.suspect.is_some() {
            // On the same seeds a clock or a reference is as before, and only an echo has moved.
            echoes = probed.probe(actor, -DITHER, &mut played)?;
        }
        let id = self.name.as_deref().unwrap_or("the environment");
        if let Some((place, action)) = echoes.suspect {
            bail!(
                "cannot delay the actions in {id}: value {place} of its observation repeats action \
                 {action} in a way that rldb cannot rebuild, so the policy would see a late action \
                 there; delay the actions inside the environment, or write a robot task"
            );
        }
        ready.setup.echoes = echoes.known;
        let places = ready.setup.echoes.iter().map(|echo| echo.place);
        if let Some((first, last)) = places.clone().min().zip(places.clone().max()) {
            ready.warnings.push(WarningCode::Delay.with(format!(
                "{id} repeats the action in {} of its observed values, from {first} to {last}; the \
                 policy was shown its own action there, as a controller would, and not the late one",
                places.count()
            )));
        }
        Ok(ready)
    }

    /// Adds some disturbed episodes to `played`, and looks through them all.
    fn probe(
        &self,
        actor: Actor<'_>,
        dither: f64,
        played: &mut Vec<EpisodeResult>,
    ) -> Result<Echoes> {
        let rollouts = Rollouts::start(self, actor, 1)?;
        let Spec { action, bare_vectors: places, .. } = rollouts.spec.clone();
        if places.is_empty() {
            return Ok(Echoes::default());
        }
        let schedule = Schedule {
            random_share: if action.is_discrete { RANDOM_DISCRETE_SHARE } else { 0.0 },
            dither,
            keep: Keep::Vectors,
            ..Schedule::default()
        };
        let width = places.len() + action.element_count();
        let goal = Goal { kept_values: PROBED_STEPS * width as u64, ..Goal::NONE };
        let outcome = rollouts.play("looking for an echo of the action", schedule, goal)?;
        outcome.check_sound(0)?;
        played.extend(outcome.episodes);
        let episodes = played.iter().map(|episode| episode.kept.chunks(width).collect());
        Ok(find_echoes(&episodes.collect::<Vec<_>>(), &places, action.is_discrete))
    }

    /// It must be [ready for that](Environment::ready_for_delay).
    pub fn delayed(&self, lateness: Lateness) -> Environment {
        Environment { lateness, ..self.clone() }
    }

    pub fn is_delayed(&self) -> bool {
        !matches!(self.lateness, Lateness::None)
    }

    /// The time that one step stands for.
    pub fn step_ms(&self, spec: &Spec, warnings: &mut Vec<Warning>) -> Result<f64> {
        let given = self.options.step_ms;
        ensure!(
            given.is_none() || spec.robot.is_none(),
            "a robot task says how long its step is; drop --step-ms"
        );
        if let Some(step_ms) = given.or(spec.step_s.map(|seconds| seconds * 1e3)) {
            return Ok(step_ms);
        }
        let rate = spec.frames_per_s.with_context(|| {
            format!("{} does not say how long a step is; pass --step-ms", spec.id)
        })?;
        warnings.push(WarningCode::Delay.with(format!(
            "{} has no physical time, so a step is taken to be one of its {rate} frames a second; \
             --step-ms changes that",
            spec.id
        )));
        Ok(1e3 / rate)
    }

    /// For the workers, and for the record.
    pub(super) fn delay_in(
        &self,
        spec: &Spec,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Delay, Option<record::Delay>)> {
        let (delay, described) = match &self.lateness {
            Lateness::None => return Ok((Delay::None, None)),
            Lateness::Steps(steps) => (
                Delay::Fixed(steps * spec.physics_steps()),
                fill!(record::Delay { steps: Some(*steps) }),
            ),
            Lateness::Measured(measured) => {
                measured.as_delay(spec, self.step_ms(spec, warnings)?, warnings)
            }
            Lateness::Ms(ms) => {
                let step_ms = self.step_ms(spec, warnings)?;
                let unit_ms = step_ms / spec.physics_steps() as f64;
                let units = whole_steps(ms / unit_ms);
                let applied_ms = tidy_ms(units as f64 * unit_ms);
                if spec.robot.is_none() && applied_ms > tidy_ms(*ms) {
                    warnings.push(WarningCode::Delay.with(format!(
                        "a step of {} ms cannot be split, so the delay of {ms} ms became {} ms",
                        short(step_ms),
                        short(applied_ms)
                    )));
                }
                let (ms, applied_ms, step_ms) = (Some(*ms), Some(applied_ms), Some(step_ms));
                (Delay::Fixed(units), fill!(record::Delay { ms, applied_ms, step_ms }))
            }
        };
        Ok((delay, Some(described)))
    }
}

/// To the nanosecond, so that three steps of 0.1 ms read as 0.3.
pub fn tidy_ms(ms: f64) -> f64 {
    (ms * 1e6).round() / 1e6
}

pub fn late_share(episodes: &[EpisodeResult]) -> f64 {
    let sum = |count: fn(&EpisodeResult) -> u64| episodes.iter().map(count).sum::<u64>() as f64;
    sum(|played| played.late_steps) / sum(|played| played.length).max(1.0)
}
