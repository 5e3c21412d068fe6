//! Gathering and scattering by element and by tuples, and the operators that rank or add up along
//! an axis.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::{Addressing, Operands, axis_index};
use rldb_tensor::DataType;

use super::constants::scalar_of;
use super::elementwise::working_type;
use super::movement::rearrange;
use super::{Lowering, held_type};
use crate::kernels::indexing::{self, locate};
use crate::kernels::lines::{Accumulation, accumulate, rank};
use crate::kernels::movement::expand;
use crate::kernels::scalar::{apply, on_bits};

/// The 64-bit type in which totals of a type are kept.
fn wide_type(declared: DataType) -> Result<DataType> {
    Ok(if working_type(declared)?.is_float() { DataType::F64 } else { DataType::I64 })
}

pub(super) fn gather<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    if operands.constant(1).is_ok() {
        return rearrange(lowering, operands);
    }
    let node = operands.node;
    let (data, indices) = (lowering.input(node, 0)?, lowering.input_as(node, 1, DataType::I64)?);
    let value = indexing::gather(&mut lowering.plan, &data, &indices, &Addressing::of(operands)?)?;
    lowering.define(node, 0, &value)
}

pub(super) fn scatter<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, declared) = (operands.node, operands.required(0)?.data_type);
    let reduction = node.string("reduction").unwrap_or("none");
    let op = match reduction {
        // This is how PyTorch assigns to a slice, and it needs no indices during a run.
        "none" if operands.constant(1).is_ok() => return rearrange(lowering, operands),
        "none" => None,
        "add" | "mean" => Some("Add"),
        "mul" => Some("Mul"),
        "max" => Some("Max"),
        "min" => Some("Min"),
        other => bail!("reduction={other} is not supported"),
    };
    let held = if op.is_some() { wide_type(declared)? } else { held_type(declared) };
    let (data, updates) = (lowering.input_as(node, 0, held)?, lowering.input_as(node, 2, held)?);
    let indices = lowering.input_as(node, 1, DataType::I64)?;
    let (plan, combine) = (&mut lowering.plan, op.map(|op| on_bits(held, op)));
    let places = locate(plan, &indices, &Addressing::of(operands)?)?;
    let mut result = indexing::scatter(plan, &data, &places, &updates, combine)?;
    if reduction == "mean" {
        let one = scalar_of(plan, held, 1.0)?;
        let (own, added) =
            (expand(plan, &one, data.shape())?, expand(plan, &one, updates.shape())?);
        let counts = indexing::scatter(plan, &own, &places, &added, combine)?;
        if !held.is_float() {
            // A mean of integers is rounded down, and a division towards zero.
            let rest = apply(plan, "Mod", &result, &counts)?;
            result = apply(plan, "Sub", &result, &rest)?;
        }
        result = apply(plan, "Div", &result, &counts)?;
    }
    lowering.define(node, 0, &result)
}

pub(super) fn top<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, axis) = (operands.node, operands.axis(-1)?);
    let input = lowering.input_as(node, 0, working_type(operands.required(0)?.data_type)?)?;
    let (plan, count) = (&mut lowering.plan, lowering.graph.result(node)?.shape[axis]);
    let indices = rank(plan, &input, axis, count, node.int("largest") != Some(0))?;
    let addressing = Addressing::along(input.shape(), indices.shape(), axis);
    let values = indexing::gather(plan, &input, &indices, &addressing)?;
    lowering.define(node, 0, &values)?;
    lowering.define(node, 1, &indices)
}

pub(super) fn running_total<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
) -> Result<()> {
    let (node, input, axis) = (operands.node, operands.required(0)?, operands.constant(1)?);
    ensure!(axis.len() == 1, "its axis is not one value");
    let axis = axis_index(axis.to_i64()[0], input.shape.len())?;
    let (wide, is_product) = (wide_type(input.data_type)?, node.op_type == "CumProd");
    let how = Accumulation {
        combine: on_bits(wide, if is_product { "Mul" } else { "Add" }),
        empty: if wide.is_float() { f64::from(is_product).to_bits() } else { is_product.into() },
        is_exclusive: node.int("exclusive").unwrap_or(0) != 0,
        is_reversed: node.int("reverse").unwrap_or(0) != 0,
    };
    let input = lowering.input_as(node, 0, wide)?;
    let totals = accumulate(&mut lowering.plan, &input, axis, how)?;
    lowering.define(node, 0, &totals)
}
