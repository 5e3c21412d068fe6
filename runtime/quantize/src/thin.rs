//! Which layers are not worth narrowing.

use crate::layer::Kind;
use crate::{Network, Precision};

/// A first or last dense layer with at most this many inputs or outputs is thin.
const THIN_WIDTH: usize = 32;

/// Thin layers stay FP32 while together they add at most this share of the source to the result,
const THIN_SHARE: f64 = 0.03;
/// and leave it this many times smaller than the source,
const WANTED_SHRINK: f64 = 3.35;
/// or while they add at most this much.
const THIN_BYTES: f64 = 1536.0;

/// A model that cannot shrink this much is mostly not layers, and no thin layer would change that.
const USUAL_SHRINK: f64 = 3.0;

/// About what the nodes around a narrowed layer add to a file.
const NODE_BYTES: f64 = 250.0;

impl Network {
    /// The thin first and last layers hold few of the bytes, and cause much of the error.
    pub(crate) fn mark_thin(&mut self) {
        let count = self.layers.len();
        let saving = |layer| self.bytes_saved(layer, Precision::Int8) as f64 - NODE_BYTES;
        let savings: Vec<f64> = (0..count).map(saving).collect();
        let usable = (0..count).filter(|&layer| self.layers[layer].obstacle.is_none());
        let size = self.size_bytes() as f64;
        let smallest = size - usable.clone().map(|layer| savings[layer]).sum::<f64>();
        let room =
            if smallest > size / USUAL_SHRINK { size } else { size / WANTED_SHRINK - smallest };
        let mut allowed = room.min(size * THIN_SHARE).max(THIN_BYTES);
        let largest = usable.clone().max_by_key(|&layer| self.layers[layer].weights);
        let could_be_thin = |&index: &usize| {
            let layer = &self.layers[index];
            let matrix = &self.matrices[layer.products[0].matrix];
            matches!(layer.kind, Kind::Dense | Kind::LeftDense)
                && !self.is_inner[layer.node]
                && matrix.depth.min(matrix.outputs()) <= THIN_WIDTH
                && !self.is_shared(layer.products[0].matrix)
                && Some(index) != largest
        };
        let mut candidates = Vec::new();
        for layer in usable.filter(could_be_thin).collect::<Vec<_>>() {
            self.is_thin[layer] = savings[layer] <= 0.0;
            candidates.extend((savings[layer] > 0.0).then_some(layer));
        }
        while allowed >= 0.0
            && let Some(at) = (0..candidates.len()).min_by_key(|&at| savings[candidates[at]] as i64)
        {
            let layer = candidates.remove(at);
            allowed -= savings[layer];
            self.is_thin[layer] = allowed >= 0.0;
        }
    }
}
