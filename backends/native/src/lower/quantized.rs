//! Quantizing and dequantizing, of constants at load and of other values in steps.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::{Fact, Operands};
use rldb_tensor::{DataType, Tensor};

use super::operators::require;
use super::{Lowering, input_name, to_f32};
use crate::kernels::activation::{Activation, activate};
use crate::kernels::quantize::quantize_to_range;
use crate::kernels::scalar::apply;
use crate::plan::Value;

fn level_range(data_type: DataType) -> Result<(f32, f32)> {
    Ok(match data_type {
        DataType::U8 => (0.0, u8::MAX.into()),
        DataType::I8 => (i8::MIN.into(), i8::MAX.into()),
        DataType::U16 => (0.0, u16::MAX.into()),
        DataType::I16 => (i16::MIN.into(), i16::MAX.into()),
        other => bail!("it cannot quantize to {other}"),
    })
}

fn is_8_bit(data_type: DataType) -> bool {
    matches!(data_type, DataType::U8 | DataType::I8)
}

/// The shape in which a node's scales and zero points broadcast against its input.
fn parameter_shape(operands: &Operands<'_>) -> Result<Vec<usize>> {
    require(operands.node, "block_size", 0)?;
    let (input, scales) = (operands.required(0)?, operands.required(1)?);
    let count = scales.element_count();
    ensure!(scales.data_type.is_float(), "its scale is not a float");
    if let Some(zeros) = operands.optional(2) {
        ensure!(zeros.element_count() == count, "it needs one zero point for each scale");
        let agrees =
            operands.node.op_type == "QuantizeLinear" || zeros.data_type == input.data_type;
        ensure!(agrees, "its zero point and its input differ in type");
    }
    if count == 1 {
        return Ok(Vec::new());
    }
    let axis = operands.axis(1)?;
    ensure!(scales.shape == [input.shape[axis]], "it needs one scale, or one for each slice");
    Ok([&[count], &vec![1; input.shape.len() - axis - 1][..]].concat())
}

/// The scale and zero point, if each is one constant.
fn fixed_parameters(operands: &Operands<'_>) -> Option<(f32, f32)> {
    let scalar =
        |index| Some(to_f32(operands.constant(index).ok().filter(|all| all.len() == 1)?)[0]);
    Some((scalar(1)?, operands.optional(2).map_or(Some(0.0), |_| scalar(2))?))
}

/// The constant input of a `DequantizeLinear`.
pub(super) struct Levels {
    /// Each level less its zero point.
    pub centred: Vec<f32>,
    pub scales: Vec<f32>,
    /// This many elements in a row share a scale, and then the next scale's turn comes.
    pub run: usize,
    pub is_8_bit: bool,
}

/// A constant node's scales, its zero points, and how many elements in a row share them.
fn constant_parameters(operands: &Operands<'_>) -> Result<(Vec<f32>, Vec<f32>, usize)> {
    let (input, shape) = (operands.required(0)?, parameter_shape(operands)?);
    let trailing = &input.shape[(input.shape.len() + 1 - shape.len()).min(input.shape.len())..];
    let run = if shape.is_empty() { input.element_count() } else { trailing.iter().product() };
    let zeros = operands.optional(2).map(|_| operands.constant(2)).transpose()?;
    Ok((to_f32(operands.constant(1)?), zeros.map_or(vec![0.0], to_f32), run.max(1)))
}

impl Levels {
    pub(super) fn of(operands: &Operands<'_>) -> Result<Levels> {
        let (levels, (scales, zeros, run)) =
            (operands.constant(0)?, constant_parameters(operands)?);
        let mut centred = to_f32(levels);
        for (levels, zero) in centred.chunks_mut(run).zip(zeros.iter().cycle()) {
            levels.iter_mut().for_each(|level| *level -= zero);
        }
        Ok(Levels { centred, scales, run, is_8_bit: is_8_bit(levels.data_type()) })
    }

    pub(super) fn scale_at(&self, element: usize) -> f32 {
        self.scales[element / self.run % self.scales.len()]
    }
}

/// Fills in the result of a node that quantizes or dequantizes constants.
pub(super) fn fold(operands: &Operands<'_>, results: Vec<Fact>) -> Result<Vec<Fact>> {
    let values = match operands.node.op_type.as_str() {
        "DequantizeLinear" if operands.may_fold(&results[0]) => {
            let Levels { mut centred, scales, run, .. } = Levels::of(operands)?;
            for (values, scale) in centred.chunks_mut(run).zip(scales.iter().cycle()) {
                values.iter_mut().for_each(|value| *value *= scale);
            }
            centred
        }
        "QuantizeLinear" if operands.may_fold(&results[0]) => {
            let (scales, zeros, run) = constant_parameters(operands)?;
            let (low, high) = level_range(results[0].data_type)?;
            let mut values = to_f32(operands.constant(0)?);
            let parameters = scales.iter().cycle().zip(zeros.iter().cycle());
            for (values, (scale, zero)) in values.chunks_mut(run).zip(parameters) {
                let level =
                    |value: f32| ((value / scale).round_ties_even() + zero).clamp(low, high);
                values.iter_mut().for_each(|value| *value = level(*value));
            }
            values
        }
        _ => return Ok(results),
    };
    Ok(vec![Tensor::from_values(&results[0].shape, &values)?.cast(results[0].data_type)?.into()])
}

