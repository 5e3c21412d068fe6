//! One side of a comparison: a model on a backend, in its environment.

use std::rc::Rc;

use anyhow::{Context, Result};
use rldb_env::Space;
use rldb_measure::judge::compare_returns;
use rldb_measure::rollout::Schedule;
use rldb_record::RewardComparison;

use super::Criteria;
use crate::closed_loop::{Crew, Goal, Outcome, Player, World};
use crate::model_file::{ModelFile, Plan};
use crate::observations::ObservationFile;
use crate::runner::Runner;
use crate::{Backends, Job};

pub struct Contender {
    pub model: Rc<ModelFile>,
    pub runner: Runner,
    pub world: Option<World>,
}

pub struct Season {
    pub outcome: Outcome,
    pub space: Space,
    env_id: String,
    first_seed: u64,
}

impl Contender {
    /// On the first backend that runs the model. If none does, that has been reported.
    pub fn start(
        job: &mut Job,
        model: &Rc<ModelFile>,
        backends: &Backends,
        world: Option<World>,
        file: Option<&ObservationFile>,
    ) -> Result<Option<Contender>> {
        let plan = file.map_or(Ok(Plan::default()), |file| file.plan(model, None))?;
        let runner = backends.start(job, model, &plan)?.into_iter().next();
        Ok(runner.map(|runner| Contender::new(model, runner, world)))
    }

    pub fn new(model: &Rc<ModelFile>, mut runner: Runner, world: Option<World>) -> Contender {
        if world.is_some() {
            runner.drop_wrapper_warning();
        }
        Contender { model: Rc::clone(model), runner, world }
    }

    pub fn player(&self) -> Player<'_> {
        Player::Policy { model: &self.model, runner: &self.runner, is_stochastic: false }
    }

    /// From here on, the job's errors are about this model.
    pub fn play(&self, job: &mut Job, criteria: &Criteria, first_seed: u64) -> Result<Season> {
        job.model = Some(self.model.id.clone());
        let world = self.world.as_ref().context("there is no environment")?;
        let goal = Goal::episodes(criteria.episodes_in(world));
        let crew = Crew::start(job, world, self.player(), goal.episodes)
            .map_err(|error| world.with_way_out(error))?;
        let (env_id, space) = (crew.env_id.clone(), crew.spec.action.clone());
        let name = self.model.id.path.rsplit('/').next().unwrap_or_default();
        let label = format!("{name} on {}", self.runner.backend.id.name);
        let outcome =
            crew.play(job, &label, Schedule { first_seed, ..Schedule::default() }, goal)?;
        Ok(Season { outcome, space, env_id, first_seed })
    }
}

impl Season {
    /// `None` where this side's action held NaN.
    pub fn against(&self, reference: &Season, criteria: &Criteria) -> Option<RewardComparison> {
        self.outcome.check_sound(self.first_seed).ok()?;
        let [reference, own] = [reference, self].map(|season| {
            season.outcome.episodes.iter().map(|played| played.reward).collect::<Vec<_>>()
        });
        let mut reward = compare_returns(&reference, &own, criteria.reward_tolerance);
        (reward.env_id, reward.first_seed) = (self.env_id.clone(), self.first_seed);
        Some(reward)
    }
}
