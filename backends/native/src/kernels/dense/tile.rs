//! Several rows at a time, so that each weight that is loaded serves them all.
//!
//! A panel of weights is taken in slices that fit the first-level cache. All the rows of a block
//! pass over one slice, and meanwhile the next one is fetched.

use std::ops::Range;

use half::f16;

use super::pass::{Kernels, MAX_WIDTH, Pass, kernels};
use super::weights::{Weight, panels};
use crate::kernels::activation::Activation;
use crate::plan::Grid;
use crate::simd::{Geometry, Routines, Vector};

/// The most inputs in one slice.
const MAX_SLICE_DEPTH: usize = 384;

/// The inputs of a row, in the order of the weights and cut into slices.
pub struct Slices {
    /// Places after the row's start.
    runs: Vec<Range<u32>>,
    /// The runs of each slice, and its part of the depth.
    slices: Vec<(Range<usize>, Range<usize>)>,
    depth: usize,
    /// Every run ends at this or before.
    reach: usize,
}

impl Slices {
    /// Of a row that has `run` values at each offset.
    pub fn new(offsets: &[u32], run: usize) -> Slices {
        let longest = run.div_ceil(run.div_ceil(MAX_SLICE_DEPTH).max(1)).next_multiple_of(4);
        let mut all = Slices { runs: Vec::new(), slices: Vec::new(), depth: 0, reach: 0 };
        for &offset in offsets {
            for at in (0..run).step_by(longest.max(1)) {
                let (length, index) = (longest.min(run - at), all.runs.len());
                all.runs.push(offset + at as u32..offset + (at + length) as u32);
                match all.slices.last_mut() {
                    Some((runs, depth)) if depth.len() + length <= MAX_SLICE_DEPTH => {
                        (runs.end, depth.end) = (index + 1, depth.end + length);
                    }
                    _ => all.slices.push((index..index + 1, all.depth..all.depth + length)),
                }
                all.depth += length;
            }
            all.reach = all.reach.max(offset as usize + run);
        }
        all
    }
}

#[derive(Clone, Copy)]
pub enum Panels<'a> {
    F32(&'a [f32]),
    /// With a scale for each column.
    F16(&'a [f16], &'a [f32]),
    I8(&'a [i8], &'a [f32]),
}

/// Some rows times some panels.
pub struct Block<'a> {
    pub input: &'a [f32],
    pub starts: &'a [u32],
    pub slices: &'a Slices,
    pub weights: Panels<'a>,
    /// Padded to whole vectors. Empty stands for zeros.
    pub biases: &'a [f32],
    pub activation: Activation,
}

/// The kernels of one instruction set.
pub struct Tiler {
    geometry: Geometry,
    /// For one, two and four vectors.
    kernels: [Kernels; 3],
    widen_f16: fn(&[f16], &[f32], &mut [f32]),
    widen_i8: fn(&[i8], &[f32], &mut [f32]),
    activate: fn(&Activation, Option<&[f32]>, &mut [f32]),
}

impl Routines for Tiler {
    fn compiled<V: Vector>() -> Tiler {
        let widest = if const { V::GEOMETRY.tile_vectors == 4 } {
            kernels::<V, 4>()
        } else {
            kernels::<V, 2>()
        };
        Tiler {
            geometry: V::GEOMETRY,
            kernels: [kernels::<V, 1>(), kernels::<V, 2>(), widest],
            widen_f16: widen::<V, f16>,
            widen_i8: widen::<V, i8>,
            activate: Activation::apply::<V>,
        }
    }
}

impl Tiler {
    pub fn panel_columns(&self) -> usize {
        self.geometry.lanes * self.geometry.tile_vectors
    }

    /// The room that [`Tiler::multiply`] needs to widen narrow weights.
    pub fn scratch_values(&self) -> usize {
        MAX_SLICE_DEPTH * self.panel_columns()
    }

    pub fn multiply(&self, block: &Block<'_>, mut output: Grid<'_, f32>, scratch: &mut [f32]) {
        let Block { input, starts, slices, activation, .. } = *block;
        let last_start = starts.iter().max().map_or(0, |&start| start as usize);
        assert!(last_start + slices.reach <= input.len() && starts.len() == output.rows());
        let (Geometry { lanes, tile_vectors }, columns) = (self.geometry, output.columns());
        for (first, vectors) in panels(columns, lanes, tile_vectors) {
            let width = vectors * lanes;
            let mut output = output.part(0..starts.len(), first..columns.min(first + width));
            for (runs, depth) in &slices.slices {
                let start = first * slices.depth + depth.start * width;
                let own = start..start + depth.len() * width;
                let (weights, next) = self.slice(block.weights, own, first..first + width, scratch);
                let biases = match block.biases {
                    [] => &[0.0; MAX_WIDTH][..width],
                    biases => &biases[first..first + width],
                };
                let is_last = depth.end == slices.depth;
                let pass = Pass {
                    input,
                    runs: &slices.runs[runs.clone()],
                    weights,
                    biases: (depth.start == 0).then_some(biases),
                    floor: if is_last { activation.floor() } else { f32::NEG_INFINITY },
                };
                // SAFETY: every row's runs are inside the input, as checked above, and the
                // weights were cut to their depth times the width of these kernels.
                unsafe { pass.run(&self.kernels[vectors / 2], width, starts, next, &mut output) };
            }
        }
        if !matches!(activation, Activation::Relu | Activation::Identity) {
            let mut output = output.flattened();
            (0..output.rows()).for_each(|row| (self.activate)(&activation, None, output.row(row)));
        }
    }

    /// A slice of weights as `f32`, and where the next one is stored.
    fn slice<'a>(
        &self,
        weights: Panels<'a>,
        own: Range<usize>,
        columns: Range<usize>,
        scratch: &'a mut [f32],
    ) -> (&'a [f32], *const f32) {
        let next = match weights {
            Panels::F32(all) => return (&all[own.clone()], all[own.end..].as_ptr()),
            Panels::F16(all, scales) => {
                (self.widen_f16)(&all[own.clone()], &scales[columns], scratch);
                all[own.end..].as_ptr().cast()
            }
            Panels::I8(all, scales) => {
                (self.widen_i8)(&all[own.clone()], &scales[columns], scratch);
                all[own.end..].as_ptr().cast()
            }
        };
        (&scratch[..own.len()], next)
    }
}

fn widen<V: Vector, W: Weight>(narrow: &[W], scales: &[f32], wide: &mut [f32]) {
    V::enter(
        #[inline(always)]
        || {
            // A panel's width is a power of two, so this mask wraps around to its first scale.
            let (last, mut first) = (scales.len() - V::LANES, 0);
            for (from, to) in narrow.chunks_exact(V::LANES).zip(wide.chunks_exact_mut(V::LANES)) {
                (W::load::<V>(from) * V::load(&scales[first & last..])).store(to);
                first += V::LANES;
            }
        },
    );
}
