//! The shapes of network layers. None of them is evaluated here.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::DataType;

use super::operands::lengths;
use super::{Fact, Operands, axis_index, broadcast_shape};

pub(super) fn infer(op: &str, operands: &Operands<'_>) -> Option<Result<Vec<Fact>>> {
    let like_input = |data_type: Option<DataType>| {
        let input = operands.required(0)?;
        Fact::variable(data_type.unwrap_or(input.data_type), input.shape.clone())
    };
    let type_of = |index| operands.optional(index).map(|fact| fact.data_type);
    let output = match op {
        "Relu"
        | "LeakyRelu"
        | "PRelu"
        | "Elu"
        | "Selu"
        | "Celu"
        | "Gelu"
        | "Mish"
        | "Swish"
        | "Sigmoid"
        | "HardSigmoid"
        | "HardSwish"
        | "Softplus"
        | "Softsign"
        | "ThresholdedRelu"
        | "Erf"
        | "Sign"
        | "Tan"
        | "Atan"
        | "Asin"
        | "Acos"
        | "Asinh"
        | "Acosh"
        | "Atanh"
        | "Sinh"
        | "Cosh"
        | "Clip"
        | "Softmax"
        | "LogSoftmax"
        | "Hardmax"
        | "CumSum"
        | "Trilu"
        | "Dropout"
        | "ScatterND"
        | "ScatterElements"
        | "LpNormalization"
        | "BatchNormalization"
        | "LayerNormalization"
        | "InstanceNormalization"
        | "GroupNormalization"
        | "RMSNormalization" => like_input(None),
        "RandomNormalLike" | "RandomUniformLike" | "Bernoulli" => {
            operands.data_type("dtype").and_then(like_input)
        }
        "RandomNormal" | "RandomUniform" => noise(operands),
        "QuantizeLinear" => operands
            .data_type("output_dtype")
            .and_then(|declared| like_input(type_of(2).or(declared).or(Some(DataType::U8)))),
        "DequantizeLinear" => like_input(type_of(1)),
        "DynamicQuantizeLinear" => {
            let scalar = |data_type| Fact::variable(data_type, Vec::new());
            let outputs =
                [like_input(Some(DataType::U8)), scalar(DataType::F32), scalar(DataType::U8)];
            return Some(outputs.into_iter().collect());
        }
        "Gemm" => gemm(operands),
        "MatMul" => matmul(operands, None),
        "MatMulInteger" => matmul(operands, Some(DataType::I32)),
        "Conv" => convolution(operands, None),
        "ConvInteger" => convolution(operands, Some(DataType::I32)),
        "MaxPool" | "AveragePool" | "GlobalMaxPool" | "GlobalAveragePool" => pool(op, operands),
        "OneHot" => one_hot(operands),
        "GatherElements" => operands.required(1).and_then(|indices| {
            Fact::variable(operands.required(0)?.data_type, indices.shape.clone())
        }),
        "Multinomial" => multinomial(operands),
        "LSTM" | "GRU" | "RNN" => return Some(recurrent(operands)),
        _ => return None,
    };
    Some(output.map(|fact| vec![fact]))
}

fn gemm(operands: &Operands<'_>) -> Result<Fact> {
    let matrix = |index, flag| match operands.required(index)?.shape[..] {
        [rows, columns] if operands.node.int(flag).unwrap_or(0) == 0 => Ok((rows, columns)),
        [rows, columns] => Ok((columns, rows)),
        ref other => bail!("{other:?} is not a matrix"),
    };
    let ((rows, depth), (weight_depth, columns)) = (matrix(0, "transA")?, matrix(1, "transB")?);
    ensure!(depth == weight_depth, "it takes {weight_depth} values a row, but is given {depth}");
    Fact::variable(operands.required(0)?.data_type, vec![rows, columns])
}

fn matmul(operands: &Operands<'_>, data_type: Option<DataType>) -> Result<Fact> {
    let (a, b) = (operands.required(0)?, operands.required(1)?);
    let (a_stack, a_matrix) = a.shape.split_at(a.shape.len().saturating_sub(2));
    let (b_stack, b_matrix) = b.shape.split_at(b.shape.len().saturating_sub(2));
    let ((depth, rows), (weight_depth, columns)) =
        a_matrix.split_last().zip(b_matrix.split_first()).context("it cannot multiply scalars")?;
    ensure!(depth == weight_depth, "it takes {weight_depth} values a row, but is given {depth}");
    let shape = [&broadcast_shape(a_stack, b_stack)?, rows, columns].concat();
    Fact::variable(data_type.unwrap_or(a.data_type), shape)
}

/// How a convolution or a pool slides over its spatial axes. Each list has one entry an axis.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Window {
    pub kernel: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub pads_before: Vec<usize>,
    pub pads_after: Vec<usize>,
    pub output: Vec<usize>,
}

