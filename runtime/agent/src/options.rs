use std::sync::Arc;
use std::time::Duration;

use rldb_onnx::signature::Overrides;
use rldb_policy::internal::{BackendChoice, BackendOption, Backends, ModelOptions};

use crate::{ActionSpace, Event, Exploration};

/// Start from [`Options::new`] and set what differs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// `grpc://HOST:PORT` or `zmq://HOST:PORT`.
    pub trainer: String,
    /// By default, `RLDB_TOKEN`.
    pub token: Option<String>,
    /// For each call to the trainer: 30 s.
    pub timeout: Duration,
    /// What unacknowledged trajectories may take up: 64 MiB. One that does not fit is dropped.
    pub queue_bytes: usize,
    /// A longer episode is uploaded in pieces of about this size: 4 MiB.
    pub piece_bytes: usize,
    pub exploration: Exploration,
    /// Of the exploration.
    pub seed: u64,
    /// By default, what the first model's metadata says, or else what its outputs suggest. A model
    /// whose actions leave these bounds, or those of its metadata, is rejected.
    pub action_space: Option<ActionSpace>,
    /// A name or a plugin's path. By default, the first that runs the model.
    pub backend: Option<String>,
    pub backend_options: Vec<(String, String)>,
    /// The most that one action may use: 1.
    pub threads: usize,
    /// The input that takes the observation, where that cannot be inferred.
    pub input_name: Option<String>,
    /// The output that is the action, likewise.
    pub action_output: Option<String>,
    /// For an action that comes in several outputs: those that follow `action_output`, or all of
    /// them, in the order that joins them.
    pub action_heads: Vec<String>,
    /// The outputs that hold logits or Q-values, where that cannot be inferred.
    pub scores_outputs: Vec<String>,
    /// The input that is 1 at an episode's first step, likewise.
    pub episode_start_input: Option<String>,
    /// Pairs of an input and the output that feeds it, likewise.
    pub states: Vec<(String, String)>,
    /// The shape of one observation, for an input with open axes. No name means the main input.
    pub obs_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// Never called by `act` or `end_episode`. By default it prints warnings to standard error.
    pub on_event: Arc<dyn Fn(&Event) + Send + Sync>,
}

impl Options {
    pub fn new(trainer: impl Into<String>) -> Options {
        Options {
            trainer: trainer.into(),
            token: None,
            timeout: Duration::from_secs(30),
            queue_bytes: 64 << 20,
            piece_bytes: 4 << 20,
            exploration: Exploration::Off,
            seed: 0,
            action_space: None,
            backend: None,
            backend_options: Vec::new(),
            threads: 1,
            input_name: None,
            action_output: None,
            action_heads: Vec::new(),
            scores_outputs: Vec::new(),
            episode_start_input: None,
            states: Vec::new(),
            obs_shapes: Vec::new(),
            on_event: Arc::new(Event::print),
        }
    }

    pub(crate) fn backends(&self) -> Backends {
        let named = self.backend.clone().filter(|name| name != "auto");
        let option = |(key, value)| BackendOption { backend: None, key, value };
        Backends {
            choices: vec![named.map_or(BackendChoice::Auto, BackendChoice::Named)],
            options: self.backend_options.iter().cloned().map(option).collect(),
            threads: self.threads,
            ..Backends::default()
        }
    }

    pub(crate) fn model_options(&self) -> ModelOptions {
        let overrides = Overrides {
            input_name: self.input_name.clone(),
            action_outputs: self.action_output.iter().chain(&self.action_heads).cloned().collect(),
            scores_outputs: self.scores_outputs.clone(),
            episode_start_input: self.episode_start_input.clone(),
            states: self.states.clone(),
            unused_inputs: Vec::new(),
        };
        let mut options = ModelOptions { overrides, ..ModelOptions::default() };
        options.import.obs_shapes = self.obs_shapes.clone();
        options
    }
}
