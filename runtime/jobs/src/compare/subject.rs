//! One side of a comparison: a model on a backend, in its environment.

use std::rc::Rc;

use anyhow::Result;
use rldb_policy::internal::{ChunkPlayer, ModelFile, Plan};

use crate::closed_loop::{Actor, Environment};
use crate::loading::start_like;
use crate::observations::ObservationFile;
use crate::{Backends, Job, Runner};

pub struct PolicyUnderTest {
    pub model: Rc<ModelFile>,
    pub runner: Runner,
    pub environment: Option<Environment>,
}

impl PolicyUnderTest {
    /// On the first backend that runs the model. If none does, that has been reported.
    pub fn start(
        job: &mut Job,
        model: &Rc<ModelFile>,
        backends: &Backends,
        environment: Option<Environment>,
        file: Option<&ObservationFile>,
    ) -> Result<Option<PolicyUnderTest>> {
        let plan = file.map_or(Ok(Plan::default()), |file| file.plan(model, None))?;
        let runner = job.start(backends, model, &plan)?.into_iter().next();
        // A number of steps that does not fit is refused before any work, and with no environment too.
        runner.as_ref().map(|runner| ChunkPlayer::new(runner, model)).transpose()?;
        Ok(runner.map(|runner| PolicyUnderTest::new(model, runner, environment)))
    }

    pub fn new(
        model: &Rc<ModelFile>,
        mut runner: Runner,
        environment: Option<Environment>,
    ) -> PolicyUnderTest {
        if environment.is_some() {
            runner.drop_wrapper_warning();
        }
        PolicyUnderTest { model: Rc::clone(model), runner, environment }
    }

    /// Another form of this model, on the same backend and in the same environment.
    pub fn alongside(&self, model: &Rc<ModelFile>) -> Result<PolicyUnderTest> {
        let runner = start_like(&self.runner, model)?;
        Ok(PolicyUnderTest::new(model, runner, self.environment.clone()))
    }

    pub fn actor(&self) -> Actor<'_> {
        Actor::Policy { model: &self.model, runner: &self.runner, is_stochastic: false }
    }
}
