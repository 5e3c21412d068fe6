//! The operators that run, and the attributes that each of them honours.

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::Model;
use rldb_onnx::facts::Operands;
use rldb_onnx::proto::Node;

use super::{
    Lowering, attention_operator, composite, einsum, elementwise, indexing, movement,
    normalization, pools, products, quantized, recurrent, reductions, resize, rotary, windows,
};

/// Older opsets broadcast by other rules.
const MIN_OPSET: i64 = 7;

/// Adds a node's steps to the plan, and defines its outputs.
pub(super) type Rule = for<'a> fn(&mut Lowering<'a>, &Operands<'a>) -> Result<()>;

/// Operators, their attributes, and their rule. A rule refuses the values that it cannot honour.
/// Those of [`elementwise::float_function`] need no row.
/// `saturate` and `round_mode` concern only 8-bit floats, and `momentum`, `ratio` and `seed` only
/// training.
const OPERATORS: &[(&str, &str, Rule)] = &[
    ("Constant", "value value_float value_floats value_int value_ints", constant_only),
    ("ConstantOfShape", "value", constant_only),
    ("Shape Size Range", "start end stash_type", constant_only),
    ("EyeLike NonZero", "dtype k", constant_only),
    ("Identity Reshape Flatten Squeeze Unsqueeze", "allowzero axis axes", movement::reshape),
    ("Dropout", "ratio seed", movement::dropout),
    ("Concat Split Expand Tile", "axis split num_outputs", movement::rearrange),
    ("Transpose Slice", "perm starts ends axes", movement::rearrange),
    ("Pad", "mode pads value", movement::rearrange),
    ("Gather", "axis", movement::gather),
    ("GatherElements GatherND", "axis batch_dims", indexing::gather),
    ("Scatter ScatterElements ScatterND", "axis reduction", indexing::scatter),
    ("Trilu", "upper", movement::rearrange),
    ("DepthToSpace SpaceToDepth", "blocksize mode", movement::rearrange),
    (
        "Resize Upsample",
        "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside \
         extrapolation_value keep_aspect_ratio_policy mode nearest_mode scales",
        resize::resize,
    ),
    ("TopK", "axis k largest sorted", indexing::top),
    ("CumSum CumProd", "exclusive reverse", indexing::running_total),
    ("Where", "", movement::select),
    ("OneHot", "axis", movement::one_hot),
    ("Cast CastLike", "to saturate round_mode", elementwise::convert),
    ("Add Sub Mul Div Sum Mean Min Max Pow PRelu", "", elementwise::binary),
    ("Mod", "fmod", elementwise::binary),
    ("Equal Less LessOrEqual Greater GreaterOrEqual And Or Xor", "", elementwise::binary),
    ("BitwiseAnd BitwiseOr BitwiseXor", "", elementwise::binary),
    ("BitShift", "direction", elementwise::binary),
    ("Clip", "min max", elementwise::clip),
    ("Sigmoid HardSwish Softplus Softsign Mish Erf", "", elementwise::unary),
    ("Elu Celu LeakyRelu", "alpha", elementwise::unary),
    ("Selu", "alpha gamma", elementwise::unary),
    ("HardSigmoid", "alpha beta", elementwise::unary),
    ("Gelu", "approximate", elementwise::unary),
    ("Not BitwiseNot IsNaN", "", elementwise::unary),
    ("IsInf", "detect_negative detect_positive", composite::is_infinite),
    ("ThresholdedRelu", "alpha", composite::threshold),
    ("Swish SwiGLU", "alpha", composite::gated),
    ("GeGLU", "approximate", composite::gated),
    ("Hardmax", "axis", composite::hardmax),
    ("LpNormalization", "axis p", composite::to_unit_length),
    ("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotary::rotate),
    ("Gemm", "alpha beta transA transB", products::gemm),
    ("MatMul", "", products::matmul),
    ("Einsum", "equation", einsum::contract),
    (
        "Attention",
        "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode \
         right_window_size scale softcap softmax_precision",
        attention_operator::attention,
    ),
    ("MatMulInteger", "", products::matmul_integer),
    (
        "Conv ConvInteger",
        "auto_pad dilations group kernel_shape pads strides",
        windows::convolution,
    ),
    (
        "MaxPool AveragePool",
        "auto_pad ceil_mode count_include_pad dilations kernel_shape pads storage_order strides",
        pools::pool,
    ),
    (
        "ConvTranspose",
        "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
        windows::transposed_convolution,
    ),
    ("GlobalMaxPool GlobalAveragePool", "", reductions::global_pool),
    ("LSTM", "activations direction hidden_size input_forget layout", recurrent::recurrent),
    ("GRU", "activations direction hidden_size layout linear_before_reset", recurrent::recurrent),
    ("RNN", "activations direction hidden_size layout", recurrent::recurrent),
    ("Softmax LogSoftmax", "axis", reductions::softmax),
    ("ArgMax ArgMin", "axis keepdims select_last_index", reductions::arg_extreme),
    (
        "ReduceSum ReduceMean ReduceProd ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare \
         ReduceLogSum ReduceLogSumExp",
        "axes keepdims noop_with_empty_axes",
        reductions::reduction,
    ),
    ("LayerNormalization RMSNormalization", "axis epsilon stash_type", normalization::layer_norm),
    ("InstanceNormalization", "epsilon", normalization::group_norm),
    ("GroupNormalization", "epsilon num_groups stash_type", normalization::group_norm),
    ("BatchNormalization", "epsilon momentum spatial training_mode", normalization::batch_norm),
    ("QuantizeLinear", "axis block_size output_dtype saturate", quantized::quantize),
    ("DequantizeLinear", "axis block_size", quantized::dequantize),
    ("DynamicQuantizeLinear", "", quantized::quantize_dynamically),
];

fn constant_only(_: &mut Lowering<'_>, _: &Operands<'_>) -> Result<()> {
    bail!("its result is too large")
}

fn entry(node: &Node) -> Option<&'static (&'static str, &'static str, Rule)> {
    let op = node.standard_op()?;
    if elementwise::float_function(op).is_some() {
        return Some(&("", "", elementwise::unary));
    }
    OPERATORS.iter().find(|(ops, ..)| ops.contains(op) && ops.split(' ').any(|known| known == op))
}

