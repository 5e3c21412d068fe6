//! Packing 8-bit weights, and choosing the kernel that is exact for them.

use anyhow::{Result, ensure};
use rldb_tensor::{DataType, Tensor};

use super::sums::{Kernels, ROW_VECTORS, Sums, TILE_ROWS};
use crate::kernels::dense::weights::padded;
use crate::kernels::dense::{Matrix, Rows};
use crate::kernels::levels::byte_value;
use crate::plan::{Plan, Value, element_count};
use crate::simd::WeightRange;

/// The largest size of a level less its zero point.
const MAX_LEVEL: f64 = 255.0;

/// Groups of panels. A panel has one quad of inputs after another, and for each quad the four
/// weights of one column after another. Each run of inputs is padded to whole quads, and each
/// group's columns to whole panels.
#[derive(Clone)]
pub struct PackedLevels {
    pub(super) weights: Value,
    /// The sum of each column's packed weights.
    totals: Value,
    /// What was taken from each column's weights to make them fit in `i8`. Empty if nothing was.
    pub(super) offsets: Value,
    pub(super) kernel: Sums,
    pub(super) tile_rows: usize,
    input_shift: i32,
    pub(super) panel_columns: usize,
    pub(super) depth: usize,
    /// Of one group.
    pub(super) columns: usize,
}

impl PackedLevels {
    /// The matrix holds 8-bit levels less their zero points. Its scales are not used.
    pub fn new(plan: &mut Plan, matrix: &Matrix, rows: &Rows) -> Result<PackedLevels> {
        rows.fit(plan, matrix.depth())?;
        let geometry = plan.isa.dot_routines::<Kernels>(WeightRange::Full).geometry;
        let vectors = if rows.are_few() { ROW_VECTORS } else { geometry.tile_vectors };
        let (width, columns) = (vectors * geometry.lanes, matrix.columns() / rows.groups);
        let (panels, quads) = (columns.div_ceil(width), rows.run.div_ceil(4));
        let count = element_count(&[rows.groups, panels, rows.offsets.len(), quads, width, 4])?;
        let (mut bytes, mut offsets, mut totals) = (vec![0u8; count], Vec::new(), Vec::new());
        for index in 0..matrix.columns() {
            let (weights, column) = (matrix.column(index), index % columns);
            let (offset, mut total) = (offset(weights)?, 0i32);
            let panel = index / columns * panels + column / width;
            let mut at = (panel * rows.offsets.len() * quads * width + column % width) * 4;
            for quad in weights.chunks(rows.run).flat_map(|run| run.chunks(4)) {
                for (byte, &weight) in bytes[at..].iter_mut().zip(quad) {
                    *byte = (weight as i32 - offset) as u8;
                    total = total.wrapping_add(weight as i32 - offset);
                }
                at += 4 * width;
            }
            offsets.push(offset);
            totals.push(total);
        }
        if offsets.iter().all(|&offset| offset == 0) {
            offsets.clear();
        }
        let kernels: Kernels = plan.isa.dot_routines(WeightRange::of(bytemuck::cast_slice(&bytes)));
        let (kernel, tile_rows) =
            if rows.are_few() { (kernels.by_row, 1) } else { (kernels.by_tile, TILE_ROWS) };
        Ok(PackedLevels {
            weights: plan.constant(Tensor::from_bytes(DataType::I8, vec![count], bytes)?)?,
            totals: padded(plan, &totals, columns, width)?,
            offsets: padded(plan, &offsets, columns, width)?,
            kernel,
            tile_rows,
            input_shift: kernels.input_shift,
            panel_columns: width,
            depth: matrix.depth(),
            columns,
        })
    }

    /// What each column's sum starts from, so that it ends as if the byte `zero` had been taken
    /// from each input. For a constant zero point this step runs once, at load.
    pub(super) fn corrections(&self, plan: &mut Plan, zero: &Value) -> Result<Value> {
        let (mut ports, shift) = (plan.ports(), self.input_shift);
        let (totals, zero) = (ports.read::<i32>(&self.totals)?, ports.read::<u8>(zero)?);
        let (result, mut output) = ports.write::<i32>(self.totals.shape())?;
        ports.finish(move |memory| {
            let factor = shift - byte_value(memory.read(&zero)[0]);
            for (to, total) in memory.write(&mut output).iter_mut().zip(memory.read(&totals)) {
                *to = total.wrapping_mul(factor);
            }
            Ok(())
        })?;
        Ok(result)
    }
}

/// What to take from a column's weights so that they fit in `i8`.
fn offset(column: &[f32]) -> Result<i32> {
    let largest_sum = MAX_LEVEL * column.iter().map(|&weight| f64::from(weight.abs())).sum::<f64>();
    ensure!(largest_sum <= i32::MAX.into(), "its sums could overflow 32 bits");
    let levels = column.iter().map(|&weight| weight as i32);
    let (low, high) = levels.fold((0, 0), |(low, high), level| (level.min(low), level.max(high)));
    ensure!(high - low <= 255, "its weights do not fit in 8 bits");
    Ok((high - 127).max(0) + (low + 128).min(0))
}
