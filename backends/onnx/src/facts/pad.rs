//! `Pad`, in each of its modes.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{Tensor, strides};

use super::movement::axis_indices;
use super::operands::lengths;
use super::{Fact, Operands};

/// What a `Pad` node does to each axis of its input.
pub struct Padding<'a> {
    mode: &'a str,
    input: &'a [usize],
    before: Vec<i64>,
    pub output: Vec<usize>,
}

impl<'a> Padding<'a> {
    pub fn of(operands: &Operands<'a>) -> Result<Padding<'a>> {
        let input = &operands.required(0)?.shape;
        let rank = input.len();
        let pads = operands.ints("pads", 1)?.context("it has no pads")?;
        let axes = operands.ints("axes", 3)?.unwrap_or_else(|| (0..rank as i64).collect());
        ensure!(pads.len() == 2 * axes.len(), "it needs two pads for each axis");
        let mode = operands.node.string("mode").unwrap_or("constant");
        let crops = pads.iter().any(|&pad| pad < 0);
        ensure!(mode == "constant" || !crops, "mode '{mode}' with negative pads is not supported");
        let mut padded: Vec<i64> = input.iter().map(|&length| length as i64).collect();
        let mut before = vec![0; rank];
        for (index, axis) in axis_indices(&axes, rank)?.into_iter().enumerate() {
            before[axis] = pads[index];
            padded[axis] =
                padded[axis].saturating_add(pads[index].saturating_add(pads[index + axes.len()]));
        }
        Ok(Padding { mode, input, before, output: lengths(&padded)? })
    }

    /// The index that position `at` of an output's axis reads, unless it takes the fill value.
    pub fn source(&self, axis: usize, at: usize) -> Result<Option<usize>> {
        let (at, length) = ((at as i64).saturating_sub(self.before[axis]), self.input[axis] as i64);
        let period = (2 * length - 2).max(1);
        let source = match self.mode {
            _ if (0..length).contains(&at) => at,
            "constant" => return Ok(None),
            "edge" if length > 0 => at.clamp(0, length - 1),
            "wrap" if length > 0 => at.rem_euclid(length),
            "reflect" if length > 0 => at.rem_euclid(period).min(period - at.rem_euclid(period)),
            mode => bail!("mode '{mode}' cannot pad an axis of {length}"),
        };
        Ok(Some(source as usize))
    }
}

pub(super) fn pad(operands: &Operands<'_>) -> Result<Fact> {
    let (input, padding) = (operands.required(0)?, Padding::of(operands)?);
    operands.folded(input.data_type, padding.output.clone(), |shape| {
        let fill = match operands.optional(2) {
            Some(_) => operands.constant(2)?.clone().reshaped(&[1])?,
            None => {
                let value = operands.node.float("value").unwrap_or(0.0);
                Tensor::filled(input.data_type, &[1], value.into())?
            }
        };
        ensure!(fill.data_type() == input.data_type, "its value and its input differ in type");
        // An offset at the input's end stands for the fill value.
        let (count, steps) = (input.element_count(), strides(&input.shape));
        let mut offsets = vec![0];
        for axis in 0..shape.len() {
            let mut longer = Vec::with_capacity(offsets.len() * shape[axis]);
            for &offset in &offsets {
                for at in 0..shape[axis] {
                    let source = padding.source(axis, at)?;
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
