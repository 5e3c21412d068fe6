//! The policy that is measured. It acts on one fixed observation, so no environment is timed.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rldb_abi::TensorInfo;
use rldb_agent::{Agent, Ending};
use rldb_jobs::Job;
use rldb_onnx::Model;
use rldb_onnx::build::{Builder, Value, dims};
use rldb_onnx::signature::InputRole;
use rldb_policy::internal::{Backends, ModelFile, ModelOptions, Plan};
use rldb_record::{Backend, ModelId, Warning};
use rldb_tensor::{DataType, Tensor};

/// Every value of the observation. Each type holds it, and zeros make NaN in some models.
pub const OBSERVED: f64 = 1.0;

pub struct TestPolicy {
    pub id: ModelId,
    pub backend: Backend,
    /// They name the backend that was chosen.
    pub backends: Backends,
    pub options: ModelOptions,
    pub warnings: Vec<Warning>,
    pub is_recurrent: bool,
    /// The inputs that take the observation.
    pub observed: Vec<TensorInfo>,
    graph: Model,
}

impl TestPolicy {
    pub fn open(
        job: &mut Job,
        location: Option<&str>,
        options: ModelOptions,
        backends: &Backends,
    ) -> Result<TestPolicy> {
        let file = match location {
            Some(location) => job.open_model(location, &options)?,
            None => ModelFile::of_export(
                Path::new("(built in)"),
                small_network()?,
                options.overrides.clone(),
            )?,
        };
        let graph =
            file.graph().context("it is no ONNX graph; give the model that it was made from")?;
        let graph = graph.model.clone();
        let loaded = backends.load(&file, &Plan::default())?;
        let inputs = loaded.signature.input_indices(&InputRole::Observation).into_iter();
        Ok(TestPolicy {
            id: file.id,
            backends: backends.same_as(&loaded),
            options,
            is_recurrent: loaded.signature.is_recurrent(),
            observed: inputs.map(|index| loaded.inputs[index].clone()).collect(),
            backend: loaded.backend.id,
            warnings: loaded.warnings,
            graph,
        })
    }

    /// The same network, in a file that a trainer takes for a new one.
    pub fn edition(&self, number: usize) -> Vec<u8> {
        let mut graph = self.graph.clone();
        graph.set_metadata("edition", number.to_string());
        graph.encode()
    }
}

fn small_network() -> Result<Vec<u8>> {
    let mut graph = Builder::new(17);
    let mut flow = graph.input("observation", DataType::F32, dims("batch,8"));
    for (layer, shape) in [[8, 64], [64, 64], [64, 4]].iter().enumerate() {
        let values = (0..shape[0] * shape[1]).map(|at| (at as f64).sin() / 8.0);
        let weights = graph.weight(&Tensor::from_f64(DataType::F32, shape, values)?);
        flow = graph.op("MatMul", &[&flow, &weights], &[]);
        if layer < 2 {
            flow = graph.op("Tanh", &[&flow], &[]);
        }
    }
    graph.rename(&flow, "scores");
    let with = [("axis", Value::Int(1)), ("keepdims", Value::Int(0))];
    graph.node("ArgMax", &["scores"], &["action"], &with);
    graph.output("action", DataType::I64, dims("batch"));
    graph.output("scores", DataType::F32, dims("batch,4"));
    Ok(graph.encode())
}

pub struct FixedInputAgent {
    pub agent: Agent,
    observation: Vec<f32>,
    patience: Duration,
    /// The episodes that it has ended.
    pub episodes: u64,
}

impl FixedInputAgent {
    pub fn new(agent: Agent, patience: Duration) -> FixedInputAgent {
        FixedInputAgent {
            observation: vec![OBSERVED as f32; agent.observation_len()],
            agent,
            patience,
            episodes: 0,
        }
    }

    pub fn step(&mut self) -> Result<()> {
        self.agent.act(&self.observation, None, 1.0).map(drop)
    }

    pub fn steps(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.step())
    }

    pub fn end_episode(&mut self) -> Result<()> {
        self.episodes += 1;
        self.agent.end_episode(&self.observation, 1.0, Ending::Truncated)
    }

    /// Fails unless every trajectory so far has been acknowledged.
    pub fn flush(&self) -> Result<()> {
        let is_whole = self.agent.flush(self.patience) && self.agent.status().dropped == 0;
        anyhow::ensure!(is_whole, "the trainer did not store every trajectory");
        Ok(())
    }
}
