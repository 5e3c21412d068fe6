//! Made-up inputs, for when there are no real ones.

use anyhow::Result;
use rand::{Rng, RngCore, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rldb_arrays::{Arrays, OBSERVATIONS};
use rldb_onnx::signature::InputRole;
use rldb_tensor::{DataType, Tensor};

use crate::observations::{MASKS, ObservationFile, STARTS};
use crate::runner::Runner;

/// A recurrent policy's state is reset this often in noise.
const NOISE_EPISODE_STEPS: usize = 50;

impl Runner {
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

/// The main input's rows have no name, so that they fit a model that calls it otherwise.
pub fn noise_for(runner: &Runner, count: usize, seed: u64) -> Result<ObservationFile> {
    let starts = (0..count).map(|row| u8::from(row % NOISE_EPISODE_STEPS == 0)).collect();
    let mut arrays =
        vec![(STARTS.to_owned(), Tensor::from_bytes(DataType::Bool, vec![count], starts)?)];
    for (index, input) in runner.signature.inputs.iter().enumerate() {
        if input.role == InputRole::Observation {
            let is_main = index == runner.signature.main_input;
            let key =
                if is_main { OBSERVATIONS.to_owned() } else { format!("obs.{}", input.port.name) };
            arrays.push((key, runner.noise_rows(index, count, seed)?));
        } else if input.role == InputRole::Mask {
            let shape = [&[count], &runner.row_shape(index)[..]].concat();
            let mut random = Pcg64::seed_from_u64(seed);
            let allowed =
                (0..shape.iter().product()).map(|_: usize| u8::from(random.next_u32() % 4 > 0));
            arrays.push((
                MASKS.to_owned(),
                Tensor::from_bytes(DataType::Bool, shape.clone(), allowed.collect())?,
            ));
        }
    }
    Ok(ObservationFile { path: "the reference's noise".into(), arrays: Arrays::from(arrays) })
}
