//! Softmax and the normalising layers, as their formulas.

use anyhow::{Context, Result, bail, ensure};

use crate::reductions::{reduce, sum_of_squares};
use crate::walk::Call;
use crate::writer::{Value, Writer};

/// tract's own takes the logarithm of the shares, which are zero far below the largest value.
pub fn softmax(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let x = call.float(0)?;
    // Before opset 13, it spans every axis from its own on.
    let axes = match call.opset {
        ..13 => Vec::from_iter(call.axis(1)?..x.rank()),
        _ => vec![call.axis(-1)?],
    };
    let lowered = w.op("Sub", &[&x, &reduce(w, "ReduceMax", &x, &axes)?])?;
    let weights = w.op("Exp", &[&lowered])?;
    let total = reduce(w, "ReduceSum", &weights, &axes)?;
    match call.node.op_type.as_str() {
        "Softmax" => w.op("Div", &[&weights, &total]),
        _ => w.op("Sub", &[&lowered, &w.op("Log", &[&total])?]),
    }
}

fn deviation(w: &Writer, call: &Call<'_>, variance: &Value) -> Result<Value> {
    w.op("Sqrt", &[&w.by("Add", variance, call.attribute("epsilon", 1e-5))?])
}

/// Over every axis from `first` on.
fn standardized(w: &Writer, call: &Call<'_>, mut x: Value, first: usize) -> Result<Value> {
    call.require("stash_type", 1)?;
    let axes = Vec::from_iter(first..x.rank());
    if call.node.op_type != "RMSNormalization" {
        x = w.op("Sub", &[&x, &reduce(w, "ReduceMean", &x, &axes)?])?;
    }
    let variance = reduce(w, "ReduceMean", &w.op("Mul", &[&x, &x])?, &axes)?;
    w.op("Mul", &[&x, &w.op("Reciprocal", &[&deviation(w, call, &variance)?])?])
}

pub fn of_layer(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let x = standardized(w, call, call.float(0)?, call.axis(-1)?)?;
    let scaled = w.op("Mul", &[&x, &call.float(1)?])?;
    if call.optional(2).is_some() { w.op("Add", &[&scaled, &call.float(2)?]) } else { Ok(scaled) }
}

/// An input that has one value for each channel of `x`, which is its second axis.
fn by_channel(w: &Writer, call: &Call<'_>, index: usize, x: &Value) -> Result<Value> {
    let channels = *x.shape().get(1).context("its input has no channels")?;
    let shape = [&[channels], &vec![1; x.rank() - 2][..]].concat();
    w.reshape(&w.cast(&call.input(index)?, x.data_type())?, &shape)
}

pub fn of_groups(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let x = call.float(0)?;
    let [rows, channels, ..] = *x.shape() else { bail!("its input has no channels") };
    let groups = call.node.int("num_groups").map_or(channels, |groups| groups as usize);
    ensure!(channels.is_multiple_of(groups), "{channels} channels make no {groups} groups");
    let in_parts = |x: &Value, parts: usize| {
        w.reshape(x, &[rows, parts, call.result.element_count() / rows / parts])
    };
    let mut x = standardized(w, call, in_parts(&x, groups)?, 2)?;
    // Before opset 21, the scale and the bias have one value for each group.
    if call.opset >= 21 {
        x = in_parts(&x, channels)?;
    }
    w.op("Add", &[&w.op("Mul", &[&x, &by_channel(w, call, 1, &x)?])?, &by_channel(w, call, 2, &x)?])
}

pub fn of_batch(w: &Writer, call: &Call<'_>) -> Result<Value> {
    call.require("training_mode", 0)?;
    call.require("spatial", 1)?;
    // Before opset 14, further outputs are what asks for training.
    ensure!(call.node.outputs.len() == 1, "training is not supported");
    let x = call.float(0)?;
    let [scale, bias, mean, variance] = [1, 2, 3, 4].map(|index| by_channel(w, call, index, &x));
    let slope = w.op("Div", &[&scale?, &deviation(w, call, &variance?)?])?;
    w.op("Add", &[&w.op("Mul", &[&w.op("Sub", &[&x, &mean?])?, &slope])?, &bias?])
}

pub fn to_unit_length(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let (x, axes) = (call.float(0)?, [call.axis(-1)?]);
    let length = match call.node.int("p").unwrap_or(2) {
        1 => reduce(w, "ReduceSum", &w.op("Abs", &[&x])?, &axes)?,
        2 => w.op("Sqrt", &[&sum_of_squares(w, &x, &axes)?])?,
        other => bail!("p={other} is not supported"),
    };
    let zero = w.scalar(x.data_type(), 0.0)?;
    w.op("Where", &[&w.op("Equal", &[&length, &zero])?, &zero, &w.op("Div", &[&x, &length])?])
}
