//! What plays for `evaluate`, `play` and `record`: a model on its backends, or d3rlpy itself.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Result, ensure};
use rldb_onnx::Model;
use rldb_record::{Backend, Body, ModelId, Record, fill};
use sha2::{Digest, Sha256};

use crate::closed_loop::{EnvOptions, Player, World};
use crate::model_file::{ModelFile, Plan};
use crate::runner::Runner;
use crate::{Backends, Job, ModelOptions};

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
    pub world: World,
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
            model.ask_server(job, &options.backends, &options.env, &model)?;
            let world = options.env.require(&[&model])?;
            let mut runners = options.backends.start(job, &model, &Plan::default())?;
            runners.iter_mut().for_each(Runner::drop_wrapper_warning);
            let is_stochastic = options.is_stochastic;
            return Ok(Agent { world, kind: Kind::Policy { model, runners, is_stochastic } });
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
        Ok(Agent { world: env.require(&[])?, kind: Kind::Transformer { path, target_return } })
    }

    pub fn model(&self) -> Option<&ModelFile> {
        if let Kind::Policy { model, .. } = &self.kind { Some(model) } else { None }
    }

    /// One for each backend that runs it.
    pub fn players(&self) -> Vec<Player<'_>> {
        match &self.kind {
            Kind::Policy { model, runners, is_stochastic } => {
                let player =
                    |runner| Player::Policy { model, runner, is_stochastic: *is_stochastic };
                runners.iter().map(player).collect()
            }
            Kind::Transformer { path, target_return } => {
                vec![Player::Transformer { path, target_return: *target_return }]
            }
        }
    }
}

impl AgentOptions {
    pub(crate) fn open_model(&self, job: &mut Job) -> Result<Rc<ModelFile>> {
        let mut options = self.model_options.clone();
        options.import.stochastic = self.is_stochastic;
        ModelFile::open(job, &self.model, &options).map(Rc::new)
    }

    /// The settings that change a return, for a record's `options`.
    pub(crate) fn as_options(&self, world: &World) -> Vec<(&'static str, Option<String>)> {
        let mut all = world.as_options();
        all.push(("stochastic", Some(self.is_stochastic.to_string())));
        all.push(("target_return", self.target_return.map(|target| target.to_string())));
        all
    }
}

impl<'a> Player<'a> {
    pub fn backend(self) -> Option<&'a Backend> {
        if let Player::Policy { runner, .. } = self { Some(&runner.backend.id) } else { None }
    }

    pub fn record(self, job: &Job, body: Body) -> Record {
        if let Player::Policy { runner, .. } = self {
            return runner.record(job, body, Default::default());
        }
        let mut record = job.record(body);
        if let Player::Transformer { .. } = self {
            record.backend = Some(fill!(Backend { name: "d3rlpy".to_owned() }));
        }
        record
    }
}
