//! The scales and INT8 levels that follow from a network's statistics.

use std::borrow::Cow;

use anyhow::{Context, Result};

use crate::rounding::{Rounded, TOP_LEVEL, peak, round_compensated, round_to_nearest, scale_for};
use crate::statistics::MIN_SAMPLES;
use crate::{Calibrated, Network, Ranges};

/// Well within 2^31, since a percentile range has smaller steps.
const MAX_BIAS_STEPS: f32 = (1 << 26) as f32;

pub(crate) struct Levels {
    pub rounded: Rounded,
    /// One for each channel.
    pub scales: Vec<f32>,
    /// Those of the layer's grid, which the weights were divided by.
    gains: Vec<f32>,
}

impl Calibrated {
    /// A matrix of a layer that has been narrowed to INT8.
    pub(crate) fn levels(&self, matrix: usize) -> Result<&Levels> {
        self.rounded[matrix].as_ref().context("the layer has not been rounded")
    }

    /// A channel whose weights have all but vanished gets a scale at which its bias still fits a
    /// 32-bit sum.
    fn weight_scales(&self, index: usize, values: &[f32]) -> Vec<f32> {
        let matrix = &self.network.matrices[index];
        let mut peaks = vec![0f32; matrix.channels];
        for (output, weights) in values.chunks(matrix.depth).enumerate() {
            let most = &mut peaks[output % matrix.channels];
            *most = most.max(peak(weights));
        }
        for &at in &self.network.users[index] {
            let layer = &self.network.layers[at];
            if let (Some(bias), [_]) = (&layer.bias, &layer.products[..]) {
                let reach = self.grid(at, Ranges::MinMax).step * MAX_BIAS_STEPS / TOP_LEVEL;
                peaks
                    .iter_mut()
                    .zip(&bias.values)
                    .for_each(|(most, bias)| *most = most.max(bias.abs() / reach));
            }
        }
        peaks.into_iter().map(scale_for).collect()
    }

    /// Each matrix is rounded once, when it is first needed, and again if its gains change. Only
    /// `static` has `ranges`.
    pub(crate) fn round(&mut self, chosen: &[bool], ranges: Option<Ranges>) {
        let Network { layers, matrices, users, .. } = &self.network;
        let wanted = layers.iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen);
        for index in wanted.flat_map(|(layer, _)| &layer.products).map(|product| product.matrix) {
            // A matrix with gains has only one user.
            let gains = ranges.map_or(Vec::new(), |it| self.grid(users[index][0], it).gains);
            if self.rounded[index].as_ref().is_some_and(|levels| levels.gains == gains) {
                continue;
            }
            let matrix = &matrices[index];
            let depth = matrix.depth;
            let mut values = Cow::from(&matrix.values);
            let mut amplified = None;
            if !gains.is_empty() {
                values.to_mut().iter_mut().zip(gains.iter().cycle()).for_each(|(w, g)| *w /= g);
                amplified = self.moments[index].first().map(|moments| moments.amplified(&gains));
            }
            let scales = self.weight_scales(index, &values);
            let each = scales.repeat(matrix.outputs() / matrix.channels);
            let mut all = round_to_nearest(&values, &each);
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
                    &values[weights.clone()],
                    &each[outputs.clone()],
                    amplified.as_mut().unwrap_or(moments),
                    independent,
                    has_bias,
                );
                all.levels[weights].copy_from_slice(&own.levels);
                all.corrections[outputs].copy_from_slice(&own.corrections);
            }
            self.rounded[index] = Some(Levels { rounded: all, scales, gains });
        }
    }
}
