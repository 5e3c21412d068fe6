//! Made-up inputs, for when there are no real ones.

use anyhow::Result;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rldb_onnx::signature::InputRole;
use rldb_tensor::{DataType, Tensor};

use crate::internal::{Host, Policy};

impl<H: Host> Policy<H> {
    /// Rows for one input, the same on every backend: standard normal floats, any bytes, and 0 or 1
    /// for the rest, since an integer may be an index into as few as two. A mask allows everything.
    pub fn noise_rows(&self, index: usize, count: usize, seed: u64) -> Result<Tensor> {
        let (input, data_type) = (&self.signature.inputs[index], self.inputs[index].data_type);
        let shape = [&[count], &self.row_shape(index)[..]].concat();
        let length = rldb_tensor::checked_size(data_type, &shape)? / data_type.size_bytes();
        let mut random = Pcg64::seed_from_u64(seed ^ (index as u64).rotate_right(16));
        let draw = || match data_type {
            _ if input.role == InputRole::Mask => 1.0,
            _ if input.role == InputRole::Unused => 0.0,
            _ if input.role == InputRole::EpisodeStart => u8::from(random.random::<bool>()).into(),
            DataType::U8 if !input.is_index => random.random::<u8>().into(),
            _ if data_type.is_float() && !input.is_index => random.sample(StandardNormal),
            _ => u8::from(random.random::<bool>()).into(),
        };
        Tensor::from_f64(data_type, &shape, std::iter::repeat_with(draw).take(length))
    }
}
