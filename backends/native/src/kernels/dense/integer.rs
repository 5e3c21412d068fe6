//! Products of 8-bit inputs and 8-bit weights, with exact 32-bit sums.
//!
//! Both are widened to 16 bits and multiplied in pairs. The instructions that multiply bytes
//! directly are not used: on x86 they saturate.

use anyhow::{Result, ensure};

use super::{Matrix, Rows};
use crate::kernels::activation::Activation;
use crate::plan::{Memory, Plan, ReadHandle, Value, WriteHandle, element_count};
use crate::simd::{Geometry, Kernel, Vector};

const TILE_ROWS: usize = 4;

/// The largest size of a level less its zero point.
const MAX_LEVEL: f64 = 255.0;

/// What becomes of the sums.
pub enum Outcome<'a> {
    /// They are the result, as `i32`.
    Sums,
    /// They are multiplied by the matrix's scales. A row with a NaN gives NaN.
    Floats { biases: &'a [f32], activation: Activation },
}

enum Output {
    Sums(WriteHandle<i32>),
    Floats {
        handle: WriteHandle<f32>,
        scales: ReadHandle<f32>,
        biases: ReadHandle<f32>,
        activation: Activation,
    },
}

struct IntegerProduct {
    input: ReadHandle<f32>,
    weights: ReadHandle<i8>,
    /// What was taken from each column's weights to make them fit in `i8`.
    offsets: ReadHandle<i32>,
    rows: Rows,
    /// One tile's inputs, two to an element, and its sums.
    pairs: WriteHandle<i32>,
    sums: WriteHandle<i32>,
    output: Output,
    columns: usize,
}

/// `input` and the matrix hold 8-bit levels less their zero points, as floats.
pub fn multiply(
    plan: &mut Plan,
    input: &Value,
    rows: Rows,
    matrix: &Matrix,
    outcome: Outcome<'_>,
) -> Result<Value> {
    let input = rows.within(plan, input, matrix.depth())?;
    let (geometry, columns) = (plan.isa.geometry(), matrix.columns());
    let offsets = (0..columns).map(|column| offset(matrix.column(column)));
    let offsets: Vec<i32> = offsets.collect::<Result<_>>()?;
    let weights = plan.list(&pack(matrix, &offsets, geometry)?)?;
    let offsets = plan.list(&offsets)?;
    let floats = match outcome {
        Outcome::Sums => None,
        Outcome::Floats { biases, activation } => {
            ensure!(biases.len() == columns, "it needs one bias for each output");
            Some((plan.list(&matrix.scales)?, plan.list(biases)?, activation))
        }
    };
    let mut ports = plan.ports();
    let (input, weights, offsets) =
        (ports.read(&input)?, ports.read(&weights)?, ports.read(&offsets)?);
    let shape = [rows.count(), columns];
    let (result, output) = match floats {
        None => ports.write(&shape).map(|(result, handle)| (result, Output::Sums(handle)))?,
        Some((scales, biases, activation)) => {
            let (scales, biases) = (ports.read(&scales)?, ports.read(&biases)?);
            let (result, handle) = ports.write(&shape)?;
            (result, Output::Floats { handle, scales, biases, activation })
        }
    };
    let pairs = ports.write(&[TILE_ROWS, matrix.depth().div_ceil(2)])?.1;
    let sums = ports.write(&[TILE_ROWS, columns.next_multiple_of(panel_width(geometry))])?.1;
    ports.finish_kernel(IntegerProduct {
        input,
        weights,
        offsets,
        rows,
        pairs,
        sums,
        output,
        columns,
    })?;
    Ok(result)
}

const fn panel_width(geometry: Geometry) -> usize {
    geometry.tile_vectors * geometry.lanes
}

fn offset(column: &[f32]) -> Result<i32> {
    let largest_sum = MAX_LEVEL * column.iter().map(|&weight| f64::from(weight.abs())).sum::<f64>();
    ensure!(largest_sum <= i32::MAX.into(), "its sums could overflow 32 bits");
    let levels = column.iter().map(|&weight| weight as i32);
    let (low, high) = levels.fold((0, 0), |(low, high), level| (level.min(low), level.max(high)));
    ensure!(high - low <= 255, "its weights do not fit in 8 bits");
    Ok((high - 127).max(0) + (low + 128).min(0))
}

/// Panels of columns; in each, one pair of inputs after another; for each, one vector of columns
/// after another.
fn pack(matrix: &Matrix, offsets: &[i32], geometry: Geometry) -> Result<Vec<i8>> {
    let (width, lanes, depth) =
        (panel_width(geometry), geometry.lanes, matrix.depth().next_multiple_of(2));
    let mut packed = vec![0; element_count(&[matrix.columns().next_multiple_of(width), depth])?];
    let (lane_step, half_step) = if geometry.interleaves_pairs { (2, 1) } else { (1, lanes) };
    for (column, offset) in offsets.iter().enumerate() {
        let (panel, vector, lane) = (column / width, column % width / lanes, column % lanes);
        let first = panel * width * depth + vector * 2 * lanes + lane * lane_step;
        for (input, &weight) in matrix.column(column).iter().enumerate() {
            packed[first + input / 2 * 2 * width + input % 2 * half_step] =
                (weight as i32 - offset) as i8;
        }
    }
    Ok(packed)
}

