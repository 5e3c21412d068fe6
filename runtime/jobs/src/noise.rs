//! A file of made-up observations, for when there are no real ones.

use anyhow::Result;
use rand::{RngCore, SeedableRng};
use rand_pcg::Pcg64;
use rldb_arrays::{Arrays, OBSERVATIONS, key_of_input};
use rldb_onnx::signature::InputRole;
use rldb_tensor::{DataType, Tensor};

use crate::Runner;
use crate::observations::{MASKS, ObservationFile, STARTS};

/// A recurrent policy's state is reset this often in noise.
const NOISE_EPISODE_STEPS: usize = 50;

/// The main input's rows have no name, so that they fit a model that calls it otherwise.
pub fn noise_for(runner: &Runner, count: usize, seed: u64) -> Result<ObservationFile> {
    let starts = (0..count).map(|row| u8::from(row % NOISE_EPISODE_STEPS == 0)).collect();
    let mut arrays =
        vec![(STARTS.to_owned(), Tensor::from_bytes(DataType::Bool, vec![count], starts)?)];
    for (index, input) in runner.signature.inputs.iter().enumerate() {
        if input.role == InputRole::Observation {
            let is_main = index == runner.signature.main_input;
            let key =
                if is_main { OBSERVATIONS.to_owned() } else { key_of_input(&input.port.name) };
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
