//! `Pad`, in each of its modes.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{Tensor, strides};

use super::movement::axis_indices;
use super::operands::lengths;
use super::{Fact, Operands};

pub(super) fn pad(operands: &Operands<'_>) -> Result<Fact> {
    let input = operands.required(0)?;
    let rank = input.shape.len();
    let pads = operands.ints("pads", 1)?.context("it has no pads")?;
    let axes = operands.ints("axes", 3)?.unwrap_or_else(|| (0..rank as i64).collect());
    ensure!(pads.len() == 2 * axes.len(), "it needs two pads for each axis");
    let mut padded: Vec<i64> = input.shape.iter().map(|&length| length as i64).collect();
    let mut before = vec![0; rank];
    for (index, axis) in axis_indices(&axes, rank)?.into_iter().enumerate() {
        before[axis] = pads[index];
        padded[axis] =
            padded[axis].saturating_add(pads[index].saturating_add(pads[index + axes.len()]));
    }
    operands.folded(input.data_type, lengths(&padded)?, |shape| {
        let fill = match operands.optional(2) {
            Some(_) => operands.constant(2)?.clone().reshaped(&[1])?,
            None => {
                let value = operands.node.float("value").unwrap_or(0.0);
                Tensor::filled(input.data_type, &[1], value.into())?
            }
        };
        ensure!(fill.data_type() == input.data_type, "its value and its input differ in type");
        let mode = operands.node.string("mode").unwrap_or("constant");
        let crops = pads.iter().any(|&pad| pad < 0);
        ensure!(mode == "constant" || !crops, "mode '{mode}' with negative pads is not supported");
        // An offset at the input's end stands for the fill value.
        let (count, steps) = (input.element_count(), strides(&input.shape));
        let mut offsets = vec![0];
        for axis in 0..rank {
            let length = input.shape[axis] as i64;
            let mut longer = Vec::with_capacity(offsets.len() * shape[axis]);
            for &offset in &offsets {
                for at in 0..shape[axis] as i64 {
                    let source = pad_source(mode, at.saturating_sub(before[axis]), length)?;
                    longer.push(source.map_or(count, |at| count.min(offset + at * steps[axis])));
                }
            }
            offsets = longer;
        }
        let (size, values) = (input.data_type.size_bytes(), operands.constant(0)?.bytes());
        let mut bytes = Vec::with_capacity(offsets.len() * size);
        for offset in offsets {
            bytes.extend(values.get(offset * size..(offset + 1) * size).unwrap_or(fill.bytes()));
        }
        Tensor::from_bytes(input.data_type, shape.to_vec(), bytes)
    })
}

/// The index that position `at` of a padded axis reads, unless it takes the fill value.
fn pad_source(mode: &str, at: i64, length: i64) -> Result<Option<usize>> {
    let period = (2 * length - 2).max(1);
    let source = match mode {
        _ if (0..length).contains(&at) => at,
        "constant" => return Ok(None),
        "edge" if length > 0 => at.clamp(0, length - 1),
        "wrap" if length > 0 => at.rem_euclid(length),
        "reflect" if length > 0 => at.rem_euclid(period).min(period - at.rem_euclid(period)),
        _ => bail!("mode '{mode}' cannot pad an axis of {length}"),
    };
    Ok(Some(source as usize))
}
