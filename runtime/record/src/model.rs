//! A model's description, and its results on given observations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{BackendStatus, Quantization};

/// Kind `model`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Model {
    pub path: String,
    pub size_bytes: Option<u64>,
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    /// Stored floats and quantized weights.
    pub parameters: Option<u64>,
    /// For one observation, in the dense, convolution and recurrent layers that the action needs.
    pub multiply_adds: Option<u64>,
    /// `dynamic`, `fixed` or `absent`.
    pub batch: Option<String>,
    pub opset: Option<i64>,
    pub producer: Option<String>,
    /// How often each operator occurs, once local functions are inlined.
    pub operators: BTreeMap<String, usize>,
    /// Whether the graph draws random numbers.
    pub samples: Option<bool>,
    pub sampling_operators: Vec<String>,
    pub metadata: BTreeMap<String, String>,
    pub backends: Vec<BackendStatus>,
    pub algo: Option<String>,
    pub env_id: Option<String>,
    /// What an exported graph does around the network, in order.
    pub built_in: Vec<String>,
    /// From `export`: the source.
    pub exported_from: Option<String>,
    /// From an export through PyTorch: whether it gives PyTorch's actions. If not, it is not
    /// written.
    pub passed: Option<bool>,
    pub max_abs_diff: Option<f64>,
    pub mean_abs_diff: Option<f64>,
    /// The file of PyTorch's own actions, for `rldb verify`.
    pub golden: Option<String>,
    /// From `quantize`.
    pub quantization: Option<Quantization>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Tensor {
    pub name: String,
    /// NumPy's name for the element type.
    pub dtype: String,
    /// An open axis is `null`. The shape is absent when the file does not give even its rank.
    pub shape: Option<Vec<Option<usize>>>,
    /// The shape with its open axes named, such as `[batch, 4]`.
    pub shape_text: Option<String>,
    /// An input is `observation`, `mask` or `state`; an output `action`, `scores`, `state` or
    /// `other`.
    pub role: Option<String>,
    pub batch_axis: Option<usize>,
    /// For a state input: the output that feeds it.
    pub fed_from: Option<String>,
}

/// Kind `inference`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Inference {
    pub observations: String,
    pub output: Option<String>,
    /// The arrays that were made.
    pub arrays: Vec<Tensor>,
    /// Without an output file: each array's rows, flattened. NaN and infinity are `null`.
    pub values: Option<BTreeMap<String, Vec<Vec<Option<f64>>>>>,
}
