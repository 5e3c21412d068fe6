//! Whether one form of a policy can stand in for another, and which form to deploy.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Backend, Deadline, Delay, Latency, Locomotion, ModelId};

/// From best to worst.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    Pass,
    #[default]
    Caution,
    Fail,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Pass => "pass",
            Verdict::Caution => "caution",
            Verdict::Fail => "fail",
        }
    }
}

/// Kind `comparison`. The record's `model` and `backend` are the candidate's.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Comparison {
    /// Whether the candidate can stand in for the reference.
    pub verdict: Verdict,
    /// What the verdict rests on: `reward` or `actions`.
    pub basis: String,
    /// For `caution`: `harm` where there is evidence of it, else `too_little_evidence`.
    pub caution_cause: Option<String>,
    /// What fails the candidate whatever it earns, such as a broken export: a clause for each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<String>,
    /// What to do, in sentences.
    pub recommendation: String,
    /// The first model.
    pub reference: Side,
    /// The one that is judged.
    pub candidate: Side,
    /// The reference's median latency over the candidate's: above 1, the candidate is faster.
    pub speedup: Option<f64>,
    /// The 95% interval of `speedup`, from the medians of the rounds.
    pub speedup_interval: Option<[f64; 2]>,
    /// The reference's size over the candidate's, both as ONNX.
    pub size_ratio: Option<f64>,
    #[serde(flatten)]
    pub actions: ActionError,
    /// Where there was an environment.
    pub reward: Option<RewardComparison>,
    /// With `--delay-ms`: how late the candidate's actions were.
    pub delay: Option<Delay>,
    /// With `delay`: whether the reference's were as late. They are, unless one model was named.
    pub reference_delayed: Option<bool>,
}

/// One of the two policies of a comparison.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Side {
    /// Its file.
    pub model: ModelId,
    /// What ran it.
    pub backend: Backend,
    /// As one ONNX file, also where the model is an SB3 zip or a `.d3` file.
    pub size_bytes: Option<u64>,
    /// Back to back, in turns with the other side, without its samples.
    pub latency: Option<Latency>,
    /// The share of continuous actions that sit at a bound of their range.
    pub saturation: Option<f64>,
}

/// How two policies' actions differ on the same observations.
///
/// For discrete actions the errors are those of the scores, where both models have them, and of
/// the chosen indices otherwise. A figure that is not finite is absent.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct ActionError {
    /// How many observations both were given.
    pub num_samples: Option<u64>,
    /// Where the observations came from.
    pub observations: Option<String>,
    /// What the errors are of: `actions` or `scores`.
    pub errors_of: Option<String>,
    /// The mean squared error, in the square of the actions' unit.
    pub action_mse: Option<f64>,
    /// The mean absolute error, in the actions' unit.
    pub action_mae: Option<f64>,
    /// The largest absolute error, in the actions' unit.
    pub action_max_error: Option<f64>,
    /// From -1 to 1, averaged over the samples.
    pub action_cosine_similarity: Option<f64>,
    /// The MSE over the variance of the reference's actions.
    pub action_relative_error: Option<f64>,
    /// The largest of `per_dimension_error`. A verdict by actions rests on it.
    pub worst_dimension_error: Option<f64>,
    /// For each continuous action or score: the root of its MSE over the reference's deviation.
    /// An action chunk has an item for each joint in these lists, and this one is of its worst step.
    pub per_dimension_error: Option<Vec<f64>>,
    /// For each step of an action chunk: the same error, of its worst joint.
    pub per_step_error: Option<Vec<f64>>,
    /// The largest absolute error of each value of an action, in the actions' unit.
    pub per_dimension_max_error: Option<Vec<f64>>,
    /// What each value of an action drives, where a model's metadata says.
    pub joint_names: Option<Vec<String>>,
    /// The mean squared error of each value of an action.
    pub per_dimension_mse: Option<Vec<f64>>,
    /// For each continuous action: the root of its MSE, as a share of its range.
    pub per_dimension_range_error: Option<Vec<f64>>,
    /// `bounds` of the action space, or the `observed` range of the reference's actions.
    pub range_basis: Option<String>,
    /// For discrete actions: the share of samples where all of them agree.
    pub action_agreement: Option<f64>,
    /// The samples where either action holds NaN or infinity.
    pub non_finite_samples: Option<u64>,
    /// A plain scale, offset, clip or reordering that explains the difference: a broken export.
    pub diagnosis: Option<String>,
}

