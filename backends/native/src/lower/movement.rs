//! Operators that rearrange or choose elements.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::{Fact, Operands, axis_index, infer};
use rldb_tensor::{DataType, Tensor};

use super::constants::scalar_of;
use super::{Lowering, held_type};
use crate::kernels::movement::{self, look_up, pick};
use crate::kernels::scalar::apply;
use crate::plan::{Value, element_count};

pub(super) fn reshape<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let value = lowering.input(operands.node, 0)?;
    lowering.define(operands.node, 0, &value)
}

pub(super) fn dropout<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let is_off = operands.optional(2).is_none() || operands.constant(2)?.iter_i64().eq([0]);
    ensure!(is_off, "training_mode is not supported");
    reshape(lowering, operands)
}

/// Folds the node over tensors that hold their own indices, which shows where each element goes.
pub(super) fn rearrange<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    /// The input that is a pad's value, or a scatter's updates.
    const OTHER: usize = 2;
    let (node, declared) = (operands.node, operands.required(0)?.data_type);
    let mut sources = vec![(0, lowering.input(node, 0)?)];
    let held = held_type(declared);
    if node.op_type == "Concat" {
        // Quantized levels stay floats, so that they keep a NaN.
        let are_levels = declared.size_bytes() == 1 && sources[0].1.data_type() == DataType::F32;
        let held = if are_levels { DataType::F32 } else { held };
        let part = |index| Ok((index, lowering.input_as(node, index, held)?));
        sources = (0..node.inputs.len()).map(part).collect::<Result<_>>()?;
    } else if matches!(node.op_type.as_str(), "Pad" | "Trilu")
        || node.op_type.starts_with("Scatter")
    {
        let other = match operands.optional(OTHER) {
            Some(_) if node.op_type != "Trilu" => lowering.input_as(node, OTHER, held)?,
            _ => {
                let fill = node.float("value").unwrap_or(0.0);
                scalar_of(&mut lowering.plan, held, fill.into())?
            }
        };
        // It comes first, since `Trilu` fills with zeros, and so with the element numbered 0.
        sources = vec![(OTHER, other), (0, lowering.input_as(node, 0, held)?)];
    }
    let (slots, sources): (Vec<usize>, Vec<Value>) = sources.into_iter().unzip();
    let results = node.outputs.iter().filter_map(|name| lowering.graph.facts.get(name));
    // A source's numbers take a quarter of the room of a result's places.
    let counts =
        sources.iter().map(|source| source.count() / 4).chain(results.map(Fact::element_count));
    lowering.plan.budget.tabulate(counts.fold(0, usize::saturating_add))?;
    let mut end = 0;
    let numbered = sources.iter().map(|source| {
        end += source.count() as i64;
        Ok(Tensor::from_i64(DataType::I32, source.shape(), end - source.count() as i64..end)?
            .into())
    });
    let numbered: Vec<Fact> = numbered.collect::<Result<_>>()?;
    let mut inputs = operands.inputs.clone();
    for (slot, fact) in slots.into_iter().zip(&numbered) {
        inputs.resize(inputs.len().max(slot + 1), None);
        inputs[slot] = Some(fact);
    }
    for (index, moved) in infer(&Operands::new(node, inputs, operands.opset))?.iter().enumerate() {
        let Some(indices) = &moved.constant else { bail!("its other inputs must be constants") };
        let indices =
            indices.bytes().as_chunks().0.iter().map(|&at| u32::from_le_bytes(at) as usize);
        let value = pick(&mut lowering.plan, &sources, &moved.shape, indices)?;
        lowering.define(node, index, &value)?;
    }
    Ok(())
}

pub(super) fn gather<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, indices) = (operands.node, operands.required(1)?);
    ensure!(
        matches!(indices.data_type, DataType::I32 | DataType::I64),
        "its indices are not integers"
    );
    if indices.constant.is_some() {
        return rearrange(lowering, operands);
    }
    let (table, indices) = (lowering.input(node, 0)?, lowering.input_as(node, 1, DataType::I64)?);
    let value = look_up(&mut lowering.plan, &table, operands.axis(0)?, &indices)?;
    lowering.define(node, 0, &value)
}

pub(super) fn select<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let held = held_type(operands.required(1)?.data_type);
    let condition = lowering.input(node, 0)?;
    let (then, otherwise) = (lowering.input_as(node, 1, held)?, lowering.input_as(node, 2, held)?);
    let value = movement::select(&mut lowering.plan, &condition, &then, &otherwise)?;
    lowering.define(node, 0, &value)
}

pub(super) fn one_hot<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let (indices, off_on) = (lowering.input_as(node, 0, DataType::I64)?, lowering.input(node, 2)?);
    ensure!(off_on.count() == 2, "it needs an off and an on value");
    let mut shape = lowering.graph.result(node)?.shape.clone();
    let axis = axis_index(node.int("axis").unwrap_or(-1), shape.len())?;
    let depth = element_count(&[std::mem::replace(&mut shape[axis], 1)])?;
    let indices = indices.reshaped(&shape)?;
    let class_shape = [&[depth], &vec![1; shape.len() - axis - 1][..]].concat();
    let plan = &mut lowering.plan;
    plan.budget.tabulate(depth)?;
    let mut matches = |first: i64| {
        let classes = Tensor::from_i64(DataType::I64, &class_shape, first..first + depth as i64)?;
        let classes = plan.constant(classes)?;
        apply(plan, "Equal", &indices, &classes)
    };
    let (from_start, from_end) = (matches(0)?, matches(-(depth as i64))?);
    // From opset 11 on, a negative index counts from the end.
    let is_on = if operands.opset < 11 {
        from_start
    } else {
        movement::select(plan, &from_start, &from_start, &from_end)?
    };
    let value = movement::select(plan, &is_on, &off_on.view(1, &[])?, &off_on.view(0, &[])?)?;
    lowering.define(node, 0, &value)
}
