//! The policy that is measured. It acts on one fixed observation, so no environment is timed.

use std::path::Path;

use anyhow::{Context, Result};
use rldb_abi::TensorInfo;
use rldb_agent::{Agent, Ending};
use rldb_local::{LocalPolicy, Origin, Settings};
use rldb_onnx::Model;
use rldb_onnx::build::{Builder, Value, dims};
use rldb_onnx::signature::InputRole;
use rldb_record::{Backend, ModelId, fill};
use rldb_tensor::{DataType, Tensor};
use sha2::{Digest, Sha256};

pub struct Policy {
    pub id: ModelId,
    pub backend: Backend,
    pub is_recurrent: bool,
    /// The inputs that take the observation.
    pub observed: Vec<TensorInfo>,
    graph: Model,
}

impl Policy {
    pub fn open(path: Option<&Path>) -> Result<Policy> {
        let name = path.map_or("(built in)".to_owned(), |path| path.display().to_string());
        let open = || {
            let bytes = path.map_or_else(small_network, Model::read_bytes)?;
            let sha256 = Some(format!("{:x}", Sha256::digest(&bytes)));
            let id =
                fill!(ModelId { path: name.clone(), sha256, size_bytes: Some(bytes.len() as u64) });
            let graph = Model::decode(bytes, path.unwrap_or(Path::new("")))?;
            let loaded = LocalPolicy::load(Origin::Graph(&graph), &Settings::default())?;
            let (name, version) = (loaded.backend_name(), loaded.backend_version());
            let backend =
                fill!(Backend { name: name.to_owned(), version: Some(version.to_owned()) });
            let inputs = loaded.inputs().iter().zip(&loaded.signature().inputs);
            let observed = inputs.filter(|(_, input)| input.role == InputRole::Observation);
            let observed = observed.map(|(info, _)| info.clone()).collect();
            let is_recurrent = loaded.signature().is_recurrent();
            anyhow::Ok(Policy { id, backend, is_recurrent, observed, graph })
        };
        open().context(name.clone())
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

pub struct Runner {
    pub agent: Agent,
    observation: Vec<f32>,
    /// The episodes that it has ended.
    pub episodes: u64,
}

impl Runner {
    pub fn new(agent: Agent) -> Runner {
        Runner { observation: vec![0.5; agent.observation_len()], agent, episodes: 0 }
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
        let is_whole = self.agent.flush(super::PATIENCE) && self.agent.status().dropped == 0;
        anyhow::ensure!(is_whole, "the trainer did not store every trajectory");
        Ok(())
    }
}
