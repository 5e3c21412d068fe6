//! The `Attention` operator: its heads, its cache and its masks, around the fused kernel.

use anyhow::{Result, ensure};
use rldb_onnx::facts::{Heads, Operands};
use rldb_tensor::DataType;

use super::Lowering;
use super::constants::{apply_scalar, arange, masked_fill};
use crate::kernels::attention::{Attention, attend};
use crate::kernels::movement::{concatenate, expand, select, transpose};
use crate::kernels::scalar::apply;
use crate::plan::Value;

/// Swaps the heads and the positions.
const SWAP: [usize; 4] = [0, 2, 1, 3];

pub(super) fn attention<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, heads) = (operands.node, Heads::of(operands)?);
    ensure!(heads.key_size * heads.keys > 0, "its input is empty");
    let mut by_head = |index, count: usize, past: Option<usize>| {
        let mut value = lowering.floats(node, index)?;
        if let [batch, length, width] = *value.shape() {
            ensure!(count > 0, "it has no heads");
            let split = value.reshaped(&[batch, length, count, width / count])?;
            value = transpose(&mut lowering.plan, &split, &SWAP)?;
        }
        match past.filter(|&past| operands.optional(past).is_some()) {
            Some(past) => {
                let parts = [lowering.floats(node, past)?, value];
                concatenate(&mut lowering.plan, &parts, 2)
            }
            None => Ok(value),
        }
    };
    let queries = by_head(0, heads.query_heads, None)?;
    let keys = by_head(1, heads.key_heads, Some(Heads::PAST_KEYS))?;
    let values = by_head(2, heads.key_heads, Some(Heads::PAST_VALUES))?;
    lowering.define(node, 1, &keys)?;
    lowering.define(node, 2, &values)?;

    let given = given_mask(lowering, operands, &heads)?;
    let attention = Attention {
        queries,
        keys,
        values,
        scale: node.float("scale").unwrap_or((heads.key_size as f32).sqrt().recip()),
        softcap: node.float("softcap").filter(|&cap| cap > 0.0),
        mask: hide_by_position(lowering, operands, &heads, given)?,
        zeroes_masked_rows: true,
    };
    let mut result = attend(&mut lowering.plan, attention)?;
    if operands.required(0)?.shape.len() == 3 {
        let shape = [heads.batch, heads.query_heads, heads.queries, heads.value_size];
        result = transpose(&mut lowering.plan, &result.reshaped(&shape)?, &SWAP)?;
    }
    lowering.define(node, 0, &result)
}

/// The node's own mask, as floats to add to the scores.
fn given_mask<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
    heads: &Heads,
) -> Result<Option<Value>> {
    let Some(given) = operands.optional(Heads::MASK) else { return Ok(None) };
    let hidden = lowering.plan.scalar(f32::NEG_INFINITY)?;
    let mask = if given.data_type == DataType::Bool {
        let (is_seen, plan) = (lowering.input(operands.node, Heads::MASK)?, &mut lowering.plan);
        masked_fill(plan, &is_seen, 0.0, &hidden)?
    } else {
        lowering.floats(operands.node, Heads::MASK)?
    };
    let (mut shape, last) = (given.shape.clone(), given.shape.len() - 1);
    if shape[last] == heads.keys {
        return Ok(Some(mask));
    }
    // ONNX both broadcasts such a mask and pads it, and the two differ.
    ensure!(shape[last] != 1, "a mask of one column for {} keys is not supported", heads.keys);
    shape[last] = heads.keys - shape[last];
    let parts = [mask, expand(&mut lowering.plan, &hidden, &shape)?];
    concatenate(&mut lowering.plan, &parts, last).map(Some)
}

/// Hides the keys that are padding, in a query's future, or outside its window.
fn hide_by_position<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
    heads: &Heads,
    mut mask: Option<Value>,
) -> Result<Option<Value>> {
    let node = operands.node;
    let counts = match operands.optional(Heads::KEY_COUNTS) {
        Some(_) => {
            Some(lowering.input(node, Heads::KEY_COUNTS)?.reshaped(&[heads.batch, 1, 1, 1])?)
        }
        None => None,
    };
    let plan = &mut lowering.plan;
    let (keys, queries) = (arange(plan, &[heads.keys])?, arange(plan, &[heads.queries, 1])?);
    let mut conditions = Vec::new();
    // The queries come after the past keys, or else they end with the keys that count.
    let positions = match &counts {
        Some(counts) => {
            conditions.push(apply(plan, "Less", &keys, counts)?);
            let first = apply_scalar(plan, "Sub", counts, heads.queries as f64)?;
            apply(plan, "Add", &queries, &first)?
        }
        None => apply_scalar(plan, "Add", &queries, heads.past_keys as f64)?,
    };
    let is_causal = node.int("is_causal").unwrap_or(0) != 0;
    let ahead = if is_causal { Some(0) } else { node.int("right_window_size") };
    let behind = node.int("left_window_size");
    for (size, towards, op) in [(ahead, "Add", "LessOrEqual"), (behind, "Sub", "GreaterOrEqual")] {
        if let Some(size) = size.filter(|&size| size >= 0) {
            // Past the longest tensor, a window's size makes no difference.
            let bounds = apply_scalar(plan, towards, &positions, size.min(i32::MAX.into()) as f64)?;
            conditions.push(apply(plan, op, &keys, &bounds)?);
        }
    }
    for is_seen in &conditions {
        let (seen, hidden) = (mask.unwrap_or(plan.scalar(0f32)?), plan.scalar(f32::NEG_INFINITY)?);
        mask = Some(select(plan, is_seen, &seen, &hidden)?);
    }
    Ok(mask)
}
