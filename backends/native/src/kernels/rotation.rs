//! The transposition that moves an image's channels from one end to the other.

use anyhow::Result;
use rldb_tensor::DataType;

use super::movement::transpose;
use crate::plan::{Plan, Value};

/// The values that are read from one place before the next, so that both sides stay in the cache.
const STRETCH: usize = 256;

/// Keeps the first axis, and moves those from `cut` on in front of the rest.
pub fn rotate_axes(plan: &mut Plan, value: &Value, cut: usize) -> Result<Value> {
    let order = Vec::from_iter([0].into_iter().chain(cut..value.shape().len()).chain(1..cut));
    let shape = Vec::from_iter(order.iter().map(|&axis| value.shape()[axis]));
    let [rows, columns] =
        [&value.shape()[1..cut], &value.shape()[cut..]].map(|axes| axes.iter().product::<usize>());
    if rows <= 1 || columns <= 1 {
        return value.reshaped(&shape);
    }
    if value.data_type() != DataType::F32 {
        return transpose(plan, value, &order);
    }
    // The inner loop runs along the longer side.
    let (short, long, steps) = match rows < columns {
        true => (rows, columns, [[columns, 1], [1, rows]]),
        false => (columns, rows, [[1, columns], [rows, 1]]),
    };
    let mut ports = plan.ports();
    let input = ports.read::<f32>(value)?;
    let (result, mut output) = ports.write::<f32>(&shape)?;
    ports.finish(move |memory| {
        let [[from_short, from_long], [to_short, to_long]] = steps;
        let images = memory.read(&input).chunks(short * long);
        for (from, to) in images.zip(memory.write(&mut output).chunks_mut(short * long)) {
            for first in (0..long).step_by(STRETCH) {
                for line in 0..short {
                    for at in first..long.min(first + STRETCH) {
                        to[line * to_short + at * to_long] =
                            from[line * from_short + at * from_long];
                    }
                }
            }
        }
        Ok(())
    })?;
    Ok(result)
}
