//! The layers that tract's own kernels compute: products, windows and recurrent layers.

use anyhow::{Result, bail, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_onnx::facts::{Window, broadcast_shape};
use rldb_tensor::{DataType, Tensor, all_finite};

use crate::movement::{MAX_LISTED, positions};
use crate::walk::Call;
use crate::writer::{Value, Writer, int, ints};

pub fn gemm(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let with = ["transA", "transB"].map(|name| (name, int(call.flag(name).into())));
    let scaled = |x: Value, factor| match call.attribute(factor, 1.0) {
        1.0 => Ok(x),
        factor => w.by("Mul", &x, factor),
    };
    let product = scaled(w.op_with("Gemm", &[&call.float(0)?, &call.float(1)?], &with)?, "alpha")?;
    if call.optional(2).is_none() || call.attribute("beta", 1.0) == 0.0 {
        return Ok(product);
    }
    w.op("Add", &[&product, &scaled(call.float(2)?, "beta")?])
}

/// The two sides of a product, as stacks of matrices with equally many axes.
pub fn matrices(w: &Writer, a: &Value, b: &Value) -> Result<[Value; 2]> {
    let rank = a.rank().max(b.rank()).max(2);
    let raised = |x, shape: &[usize]| w.reshape(x, &broadcast_shape(shape, &vec![1; rank])?);
    let columns = if let &[depth] = b.shape() { vec![depth, 1] } else { b.shape().to_vec() };
    Ok([raised(a, a.shape())?, raised(b, &columns)?])
}

pub fn matmul(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let [a, b] = matrices(w, &call.float(0)?, &call.float(1)?)?;
    w.op("MatMul", &[&a, &b])
}

/// With every pad spelled out, so that tract has none to work out.
fn attributes(window: &Window) -> Result<Vec<(&'static str, Attribute)>> {
    ensure!((1..=3).contains(&window.kernel.len()), "it must have one to three spatial axes");
    Ok(vec![
        ("kernel_shape", ints(&window.kernel)),
        ("strides", ints(&window.strides)),
        ("dilations", ints(&window.dilations)),
        ("pads", ints(&[&window.pads_before[..], &window.pads_after].concat())),
    ])
}

pub fn convolution_attributes(call: &Call<'_>) -> Result<Vec<(&'static str, Attribute)>> {
    let mut with = attributes(&Window::of(call)?)?;
    with.push(("group", Attribute::Int(call.node.int("group").unwrap_or(1))));
    Ok(with)
}

pub fn convolution(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let mut inputs = vec![call.float32(0)?, call.float32(1)?];
    if call.optional(2).is_some() {
        inputs.push(w.reshape(&call.float32(2)?, &call.result.shape[1..2])?);
    }
    w.op_with("Conv", &Vec::from_iter(&inputs), &convolution_attributes(call)?)
}

pub fn pool(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let (x, mut window) = (call.float32(0)?, Window::of(call)?);
    let counts_padding = call.flag("count_include_pad");
    for (axis, &length) in x.shape()[2..].iter().enumerate() {
        let (before, kernel) = (window.pads_before[axis], window.kernel[axis]);
        let extent = (kernel - 1) * window.dilations[axis] + 1;
        let reach = (window.output[axis] - 1) * window.strides[axis] + extent;
        let after = reach.saturating_sub(before + length);
        // The window that `ceil_mode` adds may reach past the padding, which then does not count.
        ensure!(
            !counts_padding || after <= window.pads_after[axis],
            "ceil_mode with count_include_pad is not supported"
        );
        let sees_input = before.max(after) < extent && window.dilations[axis] <= length;
        ensure!(sees_input, "a window that may hold only padding is not supported");
        window.pads_after[axis] = after;
    }
    let mut with = attributes(&window)?;
    if call.node.op_type == "MaxPool" {
        return w.op_with("MaxPool", &[&w.guard_finite(&x)?], &with);
    }
    with.push(("count_include_pad", int(counts_padding.into())));
    w.op_with("AveragePool", &[&x], &with)
}

/// tract reads none of the attributes that this declines, nor `direction`.
fn check_recurrent_form(call: &Call<'_>, usual: &[&str]) -> Result<()> {
    call.require("layout", 0)?;
    call.require("input_forget", 0)?;
    ensure!(call.optional(7).is_none(), "peepholes are not supported");
    let given = call.node.attribute("activations").into_iter().flat_map(|list| &list.strings);
    let are_usual =
        given.zip(usual.iter().cycle()).all(|(a, b)| a.eq_ignore_ascii_case(b.as_bytes()));
    ensure!(are_usual, "activations other than {} are not supported", usual.join(", "));
    if call.optional(4).is_some() {
        let steps = call.required(0)?.shape[0] as i64;
        let are_whole = call.constant(4)?.iter_i64().all(|length| length == steps);
        ensure!(are_whole, "sequences of unequal length are not supported");
    }
    Ok(())
}

pub fn recurrent(w: &Writer, call: &Call<'_>) -> Result<Vec<Value>> {
    let op = call.node.op_type.as_str();
    let (gates, states, activations): (_, _, &[&str]) = match op {
        "LSTM" => (4, 2, &["Sigmoid", "Tanh", "Tanh"]),
        "GRU" => (3, 1, &["Sigmoid", "Tanh"]),
        _ => (1, 1, &["Tanh"]),
    };
    check_recurrent_form(call, activations)?;
    let (directions, is_reversed) = match call.node.string("direction").unwrap_or("forward") {
        "forward" => (1, false),
        "reverse" => (1, true),
        "bidirectional" => (2, false),
        other => bail!("direction={other} is not supported"),
    };
    let x = call.float32(0)?;
    let ([steps, rows, features], hidden) = (x.shape().try_into()?, call.required(2)?.shape[2]);
    let filled = |data_type, shape: &[usize], value| {
        let count = shape.iter().fold(1usize, |count, &length| count.saturating_mul(length));
        ensure!(
            count <= MAX_LISTED,
            "a default of {shape:?} is over the limit of {MAX_LISTED} values"
        );
        w.constant(&Tensor::filled(data_type, shape, value)?)
    };
    // The gates clamp their arguments, which turns NaN into a number.
    let input = |index, shape: &[usize]| {
        let Some(fact) = call.optional(index) else { return filled(x.data_type(), shape, 0.0) };
        ensure!(fact.shape == shape, "input {index} is {:?}, not {shape:?}", fact.shape);
        match &fact.constant {
            Some(known) if all_finite(known.data_type(), known.bytes()) => call.float32(index),
            _ => w.guard_finite(&call.float32(index)?),
        }
    };
    let in_order = |x: Value| match is_reversed {
        true => w.take(&x, 0, &Vec::from_iter(positions(steps)?.rev())),
        false => Ok(x),
    };
    // tract's GRU for whole sequences fails on a single feature. Lengths make it go step by step.
    let lengths = || filled(DataType::I32, &[rows], steps as f64);
    let mut inputs = vec![
        Some(in_order(input(0, x.shape())?)?),
        Some(input(1, &[directions, gates * hidden, features])?),
        Some(input(2, &[directions, gates * hidden, hidden])?),
        Some(input(3, &[directions, 2 * gates * hidden])?),
        (op == "GRU" && features == 1).then(lengths).transpose()?,
    ];
    for index in 5..5 + states {
        inputs.push(Some(input(index, &[directions, rows, hidden])?));
    }
    let mut with = vec![("hidden_size", int(hidden))];
    if op == "GRU" {
        with.push(("linear_before_reset", int(call.flag("linear_before_reset").into())));
    }
    let mut outputs = w.node(op, &Vec::from_iter(inputs.iter().map(Option::as_ref)), &with)?;
    outputs[0] = in_order(outputs[0].clone())?;
    Ok(outputs)
}