fn parameter<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
    index: usize,
) -> Result<Value> {
    match operands.optional(index) {
        Some(_) => lowering
            .input_as(operands.node, index, DataType::F32)?
            .reshaped(&parameter_shape(operands)?),
        None => lowering.plan.scalar(0f32),
    }
}

/// If a value is another less one FP32 constant, those two. The step that quantizes then subtracts
/// as well, and the `Sub`'s own is dropped unless something else reads it.
fn before_shift<'a>(lowering: &mut Lowering<'a>, name: &str) -> Result<Option<(Value, f32)>> {
    let Some(node) = lowering.graph.producer(name, "Sub") else { return Ok(None) };
    match lowering.graph.constant(input_name(node, 1)?) {
        Some(shift) if shift.len() == 1 && shift.data_type() == DataType::F32 => {
            Ok(Some((lowering.floats(node, 0)?, to_f32(shift)[0])))
        }
        _ => Ok(None),
    }
}

pub(super) fn quantize<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let (low, high) = level_range(lowering.graph.result(node)?.data_type)?;
    let input = lowering.floats(node, 0)?;
    let shifted = before_shift(lowering, input_name(node, 0)?)?;
    let (scales, zeros) = (parameter(lowering, operands, 1)?, parameter(lowering, operands, 2)?);
    let plan = &mut lowering.plan;
    let levels = match fixed_parameters(operands) {
        Some((scale, zero)) => {
            let (input, shift) = shifted.unwrap_or((input, 0.0));
            activate(plan, &input, Activation::Quantize { shift, scale, zero, low, high })?
        }
        None => {
            let steps = apply(plan, "Div", &input, &scales)?;
            let steps = activate(plan, &steps, Activation::Round)?;
            let levels = apply(plan, "Add", &steps, &zeros)?;
            activate(plan, &levels, Activation::Clip { low, high })?
        }
    };
    lowering.define(node, 0, &levels)
}

pub(super) fn dequantize<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    ensure!(operands.required(1)?.data_type != DataType::F64, "it is not supported on float64");
    let levels = lowering.input_as(node, 0, DataType::F32)?;
    let (scales, zeros) = (parameter(lowering, operands, 1)?, parameter(lowering, operands, 2)?);
    let plan = &mut lowering.plan;
    let values = match fixed_parameters(operands) {
        Some((scale, zero)) => activate(plan, &levels, Activation::Rescale { zero, scale })?,
        None => {
            let centred = apply(plan, "Sub", &levels, &zeros)?;
            apply(plan, "Mul", &centred, &scales)?
        }
    };
    lowering.define(node, 0, &values)
}

pub(super) fn quantize_dynamically<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
) -> Result<()> {
    let input = lowering.floats(operands.node, 0)?;
    let results = quantize_to_range(&mut lowering.plan, &input)?;
    results
        .iter()
        .enumerate()
        .try_for_each(|(index, value)| lowering.define(operands.node, index, value))
}

/// The first input of `MatMulInteger` or `ConvInteger`, less its zero point.
pub(super) fn centred_input<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
) -> Result<Value> {
    let declared = operands.required(0)?.data_type;
    ensure!(is_8_bit(declared), "its input is not 8-bit");
    let levels = lowering.input_as(operands.node, 0, DataType::F32)?;
    let Some(zero) = operands.optional(2) else { return Ok(levels) };
    let fits = zero.data_type == declared && zero.element_count() == 1;
    ensure!(fits, "its input's zero point must be one {declared}");
    let zero = lowering.input_as(operands.node, 2, DataType::F32)?.reshaped(&[])?;
    apply(&mut lowering.plan, "Sub", &levels, &zero)
}

impl<'a> Lowering<'a> {
    /// If a value was dequantized from 8 bits with one fixed scale: its levels less their zero
    /// point, and that scale.
    pub(super) fn levels_behind(&mut self, name: &str) -> Result<Option<(Value, f32)>> {
        let Some(node) = self.graph.producer(name, "DequantizeLinear") else { return Ok(None) };
        let operands = self.graph.operands(node)?;
        let fixed = fixed_parameters(&operands);
        let (Some((scale, zero)), true) = (fixed, is_8_bit(operands.required(0)?.data_type)) else {
            return Ok(None);
        };
        let levels = self.input_as(node, 0, DataType::F32)?;
        let centre = if zero == 0.0 {
            Activation::Identity
        } else {
            Activation::Rescale { zero, scale: 1.0 }
        };
        Ok(Some((activate(&mut self.plan, &levels, centre)?, scale)))
    }
}
