//! Packing weights in the order that a kernel reads them, in the narrowest type that is exact.

use std::ops::Range;

use anyhow::{Result, ensure};
use half::f16;
use rldb_tensor::{Element, Tensor};

use crate::plan::{Plan, Value, element_count};
use crate::simd::Vector;

/// A layer of up to this many weights sits in the first-level cache, where widening them on each
/// run would cost more than reading them. It is kept as `f32`.
const MAX_WIDENED_WEIGHTS: usize = 4096;

/// The weight from input `k` to column `c` is `column(c)[k] * scales[c]`.
#[derive(Clone)]
pub struct Matrix {
    values: Vec<f32>,
    pub scales: Vec<f32>,
    depth: usize,
}

impl Matrix {
    /// `values` has one column after another.
    pub fn new(values: Vec<f32>, scales: Vec<f32>) -> Result<Matrix> {
        let depth = values.len().checked_div(scales.len()).unwrap_or(0);
        ensure!(depth > 0 && depth * scales.len() == values.len(), "its weights are empty");
        Ok(Matrix { values, scales, depth })
    }

    pub fn columns(&self) -> usize {
        self.scales.len()
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn column(&self, column: usize) -> &[f32] {
        &self.values[column * self.depth..][..self.depth]
    }

    pub fn is_finite(&self) -> bool {
        self.scales.iter().enumerate().all(|(column, scale)| {
            self.column(column).iter().fold(true, |all, value| all & (value * scale).is_finite())
        })
    }

    pub fn part(&self, columns: Range<usize>) -> Matrix {
        let values = self.values[columns.start * self.depth..columns.end * self.depth].to_vec();
        Matrix { values, scales: self.scales[columns].to_vec(), depth: self.depth }
    }
}

/// A type that weights are stored in.
pub trait Weight: Element + Send {
    /// A narrow weight leaves its column's scale to be applied to the sum.
    const IS_NARROW: bool = true;

    fn pack(value: f32, scale: f32) -> Self;
    fn load<V: Vector>(weights: &[Self]) -> V;
}

impl Weight for f32 {
    const IS_NARROW: bool = false;

    fn pack(value: f32, scale: f32) -> f32 {
        value * scale
    }

    #[inline(always)]
    fn load<V: Vector>(weights: &[f32]) -> V {
        V::load(weights)
    }
}

impl Weight for f16 {
    fn pack(value: f32, _: f32) -> f16 {
        f16::from_f32(value)
    }

    #[inline(always)]
    fn load<V: Vector>(weights: &[f16]) -> V {
        V::load_f16(weights)
    }
}

impl Weight for i8 {
    fn pack(value: f32, _: f32) -> i8 {
        value as i8
    }

    #[inline(always)]
    fn load<V: Vector>(weights: &[i8]) -> V {
        V::load_i8(weights)
    }
}

/// The first column of each panel, and its width in vectors: `widest`, which is a power of two,
/// and then smaller powers for the rest. A panel holds its columns' weights for one input after
/// another, and starts at its first column times the depth.
#[inline(always)]
pub fn panels(columns: usize, lanes: usize, widest: usize) -> impl Iterator<Item = (usize, usize)> {
    let (mut done, vectors) = (0, columns.div_ceil(lanes));
    std::iter::from_fn(move || {
        let width = widest.min(1 << (vectors - done).checked_ilog2()?);
        done += width;
        Some(((done - width) * lanes, width))
    })
}

/// The results of the columns from `at` on, given their sums.
#[inline(always)]
pub fn scale_and_bias<V: Vector, W: Weight>(
    sum: V,
    scales: &[f32],
    biases: &[f32],
    at: usize,
) -> V {
    let bias = V::load(&biases[at..]);
    if W::IS_NARROW { sum.mul_add(V::load(&scales[at..]), bias) } else { sum + bias }
}

/// Columns are padded with zeros to whole vectors.
pub struct Packed {
    pub weights: Value,
    pub biases: Value,
    pub scales: Value,
    pub depth: usize,
    pub columns: usize,
}

impl Packed {
    /// `panels` are as [`panels`] gives them.
    pub fn in_panels(
        plan: &mut Plan,
        matrix: &Matrix,
        biases: &[f32],
        panels: &[(usize, usize)],
    ) -> Result<Packed> {
        let all = |is_exact: fn(f32) -> bool| {
            matrix.values.len() > MAX_WIDENED_WEIGHTS && matrix.values.iter().all(|&x| is_exact(x))
        };
        if all(|value| f32::from(value as i8) == value) {
            Packed::in_panels_of::<i8>(plan, matrix, biases, panels)
        } else if all(|value| f16::from_f32(value).to_f32() == value) {
            Packed::in_panels_of::<f16>(plan, matrix, biases, panels)
        } else {
            Packed::in_panels_of::<f32>(plan, matrix, biases, panels)
        }
    }

    fn in_panels_of<W: Weight>(
        plan: &mut Plan,
        matrix: &Matrix,
        biases: &[f32],
        panels: &[(usize, usize)],
    ) -> Result<Packed> {
        let (lanes, depth, columns) = (plan.isa.geometry().lanes, matrix.depth, matrix.columns());
        let count = element_count(&[panels.iter().map(|panel| panel.1).sum(), lanes, depth])?;
        let mut bytes = vec![0; count * size_of::<W>()];
        for &(first, vectors) in panels {
            let width = vectors * lanes;
            let rows =
                bytes[first * depth * size_of::<W>()..].chunks_exact_mut(width * size_of::<W>());
            for (input, row) in rows.take(depth).enumerate() {
                for (column, slot) in (first..columns).zip(row.chunks_exact_mut(size_of::<W>())) {
                    let weight =
                        W::pack(matrix.values[column * depth + input], matrix.scales[column]);
                    slot.copy_from_slice(bytemuck::bytes_of(&weight));
                }
            }
        }
        let weights = plan.constant(Tensor::from_bytes(W::DATA_TYPE, vec![count], bytes)?)?;
        Packed::new(plan, matrix, weights, biases, if W::IS_NARROW { &matrix.scales } else { &[] })
    }

    /// `f32` columns, each padded to whole vectors, and an even number of them.
    pub fn in_columns(plan: &mut Plan, matrix: &Matrix, biases: &[f32]) -> Result<Packed> {
        let stride = matrix.depth.next_multiple_of(plan.isa.geometry().lanes);
        let mut weights =
            vec![0.0; element_count(&[matrix.columns().next_multiple_of(2), stride])?];
        for (column, (slots, scale)) in weights.chunks_mut(stride).zip(&matrix.scales).enumerate() {
            slots.iter_mut().zip(matrix.column(column)).for_each(|(to, from)| *to = from * scale);
        }
        let weights = plan.list(&weights)?;
        Packed::new(plan, matrix, weights, biases, &[])
    }

    fn new(
        plan: &mut Plan,
        matrix: &Matrix,
        weights: Value,
        biases: &[f32],
        scales: &[f32],
    ) -> Result<Packed> {
        let lanes = plan.isa.geometry().lanes;
        let mut padded = |values: &[f32]| {
            let mut values = values.to_vec();
            values.resize(values.len().next_multiple_of(lanes), 0.0);
            plan.list(&values)
        };
        let (depth, columns) = (matrix.depth, matrix.columns());
        Ok(Packed { weights, biases: padded(biases)?, scales: padded(scales)?, depth, columns })
    }
}
