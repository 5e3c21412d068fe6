//! A model's description, and its results on given observations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{BackendStatus, Quantization};

/// Kind `model`, from `inspect`, `export` and `quantize`.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Model {
    /// The file that was inspected or written.
    pub path: String,
    /// The file's size.
    pub size_bytes: Option<u64>,
    /// The tensors that it takes.
    pub inputs: Vec<Tensor>,
    /// The tensors that it gives.
    pub outputs: Vec<Tensor>,
    /// Stored floats and quantized weights.
    pub parameters: Option<u64>,
    /// For one observation, in the dense, convolution and recurrent layers that the action needs.
    pub multiply_adds: Option<u64>,
    /// Its batch axis: `dynamic`, `fixed` or `absent`.
    pub batch: Option<String>,
    /// The version of ONNX's standard operators.
    pub opset: Option<i64>,
    /// The program that wrote the graph.
    pub producer: Option<String>,
    /// How often each operator occurs, once local functions are inlined.
    pub operators: BTreeMap<String, usize>,
    /// Whether the graph draws random numbers.
    pub samples: Option<bool>,
    /// The operators that draw them.
    pub sampling_operators: Vec<String>,
    /// The file's own keys and values.
    pub metadata: BTreeMap<String, String>,
    /// From `inspect`: whether each backend runs it.
    pub backends: Vec<BackendStatus>,
    /// The algorithm that trained it, in lower case.
    pub algo: Option<String>,
    /// The environment that it was trained in.
    pub env_id: Option<String>,
    /// What an exported graph does around the network, in order. For a file of another exporter,
    /// the first step is `unknown`.
    pub built_in: Vec<String>,
    /// From `export`: the source.
    pub exported_from: Option<String>,
    /// From an export through PyTorch: whether it gives PyTorch's actions. If not, it is not
    /// written.
    pub passed: Option<bool>,
    /// The largest difference from PyTorch's actions, in their unit.
    pub max_abs_diff: Option<f64>,
    /// The mean difference from PyTorch's actions, in their unit.
    pub mean_abs_diff: Option<f64>,
    /// The file of PyTorch's own actions, for `rldb verify`.
    pub golden: Option<String>,
    /// From `quantize`.
    pub quantization: Option<Quantization>,
}

/// An input, an output or an array.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Tensor {
    /// In the graph, or in the file of arrays.
    pub name: String,
    /// NumPy's name for the element type.
    pub dtype: String,
    /// An open axis is `null`. The shape is absent when the file does not give even its rank.
    pub shape: Option<Vec<Option<usize>>>,
    /// The shape with its open axes named, such as `[batch, 4]`.
    pub shape_text: Option<String>,
    /// An input is `observation`, `mask`, `state`, `episode_start` or `unused`; an output `action`,
    /// `scores`, `state` or `other`.
    pub role: Option<String>,
    /// Counted from 0.
    pub batch_axis: Option<usize>,
    /// For a state input: the output that feeds it.
    pub fed_from: Option<String>,
    /// For an action that comes in several outputs: this one's place among them, counted from 0.
    pub action_part: Option<usize>,
    /// True for an action output that `--scores-output` declares to hold scores, not the choice.
    pub holds_scores: Option<bool>,
}

/// Kind `inference`: a model's outputs for a file of observations.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Inference {
    /// The file that was read.
    pub observations: String,
    /// The file that was written.
    pub output: Option<String>,
    /// The arrays that were made.
    pub arrays: Vec<Tensor>,
    /// Without an output file: each array's rows, flattened. NaN and infinity are `null`.
    pub values: Option<BTreeMap<String, Vec<Vec<Option<f64>>>>>,
}
