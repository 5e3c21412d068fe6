//! Operators that work along axes: reductions and softmax.

use anyhow::{Context, Result, bail};
use rldb_onnx::facts::{Operands, reduced_axes};

use super::Lowering;
use super::elementwise::working_type;
use crate::kernels::movement::transpose;
use crate::kernels::rows::{Extreme, Normalization, Reduction, find, normalize, reduce};
use crate::plan::{Plan, Value};

/// A matrix whose rows run along `axes`, and whose other axes keep their order.
fn as_rows(plan: &mut Plan, value: &Value, axes: &[usize]) -> Result<Value> {
    let (kept, along): (Vec<_>, Vec<_>) =
        (0..value.shape().len()).partition(|axis| !axes.contains(axis));
    let count = |axes: &[usize]| axes.iter().map(|&axis| value.shape()[axis]).product();
    transpose(plan, value, &[&kept[..], &along].concat())?.reshaped(&[count(&kept), count(&along)])
}

/// A matrix whose rows run along the axes from `first` on.
pub(super) fn trailing_rows(value: &Value, first: usize) -> Result<Value> {
    let (outer, inner) =
        value.shape().split_at_checked(first).context("its input has no channels")?;
    value.reshaped(&[outer.iter().product(), inner.iter().product()])
}

fn working_rows<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
    axes: &[usize],
) -> Result<Value> {
    let input =
        lowering.input_as(operands.node, 0, working_type(operands.required(0)?.data_type)?)?;
    as_rows(&mut lowering.plan, &input, axes)
}

pub(super) fn reduction<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let reduction = match operands.node.op_type.trim_start_matches("Reduce") {
        "Sum" => Reduction::Sum,
        "Mean" => Reduction::Mean,
        "Prod" => Reduction::Product,
        "Max" => Reduction::Max,
        "Min" => Reduction::Min,
        "L1" => Reduction::L1,
        "L2" => Reduction::L2,
        "SumSquare" => Reduction::SumOfSquares,
        "LogSum" => Reduction::LogSum,
        "LogSumExp" => Reduction::LogSumExp,
        _ => bail!("the operator is not supported"),
    };
    let rows = working_rows(lowering, operands, &reduced_axes(operands)?)?;
    let result = reduce(&mut lowering.plan, &rows, reduction)?;
    lowering.define(operands.node, 0, &result)
}

pub(super) fn global_pool<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let reduction = if node.op_type == "GlobalMaxPool" { Reduction::Max } else { Reduction::Mean };
    let rows = trailing_rows(&lowering.floats(node, 0)?, 2)?;
    let result = reduce(&mut lowering.plan, &rows, reduction)?;
    lowering.define(node, 0, &result)
}

pub(super) fn arg_extreme<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let last = node.int("select_last_index").unwrap_or(0) != 0;
    let rows = working_rows(lowering, operands, &[operands.axis(0)?])?;
    let result =
        find(&mut lowering.plan, &rows, Extreme { largest: node.op_type == "ArgMax", last })?;
    lowering.define(node, 0, &result)
}

pub(super) fn softmax<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let kind =
        if node.op_type == "Softmax" { Normalization::Softmax } else { Normalization::LogSoftmax };
    let input = lowering.floats(node, 0)?;
    let plan = &mut lowering.plan;
    // Before opset 13 it works over all the axes from `axis` on.
    let result = if operands.opset < 13 {
        normalize(plan, &trailing_rows(&input, operands.axis(1)?)?, kind)?
    } else {
        let axis = operands.axis(-1)?;
        let shape = input.shape();
        let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        let rows = as_rows(plan, &input, &[axis])?;
        let rows = normalize(plan, &rows, kind)?.reshaped(&[outer, inner, shape[axis]])?;
        transpose(plan, &rows, &[0, 2, 1])?
    };
    lowering.define(node, 0, &result)
}
