//! Operators that rearrange or choose elements.

use anyhow::{Context, Result, ensure};
use rldb_onnx::facts::{Padding, axis_index, infer, slice_strides};
use rldb_tensor::{DataType, Tensor};

use crate::walk::Call;
use crate::writer::{Value, Writer, int, ints};

/// The positions along one axis, or the values of a default, that are listed at load. A small file
/// could otherwise fill the memory.
pub const MAX_LISTED: usize = 1 << 24;

pub fn positions(count: usize) -> Result<std::ops::Range<usize>> {
    ensure!(count <= MAX_LISTED, "an axis of {count} is over the limit of {MAX_LISTED}");
    Ok(0..count)
}

/// The walk gives the result its type and shape, which is all that these operators change.
pub fn pass_on(_: &Writer, call: &Call<'_>) -> Result<Value> {
    call.input(0)
}

pub fn dropout(_: &Writer, call: &Call<'_>) -> Result<Value> {
    let is_off = call.optional(2).is_none() || call.constant(2)?.iter_i64().eq([0]);
    ensure!(is_off, "training_mode is not supported");
    call.input(0)
}

pub fn transpose(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let x = call.input(0)?;
    let order = match call.node.ints("perm") {
        Some(order) => {
            order.iter().map(|&axis| axis_index(axis, x.rank())).collect::<Result<_>>()?
        }
        None => Vec::from_iter((0..x.rank()).rev()),
    };
    if order.is_sorted() { Ok(x) } else { w.op_with("Transpose", &[&x], &[("perm", ints(&order))]) }
}

pub fn concat(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let has_values = |&index: &usize| call.optional(index).is_some_and(|x| x.element_count() > 0);
    let parts = (0..call.inputs.len()).filter(has_values).map(|index| call.input(index));
    let parts: Vec<Value> = parts.collect::<Result<_>>()?;
    w.concat(&Vec::from_iter(&parts), call.axis(0)?)
}

pub fn split(w: &Writer, call: &Call<'_>) -> Result<Vec<Value>> {
    call.require("num_outputs", call.node.outputs.len() as i64)?;
    let (x, axis) = (call.input(0)?, call.axis(0)?);
    let mut left = positions(x.shape()[axis])?;
    let sizes = infer(call)?.into_iter().map(|part| part.shape[axis]);
    // The walk has no use for an empty part, so the whole may stand in for one.
    let part = |size| match size {
        0 => Ok(x.clone()),
        _ => w.take(&x, axis, &Vec::from_iter(left.by_ref().take(size))),
    };
    sizes.map(part).collect()
}

pub fn slice(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let mut x = call.input(0)?;
    for (axis, stride) in slice_strides(call)?.into_iter().enumerate() {
        let index = |at: usize| stride.first.wrapping_add_signed(at as isize * stride.step);
        x = w.take(&x, axis, &Vec::from_iter(positions(stride.count)?.map(index)))?;
    }
    Ok(x)
}

pub fn expand(w: &Writer, call: &Call<'_>) -> Result<Value> {
    w.expand(&call.input(0)?, &call.result.shape)
}

pub fn tile(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let mut x = call.input(0)?;
    for (axis, &count) in call.result.shape.iter().enumerate() {
        let length = x.shape()[axis];
        x = w.take(&x, axis, &Vec::from_iter(positions(count)?.map(|at| at % length)))?;
    }
    Ok(x)
}

/// tract's own `Pad` panics on a negative pad, and on a reflection that is longer than its axis.
pub fn pad(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let (mut x, padding) = (call.input(0)?, Padding::of(call)?);
    let fill = match call.optional(2) {
        Some(_) => w.reshape(&call.alike(2)?, &[])?,
        None => w.scalar(x.data_type(), call.attribute("value", 0.0))?,
    };
    for (axis, &count) in padding.output.iter().enumerate() {
        let sources = positions(count)?.map(|at| padding.source(axis, at));
        let sources: Vec<Option<usize>> = sources.collect::<Result<_>>()?;
        let part = |run: &[Option<usize>]| match run.iter().copied().collect::<Option<Vec<_>>>() {
            Some(indices) => w.take(&x, axis, &indices),
            None => {
                let mut shape = x.shape().to_vec();
                shape[axis] = run.len();
                w.expand(&fill, &shape)
            }
        };
        let runs = sources.chunk_by(|a, b| a.is_some() == b.is_some());
        let parts: Vec<Value> = runs.map(part).collect::<Result<_>>()?;
        x = w.concat(&Vec::from_iter(&parts), axis)?;
    }
    Ok(x)
}

/// The second input, as indices into an axis of the first. tract panics on one that is out of
/// range, or reads the next row.
fn indices(w: &Writer, call: &Call<'_>, axis: usize) -> Result<Value> {
    let is_integer = matches!(call.required(1)?.data_type, DataType::I32 | DataType::I64);
    ensure!(is_integer, "its indices are not integers");
    w.guard_indices(&call.input(1)?, call.required(0)?.shape[axis])
}