/// Both policies on the same seeds. A difference is the candidate's return less the reference's.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct RewardComparison {
    /// The environment.
    pub env_id: String,
    /// How many each policy played.
    pub episodes: u64,
    /// Episode `i` was reset with this plus `i`.
    pub first_seed: u64,
    /// The reference's mean return.
    pub reference_mean: f64,
    /// The candidate's mean return.
    pub candidate_mean: f64,
    /// In units of return. Below 0, the candidate earns less.
    pub mean_difference: f64,
    /// Student's 95% interval over the differences and one imagined episode that loses the
    /// reference's whole absolute mean.
    pub interval: [f64; 2],
    /// The loss that is accepted, in units of return.
    pub tolerance: f64,
    /// The episodes that the reference failed: it fell, had no success, ended badly or collapsed.
    pub reference_failures: Option<u64>,
    /// The episodes that the candidate failed.
    pub candidate_failures: Option<u64>,
    /// Of the one-sided sign test, over the seeds on which one failed worse, that the candidate fails
    /// more often.
    pub failure_p_value: Option<f64>,
    /// The episodes in which the reference earned far less than the candidate.
    pub reference_collapses: u64,
    /// The episodes in which the candidate earned far less than the reference.
    pub candidate_collapses: u64,
    /// Of the one-sided sign test that the candidate collapses more often.
    pub collapse_p_value: f64,
    /// In a robot task.
    pub reference_locomotion: Option<Locomotion>,
    /// In a robot task.
    pub candidate_locomotion: Option<Locomotion>,
    /// In metres a second, where the pushes were harder than the task's own, as in `tune`'s final
    /// verdict.
    pub push_speed: Option<f64>,
    /// In the order of their seeds.
    pub reference_returns: Vec<f64>,
    /// In the order of their seeds.
    pub candidate_returns: Vec<f64>,
}

/// Kind `candidate`, from `tune`: one form of the model, on the record's backend.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Candidate {
    /// `fp32`, `fp16`, `weights`, `dynamic` or `static`.
    pub mode: String,
    /// The layers that the search left in FP32.
    pub kept_layers: Vec<String>,
    /// As one ONNX file, with the metadata that `tune` adds.
    pub size_bytes: Option<u64>,
    /// Whether this is the one to deploy.
    pub chosen: bool,
    /// Why it won or lost.
    pub reason: String,
    /// How far it came: `load`, `search`, `timing` or `final`.
    pub stage: String,
    /// The last one that it was given: on the final seeds if it came so far, else on the search's.
    pub verdict: Option<Verdict>,
    /// What the verdict rests on: `reward` or `actions`.
    pub basis: Option<String>,
    /// For `caution`: `harm` where there is evidence of it, else `too_little_evidence`.
    pub caution_cause: Option<String>,
    /// Without its returns, unless it is from the final seeds.
    pub reward: Option<RewardComparison>,
    /// The worst action's RMS error against FP32, over the deviation of FP32's.
    pub worst_dimension_error: Option<f64>,
    /// The mean squared error against FP32, in the square of the actions' unit.
    pub action_mse: Option<f64>,
    /// For discrete actions: the share of samples where all of them agree with FP32's.
    pub action_agreement: Option<f64>,
    /// At `--rate` if there is one, without its samples.
    pub latency: Option<Latency>,
    /// With `--rate` or `--deadline-ms`.
    pub deadline: Option<Deadline>,
    /// With `--goal energy`: all that the sensor saw, idle included.
    pub energy_per_action_mj: Option<f64>,
    /// How that was measured.
    pub energy: Option<crate::Energy>,
    /// Where the chosen one was written.
    pub output_model: Option<String>,
    /// The hash of that file, which later records give as their `model.sha256`.
    pub output_sha256: Option<String>,
}