pub(super) fn rule(node: &Node) -> Result<Rule> {
    Ok(entry(node).context("the operator is not supported")?.2)
}

/// Names every operator that cannot run, so that one attempt shows all that stands in the way.
pub(super) fn check_supported(model: &Model) -> Result<()> {
    let (nodes, opset) = (&model.graph().nodes, model.opset());
    let unknown = nodes.iter().filter(|node| entry(node).is_none()).map(Node::qualified_op);
    let mut unknown = Vec::from_iter(unknown);
    unknown.sort_unstable();
    unknown.dedup();
    ensure!(unknown.is_empty(), "unsupported operators: {}", unknown.join(", "));
    ensure!(opset >= MIN_OPSET, "opset {opset} is too old; export it with {MIN_OPSET} or later");
    for node in nodes {
        let honoured = entry(node).map_or("", |entry| entry.1);
        for attribute in &node.attributes {
            let name = &attribute.name;
            let is_honoured = honoured.split_whitespace().any(|known| known == name);
            ensure!(is_honoured, "{}: its attribute '{name}' is not supported", node.subject());
        }
    }
    Ok(())
}

/// Refuses an integer attribute that is set to anything but the one value that is supported.
pub(super) fn require(node: &Node, attribute: &str, supported: i64) -> Result<()> {
    let value = node.int(attribute).unwrap_or(supported);
    ensure!(value == supported, "{attribute}={value} is not supported");
    Ok(())
}
