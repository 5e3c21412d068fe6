//! Operators that are a few element-wise steps and reductions.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Operands;
use rldb_tensor::DataType;

use super::Lowering;
use super::constants::{apply_scalar, arange, masked_fill};
use super::elementwise::{activation_named, working_type};
use crate::kernels::activation::{Activation, activate};
use crate::kernels::cast::cast;
use crate::kernels::movement::{select, transpose};
use crate::kernels::rows::{Extreme, Reduction, find, reduce};
use crate::kernels::scalar::apply;
use crate::plan::{Plan, Value};

/// `Swish`, and the gated units, which multiply an activation by their second input.
pub(super) fn gated<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let (input, plan) = (lowering.floats(node, 0)?, &mut lowering.plan);
    let op = if node.op_type == "GeGLU" { "Gelu" } else { "Swish" };
    let mut result = match (activation_named(op, operands), node.float("alpha")) {
        (Some(activation), _) => activate(plan, &input, activation)?,
        (None, Some(alpha)) => {
            let scaled = apply_scalar(plan, "Mul", &input, alpha.into())?;
            let gate = activate(plan, &scaled, Activation::Sigmoid)?;
            apply(plan, "Mul", &input, &gate)?
        }
        (None, None) => bail!("it is not supported with these attributes"),
    };
    if node.op_type != "Swish" {
        let values = lowering.floats(node, 1)?;
        ensure!(values.shape() == input.shape(), "its inputs differ in shape");
        result = apply(&mut lowering.plan, "Mul", &result, &values)?;
    }
    lowering.define(node, 0, &result)
}

/// The first input, if it is a float of any width.
fn any_floats<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<Value> {
    let declared = operands.required(0)?.data_type;
    ensure!(declared.is_float(), "it is not supported on {declared}");
    lowering.input_as(operands.node, 0, working_type(declared)?)
}

pub(super) fn threshold<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (input, plan) = (any_floats(lowering, operands)?, &mut lowering.plan);
    let alpha = operands.node.float("alpha").unwrap_or(1.0);
    let is_low = apply_scalar(plan, "LessOrEqual", &input, alpha.into())?;
    let result = masked_fill(plan, &is_low, 0.0, &input)?;
    lowering.define(operands.node, 0, &result)
}

pub(super) fn is_infinite<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (input, plan) = (any_floats(lowering, operands)?, &mut lowering.plan);
    // A sign that is not to be detected is compared with NaN, which nothing equals.
    let mut equals = |sign, infinity| {
        let wanted = if operands.node.int(sign) == Some(0) { f64::NAN } else { infinity };
        apply_scalar(plan, "Equal", &input, wanted)
    };
    let above = equals("detect_positive", f64::INFINITY)?;
    let below = equals("detect_negative", f64::NEG_INFINITY)?;
    let result = select(plan, &above, &above, &below)?;
    lowering.define(operands.node, 0, &result)
}

/// Gives the value in two shapes, where the axes from `first` to `last` make the length: as blocks,
/// `[outer, length, inner]`, and as a matrix that has each line of that length as a row.
fn lines(plan: &mut Plan, value: &Value, first: usize, last: usize) -> Result<(Value, Value)> {
    let shape = value.shape();
    let [outer, length, inner] = [&shape[..first], &shape[first..=last], &shape[last + 1..]]
        .map(|axes| axes.iter().product());
    let blocks = value.reshaped(&[outer, length, inner])?;
    let rows = transpose(plan, &blocks, &[0, 2, 1])?.reshaped(&[outer * inner, length])?;
    Ok((blocks, rows))
}

/// One value for each of the [`lines`], in the shape that broadcasts against their blocks.
fn by_line(value: Value, blocks: &Value) -> Result<Value> {
    value.reshaped(&[blocks.shape()[0], 1, blocks.shape()[2]])
}

pub(super) fn to_unit_length<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
) -> Result<()> {
    let (node, axis) = (operands.node, operands.axis(-1)?);
    let norm = match node.int("p").unwrap_or(2) {
        1 => Reduction::L1,
        2 => Reduction::L2,
        other => bail!("p={other} is not supported"),
    };
    let (input, plan) = (lowering.floats(node, 0)?, &mut lowering.plan);
    // The length of large values may be more than an `f32` holds.
    let input = cast(plan, &input, DataType::F64)?;
    let (blocks, rows) = lines(plan, &input, axis, axis)?;
    let lengths = by_line(reduce(plan, &rows, norm)?, &blocks)?;
    // Only a line of zeros has a length this small, and it stays zero.
    let lengths = apply_scalar(plan, "Max", &lengths, f64::MIN_POSITIVE)?;
    let result = apply(plan, "Div", &blocks, &lengths)?;
    lowering.define(node, 0, &result)
}

pub(super) fn hardmax<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (input, plan) = (any_floats(lowering, operands)?, &mut lowering.plan);
    // Before opset 13 it works over all the axes from `axis` on.
    let first = operands.axis(if operands.opset < 13 { 1 } else { -1 })?;
    let last = if operands.opset < 13 { input.shape().len() - 1 } else { first };
    let (blocks, rows) = lines(plan, &input, first, last)?;
    let best = by_line(find(plan, &rows, Extreme { largest: true, last: false })?, &blocks)?;
    let positions = arange(plan, &[blocks.shape()[1], 1])?;
    let is_best = apply(plan, "Equal", &best, &positions)?;
    let marks = cast(plan, &is_best, input.data_type())?;
    // This changes no mark, except that a line with a NaN becomes all NaN.
    let tops = by_line(reduce(plan, &rows, Reduction::Max)?, &blocks)?;
    let bounds = apply_scalar(plan, "Max", &tops, 1.0)?;
    let result = apply(plan, "Min", &marks, &bounds)?;
    lowering.define(operands.node, 0, &result)
}
