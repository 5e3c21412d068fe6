//! Operators along axes. Each result keeps its axes, until the walk gives it its shape.

use anyhow::{Context, Result};
use rldb_onnx::facts::{axis_index, reduced_axes};
use rldb_tensor::DataType;

use crate::elementwise::clamp;
use crate::walk::Call;
use crate::writer::{Value, Writer, int, ints};

/// `op` is `ReduceSum`, `ReduceMean`, `ReduceProd`, `ReduceMax` or `ReduceMin`.
pub fn reduce(w: &Writer, op: &str, x: &Value, axes: &[usize]) -> Result<Value> {
    let axes: Vec<usize> = axes.iter().copied().filter(|&axis| x.shape()[axis] > 1).collect();
    match op {
        _ if axes.is_empty() => Ok(x.clone()),
        // tract adds integers in 32 bits, except in a running sum.
        "ReduceSum" if !x.data_type().is_float() => axes.iter().try_fold(x.clone(), |x, &axis| {
            let sums = w.op("CumSum", &[&x, &w.scalar(DataType::I64, axis as f64)?])?;
            w.take(&sums, axis, &[x.shape()[axis] - 1])
        }),
        "ReduceSum" => w.op(op, &[x, &w.list(&axes)?]),
        _ => w.op_with(op, &[x], &[("axes", ints(&axes))]),
    }
}

pub fn sum_of_squares(w: &Writer, x: &Value, axes: &[usize]) -> Result<Value> {
    reduce(w, "ReduceSum", &w.op("Mul", &[x, x])?, axes)
}

pub fn reduction(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let axes = &reduced_axes(call)?;
    let sum = |x: Value| reduce(w, "ReduceSum", &x, axes);
    match call.node.op_type.as_str() {
        "ReduceL1" => sum(w.op("Abs", &[&call.number(0)?])?),
        "ReduceSumSquare" => sum_of_squares(w, &call.number(0)?, axes),
        "ReduceL2" => w.op("Sqrt", &[&sum_of_squares(w, &call.float(0)?, axes)?]),
        "ReduceLogSum" => w.op("Log", &[&sum(call.float(0)?)?]),
        "ReduceLogSumExp" => {
            // Taking out the largest value keeps the exponentials in range. It is made finite, so
            // that a row of minus infinity gives that and not NaN.
            let x = call.float(0)?;
            let most = if x.data_type() == DataType::F64 { f64::MAX } else { f32::MAX.into() };
            let top = clamp(w, &reduce(w, "ReduceMax", &x, axes)?, -most, most)?;
            let total = sum(w.op("Exp", &[&w.op("Sub", &[&x, &top])?])?)?;
            w.op("Add", &[&w.op("Log", &[&total])?, &top])
        }
        "ReduceMean" => reduce(w, "ReduceMean", &call.float(0)?, axes),
        op => reduce(w, op, &call.number(0)?, axes),
    }
}

pub fn global_pool(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let x = call.float(0)?;
    let op = if call.node.op_type == "GlobalMaxPool" { "ReduceMax" } else { "ReduceMean" };
    reduce(w, op, &x, &Vec::from_iter(2..x.rank()))
}

pub fn arg_extreme(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let takes_last = int(call.flag("select_last_index").into());
    let with = [("axis", int(call.axis(0)?)), ("select_last_index", takes_last)];
    w.op_with(&call.node.op_type, &[&call.number(0)?], &with)
}

pub fn running_sum(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let x = call.number(0)?;
    let axis = call.constant(1)?.iter_i64().next().context("it has no axis")?;
    let axis = w.scalar(DataType::I64, axis_index(axis, x.rank())? as f64)?;
    let with = ["exclusive", "reverse"].map(|name| (name, int(call.flag(name).into())));
    w.op_with("CumSum", &[&x, &axis], &with)
}
