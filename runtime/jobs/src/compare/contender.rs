//! One side of a comparison: a model on a backend, in its environment.

use std::rc::Rc;

use anyhow::Result;

use crate::closed_loop::{Player, World};
use crate::model_file::{ModelFile, Plan};
use crate::observations::ObservationFile;
use crate::runner::Runner;
use crate::{Backends, Job};

pub struct Contender {
    pub model: Rc<ModelFile>,
    pub runner: Runner,
    pub world: Option<World>,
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

    /// Another form of this model, on the same backend and in the same environment.
    pub fn alongside(&self, job: &mut Job, model: &Rc<ModelFile>) -> Result<Contender> {
        let Runner { plan, threads, .. } = &self.runner;
        let runner = self.runner.copy(model, plan, *threads, &mut job.console)?;
        Ok(Contender::new(model, runner, self.world.clone()))
    }

    pub fn player(&self) -> Player<'_> {
        Player::Policy { model: &self.model, runner: &self.runner, is_stochastic: false }
    }
}
