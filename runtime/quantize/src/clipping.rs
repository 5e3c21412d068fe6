//! How often `static` ranges are exceeded on observations that they were not fitted to.

use crate::grid::Grid;
use crate::{Calibrated, Ranges, floats};

/// Of some number of things, how many were clipped.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub clipped: u64,
    pub count: u64,
}

impl Tally {
    fn add(&mut self, clipped: usize, count: usize) {
        self.clipped += clipped as u64;
        self.count += count as u64;
    }

    pub fn share(self) -> Option<f64> {
        (self.count > 0).then(|| self.clipped as f64 / self.count as f64)
    }
}

/// It counts the FP32 model's activations, so that one layer's clipping does not hide the next's.
pub struct Clipping {
    /// For each layer that rounds its input: its index, that output of the probe, and its grid.
    grids: Vec<(usize, usize, Grid)>,
    /// The values of each layer's input,
    pub layers: Vec<Tally>,
    /// and those of all layers together.
    pub activations: Tally,
    /// The observations for which any value was clipped.
    pub samples: Tally,
}

impl Calibrated {
    /// For the layers that are `rounded` to INT8. With `is_early`, the ranges are those that the
    /// samples before [`Self::last_quarter`] gave, so that the others can stand for new ones.
    pub fn clipping(&self, ranges: Ranges, rounded: &[bool], is_early: bool) -> Clipping {
        let mut grids = Vec::new();
        for layer in (0..rounded.len()).filter(|&layer| rounded[layer]) {
            let inputs = &self.inputs[layer][0];
            let extent = if is_early { &inputs.early_extent } else { &inputs.extent };
            grids.push((layer, inputs.output, Grid::new(&self.network, layer, extent, ranges)));
        }
        let none = Tally::default();
        Clipping { grids, layers: vec![none; rounded.len()], activations: none, samples: none }
    }
}

impl Clipping {
    /// Takes what [`Calibrated::observe`] takes.
    pub fn observe(&mut self, outputs: &[&[u8]]) {
        let mut is_clipped = false;
        for (layer, output, grid) in &self.grids {
            let values = floats(outputs[*output]);
            let clipped = (0..values.len()).filter(|&at| grid.clips(at, values[at])).count();
            self.layers[*layer].add(clipped, values.len());
            self.activations.add(clipped, values.len());
            is_clipped |= clipped > 0;
        }
        self.samples.add(is_clipped.into(), 1);
    }
}
