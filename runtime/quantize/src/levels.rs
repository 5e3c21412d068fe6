//! The scales and INT8 levels that follow from a network's statistics.

use anyhow::{Context, Result};

use crate::rounding::{Rounded, TOP_LEVEL, peak, round_compensated, round_to_nearest, scale_for};
use crate::statistics::MIN_SAMPLES;
use crate::{Calibrated, Network, Ranges};

/// Well within 2^31, since a percentile range has smaller steps.
const MAX_BIAS_STEPS: f32 = (1 << 26) as f32;

/// Pixels and other round inputs would otherwise fall halfway between two levels, where backends
/// round differently.
const OFF_THE_TIES: f32 = 1.00005;

pub(crate) struct Levels {
    pub rounded: Rounded,
    /// One for each channel.
    pub scales: Vec<f32>,
}

impl Calibrated {
    /// A matrix of a layer that has been narrowed to INT8.
    pub(crate) fn levels(&self, matrix: usize) -> Result<&Levels> {
        self.rounded[matrix].as_ref().context("the layer has not been rounded")
    }

    pub(crate) fn input_scale(&self, layer: usize, ranges: Ranges) -> f32 {
        let percent = if let Ranges::Percentile(percent) = ranges { percent } else { 100.0 };
        scale_for(self.inputs[layer][0].magnitudes.percentile(percent)) * OFF_THE_TIES
    }

    /// A channel whose weights have all but vanished gets a scale at which its bias still fits a
    /// 32-bit sum.
    fn weight_scales(&self, index: usize) -> Vec<f32> {
        let matrix = &self.network.matrices[index];
        let mut peaks = vec![0f32; matrix.channels];
        for (output, weights) in matrix.values.chunks(matrix.depth).enumerate() {
            let most = &mut peaks[output % matrix.channels];
            *most = most.max(peak(weights));
        }
        for &at in &self.network.users[index] {
            let layer = &self.network.layers[at];
            if let (Some(bias), [_]) = (&layer.bias, &layer.products[..]) {
                let reach = self.input_scale(at, Ranges::MinMax) * MAX_BIAS_STEPS / TOP_LEVEL;
                peaks
                    .iter_mut()
                    .zip(&bias.values)
                    .for_each(|(most, bias)| *most = most.max(bias.abs() / reach));
            }
        }
        peaks.into_iter().map(scale_for).collect()
    }

    /// Each matrix is rounded once, when it is first needed.
    pub(crate) fn round(&mut self, chosen: &[bool]) {
        let Network { layers, matrices, users, .. } = &self.network;
        let wanted = layers.iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen);
        for index in wanted.flat_map(|(layer, _)| &layer.products).map(|product| product.matrix) {
            if self.rounded[index].is_some() {
                continue;
            }
            let matrix = &matrices[index];
            let depth = matrix.depth;
            let scales = self.weight_scales(index);
            let each = scales.repeat(matrix.outputs() / matrix.channels);
            let mut all = round_to_nearest(&matrix.values, &each);
            let has_bias = users[index].iter().all(|&layer| layers[layer].bias.is_some());
            let width = matrix.outputs() / matrix.groups;
            for (group, moments) in self.moments[index].iter_mut().enumerate() {
                if moments.rows() < MIN_SAMPLES {
                    continue;
                }
                let outputs = group * width..(group + 1) * width - matrix.unobserved;
                let weights = outputs.start * depth..outputs.end * depth;
                // The rows of one observation are neither independent nor all alike.
                let independent = (moments.rows() as f64 * self.seen as f64).sqrt();
                let own = round_compensated(
                    &matrix.values[weights.clone()],
                    &each[outputs.clone()],
                    moments,
                    independent,
                    has_bias,
                );
                all.levels[weights].copy_from_slice(&own.levels);
                all.corrections[outputs].copy_from_slice(&own.corrections);
            }
            self.rounded[index] = Some(Levels { rounded: all, scales });
        }
    }
}
