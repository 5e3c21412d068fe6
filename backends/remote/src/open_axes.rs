//! The shape to send, where a server's metadata leaves axes open.

use anyhow::{Result, bail};
use rldb_abi::Cause;
use rldb_wire::oip::TensorMetadata;

use crate::options::Observed;

/// Fills the open axes of a declared shape, and says whether one of them is the batch.
pub fn settle(
    input: &TensorMetadata,
    observed: Option<&Observed>,
    batch_size: usize,
) -> Result<(Vec<usize>, bool)> {
    let declared = &input.shape;
    let open: Vec<usize> = (0..declared.len()).filter(|&axis| declared[axis] < 0).collect();
    let with_open = |length| declared.iter().map(|&n| n.try_into().unwrap_or(length)).collect();
    let fits = |shape: &[usize]| {
        shape.len() == declared.len()
            && shape.iter().zip(declared).all(|(&own, &n)| n < 0 || n as usize == own)
    };
    let row = observed.map(|observed| &observed.row[..]);
    let batch = row.map(|row| [&[batch_size], row].concat()).filter(|shape| fits(shape));
    Ok(match (&open[..], batch, row.filter(|row| fits(row))) {
        ([], ..) => (with_open(0), false),
        ([0], ..) => (with_open(batch_size), true),
        (_, Some(batch), _) => (batch, true),
        // Recurrent state is [layers, batch, size].
        ([1], ..) if declared.len() == 3 => (with_open(batch_size), true),
        (_, _, Some(row)) => (row.to_vec(), false),
        _ => bail!(Cause::ObservationShape.with(format!(
            "input '{}' is {declared:?}, which leaves more than the batch size open; give the \
             shape of one observation",
            input.name
        ))),
    })
}
