//! Several rows at a time, so that each weight that is loaded serves them all.

use super::weights::{Weight, panels, scale_and_bias};
use super::{Product, Rows};
use crate::kernels::activation::Activation;
use crate::plan::Memory;
use crate::simd::{Kernel, MAX_LANES, Vector};

/// The rows that pass over one panel before the next panel is read. They stay in the cache.
const BLOCK_ROWS: usize = 96;

const MAX_TILE_ROWS: usize = 6;
const MAX_TILE_VECTORS: usize = 4;

pub struct ByTile<W> {
    pub product: Product<W>,
    pub rows: Rows,
}

impl<W: Weight> Kernel for ByTile<W> {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let product = &mut self.product;
        let Product { depth, columns, activation, .. } = *product;
        let (weights, outputs) = (memory.read(&product.weights), memory.write(&mut product.output));
        let (biases, scales) = (memory.read(&product.biases), memory.read(&product.scales));
        let input = &memory.read(&product.input)[..self.rows.extent];
        let mut spare = [0.0; MAX_TILE_ROWS * MAX_TILE_VECTORS * MAX_LANES];
        let blocks = self.rows.starts.chunks(BLOCK_ROWS);
        for (starts, output) in blocks.zip(outputs.chunks_mut(BLOCK_ROWS * columns)) {
            for (first, vectors) in panels(columns, V::LANES, V::GEOMETRY.tile_vectors) {
                let panel = Panel {
                    input,
                    taps: &self.rows.taps,
                    weights: &weights[first * depth..][..vectors * V::LANES * depth],
                    biases: &biases[first..],
                    scales: scales.get(first..).unwrap_or_default(),
                    floor: activation.floor(),
                };
                let target = Target {
                    output: &mut output[first..],
                    stride: columns,
                    columns: columns - first,
                    spare: &mut spare,
                };
                match vectors {
                    4 if const { V::GEOMETRY.tile_vectors == 4 } => {
                        panel.pass::<V, 4>(starts, target)
                    }
                    2 => panel.pass::<V, 2>(starts, target),
                    _ => panel.pass::<V, 1>(starts, target),
                }
            }
            if activation != Activation::Relu {
                activation.apply::<V>(None, output);
            }
        }
    }
}

struct Panel<'a, W> {
    /// As long as the extent of the rows.
    input: &'a [f32],
    taps: &'a [u32],
    weights: &'a [W],
    biases: &'a [f32],
    scales: &'a [f32],
    floor: f32,
}

struct Target<'a> {
    /// From the panel's first column on.
    output: &'a mut [f32],
    stride: usize,
    /// How many are left in each row.
    columns: usize,
    /// Takes a tile that overhangs the output.
    spare: &'a mut [f32],
}

impl<W: Weight> Panel<'_, W> {
    #[inline(always)]
    fn pass<V: Vector, const VECTORS: usize>(&self, starts: &[u32], target: Target<'_>) {
        let Target { output, stride, columns, spare } = target;
        let width = VECTORS * V::LANES;
        let mut done = 0;
        while done < starts.len() {
            // Two tiles of four rows keep the FMA units busier than one of six and one of two.
            let left = starts.len() - done;
            let rows = if matches!(left, 1..=4 | 7 | 8) { 4 } else { MAX_TILE_ROWS };
            let (starts, output) =
                (&starts[done..][..rows.min(left)], &mut output[done * stride..]);
            let fits = rows <= left && width <= columns;
            let to = if fits { (&mut *output, stride) } else { (&mut *spare, width) };
            if rows == 4 {
                V::enter(
                    #[inline(always)]
                    move || self.tile::<V, 4, VECTORS>(starts, to),
                );
            } else {
                V::enter(
                    #[inline(always)]
                    move || self.tile::<V, MAX_TILE_ROWS, VECTORS>(starts, to),
                );
            }
            for row in 0..if fits { 0 } else { starts.len() } {
                let count = width.min(columns);
                output[row * stride..][..count].copy_from_slice(&spare[row * width..][..count]);
            }
            done += rows;
        }
    }

    /// With fewer than `ROWS` starts, the last row is worked out again.
    #[inline(always)]
    fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        starts: &[u32],
        (output, stride): (&mut [f32], usize),
    ) {
        let width = VECTORS * V::LANES;
        let mut rows = [self.input.as_ptr(); ROWS];
        let mut start = 0;
        for (index, row) in rows.iter_mut().enumerate() {
            start = starts.get(index).map_or(start, |&start| start as usize);
            *row = row.wrapping_add(start);
        }
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        for (&tap, weights) in self.taps.iter().zip(self.weights.chunks_exact(width)) {
            let mut loaded = [V::splat(0.0); VECTORS];
            for (vector, loaded) in loaded.iter_mut().enumerate() {
                *loaded = W::load(&weights[vector * V::LANES..]);
            }
            for (sums, row) in sums.iter_mut().zip(rows) {
                // SAFETY: each start plus each tap is below the extent of their `Rows`.
                let input = V::splat(unsafe { *row.add(tap as usize) });
                for (sum, weights) in sums.iter_mut().zip(loaded) {
                    *sum = weights.mul_add(input, *sum);
                }
            }
        }
        let (biases, floor) = (&self.biases[..width], V::splat(self.floor));
        let scales = if W::IS_NARROW { &self.scales[..width] } else { &[] };
        for (row, sums) in sums.iter().enumerate() {
            let output = &mut output[row * stride..row * stride + width];
            for (vector, &sum) in sums.iter().enumerate() {
                let at = vector * V::LANES;
                scale_and_bias::<V, W>(sum, scales, biases, at)
                    .at_least(floor)
                    .store(&mut output[at..]);
            }
        }
    }
}
