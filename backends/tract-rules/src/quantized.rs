//! Quantization, and products of 8-bit integers.

use anyhow::{Result, bail, ensure};
use rldb_tensor::DataType::{self, F32, I8, I16, I32, U8, U16};

use crate::elementwise::clamp;
use crate::layers::{convolution_attributes, matrices};
use crate::walk::Call;
use crate::writer::{Value, Writer};

/// A scale or a zero point, as floats that broadcast to the first input.
fn parameter(w: &Writer, call: &Call<'_>, index: usize) -> Result<Value> {
    call.require("block_size", 0)?;
    let value = w.cast(&call.input(index)?, F32)?;
    if call.required(index)?.element_count() == 1 {
        return w.reshape(&value, &[]);
    }
    let (axis, whole) = (call.axis(1)?, &call.required(0)?.shape);
    let mut shape = vec![1; whole.len()];
    shape[axis] = whole[axis];
    w.reshape(&value, &shape)
}

/// tract's own multiplies by the scale's reciprocal, which rounds some values to the wrong level,
/// and wraps around on a huge value.
pub fn quantize(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let (low, high): (i32, i32) = match call.result.data_type {
        U8 => (0, u8::MAX.into()),
        I8 => (i8::MIN.into(), i8::MAX.into()),
        U16 => (0, u16::MAX.into()),
        I16 => (i16::MIN.into(), i16::MAX.into()),
        other => bail!("it is not supported for {other}"),
    };
    // The quotient is rounded in the scale's type.
    ensure!(call.required(1)?.data_type == F32, "its scale is not float32");
    let mut levels =
        w.op("Round", &[&w.op("Div", &[&call.float32(0)?, &parameter(w, call, 1)?])?])?;
    if call.optional(2).is_some() {
        levels = w.op("Add", &[&levels, &parameter(w, call, 2)?])?;
    }
    w.guard_finite(&clamp(w, &levels, low.into(), high.into())?)
}

pub fn dequantize(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let mut levels = w.cast(&of_type(call, 0, &[U8, I8, U16, I16, I32])?, F32)?;
    if call.optional(2).is_some() {
        levels = w.op("Sub", &[&levels, &parameter(w, call, 2)?])?;
    }
    w.op("Mul", &[&levels, &parameter(w, call, 1)?])
}

pub fn quantize_dynamically(w: &Writer, call: &Call<'_>) -> Result<Vec<Value>> {
    let x = w.guard_finite(&of_type(call, 0, &[F32])?)?;
    let mut outputs = w.node("DynamicQuantizeLinear", &[Some(&x)], &[])?;
    // Where the input is all zero, tract's scale is 0 and ONNX's is 1.
    let is_zero = w.cast(&w.by("Equal", &outputs[1], 0.0)?, F32)?;
    outputs[1] = w.op("Add", &[&outputs[1], &is_zero])?;
    Ok(outputs)
}

fn of_type(call: &Call<'_>, index: usize, types: &[DataType]) -> Result<Value> {
    let value = call.input(index)?;
    ensure!(types.contains(&value.data_type()), "it is not supported on {}", value.data_type());
    Ok(value)
}

/// The zero point of a product's first or second side. It is a scalar, or has `count` values.
fn zero_point(w: &Writer, call: &Call<'_>, side: usize, count: usize) -> Result<Value> {
    let data_type = call.required(side)?.data_type;
    let Some(fact) = call.optional(side + 2) else { return w.scalar(data_type, 0.0) };
    let value = of_type(call, side + 2, &[data_type])?;
    if fact.element_count() == 1 {
        return w.reshape(&value, &[]);
    }
    ensure!(fact.shape == [count], "zero points of {:?} are not supported", fact.shape);
    Ok(value)
}

pub fn matmul(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let [a, b] = matrices(w, &of_type(call, 0, &[U8, I8])?, &of_type(call, 1, &[U8, I8])?)?;
    let zeros = [zero_point(w, call, 0, 1)?, zero_point(w, call, 1, b.shape()[b.rank() - 1])?];
    w.op("MatMulInteger", &[&a, &b, &zeros[0], &zeros[1]])
}

pub fn convolution(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let (x, weights) = (of_type(call, 0, &[U8, I8])?, of_type(call, 1, &[U8, I8])?);
    let inputs = [&x, &weights, &zero_point(w, call, 0, 1)?, &zero_point(w, call, 1, 1)?];
    w.op_with("ConvInteger", &inputs, &convolution_attributes(call)?)
}
