//! The innermost part of a tiled product: rows that pass over one slice of one panel.

use std::ops::Range;

use crate::plan::Grid;
use crate::simd::{MAX_LANES, Vector, prefetch};

pub const MAX_ROWS: usize = 6;
pub const MAX_WIDTH: usize = 4 * MAX_LANES;

/// The floats in one cache line.
const LINE_VALUES: usize = 16;

/// Each of a slice's first few tiles fetches one part of the next slice.
const FETCHING_TILES: usize = 4;

/// The kernels for tiles of four, five and six rows.
pub type Kernels = [unsafe fn(&Tile<'_>); 3];

pub fn kernels<V: Vector, const VECTORS: usize>() -> Kernels {
    [tile::<V, 4, VECTORS>, tile::<V, 5, VECTORS>, tile::<V, 6, VECTORS>]
}

/// One slice of one panel.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub input: &'a [f32],
    pub runs: &'a [Range<u32>],
    pub weights: &'a [f32],
    /// For the first slice. A later one adds to what the output holds.
    pub biases: Option<&'a [f32]>,
    /// No result is stored below this, which is how a ReLU is applied.
    pub floor: f32,
}

pub struct Tile<'a> {
    pass: Pass<'a>,
    /// With fewer than the kernel has rows, the last row is worked out again.
    starts: &'a [u32],
    /// What to fetch meanwhile.
    ahead: *const f32,
    output: *mut f32,
    stride: usize,
}

impl Pass<'_> {
    /// # Safety
    /// The input has each run after each start, and there are `width` weights for each of their
    /// values. The kernels are `width` columns wide, and so are the biases. `next` is only
    /// prefetched, so any address will do.
    pub unsafe fn run(
        self,
        kernels: &Kernels,
        width: usize,
        starts: &[u32],
        next: *const f32,
        output: &mut Grid<'_, f32>,
    ) {
        // Tiles of nearly equal height keep the FMA units busier than full ones and a low one.
        let tiles = starts.len().div_ceil(MAX_ROWS);
        let (height, taller) = (starts.len() / tiles, starts.len() % tiles);
        let (columns, mut done) = (output.columns(), 0);
        for index in 0..tiles {
            let rows = done..done + height + usize::from(index < taller);
            let (kernel, starts) = (kernels[rows.len().saturating_sub(4)], &starts[rows.clone()]);
            let ahead = match index < FETCHING_TILES {
                true => next.wrapping_add(index * self.weights.len() / FETCHING_TILES),
                false => self.weights.as_ptr(),
            };
            done = rows.end;
            let mut output = output.part(rows, 0..columns);
            if columns == width {
                let (output, stride) = output.raw();
                // SAFETY: the caller's promise, and the output has a whole row for each start.
                unsafe { kernel(&Tile { pass: self, starts, ahead, output, stride }) };
                continue;
            }
            // A kernel writes whole panels, so a narrower output goes through a buffer.
            let mut spare = [0.0; MAX_ROWS * MAX_WIDTH];
            for row in 0..if self.biases.is_none() { starts.len() } else { 0 } {
                spare[row * width..][..columns].copy_from_slice(output.row(row));
            }
            let tile =
                Tile { pass: self, starts, ahead, output: spare.as_mut_ptr(), stride: width };
            // SAFETY: the caller's promise, and `spare` has a whole row for each start.
            unsafe { kernel(&tile) };
            for row in 0..starts.len() {
                output.row(row).copy_from_slice(&spare[row * width..][..columns]);
            }
        }
    }
}

/// # Safety
/// As [`Pass::run`]. There is at least one start, and the output has a row for each.
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize>(tile: &Tile<'_>) {
    V::enter(
        #[inline(always)]
        || {
            let (pass, width, last) = (&tile.pass, VECTORS * V::LANES, tile.starts.len() - 1);
            // SAFETY: the caller's promise.
            let mut sums = unsafe { tile_sums::<V, ROWS, VECTORS>(tile) };
            let output = |row: usize| tile.output.wrapping_add(row.min(last) * tile.stride);
            // Every row is read before any is written, since the last may be there twice.
            for (row, sums) in sums.iter_mut().enumerate() {
                let before = pass.biases.map_or(output(row).cast_const(), <[f32]>::as_ptr);
                // SAFETY: both the biases and an output's row have this many values.
                let before = unsafe { std::slice::from_raw_parts(before, width) };
                for (vector, sum) in sums.iter_mut().enumerate() {
                    *sum = *sum + V::load(&before[vector * V::LANES..]);
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                // SAFETY: as above, and nothing else refers to the row meanwhile.
                let output = unsafe { std::slice::from_raw_parts_mut(output(row), width) };
                for (vector, sum) in sums.iter().enumerate() {
                    sum.at_least(V::splat(pass.floor)).store(&mut output[vector * V::LANES..]);
                }
            }
        },
    );
}

/// # Safety
/// As [`tile`].
#[inline(always)]
unsafe fn tile_sums<V: Vector, const ROWS: usize, const VECTORS: usize>(
    tile: &Tile<'_>,
) -> [[V; VECTORS]; ROWS] {
    let (pass, width) = (&tile.pass, VECTORS * V::LANES);
    let (mut rows, mut start) = ([pass.input.as_ptr(); ROWS], 0);
    for (index, row) in rows.iter_mut().enumerate() {
        start = tile.starts.get(index).map_or(start, |&start| start as usize);
        *row = row.wrapping_add(start);
    }
    let mut sums = [[V::splat(0.0); VECTORS]; ROWS];
    let (mut weights, mut ahead) = (pass.weights.as_ptr(), tile.ahead);
    for run in pass.runs {
        let (mut at, end) = (run.start as usize, run.end as usize);
        // Several inputs a turn spare the loop's own instructions, and pace the fetching.
        while at + FETCHING_TILES <= end {
            for line in (0..width).step_by(LINE_VALUES) {
                prefetch(ahead.wrapping_add(line));
            }
            for index in 0..FETCHING_TILES {
                // SAFETY: the place is in a run, and these are its weights.
                unsafe { add_input(&mut sums, rows, at + index, weights.add(index * width)) };
                // Arm's compiler would load two inputs of each row at once, and run out of registers.
                #[cfg(target_arch = "aarch64")]
                std::hint::black_box(());
            }
            at += FETCHING_TILES;
            weights = weights.wrapping_add(FETCHING_TILES * width);
            ahead = ahead.wrapping_add(width);
        }
        while at < end {
            // Stops this short loop being unrolled, which would only bloat it.
            std::hint::black_box(());
            // SAFETY: as above.
            unsafe { add_input(&mut sums, rows, at, weights) };
            (at, weights) = (at + 1, weights.wrapping_add(width));
        }
    }
    sums
}

/// # Safety
/// Each of `rows` can be read at `at`, and there is a weight for each column.
#[inline(always)]
unsafe fn add_input<V: Vector, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[V; VECTORS]; ROWS],
    rows: [*const f32; ROWS],
    at: usize,
    weights: *const f32,
) {
    // SAFETY: the caller's promise.
    let weights = unsafe { std::slice::from_raw_parts(weights, VECTORS * V::LANES) };
    let mut loaded = [V::splat(0.0); VECTORS];
    for (vector, loaded) in loaded.iter_mut().enumerate() {
        *loaded = V::load(&weights[vector * V::LANES..]);
    }
    for (sums, row) in sums.iter_mut().zip(rows) {
        // SAFETY: the caller's promise.
        let input = V::splat(unsafe { *row.add(at) });
        for (sum, weights) in sums.iter_mut().zip(loaded) {
            *sum = weights.mul_add(input, *sum);
        }
    }
}
