//! The scales and INT8 levels that follow from a network's statistics.

use std::borrow::Cow;

use anyhow::{Context, Result};

use crate::layer::Kind;
use crate::rounding::{
    Moments, Pairs, Rounded, TOP_LEVEL, peak, round_compensated, round_to_nearest, scale_for,
};
use crate::statistics::MIN_SAMPLES;
use crate::{Calibrated, Mode, Network, Ranges};

/// Well within 2^31, since a percentile range has smaller steps.
const MAX_BIAS_STEPS: f32 = (1 << 26) as f32;

/// Levels that cannot saturate are kept if a layer's whole error, of which rounding its input is
/// mostly the larger part, grows by at most this factor. That is a third of a bit.
const TOLERATED_GROWTH: f64 = 1.26;

pub(crate) struct Levels {
    pub rounded: Rounded,
    /// One for each channel.
    pub scales: Vec<f32>,
    /// Whether they were held to the limit of their [`Pairs`].
    pub is_paired: bool,
    made_for: (Mode, Ranges),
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

    /// Whether a layer that has been narrowed to INT8 got levels that cannot saturate on AVX2.
    pub fn is_saturation_free(&self, layer: usize) -> Result<bool> {
        Ok(self.levels(self.network.layers[layer].products[0].matrix)?.is_paired)
    }

    /// Each matrix is rounded when it is first needed, and again for another mode or other ranges.
    pub(crate) fn round(&mut self, chosen: &[bool], mode: Mode, ranges: Ranges) {
        for layer in (0..chosen.len()).filter(|&layer| chosen[layer]) {
            for product in 0..self.network.layers[layer].products.len() {
                let index = self.network.layers[layer].products[product].matrix;
                if self.rounded[index].as_ref().is_none_or(|it| it.made_for != (mode, ranges)) {
                    self.moments[index].iter_mut().for_each(Moments::flush);
                    self.rounded[index] = Some(self.best_levels(index, mode, ranges));
                }
            }
        }
    }

    /// Levels that cannot saturate on AVX2 where they cost little accuracy, and else the finest.
    fn best_levels(&self, index: usize, mode: Mode, ranges: Ranges) -> Levels {
        let Network { layers, matrices, users, .. } = &self.network;
        let (matrix, first_user) = (&matrices[index], users[index][0]);
        // A matrix with gains has only one user.
        let gains = if mode == Mode::Static { self.grid(first_user, ranges).gains } else { vec![] };
        let mut values = Cow::from(&matrix.values);
        let mut moments = Cow::from(&self.moments[index]);
        if !gains.is_empty() {
            values.to_mut().iter_mut().zip(gains.iter().cycle()).for_each(|(w, g)| *w /= g);
            moments = moments.iter().map(|moments| moments.amplified(&gains)).collect();
        }
        let levels_at = |scales: Vec<f32>, pairs: Option<Pairs>| Levels {
            rounded: self.rounded_at(index, &values, &scales, pairs, &moments),
            scales,
            is_paired: pairs.is_some(),
            made_for: (mode, ranges),
        };
        let finest = self.weight_scales(index, &values);
        let takes_bytes =
            |&user: &usize| matches!(layers[user].kind, Kind::Dense | Kind::Convolution);
        if mode != Mode::Weights && users[index].iter().all(takes_bytes) {
            let (pairs, rows) = (Pairs { taps: matrix.taps }, values.chunks(matrix.depth));
            let wider = rows.zip(&finest).map(|(row, scale)| scale.max(pairs.least_scale(row)));
            let paired = levels_at(wider.collect(), Some(pairs));
            if self.error_growth(index, &paired, &finest, mode, ranges) <= TOLERATED_GROWTH {
                return paired;
            }
        }
        levels_at(finest, None)
    }

    fn rounded_at(
        &self,
        index: usize,
        values: &[f32],
        scales: &[f32],
        pairs: Option<Pairs>,
        moments: &[Moments],
    ) -> Rounded {
        let Network { layers, matrices, users, .. } = &self.network;
        let (matrix, depth) = (&matrices[index], matrices[index].depth);
        let each = scales.repeat(matrix.outputs() / matrix.channels);
        let mut all = round_to_nearest(values, &each, pairs);
        let has_bias = users[index].iter().all(|&layer| layers[layer].bias.is_some());
        let width = matrix.outputs() / matrix.groups;
        for (group, moments) in moments.iter().enumerate() {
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
                pairs,
                moments,
                independent,
                has_bias,
            );
            all.levels[weights].copy_from_slice(&own.levels);
            all.corrections[outputs].copy_from_slice(&own.corrections);
        }
        all
    }
}
