//! `rldb evaluate`: what a policy earns, on time or with its actions late.

mod latency_from;
mod monitor_log;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rldb_measure::returns::summarise;
use rldb_measure::rollout::{Delay, Schedule};
use rldb_onnx::metadata;
use rldb_record::{self as record, Body, Evaluation, Record, WarningCode, fill};

use self::latency_from::Measured;
use self::monitor_log::MonitorLog;
use crate::Job;
use crate::agent::{Agent, AgentOptions};
use crate::closed_loop::{Actor, Environment, Goal, Outcome, Rollouts};
use crate::job::options;

/// Each return is in the record.
pub const MAX_EPISODES: u64 = 10_000_000;

pub struct Settings {
    pub agent: AgentOptions,
    pub n_episodes: Option<u64>,
    pub n_timesteps: Option<u64>,
    pub seed: u64,
    pub lateness: Lateness,
    /// A folder, or a `.csv` file.
    pub reward_log: Option<PathBuf>,
}

pub enum Lateness {
    None,
    Steps(u64),
    Measured { records: PathBuf, step_ms: Option<f64> },
}

pub fn run(job: &mut Job, settings: &Settings) -> Result<()> {
    let mut log = settings.reward_log.as_deref().map(MonitorLog::new).transpose()?;
    let agent = Agent::open(job, &settings.agent)?;
    let measured = match &settings.lateness {
        Lateness::Measured { records, .. } => {
            ensure!(agent.model().is_some(), "d3rlpy needs every step; use --delay-steps");
            job.output.protect(records)?;
            latency_from::read(records, job.model.as_ref())?.into_iter().map(Some).collect()
        }
        _ => vec![None],
    };
    let actors = agent.actors();
    ensure!(
        log.is_none() || actors.len() * measured.len() <= 1,
        "--reward-log holds one evaluation; name one backend, and one benchmark in --latency-from"
    );
    for actor in actors {
        for measured in &measured {
            let trial = Trial {
                settings,
                environment: &agent.environment,
                actor,
                measured: measured.as_ref(),
            };
            match trial.run(job, log.as_mut()) {
                Ok(record) => job.emit(&record)?,
                Err(error) => job.fail(&error, actor.backend(), None)?,
            }
        }
    }
    Ok(())
}

pub(crate) struct Trial<'a> {
    pub settings: &'a Settings,
    pub environment: &'a Environment,
    pub actor: Actor<'a>,
    measured: Option<&'a Measured>,
}

impl<'a> Trial<'a> {
    pub fn on_time(
        settings: &'a Settings,
        environment: &'a Environment,
        actor: Actor<'a>,
    ) -> Trial<'a> {
        Trial { settings, environment, actor, measured: None }
    }

    fn goal(&self) -> Goal {
        match (self.settings.n_episodes, self.settings.n_timesteps) {
            (None, None) => Goal::episodes(self.environment.default_episodes()),
            (episodes, steps) => Goal {
                steps: steps.unwrap_or(u64::MAX),
                ..Goal::episodes(episodes.unwrap_or(u64::MAX))
            },
        }
    }

    pub fn run(&self, job: &mut Job, mut log: Option<&mut MonitorLog>) -> Result<Record> {
        let (goal, first_seed) = (self.goal(), self.settings.seed);
        let rollouts =
            Rollouts::start(self.environment, self.actor, goal.episodes.min(goal.steps))?;
        let mut warnings = Vec::new();
        let (delay, described) = match (&self.settings.lateness, self.measured) {
            (Lateness::Steps(steps), _) => {
                (Delay::Steps(*steps), Some(fill!(record::Delay { steps: Some(*steps) })))
            }
            (Lateness::Measured { step_ms, .. }, Some(measured)) => {
                let (delay, described) =
                    measured.as_delay(&rollouts.spec, *step_ms, &mut warnings)?;
                (delay, Some(described))
            }
            _ => (Delay::None, None),
        };
        let (env_id, used) = (rollouts.env_id.clone(), rollouts.spec.id.clone());
        let schedule = Schedule { first_seed, delay, ..Schedule::default() };
        let capped = Goal { episodes: goal.episodes.min(MAX_EPISODES), ..goal };
        let outcome = rollouts.play_watching(&env_id, schedule, capped, |played| {
            log.iter_mut().for_each(|log| log.add(played));
            Ok(())
        })?;
        outcome.check_sound(first_seed)?;
        if goal.episodes > MAX_EPISODES && outcome.episodes.len() as u64 == MAX_EPISODES {
            warnings.push(
                WarningCode::EpisodesCut
                    .with(format!("it stopped at the limit of {MAX_EPISODES} episodes")),
            );
        }
        if let Some(log) = log {
            // The evaluation stands even if this fails.
            log.write(&env_id).or_else(|error| job.fail(&error, None, None))?;
            // A report may be a CSV file too.
            job.output.protect(log.path())?;
        }

        let mut evaluation =
            describe(&outcome, first_seed, (self.environment, self.actor), [env_id, used]);
        evaluation.steps_per_s = Some(outcome.steps_per_s);
        evaluation.delay = described.map(|mut delay| {
            let late: u64 = outcome.episodes.iter().map(|played| played.late_steps).sum();
            delay.late_share = late as f64 / evaluation.eval_timesteps as f64;
            delay
        });
        let limit = |limit: u64| (limit < u64::MAX).then(|| limit.to_string());
        let own = [
            ("n_episodes", limit(goal.episodes)),
            ("n_timesteps", limit(goal.steps)),
            ("n_envs", Some(outcome.n_envs.to_string())),
            ("threads", Some(outcome.threads.to_string())),
        ];
        let mut record = self.actor.record(job, Body::Evaluation(evaluation.into()));
        record.options =
            options([&own[..], &self.settings.agent.as_options(self.environment)].concat());
        record.seed = Some(first_seed);
        record.warn([outcome.warnings, warnings].concat());
        Ok(record)
    }
}

/// The ids are the one that was named, and the one that ran.
pub(crate) fn describe(
    outcome: &Outcome,
    first_seed: u64,
    (environment, actor): (&Environment, Actor<'_>),
    [env_id, used]: [String; 2],
) -> Evaluation {
    let mut evaluation = summarise(&outcome.episodes, first_seed, outcome.terminates_by_falling);
    match actor {
        Actor::Policy { model, .. } => {
            evaluation.algo = model.metadata(metadata::ALGO).map(String::from);
            // The zoo states the steps that were planned, which a last rollout overshoots.
            let trained =
                model.metadata(metadata::PLANNED_TIMESTEPS).or(model.metadata(metadata::TIMESTEPS));
            evaluation.n_timesteps = trained.and_then(|steps| steps.parse().ok());
        }
        _ => evaluation.algo = Some("decision_transformer".to_owned()),
    }
    evaluation.env_id_used = Some(used).filter(|used| !env_id.ends_with(used));
    evaluation.env_id = env_id;
    evaluation.wrappers = environment.setup.wrappers.names();
    evaluation
}
