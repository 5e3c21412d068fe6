//! The allow-list: the operators that are accepted, and the attributes that each of them honours.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::Model;
use rldb_onnx::proto::Node;

use crate::walk::Call;
use crate::writer::{Value, Writer};
use crate::{elementwise, layers, movement, normalization, quantized, reductions, sampling};
use Rule::{Many, One};

/// Older opsets broadcast by other rules, and a newer one may change what an operator means.
const OPSETS: RangeInclusive<i64> = 7..=29;

/// Writes the nodes that stand in for one, and returns its outputs. It declines the types and the
/// values of attributes that it cannot honour.
#[derive(Clone, Copy)]
pub enum Rule {
    One(fn(&Writer, &Call<'_>) -> Result<Value>),
    Many(fn(&Writer, &Call<'_>) -> Result<Vec<Value>>),
}

/// Operators, their attributes, and their rule. `saturate` and `round_mode` concern only 8-bit
/// floats, and `momentum` and `ratio` only training.
const OPERATORS: &[(&str, &str, Rule)] = &[
    ("Constant", "value value_float value_floats value_int value_ints", One(at_load)),
    ("ConstantOfShape", "value", One(at_load)),
    ("Shape", "start end", One(at_load)),
    ("Size Range", "", One(at_load)),
    ("If", "then_branch else_branch", One(at_load)),
    ("Identity", "", One(movement::pass_on)),
    ("Reshape", "allowzero", One(movement::pass_on)),
    ("Flatten", "axis", One(movement::pass_on)),
    ("Squeeze Unsqueeze", "axes", One(movement::pass_on)),
    ("Cast", "to saturate round_mode", One(movement::pass_on)),
    ("CastLike", "saturate round_mode", One(movement::pass_on)),
    ("Dropout", "ratio seed", One(movement::dropout)),
    ("Transpose", "perm", One(movement::transpose)),
    ("Concat", "axis", One(movement::concat)),
    ("Split", "axis split num_outputs", Many(movement::split)),
    ("Slice", "starts ends axes", One(movement::slice)),
    ("Expand", "", One(movement::expand)),
    ("Tile", "", One(movement::tile)),
    ("Pad", "mode pads value", One(movement::pad)),
    ("Gather", "axis", One(movement::gather)),
    ("GatherElements", "axis", One(movement::gather_elements)),
    ("ScatterElements", "axis reduction", One(movement::scatter_elements)),
    ("ScatterND", "reduction", One(movement::scatter)),
    ("Where", "", One(movement::select)),
    ("OneHot", "axis", One(movement::one_hot)),
    ("Trilu", "upper", One(movement::triangle)),
    ("Add Sub Mul Div Sum Min Max", "", One(elementwise::arithmetic)),
    ("Equal Less LessOrEqual Greater GreaterOrEqual", "", One(elementwise::arithmetic)),
    ("Mod", "fmod", One(elementwise::remainder)),
    ("Pow", "", One(elementwise::power)),
    ("And Or Xor Not", "", One(elementwise::logic)),
    ("Clip", "min max", One(elementwise::clip)),
    ("Abs Neg Sign Relu PRelu", "", One(elementwise::of_numbers)),
    ("Floor Ceil Round Reciprocal Sqrt Exp Log Erf IsNaN", "", One(elementwise::of_floats)),
    ("Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh", "", One(elementwise::of_floats)),
    ("Tanh Sigmoid Softplus Softsign HardSwish Mish", "", One(elementwise::of_floats)),
    ("Elu Celu LeakyRelu ThresholdedRelu Swish", "alpha", One(elementwise::of_floats)),
    ("Selu", "alpha gamma", One(elementwise::of_floats)),
    ("HardSigmoid", "alpha beta", One(elementwise::of_floats)),
    ("Gelu", "approximate", One(elementwise::of_floats)),
    ("IsInf", "detect_negative detect_positive", One(elementwise::of_floats)),
    (
        "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare \
         ReduceLogSum ReduceLogSumExp",
        "axes keepdims noop_with_empty_axes",
        One(reductions::reduction),
    ),
    ("GlobalMaxPool GlobalAveragePool", "", One(reductions::global_pool)),
    ("ArgMax ArgMin", "axis keepdims select_last_index", One(reductions::arg_extreme)),
    ("CumSum", "exclusive reverse", One(reductions::running_sum)),
    ("Softmax LogSoftmax", "axis", One(normalization::softmax)),
    (
        "LayerNormalization RMSNormalization",
        "axis epsilon stash_type",
        One(normalization::of_layer),
    ),
    ("InstanceNormalization", "epsilon", One(normalization::of_groups)),
    ("GroupNormalization", "epsilon num_groups stash_type", One(normalization::of_groups)),
    ("BatchNormalization", "epsilon momentum spatial training_mode", One(normalization::of_batch)),
    ("LpNormalization", "axis p", One(normalization::to_unit_length)),
    ("Gemm", "alpha beta transA transB", One(layers::gemm)),
    ("MatMul", "", One(layers::matmul)),
    ("Conv", WINDOW, One(layers::convolution)),
    (
        "MaxPool AveragePool",
        "auto_pad ceil_mode count_include_pad dilations kernel_shape pads storage_order strides",
        One(layers::pool),
    ),
    ("LSTM", "activations direction hidden_size layout input_forget", Many(layers::recurrent)),
    (
        "GRU",
        "activations direction hidden_size layout linear_before_reset",
        Many(layers::recurrent),
    ),
    ("RNN", "activations direction hidden_size layout", Many(layers::recurrent)),
    ("QuantizeLinear", "axis block_size output_dtype saturate", One(quantized::quantize)),
    ("DequantizeLinear", "axis block_size", One(quantized::dequantize)),
    ("DynamicQuantizeLinear", "", Many(quantized::quantize_dynamically)),
    ("MatMulInteger", "", One(quantized::matmul)),
    ("ConvInteger", WINDOW, One(quantized::convolution)),
    ("RandomNormal", "dtype seed mean scale shape", One(sampling::noise)),
    ("RandomNormalLike", "dtype seed mean scale", One(sampling::noise)),
    ("RandomUniform", "dtype seed low high shape", One(sampling::noise)),
    ("RandomUniformLike", "dtype seed low high", One(sampling::noise)),
    ("Bernoulli", "dtype seed", One(sampling::bernoulli)),
    ("Multinomial", "dtype seed sample_size", One(sampling::multinomial)),
];

const WINDOW: &str = "auto_pad dilations group kernel_shape pads strides";

/// The walk settles these itself, unless a constant is past the limit on folding.
fn at_load(_: &Writer, _: &Call<'_>) -> Result<Value> {
    bail!("its result is too large to work out at load; use a smaller batch")
}

fn entry(node: &Node) -> Option<&'static (&'static str, &'static str, Rule)> {
    let op = node.standard_op()?;
    OPERATORS.iter().find(|(operators, ..)| operators.split_whitespace().any(|known| known == op))
}

pub fn rule(node: &Node) -> Result<Rule> {
    Ok(entry(node).context("the operator is not supported")?.2)
}

/// Names every operator that is declined, so that one attempt shows all that stands in the way.
pub fn check_accepted(model: &Model) -> Result<()> {
    let (nodes, opset) = (model.graph().all_nodes(), model.opset());
    let unknown = nodes.iter().filter(|node| entry(node).is_none());
    let unknown = Vec::from_iter(BTreeSet::from_iter(unknown.map(|node| node.qualified_op())));
    ensure!(unknown.is_empty(), "unsupported operators: {}", unknown.join(", "));
    ensure!(
        OPSETS.contains(&opset),
        "opset {opset} is not supported; export it with one from {} to {}",
        OPSETS.start(),
        OPSETS.end()
    );
    for node in nodes {
        let honoured = entry(node).map_or("", |entry| entry.1);
        for name in node.attributes.iter().map(|attribute| &attribute.name) {
            let is_honoured = honoured.split_whitespace().any(|known| known == name);
            ensure!(is_honoured, "{}: its attribute '{name}' is not supported", node.subject());
        }
    }
    Ok(())
}
