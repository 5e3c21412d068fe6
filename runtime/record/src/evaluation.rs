//! What a policy earns in an environment.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Latency, Locomotion, Scene};

/// Kind `evaluation`. Episode `i` was reset with the record's `seed` plus `i`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Evaluation {
    /// The algorithm that trained the policy, in lower case.
    pub algo: Option<String>,
    /// The environment as the model or the user named it.
    pub env_id: String,
    /// The successor that ran in place of a retired `env_id`.
    pub env_id_used: Option<String>,
    /// Innermost first.
    pub wrappers: Vec<String>,
    /// Each episode's sum of rewards, in the order of their seeds.
    pub returns: Vec<f64>,
    /// Each episode's steps.
    pub lengths: Vec<u64>,
    /// The mean of the returns.
    pub mean_reward: f64,
    /// Their standard deviation. It divides by n.
    pub std_reward: f64,
    /// Student's 95% interval of the mean. It needs two episodes.
    pub mean_interval: Option<[f64; 2]>,
    /// The mean of the middle half of the returns.
    pub interquartile_mean: Option<f64>,
    /// Up to five, the worst first.
    pub worst_episodes: Vec<SeededReturn>,
    /// The share of episodes whose last step reported `is_success` or `success`, where any did.
    pub success_rate: Option<f64>,
    /// The episodes that fell, had no success, or had the worse of two endings. It is absent where
    /// nothing tells a good ending from a bad one.
    pub failures: Option<u64>,
    /// In a robot task.
    pub locomotion: Option<Locomotion>,
    /// With `--worst-episode`, in a robot task: the first of `worst_episodes`, for `rldb-report` to draw.
    pub worst_scene: Option<Scene>,
    /// The steps that the policy was trained for.
    pub n_timesteps: Option<u64>,
    /// The steps of all the episodes.
    pub eval_timesteps: u64,
    /// How many episodes counted.
    pub eval_episodes: u64,
    /// Of the whole closed loop on all threads, without loading.
    pub steps_per_s: Option<f64>,
    /// With `--delay-ms`, `--delay-steps` or `--latency-from`.
    pub delay: Option<Delay>,
    /// From `zoo`: the agent's folder under the zoo's, such as `ppo/CartPole-v1_1`.
    pub zoo_run: Option<String>,
    /// From `zoo`: one action, back to back, without its samples.
    pub latency: Option<Latency>,
}

/// An episode, and how to play it again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SeededReturn {
    /// What it was reset with.
    pub seed: u64,
    /// The return.
    pub reward: f64,
}

/// How late the actions were made to arrive.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Delay {
    /// From `--delay-ms`.
    pub ms: Option<f64>,
    /// That delay, rounded up to whole physics steps, or else to whole steps of the environment.
    pub applied_ms: Option<f64>,
    /// From `--delay-steps`.
    pub steps: Option<u64>,
    /// From `--latency-from`: the backend and machine whose samples were replayed.
    pub measured_on: Option<String>,
    /// The median of the replayed samples.
    pub latency_p50_ms: Option<f64>,
    /// The longest of them.
    pub latency_max_ms: Option<f64>,
    /// The time that one step of the environment stands for.
    pub step_ms: Option<f64>,
    /// The share of steps that did not get the action for their own observation.
    pub late_share: f64,
}

/// Kind `episode`, from `play`, `record` and `rldb-net agent`. The record's `seed` is this episode's own.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Episode {
    /// The environment.
    pub env_id: String,
    /// From 0.
    pub index: u64,
    /// The return.
    pub reward: f64,
    /// Its steps.
    pub length: u64,
    /// Whether its last step reported success, where the environment says.
    pub success: Option<bool>,
    /// The file that `record` saved.
    pub video: Option<String>,
    /// For a built-in environment, which `rldb-report` draws from it.
    pub trace: Option<Trace>,
    /// For a robot task, which `rldb-report` draws from it.
    pub scene: Option<Scene>,
    /// From an agent: its id.
    pub agent: Option<String>,
    /// From an agent: the model that gave the last action.
    pub model_version: Option<u64>,
}

/// One row a step in each list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Trace {
    /// How fast to show the steps.
    pub frames_per_s: f64,
    /// After each step, and before any wrapper.
    pub observations: Vec<Vec<f32>>,
    /// The action of each step.
    pub actions: Vec<Vec<f32>>,
    /// What each action earned.
    pub rewards: Vec<f32>,
}

/// Kind `calibration`: observations were collected and saved.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Calibration {
    /// The file that holds them.
    pub output: String,
    /// The environment, or the Minari dataset.
    pub env_name: String,
    /// `random`, `policy`, `mixed` or `minari`.
    pub strategy: String,
    /// The rows of each array.
    pub num_samples: u64,
    /// The episodes that the samples come from.
    pub episodes: u64,
    /// One for each part of an observation.
    pub arrays: Vec<ArrayStatistics>,
}

/// Each list has a value for each element of a row or, past 4,096 elements, one for them all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ArrayStatistics {
    /// The array's name in the file.
    pub key: String,
    /// The shape of one observation.
    pub row_shape: Vec<usize>,
    /// The mean over the rows.
    pub mean: Vec<f64>,
    /// The standard deviation over the rows.
    pub std: Vec<f64>,
    /// The least over the rows.
    pub min: Vec<f64>,
    /// The greatest over the rows.
    pub max: Vec<f64>,
}
