//! The RL Zoo normalises each frame and then stacks them, where a graph gets the stack first.

use anyhow::{Result, ensure};
use rldb_record::ErrorCode;
use rldb_tensor::Tensor;
use serde_json::{Map, Value, json};

use super::agent::Agent;
use super::vecnormalize::{Moments, VecNormalize};
use crate::space::Space;

/// Repeats the statistics of one frame for each of `frames`.
///
/// The zoo pads a new episode's stack with zeros after normalising. Returns the raw frame that does
/// the same before it, the mean: a flat list, or lists by key. `None` if nothing was repeated.
pub fn repeat_statistics(
    statistics: &mut VecNormalize,
    agent: &Agent,
    frames: usize,
) -> Result<Option<Value>> {
    let mut fills = Map::new();
    for (key, moments) in &mut statistics.parts {
        let Some((_, space)) = agent.observation_space.iter().find(|(own, _)| own == key) else {
            continue;
        };
        // A normalised frame is no image to VecFrameStack, which then stacks on the last axis.
        let (shape, frame) = (space.shape(), moments.mean.shape());
        let Some((&last, leading)) = frame.split_last() else { continue };
        if shape != [leading, &[last.saturating_mul(frames)]].concat() {
            continue;
        }
        ensure!(
            matches!(space, Space::Box { data_type, .. } if data_type.is_float()),
            ErrorCode::Normalization.with(
                "its normalised frames were stacked as whole numbers, which loses their fractions; \
                 leave the statistics out, and prepare the frames as in training"
            )
        );
        let repeated = |values: &[f64]| {
            values.chunks(last).flat_map(|row| row.repeat(frames)).collect::<Vec<_>>()
        };
        let fill = moments.mean.to_f64();
        *moments = Moments {
            mean: Tensor::from_values(&shape, &repeated(&fill))?,
            deviation: repeated(&moments.deviation),
        };
        match key {
            Some(key) => fills.insert(key.clone(), json!(fill)),
            None => return Ok(Some(json!(fill))),
        };
    }
    Ok((!fills.is_empty()).then(|| fills.into()))
}
