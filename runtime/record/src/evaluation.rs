//! What a policy earns in an environment.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Latency;

/// Kind `evaluation`. Episode `i` was reset with the record's `seed` plus `i`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Evaluation {
    pub algo: Option<String>,
    /// The environment as the model or the user named it.
    pub env_id: String,
    /// The successor that ran in place of a retired `env_id`.
    pub env_id_used: Option<String>,
    /// Innermost first.
    pub wrappers: Vec<String>,
    pub returns: Vec<f64>,
    pub lengths: Vec<u64>,
    pub mean_reward: f64,
    /// It divides by n.
    pub std_reward: f64,
    /// Student's 95% interval of the mean. It needs two episodes.
    pub mean_interval: Option<[f64; 2]>,
    /// The mean of the middle half of the returns.
    pub interquartile_mean: Option<f64>,
    /// Up to five, the worst first.
    pub worst_episodes: Vec<SeededReturn>,
    /// The share of episodes whose last step reported `is_success` or `success`, where any did.
    pub success_rate: Option<f64>,
    /// The steps that the policy was trained for.
    pub n_timesteps: Option<u64>,
    pub eval_timesteps: u64,
    pub eval_episodes: u64,
    /// Of the whole closed loop on all threads, without loading.
    pub steps_per_s: Option<f64>,
    pub delay: Option<Delay>,
    /// From `zoo`: the agent's folder under the zoo's, such as `ppo/CartPole-v1_1`.
    pub zoo_run: Option<String>,
    /// From `zoo`: one action, back to back, without its samples.
    pub latency: Option<Latency>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SeededReturn {
    pub seed: u64,
    pub reward: f64,
}

/// How late the actions were made to arrive.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Delay {
    /// From `--delay-steps`.
    pub steps: Option<u64>,
    /// From `--latency-from`: the backend and machine whose samples were replayed.
    pub measured_on: Option<String>,
    pub latency_p50_ms: Option<f64>,
    pub latency_max_ms: Option<f64>,
    /// The time that one step of the environment stands for.
    pub step_ms: Option<f64>,
    /// The share of steps that did not get the action for their own observation.
    pub late_share: f64,
}

/// Kind `episode`, from `play`, `record` and `rldb-net agent`. The record's `seed` is this episode's own.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Episode {
    pub env_id: String,
    /// From 0.
    pub index: u64,
    /// The return.
    pub reward: f64,
    pub length: u64,
    pub success: Option<bool>,
    /// The file that `record` saved.
    pub video: Option<String>,
    /// For a built-in environment, which `rldb-report` draws from it.
    pub trace: Option<Trace>,
    /// From an agent: its id, and the model that gave the last action.
    pub agent: Option<String>,
    pub model_version: Option<u64>,
}

/// One row a step in each list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trace {
    /// How fast to show the steps.
    pub frames_per_s: f64,
    /// After each step, and before any wrapper.
    pub observations: Vec<Vec<f32>>,
    pub actions: Vec<Vec<f32>>,
    pub rewards: Vec<f32>,
}

/// Kind `calibration`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Calibration {
    pub output: String,
    pub env_name: String,
    /// `random`, `policy`, `mixed` or `minari`.
    pub strategy: String,
    pub num_samples: u64,
    /// The episodes that the samples come from.
    pub episodes: u64,
    pub arrays: Vec<ArrayStatistics>,
}

/// Each list has a value for each element of a row or, past 4,096 elements, one for them all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ArrayStatistics {
    pub key: String,
    pub row_shape: Vec<usize>,
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
    pub min: Vec<f64>,
    pub max: Vec<f64>,
}
