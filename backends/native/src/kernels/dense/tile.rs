//! Several rows at a time, so that each weight that is loaded serves them all.

use super::weights::{Weight, panels, scale_and_bias};
use super::{Product, Rows};
use crate::kernels::activation::Activation;
use crate::plan::Memory;
use crate::simd::{Kernel, MAX_LANES, Vector};

/// The rows that pass over one panel before the next panel is read. They stay in the cache.
const BLOCK_ROWS: usize = 96;

/// Six rows of four vectors.
const MAX_TILE_VALUES: usize = 6 * 4 * MAX_LANES;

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
        let tiles = |vectors| -> [Tile<W>; 2] {
            match vectors {
                4 if const { V::GEOMETRY.tile_vectors == 4 } => {
                    [tile::<V, W, 4, 4>, tile::<V, W, 6, 4>]
                }
                2 => [tile::<V, W, 4, 2>, tile::<V, W, 6, 2>],
                _ => [tile::<V, W, 4, 1>, tile::<V, W, 6, 1>],
            }
        };
        let blocks = self.rows.starts.chunks(BLOCK_ROWS);
        for (starts, output) in blocks.zip(outputs.chunks_mut(BLOCK_ROWS * columns)) {
            for (first, vectors) in panels(columns, V::LANES, V::GEOMETRY.tile_vectors) {
                let width = vectors * V::LANES;
                let panel = Panel {
                    input,
                    taps: &self.rows.taps,
                    weights: &weights[first * depth..][..width * depth],
                    biases: &biases[first..][..width],
                    scales: scales.get(first..).unwrap_or_default(),
                    floor: activation.floor(),
                    columns: width.min(columns - first),
                };
                panel.pass(tiles(vectors), starts, &mut output[first..], columns);
            }
            if activation != Activation::Relu {
                activation.apply::<V>(None, output);
            }
        }
    }
}

fn blank_tile() -> [f32; MAX_TILE_VALUES] {
    [0.0; MAX_TILE_VALUES]
}

/// Works out the rows at some starts, and writes them a stride apart.
type Tile<W> = fn(&Panel<'_, W>, &[u32], &mut [f32], usize);

fn tile<V: Vector, W: Weight, const ROWS: usize, const VECTORS: usize>(
    panel: &Panel<'_, W>,
    starts: &[u32],
    output: &mut [f32],
    stride: usize,
) {
    V::enter(
        #[inline(always)]
        move || panel.tile::<V, ROWS, VECTORS>(starts, output, stride),
    );
}

struct Panel<'a, W> {
    /// As long as the extent of the rows.
    input: &'a [f32],
    taps: &'a [u32],
    weights: &'a [W],
    /// As long as the panel is wide.
    biases: &'a [f32],
    scales: &'a [f32],
    floor: f32,
    /// Those that are not padding.
    columns: usize,
}

impl<W: Weight> Panel<'_, W> {
    /// `tiles` take four rows and six.
    #[inline(never)]
    fn pass(&self, tiles: [Tile<W>; 2], starts: &[u32], output: &mut [f32], stride: usize) {
        let (width, mut done) = (self.biases.len(), 0);
        let mut overhang = None;
        while done < starts.len() {
            // Two tiles of four rows keep the FMA units busier than one of six and one of two.
            let left = starts.len() - done;
            let (rows, tile) =
                if matches!(left, 1..=4 | 7 | 8) { (4, tiles[0]) } else { (6, tiles[1]) };
            let (starts, output) =
                (&starts[done..][..rows.min(left)], &mut output[done * stride..]);
            if rows <= left && width == self.columns {
                tile(self, starts, output, stride);
            } else {
                let spare = overhang.get_or_insert_with(blank_tile);
                tile(self, starts, spare, width);
                for row in 0..starts.len() {
                    output[row * stride..][..self.columns]
                        .copy_from_slice(&spare[row * width..][..self.columns]);
                }
            }
            done += rows;
        }
    }

    /// With fewer than `ROWS` starts, the last row is worked out again.
    #[inline(always)]
    fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(
        &self,
        starts: &[u32],
        output: &mut [f32],
        stride: usize,
    ) {
        let width = VECTORS * V::LANES;
        let mut rows = [self.input.as_ptr(); ROWS];
        let mut start = 0;
        for (index, row) in rows.iter_mut().enumerate() {
            start = starts.get(index).map_or(start, |&start| start as usize);
            debug_assert!(self.taps.iter().all(|&tap| start + (tap as usize) < self.input.len()));
            *row = row.wrapping_add(start);
        }
        let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
        // The tile that does most of the work takes several taps a turn, to spare the loop's own
        // instructions. They count when another thread shares the core.
        let is_main = ROWS == 6 && VECTORS == V::GEOMETRY.tile_vectors && !W::IS_NARROW;
        let (fours, ones) = if is_main { self.taps.as_chunks::<4>() } else { (&[][..], self.taps) };
        let (grouped, rest) = self.weights.split_at(fours.len() * 4 * width);
        for (taps, weights) in fours.iter().zip(grouped.chunks_exact(4 * width)) {
            for (index, &tap) in taps.iter().enumerate() {
                // SAFETY: each start plus each tap is below the extent of their `Rows`.
                unsafe { add_tap(&mut sums, rows, tap, &weights[index * width..]) };
            }
        }
        for (&tap, weights) in ones.iter().zip(rest.chunks_exact(width)) {
            // SAFETY: as above.
            unsafe { add_tap(&mut sums, rows, tap, weights) };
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

/// # Safety
/// Each of `rows` can be read at `tap`.
#[inline(always)]
unsafe fn add_tap<V: Vector, W: Weight, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    rows: [*const f32; ROWS],
    tap: u32,
    weights: &[W],
) {
    let mut loaded = [V::splat(0.0); VECTORS];
    for (vector, loaded) in loaded.iter_mut().enumerate() {
        *loaded = W::load(&weights[vector * V::LANES..]);
    }
    for (sums, row) in sums.iter_mut().zip(rows) {
        // SAFETY: the caller's promise.
        let input = V::splat(unsafe { *row.add(tap as usize) });
        for (sum, weights) in sums.iter_mut().zip(loaded) {
            *sum = weights.mul_add(input, *sum);
        }
    }
}
