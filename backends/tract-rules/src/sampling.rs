//! Operators that draw random numbers. All are made from tract's float32 noise, since its float16
//! normal noise is uniform.

use anyhow::{Result, bail, ensure};
use rldb_onnx::build::Value as Attribute;

use crate::reductions::reduce;
use crate::walk::Call;
use crate::writer::{Value, Writer, int, ints};

fn draw(w: &Writer, call: &Call<'_>, op: &str, shape: &[usize]) -> Result<Value> {
    let mut with = vec![("shape", ints(shape))];
    for name in ["seed", "mean", "scale", "low", "high"] {
        with.extend(call.node.float(name).map(|value| (name, Attribute::Float(value))));
    }
    w.op_with(op, &[], &with)
}

pub fn noise(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let data_type = call.result.data_type;
    ensure!(data_type.is_float(), "it is not supported for {data_type}");
    draw(w, call, call.node.op_type.trim_end_matches("Like"), &call.result.shape)
}

pub fn bernoulli(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let chance = w.guard_finite(&call.float(0)?)?;
    let drawn = w.cast(&draw(w, call, "RandomUniform", chance.shape())?, chance.data_type())?;
    w.op("Less", &[&drawn, &chance])
}

/// The largest logit after Gumbel noise is added. tract's own `Multinomial` always takes the last
/// class once the logits' exponentials overflow or vanish, and draws only once from constant ones.
pub fn multinomial(w: &Writer, call: &Call<'_>) -> Result<Value> {
    let logits = call.float(0)?;
    let (&[rows, classes], &[_, samples]) = (logits.shape(), &call.result.shape[..]) else {
        bail!("its input is not a matrix");
    };
    let logits = w.reshape(&logits, &[rows, 1, classes])?;
    // A huge logit would leave no digits for the noise. A row with no finite maximum has no answer.
    let top = w.guard_finite(&reduce(w, "ReduceMax", &logits, &[2])?)?;
    let uniform = draw(w, call, "RandomUniform", &[rows, samples, classes])?;
    // At zero, the noise would rule out a class that may be the only one allowed.
    let uniform = w.by("Max", &uniform, f32::MIN_POSITIVE.into())?;
    let noise = w.op("Log", &[&w.op("Neg", &[&w.op("Log", &[&uniform])?])?])?;
    let lowered = w.op("Sub", &[&logits, &top])?;
    let scores = w.op("Sub", &[&lowered, &w.cast(&noise, logits.data_type())?])?;
    w.op_with("ArgMax", &[&scores], &[("axis", int(2))])
}
