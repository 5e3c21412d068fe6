//! Fits a model to its environment as `evaluate` does, for a program that plays the episodes itself.

use std::rc::Rc;

use anyhow::{Context, Result};
use rldb_env::{Setup, Spec};
use rldb_measure::rollout::Source;
use rldb_record::Record;

use crate::closed_loop::{World, bind};
use crate::model_file::{ModelFile, Plan};
use crate::runner::Runner;
use crate::{AgentOptions, Backends, Job};

pub struct Stage {
    model: Rc<ModelFile>,
    runner: Runner,
    world: World,
    options: AgentOptions,
}

pub struct Fit {
    pub onnx: Vec<u8>,
    /// Just the backend that ran the model, with its options.
    pub backends: Backends,
    /// For each value of the model's observation inputs, its index in the environment's observation.
    pub observed: Vec<u32>,
    /// The chance that a random action replaces the policy's.
    pub random_share: f64,
    pub max_steps: u64,
    pub env_id: String,
}

impl Stage {
    pub fn open(job: &mut Job, options: &AgentOptions) -> Result<Stage> {
        options.backends.require_one()?;
        let model = options.open_model(job)?;
        model.graph().context("it is no ONNX graph; give the model that it was made from")?;
        let world = options.env.require(&[&model])?;
        let runner = options.backends.start(job, &model, &Plan::default())?.pop();
        let mut runner = runner.context("its backend cannot run it")?;
        runner.drop_wrapper_warning();
        Ok(Stage { model, runner, world, options: options.clone() })
    }

    pub fn setup(&self) -> &Setup {
        &self.world.setup
    }

    /// `spec` is that of the opened [`setup`](Stage::setup). `record` gets the backend, the options
    /// and the warnings.
    pub fn fit(mut self, spec: &Spec, record: &mut Record) -> Result<Fit> {
        let (binding, random_share) =
            bind(&mut self.runner, &self.model, spec, self.options.is_stochastic)?;
        let mut observed = Vec::new();
        for feed in binding.feeds {
            if let Source::Observed(indices) = feed.source {
                observed.extend(indices);
            }
        }
        record.backend = Some(self.runner.backend.id.clone());
        record.options = crate::job::options(self.options.as_options(&self.world));
        record.warnings =
            [&self.runner.warnings[..], &self.world.warnings, &spec.warnings].concat();
        Ok(Fit {
            onnx: self.model.graph().context("it has no graph")?.model.encode(),
            backends: self.options.backends.same_as(&self.runner),
            observed,
            random_share,
            max_steps: self.world.max_steps(spec.max_episode_steps),
            env_id: self.world.name.unwrap_or_else(|| spec.id.clone()),
        })
    }
}
