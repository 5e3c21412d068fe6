//! What plays for `evaluate`, `play` and `record`: a model on its backends, or d3rlpy itself.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use rldb_onnx::Model;
use rldb_policy::internal::{ModelFile, Plan};
use rldb_record::{Backend, Body, ModelId, Record, fill};
use sha2::{Digest, Sha256};

use crate::address::ask_server;
use crate::benchmark::TimedModel;
use crate::closed_loop::{Actor, EnvOptions, Environment};
use crate::loading::start_like;
use crate::{Backends, Job, ModelOptions, Runner};

#[derive(Clone)]
pub struct AgentOptions {
    pub model: String,
    pub model_options: ModelOptions,
    pub backends: Backends,
    pub env: EnvOptions,
    pub is_stochastic: bool,
    /// It makes `model` a Decision Transformer.
    pub target_return: Option<f64>,
}

pub struct Agent {
    pub environment: Environment,
    kind: Kind,
}

enum Kind {
    Policy { model: Rc<ModelFile>, runners: Vec<Runner>, is_stochastic: bool },
    Transformer { path: PathBuf, target_return: f64 },
}

impl Agent {
    pub fn open(job: &mut Job, options: &AgentOptions) -> Result<Agent> {
        let Some(target_return) = options.target_return else {
            let model = options.open_model(job)?;
            ask_server(job, &model, &options.backends, &options.env, &model)?;
            let environment = options.env.require(&[&model])?;
            let mut runners = job.start(&options.backends, &model, &Plan::default())?;
            runners.iter_mut().for_each(Runner::drop_wrapper_warning);
            let is_stochastic = options.is_stochastic;
            return Ok(Agent { environment, kind: Kind::Policy { model, runners, is_stochastic } });
        };
        let path = PathBuf::from(&options.model);
        job.model = Some(fill!(ModelId { path: options.model.clone() }));
        job.output.protect(&path)?;
        ensure!(!options.is_stochastic, "d3rlpy chooses its own actions; drop --stochastic");
        let bytes = Model::read_bytes(&path)?;
        job.model = Some(fill!(ModelId {
            path: options.model.clone(),
            sha256: Some(format!("{:x}", Sha256::digest(&bytes))),
            size_bytes: Some(bytes.len() as u64),
        }));
        // Each worker would load PyTorch.
        let env = EnvOptions { threads: options.env.threads.or(Some(1)), ..options.env.clone() };
        Ok(Agent {
            environment: env.require(&[])?,
            kind: Kind::Transformer { path, target_return },
        })
    }

    pub fn model(&self) -> Option<&ModelFile> {
        if let Kind::Policy { model, .. } = &self.kind { Some(model) } else { None }
    }

    /// The model in a worker of its own, on the first backend that runs it.
    pub fn copy_for_timing(&self) -> Result<Option<TimedModel<'static>>> {
        let Kind::Policy { model, runners, .. } = &self.kind else { return Ok(None) };
        let Some(first) = runners.first() else { return Ok(None) };
        let runner = start_like(first, model)?;
        Ok(Some(TimedModel { model: Rc::clone(model), runner, observations: None }))
    }

    /// One for each backend that runs it.
    pub fn actors(&self) -> Vec<Actor<'_>> {
        match &self.kind {
            Kind::Policy { model, runners, is_stochastic } => {
                let actor = |runner| Actor::Policy { model, runner, is_stochastic: *is_stochastic };
                runners.iter().map(actor).collect()
            }
            Kind::Transformer { path, target_return } => {
                vec![Actor::Transformer { path, target_return: *target_return }]
            }
        }
    }
}

impl AgentOptions {
    pub fn open_model(&self, job: &mut Job) -> Result<Rc<ModelFile>> {
        let mut options = self.model_options.clone();
        options.import.stochastic = self.is_stochastic;
        job.python = self.env.python.clone();
        job.open_model(&self.model, &options).map(Rc::new)
    }

    /// The settings that change a return, for a record's `options`.
    pub fn as_options(&self, environment: &Environment) -> Vec<(&'static str, Option<String>)> {
        let mut all = environment.as_options();
        all.push(("stochastic", Some(self.is_stochastic.to_string())));
        all.push(("target_return", self.target_return.map(|target| target.to_string())));
        all
    }
}

impl<'a> Actor<'a> {
    pub fn backend(self) -> Option<&'a Backend> {
        if let Actor::Policy { runner, .. } = self { Some(&runner.backend.id) } else { None }
    }

    pub fn record(self, job: &Job, body: Body) -> Record {
        if let Actor::Policy { runner, .. } = self {
            return job.record_of(runner, body, Default::default());
        }
        let mut record = job.record(body);
        if let Actor::Transformer { .. } = self {
            record.backend = Some(fill!(Backend { name: "d3rlpy".to_owned() }));
        }
        record
    }
}