pub fn gather(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let axis = call.axis(0)?;
    let flat = w.reshape(&indices(w, call, axis)?, &[call.required(1)?.element_count()])?;
    w.op_with("Gather", &[&call.input(0)?, &flat], &[("axis", int(axis))])
}

/// As [`indices`], where the indices' own positions count along every other axis.
fn element_indices(w: &Writer, call: &Call<'_>, axis: usize) -> Result<Value> {
    let (data, own) = (&call.required(0)?.shape, &call.required(1)?.shape);
    let fits =
        own.len() == data.len() && (0..own.len()).all(|at| at == axis || own[at] <= data[at]);
    ensure!(fits, "indices of {own:?} do not fit {data:?}");
    indices(w, call, axis)
}

pub fn gather_elements(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let axis = call.axis(0)?;
    let inputs = [&call.input(0)?, &element_indices(w, call, axis)?];
    w.op_with("GatherElements", &inputs, &[("axis", int(axis))])
}

fn updates(call: &Call<'_>, shape: &[usize]) -> Result<Value> {
    let reduction = call.node.string("reduction").unwrap_or("none");
    ensure!(reduction == "none", "reduction={reduction} is not supported");
    let updates = call.alike(2)?;
    ensure!(updates.shape() == shape, "its updates are {:?}, not {shape:?}", updates.shape());
    Ok(updates)
}

pub fn scatter_elements(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let axis = call.axis(0)?;
    let indices = element_indices(w, call, axis)?;
    let inputs = [&call.input(0)?, &indices, &updates(call, indices.shape())?];
    w.op_with("ScatterElements", &inputs, &[("axis", int(axis))])
}

/// PyTorch writes an assignment to a slice this way. tract takes no index that counts from the end.
pub fn scatter(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let (data, indices) = (call.input(0)?, call.constant(1)?);
    let (&depth, outer) = indices.shape().split_last().context("its indices are a scalar")?;
    let split = data.shape().split_at_checked(depth).filter(|_| !indices.is_empty());
    let (indexed, inner) = split.context("its indices do not fit its data")?;
    let from_start = |(index, &length): (i64, &usize)| {
        let length = length as i64;
        ensure!((-length..length).contains(&index), "index {index} is out of range");
        Ok(index.rem_euclid(length))
    };
    let resolved = indices.iter_i64().zip(indexed.iter().cycle()).map(from_start);
    let resolved: Vec<i64> = resolved.collect::<Result<_>>()?;
    let indices = w.constant(&Tensor::from_values(indices.shape(), &resolved)?)?;
    w.op("ScatterND", &[&data, &indices, &updates(call, &[outer, inner].concat())?])
}

pub fn select(w: &Writer, call: &Call<'_>) -> Result<Value> {
    ensure!(call.required(0)?.data_type == DataType::Bool, "its condition is not bool");
    w.op("Where", &[&call.input(0)?, &call.input(1)?, &call.input(2)?])
}

/// A comparison with each class, since tract's own `OneHot` panics on an index that is none.
pub fn one_hot(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let mut shape = call.result.shape.clone();
    let axis = axis_index(call.node.int("axis").unwrap_or(-1), shape.len())?;
    let depth = std::mem::replace(&mut shape[axis], 1);
    let indices = w.reshape(&w.cast(&call.input(0)?, DataType::I64)?, &shape)?;
    shape.fill(1);
    shape[axis] = depth;
    let matches = |first: i64| {
        let classes = positions(depth)?.map(|class| first + class as i64);
        w.op("Equal", &[&indices, &w.constant(&Tensor::from_i64(DataType::I64, &shape, classes)?)?])
    };
    let mut is_on = matches(0)?;
    // From opset 11 on, a negative index counts from the end.
    if call.opset >= 11 {
        is_on = w.op("Or", &[&is_on, &matches(-(depth as i64))?])?;
    }
    let off_on = w.reshape(&call.input(2)?, &[2])?;
    w.op("Where", &[&is_on, &w.take(&off_on, 0, &[1])?, &w.take(&off_on, 0, &[0])?])
}

pub fn triangle(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let x = call.input(0)?;
    let &[rows, columns] = x.shape().last_chunk().context("its input is not a matrix")?;
    let offset = call.ints("k", 1)?.and_then(|k| k.first().copied()).unwrap_or(0);
    let is_upper = call.node.int("upper") != Some(0);
    let is_kept = |at: usize| {
        let diagonal = (at % columns) as i64 - (at / columns) as i64;
        i64::from(if is_upper { diagonal >= offset } else { diagonal <= offset })
    };
    let kept = positions(rows * columns)?.map(is_kept);
    let kept = w.constant(&Tensor::from_i64(DataType::Bool, &[rows, columns], kept)?)?;
    w.op("Where", &[&kept, &x, &w.scalar(x.data_type(), 0.0)?])
}
