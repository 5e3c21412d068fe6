//! The model that the agents start on, fitted to its environment as `evaluate` fits one.

use std::rc::Rc;

use anyhow::{Context, Result};
use rldb_agent::{Exploration, Model, Options};
use rldb_env::Spec;
use rldb_jobs::closed_loop::{Environment, action_space, bind};
use rldb_jobs::{AgentOptions, Job};
use rldb_measure::rollout::InputSource;
use rldb_policy::internal::{ModelFile, Plan, Policy};
use rldb_record::{Body, Record};
use rldb_worker::Worker;

use crate::flags::configure_agent;

pub struct FirstModel {
    pub environment: Environment,
    model: Model,
    file: Rc<ModelFile>,
    policy: Policy<Worker>,
    asked: AgentOptions,
}

/// What each agent needs to play in the environment.
pub struct Fit {
    pub model: Model,
    /// For each value of the model's observation inputs, its index in the environment's observation.
    pub observed: Vec<u32>,
    pub max_steps: u64,
    pub env_id: String,
}

impl FirstModel {
    /// The trainer's model if one was `fetched`, and otherwise the file that was asked for.
    pub fn open(job: &mut Job, asked: AgentOptions, fetched: Option<Model>) -> Result<FirstModel> {
        let file = match &fetched {
            Some(model) => {
                let name = format!("model {}", model.version);
                let graph = rldb_onnx::Model::decode(model.onnx.clone(), name.as_ref())?;
                ModelFile::of_graph(&name, graph, &asked.model_options)?.into()
            }
            None => asked.open_model(job)?,
        };
        job.model = Some(file.id.clone());
        let graph =
            file.graph().context("it is no ONNX graph; give the model that it was made from")?;
        let model = fetched.unwrap_or_else(|| Model::new(graph.model.encode()));
        let environment = asked.env.require(&[&file])?;
        // A worker tries it first, so that a backend that crashes or hangs gives an error.
        let policy = job.start(&asked.backends, &file, &Plan::default())?.pop();
        let mut policy = policy.context("its backend cannot run it")?;
        policy.drop_wrapper_warning();
        Ok(FirstModel { environment, model, file, policy, asked })
    }

    /// `spec` is that of the opened environment. This settles the agents' `options`, and also
    /// returns a record with all but a body.
    pub fn fit(mut self, job: &Job, spec: &Spec, options: &mut Options) -> Result<(Fit, Record)> {
        let (binding, random_share) =
            bind(&mut self.policy, &self.file, spec, self.asked.is_stochastic)?;
        anyhow::ensure!(binding.player.is_none(), "an agent does not play action chunks");
        let mut observed = Vec::new();
        for feed in binding.feeds {
            if let InputSource::Observed(indices) = feed.source {
                observed.extend(indices);
            }
        }
        let backends = self.asked.backends.same_as(&self.policy).on(());
        configure_agent(options, &backends, &self.asked.model_options);
        options.action_space = Some(action_space(&spec.action));
        if random_share > 0.0 {
            options.exploration = Exploration::Epsilon(random_share);
        }
        let mut settings = self.asked.as_options(&self.environment);
        settings.push(("exploration", Some(format!("{:?}", options.exploration).to_lowercase())));
        settings.push(("trainer", Some(options.trainer.clone())));
        let mut record = job.record_of(&self.policy, Body::Unknown, rldb_jobs::options(settings));
        record.warn(self.environment.warnings_with(spec));
        let max_steps = self.environment.max_steps(spec.max_episode_steps);
        let env_id = self.environment.name.unwrap_or_else(|| spec.id.clone());
        Ok((Fit { model: self.model, observed, max_steps, env_id }, record))
    }
}
