//! Functions of each row of a matrix: reductions, softmax and normalisation.

use anyhow::{Result, bail};
use rldb_tensor::{DataType, Element};

use super::activation::Activation;
use crate::plan::{Memory, Plan, ReadHandle, Value, WriteHandle};
use crate::simd::{Kernel, Vector};

fn matrix(value: &Value) -> Result<(usize, usize)> {
    match *value.shape() {
        [rows, length] if length > 0 => Ok((rows, length)),
        _ => bail!("it works over an empty axis"),
    }
}

fn each_row<T: Element, U: Element>(
    plan: &mut Plan,
    value: &Value,
    function: impl Fn(&[T]) -> U + Send + 'static,
) -> Result<Value> {
    let (rows, length) = matrix(value)?;
    let mut ports = plan.ports();
    let input = ports.read(value)?;
    let (result, mut output) = ports.write(&[rows])?;
    ports.finish(move |memory| {
        let rows = memory.read(&input).chunks_exact(length);
        memory.write(&mut output).iter_mut().zip(rows).for_each(|(to, row)| *to = function(row));
        Ok(())
    })?;
    Ok(result)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Mean,
    Product,
    Max,
    Min,
    L1,
    L2,
    SumOfSquares,
    LogSum,
    LogSumExp,
}

impl Reduction {
    fn of<T: Copy + PartialOrd + Into<f64>>(self, row: &[T]) -> f64 {
        let values = || row.iter().map(|&value| value.into());
        let extreme = |largest| row[Extreme { largest, last: false }.position(row)].into();
        match self {
            Self::Sum => values().sum(),
            Self::Mean => values().sum::<f64>() / row.len() as f64,
            Self::Product => values().product(),
            Self::Max => extreme(true),
            Self::Min => extreme(false),
            Self::L1 => values().map(f64::abs).sum(),
            Self::L2 => Self::SumOfSquares.of(row).sqrt(),
            Self::SumOfSquares => values().map(|value| value * value).sum(),
            Self::LogSum => Self::Sum.of(row).ln(),
            Self::LogSumExp => match extreme(true) {
                top if top.is_finite() => top + values().map(|x| (x - top).exp()).sum::<f64>().ln(),
                top => top,
            },
        }
    }
}

/// Floats are added up in `f64`.
pub fn reduce(plan: &mut Plan, value: &Value, reduction: Reduction) -> Result<Value> {
    match (value.data_type(), reduction) {
        (DataType::F32, _) => each_row(plan, value, move |row: &[f32]| reduction.of(row) as f32),
        (DataType::F64, _) => each_row(plan, value, move |row: &[f64]| reduction.of(row)),
        (DataType::I64, Reduction::Sum) => {
            each_row(plan, value, |row: &[i64]| row.iter().fold(0, |a: i64, &b| a.wrapping_add(b)))
        }
        (DataType::I64, Reduction::Max | Reduction::Min) => {
            let extreme = Extreme { largest: reduction == Reduction::Max, last: false };
            each_row(plan, value, move |row: &[i64]| row[extreme.position(row)])
        }
        _ => bail!("it is not supported on integers"),
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Extreme {
    pub largest: bool,
    /// Which of several equal elements is meant.
    pub last: bool,
}

impl Extreme {
    /// The first NaN wins, as in NumPy.
    fn position<T: Copy + PartialOrd>(self, row: &[T]) -> usize {
        let mut best = 0;
        for (index, value) in row.iter().enumerate() {
            let Some(order) = value.partial_cmp(&row[best]) else { return index };
            let order = if self.largest { order } else { order.reverse() };
            best = if order.is_gt() || self.last && order.is_eq() { index } else { best };
        }
        best
    }
}

pub fn find(plan: &mut Plan, value: &Value, extreme: Extreme) -> Result<Value> {
    match value.data_type() {
        DataType::F32 => each_row(plan, value, move |row: &[f32]| extreme.position(row) as i64),
        DataType::F64 => each_row(plan, value, move |row: &[f64]| extreme.position(row) as i64),
        _ => each_row(plan, value, move |row: &[i64]| extreme.position(row) as i64),
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Normalization {
    Softmax,
    LogSoftmax,
    /// To a mean of 0 and a variance of 1.
    Standard {
        epsilon: f32,
    },
}

struct Normalize {
    input: ReadHandle<f32>,
    output: WriteHandle<f32>,
    length: usize,
    normalization: Normalization,
}

#[inline(always)]
fn sum<V: Vector>(row: &[f32], term: impl Fn(V) -> V) -> f32 {
    let mut total = V::splat(0.0);
    for lanes in row.chunks(V::LANES) {
        total = total + term(V::load_up_to(lanes));
    }
    total.sum()
}

#[inline(always)]
fn normalize_row<V: Vector>(normalization: Normalization, from: &[f32], to: &mut [f32]) {
    let shift = |zero| Activation::Rescale { zero, scale: 1.0 };
    let total = |row: &[f32]| {
        V::enter(
            #[inline(always)]
            || {
                sum(
                    row,
                    #[inline(always)]
                    |x: V| x,
                )
            },
        )
    };
    if let Normalization::Standard { epsilon } = normalization {
        let count = from.len() as f32;
        shift(total(from) / count).apply::<V>(Some(from), to);
        // What is left of the mean is its rounding error, which matters when the spread is small.
        let zero = total(to) / count;
        let squares = V::enter(
            #[inline(always)]
            || {
                sum(
                    to,
                    #[inline(always)]
                    |x: V| x * x,
                )
            },
        );
        let variance = (squares / count - zero * zero).abs();
        let scale = (variance + epsilon).sqrt().recip();
        return Activation::Rescale { zero, scale }.apply::<V>(None, to);
    }
    let top = from.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    shift(top).apply::<V>(Some(from), to);
    Activation::Exp.apply::<V>(None, to);
    let total = total(to);
    if let Normalization::Softmax = normalization {
        to.iter_mut().for_each(|share| *share /= total);
    } else {
        let log_total = total.ln();
        to.iter_mut().zip(from).for_each(|(to, from)| *to = from - top - log_total);
    }
}

impl Kernel for Normalize {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let rows = memory.read(&self.input).chunks(self.length);
        for (from, to) in rows.zip(memory.write(&mut self.output).chunks_mut(self.length)) {
            normalize_row::<V>(self.normalization, from, to);
        }
    }
}

pub fn normalize(plan: &mut Plan, value: &Value, normalization: Normalization) -> Result<Value> {
    let (_, length) = matrix(value)?;
    let mut ports = plan.ports();
    let input = ports.read(value)?;
    let (result, output) = ports.write(value.shape())?;
    ports.finish_kernel(Normalize { input, output, length, normalization })?;
    Ok(result)
}
