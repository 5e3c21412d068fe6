//! Several rows at a time, so that each weight that is loaded serves them all.

use super::weights::{Weight, panels, scale_and_bias};
use super::{Product, Rows};
use crate::kernels::activation::Activation;
use crate::plan::Memory;
use crate::simd::{Kernel, Vector};

/// The rows that pass over one panel before the next panel is read. They stay in the cache.
const BLOCK_ROWS: usize = 96;

pub struct ByTile<W> {
    pub product: Product<W>,
    pub rows: Rows,
}

impl<W: Weight> Kernel for ByTile<W> {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let Product { depth, columns, activation, .. } = self.product;
        let (weights, outputs) =
            (memory.read(&self.product.weights), memory.write(&mut self.product.output));
        let (biases, scales) =
            (memory.read(&self.product.biases), memory.read(&self.product.scales));
        let input = &memory.read(&self.product.input)[..self.rows.extent];
        let blocks = self.rows.starts.chunks(BLOCK_ROWS);
        for (starts, output) in blocks.zip(outputs.chunks_mut(BLOCK_ROWS * columns)) {
            for (first, vectors) in panels(columns, V::LANES, V::GEOMETRY.tile_vectors) {
                let panel = Panel {
                    input,
                    taps: &self.rows.taps,
                    weights: &weights[first * depth..][..vectors * V::LANES * depth],
                    biases: &biases[first..],
                    scales: scales.get(first..).unwrap_or_default(),
                    floor: if activation == Activation::Relu { 0.0 } else { f32::NEG_INFINITY },
                    first,
                    columns,
                };
                match vectors {
                    4 if const { V::GEOMETRY.tile_vectors == 4 } => {
                        panel.pass::<V, 4>(starts, output)
                    }
                    2 => panel.pass::<V, 2>(starts, output),
                    _ => panel.pass::<V, 1>(starts, output),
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
    /// Zero for ReLU.
    floor: f32,
    first: usize,
    columns: usize,
}

impl<W: Weight> Panel<'_, W> {
    fn pass<V: Vector, const VECTORS: usize>(&self, mut starts: &[u32], mut output: &mut [f32]) {
        while !starts.is_empty() {
            // Two tiles of four rows keep the FMA units busier than one of six and one of two.
            let count = if matches!(starts.len(), 7 | 8) { 4 } else { starts.len().min(6) };
            let (rows, results);
            (rows, starts) = starts.split_at(count);
            (results, output) = output.split_at_mut(count * self.columns);
            if count > 4 {
                V::enter(
                    #[inline(always)]
                    move || self.tile::<V, 6, VECTORS>(rows, results),
                );
            } else {
                V::enter(
                    #[inline(always)]
                    move || self.tile::<V, 4, VECTORS>(rows, results),
                );
            }
        }
    }

    /// With fewer than `ROWS` starts, the last row is worked out again and dropped.
    #[inline(always)]
    fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        starts: &[u32],
        output: &mut [f32],
    ) {
        let width = VECTORS * V::LANES;
        let mut rows = [self.input.as_ptr(); ROWS];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = row.wrapping_add(starts[index.min(starts.len() - 1)] as usize);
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
        let biases = &self.biases[..width];
        let scales = if W::IS_NARROW { &self.scales[..width] } else { &[] };
        for (sums, output) in sums.iter().zip(output.chunks_mut(self.columns)) {
            let (whole, tail) = output[self.first..].split_at_mut(width - V::LANES);
            for (vector, &sum) in sums.iter().enumerate() {
                let at = vector * V::LANES;
                let result =
                    scale_and_bias::<V, W>(sum, scales, biases, at).at_least(V::splat(self.floor));
                if vector + 1 < VECTORS {
                    result.store(&mut whole[at..])
                } else {
                    result.store_up_to(tail)
                }
            }
        }
    }
}
