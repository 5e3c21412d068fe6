//! What `quantize` did to a model.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// Part of a `model` record. Errors that are not finite are absent.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Quantization {
    /// `dynamic`, `static`, `weights` or `fp16`.
    pub mode: String,
    pub source: String,
    /// As one ONNX file, also where the source is an SB3 zip or a `.d3` file.
    pub size_before_bytes: u64,
    pub size_after_bytes: u64,
    /// Where the observations came from, or `noise`.
    pub calibration: String,
    pub calibration_samples: u64,
    /// For `static`: `minmax`, or such as `percentile 99.9`.
    pub ranges: Option<String>,
    /// `nearest`, or `compensated` with corrected biases.
    pub rounding: String,
    pub layers: Vec<QuantizedLayer>,
    /// For `fp16`: the nodes that compute in FP32 since their values do not fit.
    pub kept_for_range: Vec<KeptNode>,
    /// How many of the calibration samples the errors below were measured on. They are not held
    /// out. All are absent for a policy that samples its action.
    pub checked_samples: Option<u64>,
    /// What the squared and largest errors are of: `actions`, or the `scores` of discrete ones.
    pub errors_of: Option<String>,
    pub action_mse: Option<f64>,
    pub action_max_error: Option<f64>,
    /// For discrete actions: the share of samples where all of them agree.
    pub action_agreement: Option<f64>,
    /// Why quantizing this model gains little.
    pub not_worth_it: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct QuantizedLayer {
    /// As `--keep` takes it.
    pub name: String,
    pub operator: String,
    pub weights: u64,
    /// `fp32`, `fp16` or `int8`; or with FP32 arithmetic, `fp16 weights` or `int8 weights`.
    pub precision: String,
    /// Root mean square, as a share of that of the weights.
    pub weight_error: Option<f64>,
    /// The same for its products with some of the calibration data. Absent with noise.
    pub output_error: Option<f64>,
    /// The model's `action_mse` when this layer alone is narrowed, on some of the samples.
    pub action_mse: Option<f64>,
    /// In its weights, less their scales.
    pub bytes_saved: i64,
    /// Why it is FP32.
    pub kept: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct KeptNode {
    pub name: String,
    pub reason: String,
}
