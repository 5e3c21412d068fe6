//! Products of 8-bit inputs and 8-bit weights, with exact 32-bit sums.
//!
//! A quad is four neighbouring inputs, which one lane of a dot-product instruction takes at once.

mod finish;
mod step;
mod sums;
mod weights;

use anyhow::{Result, bail, ensure};
use step::{IntegerProduct, Output};
pub use weights::PackedLevels;

use super::Rows;
use super::tiling::Tiling;
use super::weights::padded;
use crate::kernels::activation::Activation;
use crate::kernels::levels::{Levels, LevelsHandle, Rounding, SLACK};
use crate::plan::{Plan, Value};

/// The sums of this many rows and columns are worked out before any is finished.
const TILE_PATCH: [usize; 2] = [48, 256];
const ROW_PATCH: [usize; 2] = [2, 1024];

/// How sums become floats. A row with a NaN among its inputs gives NaN.
pub struct Scaling<'a> {
    pub scales: &'a [f32],
    pub biases: &'a [f32],
    pub activation: Activation,
    /// Rounds the floats for the next layer, before they leave the cache.
    pub rounding: Option<Rounding>,
}

/// A row for each input row.
pub enum Results {
    Numbers(Value),
    Levels(Levels),
}

impl Results {
    /// Of a product that was given no rounding.
    pub fn numbers(self) -> Result<Value> {
        match self {
            Results::Numbers(value) => Ok(value),
            Results::Levels(_) => bail!("its results are quantized"),
        }
    }
}

/// `zero` is the byte that stands for zero in the input, and `packed` was made for rows of the
/// same [`Rows::form`]. Without a scaling the results are the sums, as `i32`.
pub fn multiply(
    plan: &mut Plan,
    (input, zero): (&Levels, &Value),
    rows: Rows,
    packed: &PackedLevels,
    scaling: Option<Scaling<'_>>,
) -> Result<Results> {
    rows.fit(plan, packed.depth)?;
    plan.has_integer_products = true;
    let (count, columns, width) = (rows.count(), packed.columns, packed.panel_columns);
    let (shape, is_scaled) = ([count, rows.groups * columns], scaling.is_some());
    let unscaled =
        Scaling { scales: &[], biases: &[], activation: Activation::Identity, rounding: None };
    let Scaling { scales, biases, activation, rounding } = scaling.unwrap_or(unscaled);
    ensure!(!is_scaled || biases.len() == shape[1], "it needs one bias for each output");
    let (scales, biases) =
        (padded(plan, scales, columns, width)?, padded(plan, biases, columns, width)?);
    let (corrections, finisher) = (packed.corrections(plan, zero)?, plan.isa.routines());
    let largest = if rows.are_few() { ROW_PATCH } else { TILE_PATCH };
    let tiling = Tiling::new([count, rows.groups, columns], largest, [packed.tile_rows, width]);
    let mut ports = plan.ports();
    let split = ports.split(count * shape[1] * packed.depth / 32);
    let product = IntegerProduct {
        input: ports.read(&input.bytes.view(0, &[rows.extent + SLACK])?)?,
        nans: ports.read(&input.nans)?,
        line_length: input.line_length(),
        zero: ports.read(zero)?,
        weights: ports.read(&packed.weights)?,
        corrections: ports.read(&corrections)?,
        offsets: ports.read(&packed.offsets)?,
        scales: ports.read(&scales)?,
        biases: ports.read(&biases)?,
        kernel: packed.kernel,
        stride: columns.next_multiple_of(width).min(largest[1]),
        finisher,
        activation,
        rows,
        tiling,
        split,
    };
    let (results, mut output) = match rounding {
        Some(rounding) => {
            let (levels, handle) = LevelsHandle::new(&mut ports, &shape)?;
            (Results::Levels(levels), Output::Levels(handle, rounding))
        }
        None if is_scaled => {
            let (value, handle) = ports.write(&shape)?;
            (Results::Numbers(value), Output::Floats(handle))
        }
        None => {
            let (value, handle) = ports.write(&shape)?;
            (Results::Numbers(value), Output::Sums(handle))
        }
    };
    let mut scratch = ports.scratch(split, tiling.block_rows * product.stride)?;
    ports.finish(move |memory| {
        product.run(memory, &mut output, memory.write(&mut scratch));
        Ok(())
    })?;
    Ok(results)
}