/// Returns the sum of the row, unless it has a NaN.
#[inline(always)]
fn narrow(row: impl Iterator<Item = f32>, levels: &mut [i16]) -> Option<i32> {
    // Adding 1.5 * 2^23 leaves a small integer in the lowest bits, and vectorises as `as` does not.
    const ROUNDER: f32 = 12_582_912.0;
    let (mut total, mut has_nan) = (0i32, false);
    for (level, value) in levels.iter_mut().zip(row) {
        *level = (value + ROUNDER).to_bits() as i16;
        total = total.wrapping_add((*level).into());
        has_nan |= value.is_nan();
    }
    (!has_nan).then_some(total)
}

#[inline(always)]
fn tile<V: Vector, const ROWS: usize>(pairs: &[i32], weights: &[i8], sums: &mut [i32]) {
    const MAX_VECTORS: usize = 4;
    let (vectors, width) = (V::GEOMETRY.tile_vectors, panel_width(V::GEOMETRY));
    let (depth, stride) = (pairs.len() / TILE_ROWS, sums.len() / TILE_ROWS);
    let rows: [&[i32]; ROWS] = std::array::from_fn(|row| &pairs[row * depth..][..depth]);
    for (panel, weights) in weights.chunks(2 * width * depth).enumerate() {
        let mut totals = [[V::zero_sums(); MAX_VECTORS]; ROWS];
        for (at, weights) in (0..depth).zip(weights.chunks_exact(2 * width)) {
            for (totals, row) in totals.iter_mut().zip(rows) {
                for (vector, total) in totals[..vectors].iter_mut().enumerate() {
                    *total =
                        V::add_pair_products(*total, &weights[vector * 2 * V::LANES..], row[at]);
                }
            }
        }
        for (row, totals) in totals.iter().enumerate() {
            let sums = &mut sums[row * stride + panel * width..][..width];
            for (vector, &total) in totals[..vectors].iter().enumerate() {
                V::store_sums(total, &mut sums[vector * V::LANES..]);
            }
        }
    }
}

impl IntegerProduct {
    #[inline(always)]
    fn run_tiles<V: Vector>(&mut self, memory: &Memory) {
        let (input, weights) = (memory.read(&self.input), memory.read(&self.weights));
        let (pairs, sums) = (memory.write(&mut self.pairs), memory.write(&mut self.sums));
        let (depth, stride) = (pairs.len() / TILE_ROWS, sums.len() / TILE_ROWS);
        let (taps, offsets, columns) = (&self.rows.taps, memory.read(&self.offsets), self.columns);
        for (index, starts) in self.rows.starts.chunks(TILE_ROWS).enumerate() {
            let mut totals = [None; TILE_ROWS];
            for (row, &start) in starts.iter().enumerate() {
                // An odd row's last half pair is left as it is: its weights are zero.
                let levels = bytemuck::cast_slice_mut(&mut pairs[row * depth..][..depth]);
                let input = &input[start as usize..];
                totals[row] = if self.rows.is_contiguous {
                    narrow(input[..taps.len()].iter().copied(), levels)
                } else {
                    narrow(taps.iter().map(|&tap| input[tap as usize]), levels)
                };
            }
            if starts.len() == 1 {
                V::enter(
                    #[inline(always)]
                    || tile::<V, 1>(pairs, weights, sums),
                );
            } else {
                V::enter(
                    #[inline(always)]
                    || tile::<V, TILE_ROWS>(pairs, weights, sums),
                );
            }
            for (row, total) in totals[..starts.len()].iter().enumerate() {
                let sums = &mut sums[row * stride..][..columns];
                for (sum, offset) in sums.iter_mut().zip(offsets) {
                    *sum = sum.wrapping_add(offset.wrapping_mul(total.unwrap_or(0)));
                }
                self.output.write::<V>(
                    memory,
                    (index * TILE_ROWS + row) * columns,
                    sums,
                    total.is_none(),
                );
            }
        }
    }
}

impl Output {
    #[inline(always)]
    fn write<V: Vector>(&mut self, memory: &Memory, at: usize, sums: &[i32], has_nan: bool) {
        match self {
            Output::Sums(handle) => memory.write(handle)[at..][..sums.len()].copy_from_slice(sums),
            Output::Floats { handle, scales, biases, activation } => {
                let results = &mut memory.write(handle)[at..][..sums.len()];
                let terms = memory.read(scales).iter().zip(memory.read(biases));
                for ((result, &sum), (scale, bias)) in results.iter_mut().zip(sums).zip(terms) {
                    *result = if has_nan { f32::NAN } else { sum as f32 * scale + bias };
                }
                activation.apply::<V>(None, results);
            }
        }
    }
}

impl Kernel for IntegerProduct {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        V::enter(
            #[inline(always)]
            || self.run_tiles::<V>(memory),
        );
    }
}