impl Window {
    pub fn of(operands: &Operands<'_>) -> Result<Window> {
        let node = operands.node;
        let spatial = operands.required(0)?.shape.get(2..).context("its input has no channels")?;
        let rank = spatial.len();
        let list = |name, count, default| {
            let values = node.ints(name).map_or_else(|| Ok(vec![default; count]), lengths)?;
            let valid = values.len() == count && values.iter().all(|&value| value >= default);
            ensure!(valid, "its {name} {values:?} do not suit {rank} spatial axes");
            Ok(values)
        };
        let kernel = match operands.optional(1) {
            Some(weights) => weights.shape.get(2..).unwrap_or_default().to_vec(),
            None => list("kernel_shape", rank, 1)?,
        };
        ensure!(kernel.len() == rank && !kernel.contains(&0), "its kernel {kernel:?} does not fit");
        let (strides, dilations) = (list("strides", rank, 1)?, list("dilations", rank, 1)?);
        let mut pads_before = list("pads", 2 * rank, 0)?;
        let mut pads_after = pads_before.split_off(rank);
        let mut output = Vec::new();
        for (axis, &length) in spatial.iter().enumerate() {
            let (extent, stride) = ((kernel[axis] - 1) * dilations[axis] + 1, strides[axis]);
            let to_keep_size = (length.div_ceil(stride).saturating_sub(1) * stride + extent)
                .saturating_sub(length);
            let (less, more) = (to_keep_size / 2, to_keep_size.div_ceil(2));
            (pads_before[axis], pads_after[axis]) = match node.string("auto_pad") {
                Some("SAME_UPPER") => (less, more),
                Some("SAME_LOWER") => (more, less),
                Some("VALID") => (0, 0),
                _ => (pads_before[axis], pads_after[axis]),
            };
            let travel = (length + pads_before[axis] + pads_after[axis]).checked_sub(extent);
            let travel =
                travel.with_context(|| format!("{spatial:?} is smaller than its kernel"))?;
            // Rounding up adds a window, unless that one would start in the padding.
            let extra = node.int("ceil_mode") == Some(1)
                && travel % stride != 0
                && travel.next_multiple_of(stride) < length + pads_before[axis];
            output.push(travel / stride + 1 + usize::from(extra));
        }
        Ok(Window { kernel, strides, dilations, pads_before, pads_after, output })
    }
}

fn convolution(operands: &Operands<'_>, data_type: Option<DataType>) -> Result<Fact> {
    let (input, weights) = (operands.required(0)?, operands.required(1)?);
    let window = Window::of(operands)?;
    let groups = lengths(&[operands.node.int("group").unwrap_or(1)])?[0];
    let [filters, group_channels, ..] = weights.shape[..] else { bail!("its weights are flat") };
    let (channels, given) = (group_channels * groups, input.shape[1]);
    ensure!(channels == given, "it takes {channels} channels, but is given {given}");
    ensure!(groups > 0 && filters % groups == 0, "{filters} filters make no {groups} groups");
    let shape = [&[input.shape[0], filters], &window.output[..]].concat();
    Fact::variable(data_type.unwrap_or(input.data_type), shape)
}

fn pool(op: &str, operands: &Operands<'_>) -> Result<Fact> {
    let input = operands.required(0)?;
    let (leading, spatial) =
        input.shape.split_at_checked(2).context("its input has no channels")?;
    let output = if op.starts_with("Global") {
        vec![1; spatial.len()]
    } else {
        Window::of(operands)?.output
    };
    Fact::variable(input.data_type, [leading, &output].concat())
}

fn one_hot(operands: &Operands<'_>) -> Result<Fact> {
    let mut shape = operands.required(0)?.shape.clone();
    let depth = *lengths(&operands.list(1)?)?.first().context("it has no depth")?;
    shape.insert(axis_index(operands.node.int("axis").unwrap_or(-1), shape.len() + 1)?, depth);
    Fact::variable(operands.required(2)?.data_type, shape)
}

fn noise(operands: &Operands<'_>) -> Result<Fact> {
    let shape = lengths(operands.node.ints("shape").context("it has no shape")?)?;
    Fact::variable(operands.data_type("dtype")?.unwrap_or(DataType::F32), shape)
}

fn multinomial(operands: &Operands<'_>) -> Result<Fact> {
    let rows = *operands.required(0)?.shape.first().context("its input is a scalar")?;
    let samples = lengths(&[operands.node.int("sample_size").unwrap_or(1)])?[0];
    Fact::variable(operands.data_type("dtype")?.unwrap_or(DataType::I32), vec![rows, samples])
}

fn recurrent(operands: &Operands<'_>) -> Result<Vec<Fact>> {
    let (input, recurrence) = (operands.required(0)?, operands.required(2)?);
    let (&[first, second, _], &[directions, _, hidden]) = (&input.shape[..], &recurrence.shape[..])
    else {
        bail!("its input and weights must have three axes");
    };
    let (sequence, state) = match operands.node.int("layout") {
        Some(1) => (vec![first, second, directions, hidden], vec![first, directions, hidden]),
        _ => (vec![first, directions, second, hidden], vec![directions, second, hidden]),
    };
    let shapes = [sequence, state.clone(), state];
    shapes.into_iter().map(|shape| Fact::variable(input.data_type, shape)).collect()
}
