//! The INT8 levels that a `static` layer's input is rounded to.
//!
//! A robot that is pushed harder than in calibration drives its layers to twice their calibrated
//! peaks, just when its action matters most. Doubling each range would double the rounding error,
//! so the room comes from levels that the plain symmetric range wastes.

use crate::layer::{Kind, Matrix};
use crate::rounding::{Magnitudes, TOP_LEVEL, scale_for};
use crate::{Network, Ranges};

/// A range reaches this many times the calibrated peak of its tensor,
const HEADROOM: f32 = 2.0;
/// or at least this many times that of a single input, which varies more than the largest does.
const INPUT_HEADROOM: f32 = 3.0;

/// An input that was quiet in calibration, as a turn is in a log of straight walking, still gets this
/// range where the layer's own is as wide. Trainers scale their observations to about ±1 or ±2.
const LEAST_INPUT_RANGE: f32 = 3.0;

/// A shift or the gains cost a node, so they must make the rounding error this many times smaller.
const WORTHWHILE: f32 = 1.15;

/// Fewer observations say too little about each single input.
const MIN_SAMPLES_FOR_GAINS: usize = 32;

/// Pixels and other round inputs would otherwise fall halfway between two levels, where backends
/// round differently.
const OFF_THE_TIES: f32 = 1.00005;

/// How far a layer's input reached in calibration.
#[derive(Clone, Default)]
pub(crate) struct Extent {
    pub magnitudes: Magnitudes,
    /// The least and greatest of each single input. Empty where they cannot be given gains.
    each: Vec<(f32, f32)>,
    samples: usize,
}

impl Extent {
    /// It follows each of `width` inputs.
    pub fn new(width: usize) -> Extent {
        Extent { each: vec![(f32::INFINITY, f32::NEG_INFINITY); width], ..Extent::default() }
    }

    /// The values must be finite.
    pub fn add(&mut self, values: &[f32]) {
        self.magnitudes.add(values);
        self.samples += 1;
        if self.each.is_empty() {
            return;
        }
        for row in values.chunks(self.each.len()) {
            for ((low, high), &value) in self.each.iter_mut().zip(row) {
                (*low, *high) = (low.min(value), high.max(value));
            }
        }
    }
}

/// A value's level is `value * gain / step - shift`, rounded, from -128 to 127.
pub(crate) struct Grid {
    pub step: f32,
    /// A whole number, so that zero stays exact. The bias makes up for it.
    pub shift: f32,
    /// One for each input, or none. The weights are divided by them.
    pub gains: Vec<f32>,
}

impl Grid {
    pub fn new(network: &Network, index: usize, extent: &Extent, ranges: Ranges) -> Grid {
        let symmetric =
            |reach| Grid { step: scale_for(reach) * OFF_THE_TIES, shift: 0.0, gains: Vec::new() };
        let percent = if let Ranges::Percentile(percent) = ranges { percent } else { 100.0 };
        let (layer, peak) = (&network.layers[index], extent.magnitudes.percentile(percent));
        // An image fills its range, and a convolution takes its peak from every position of each.
        let is_of_images = layer.kind == Kind::Convolution && layer.products[0].shape.len() > 3;
        if ranges != Ranges::Headroom || is_of_images || peak == 0.0 {
            return symmetric(peak);
        }
        let room = (HEADROOM * peak).min(f32::MAX / 2.0);
        let (low, high) = network.inputs[index].bounds;
        let (low, high) = (low.clamp(-room, 0.0), high.clamp(0.0, room));
        let reach = high.max(-low).max(peak);
        if extent.samples >= MIN_SAMPLES_FOR_GAINS
            && let Some(gains) = gains(&network.matrices[layer.products[0].matrix], extent, reach)
        {
            return Grid { gains, ..symmetric(reach) };
        }
        // After a ReLU or an ELU, the negative levels are all but unused. TensorRT takes no zero
        // point, so the input itself is shifted. A convolution would then pad with the wrong value.
        let half = (high - low).max(peak) / 2.0;
        if layer.kind == Kind::Dense && layer.bias.is_some() && half * WORTHWHILE <= reach {
            let grid = symmetric(half);
            return Grid { shift: (low / grid.step).floor() + TOP_LEVEL + 1.0, ..grid };
        }
        symmetric(reach)
    }

    pub fn gain(&self, at: usize) -> f32 {
        if self.gains.is_empty() { 1.0 } else { self.gains[at % self.gains.len()] }
    }

    /// Before it is rounded or clipped. `at` is the value's place in its tensor.
    fn level(&self, at: usize, value: f32) -> f32 {
        value * self.gain(at) / self.step - self.shift
    }

    /// NaN counts as clipped.
    pub fn clips(&self, at: usize, value: f32) -> bool {
        !(-TOP_LEVEL - 1.5..=TOP_LEVEL + 0.5).contains(&self.level(at, value))
    }

    /// What the layer takes a value to be.
    pub fn rounded(&self, at: usize, value: f32) -> f32 {
        let level = self.level(at, value).round_ties_even().clamp(-TOP_LEVEL - 1.0, TOP_LEVEL);
        (level + self.shift) * self.step / self.gain(at)
    }
}

/// An observation mixes units: joint speeds of 20 leave a tilt of 0.1 a single level. So the small
/// inputs are amplified, and their weights made smaller to match (as in SmoothQuant; Xiao et al.,
/// 2023).
///
/// An input's rounding error reaches the outputs in proportion to its range times its weights. One
/// that was quiet in calibration may not stay so, and keeps as much range as it can have before its
/// error passes that of the average input. One that never moved keeps all of `reach`.
fn gains(matrix: &Matrix, extent: &Extent, reach: f32) -> Option<Vec<f32>> {
    let mut norms = vec![0f32; extent.each.len()];
    for row in matrix.values.chunks(matrix.depth) {
        norms.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * weight);
    }
    norms.iter_mut().for_each(|sum| *sum = sum.sqrt());
    let error = |ranges: &[f32]| {
        let squares = ranges.iter().zip(&norms).map(|(range, norm)| (range * norm).powi(2));
        (squares.sum::<f32>() / norms.len() as f32).sqrt()
    };
    let needed = |&(low, high): &(f32, f32)| {
        (INPUT_HEADROOM * high.max(-low)).max(LEAST_INPUT_RANGE).min(reach)
    };
    let mut ranges: Vec<f32> = extent.each.iter().map(needed).collect();
    let average = error(&ranges);
    for ((range, norm), (low, high)) in ranges.iter_mut().zip(&norms).zip(&extent.each) {
        *range = if low < high { range.max(average / norm).min(reach) } else { reach };
    }
    let gains: Vec<f32> = ranges.iter().map(|range| reach / range).collect();
    let pays = error(&ranges) * WORTHWHILE < error(&vec![reach; norms.len()]);
    (pays && gains.iter().all(|gain| gain.is_finite())).then_some(gains)
}
