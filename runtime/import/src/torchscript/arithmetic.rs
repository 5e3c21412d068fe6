//! Element-wise operators, with PyTorch's broadcasting and types. Constants are folded.

use anyhow::{Result, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_onnx::facts::broadcast_shape;
use rldb_tensor::DataType::{self, Bool, F32, F64, I64};
use rldb_tensor::read_f64;

use super::array::{Array, Data};
use super::graph::{Graph, batch_of};
use super::strided::{Strided, checked_count};
use super::unsupported;

/// Folding goes through float64, which holds every integer up to this.
pub const MAX_EXACT: f64 = (1u64 << 53) as f64;

/// What an ONNX operator gives for up to three numbers. `Mod` keeps the sign of the first.
fn folding(op: &str) -> Option<fn([f64; 3]) -> f64> {
    Some(match op {
        "Cast" => |[a, ..]| a,
        "Add" => |[a, b, _]| a + b,
        "Sub" => |[a, b, _]| a - b,
        "Mul" | "And" => |[a, b, _]| a * b,
        "Div" => |[a, b, _]| a / b,
        "Mod" => |[a, b, _]| a % b,
        "Pow" => |[a, b, _]| a.powf(b),
        "Max" | "Or" => |[a, b, _]| if a > b || a.is_nan() { a } else { b },
        "Min" => |[a, b, _]| if a < b || a.is_nan() { a } else { b },
        "Greater" => |[a, b, _]| (a > b).into(),
        "Less" => |[a, b, _]| (a < b).into(),
        "Equal" => |[a, b, _]| (a == b).into(),
        "Xor" => |[a, b, _]| (a != b).into(),
        "Not" => |[a, ..]| (a == 0.0).into(),
        "Where" => |[a, b, c]| if a != 0.0 { b } else { c },
        "Neg" => |[a, ..]| -a,
        "Abs" => |[a, ..]| a.abs(),
        "Floor" => |[a, ..]| a.floor(),
        "Ceil" => |[a, ..]| a.ceil(),
        "Round" => |[a, ..]| a.round_ties_even(),
        "Sqrt" => |[a, ..]| a.sqrt(),
        "Exp" => |[a, ..]| a.exp(),
        "Log" => |[a, ..]| a.ln(),
        "Sin" => |[a, ..]| a.sin(),
        "Cos" => |[a, ..]| a.cos(),
        "Tanh" => |[a, ..]| a.tanh(),
        _ => return None,
    })
}

/// The type of a result. A float64 with no axes, as a Python float is, widens no tensor.
#[inline(never)]
pub fn promoted(operands: &[&Array]) -> DataType {
    let any = |data_type| operands.iter().any(|array| array.data_type == data_type);
    let has_axes = |array: &&Array| !array.shape.is_empty();
    match () {
        () if operands.iter().any(|array| array.data_type == F64 && has_axes(array)) => F64,
        () if any(F32) || (any(F64) && operands.iter().any(has_axes)) => F32,
        () if any(F64) => F64,
        () if any(I64) => I64,
        () => Bool,
    }
}

/// The same, for an operator that gives floats.
#[inline(never)]
fn promoted_to_float(operands: &[&Array]) -> DataType {
    let data_type = promoted(operands);
    let are_scalars = operands.iter().all(|array| array.shape.is_empty());
    if data_type.is_float() {
        data_type
    } else if are_scalars {
        F64
    } else {
        F32
    }
}

impl Graph<'_> {
    /// The ONNX operator `op`, on up to three operands that have the types that it needs.
    pub fn elementwise(&self, op: &str, operands: &[&Array], result: DataType) -> Result<Array> {
        let mut shape = Vec::new();
        for operand in operands {
            for (&own, &other) in shape.iter().rev().zip(operand.shape.iter().rev()) {
                let _ = own == 1 || other == 1 || self.note_sizes(own, other);
            }
            shape = broadcast_shape(&shape, &operand.shape)?;
        }
        let count = checked_count(&shape)?;
        let computed = operands.iter().find(|array| array.constant().is_none());
        if count == 0 {
            return self.filled(result, &shape, 0.0);
        }
        if let Some(function) = folding(op).filter(|_| computed.is_none()) {
            return self.folded(function, operands, &shape, result);
        }
        // Axes of length 1 are left out, so that most tensors are a batch of flat rows.
        let row_of = |own: &[usize]| {
            let padded = std::iter::repeat_n(&1, shape.len() - own.len()).chain(own);
            Vec::from_iter(padded.zip(&shape).filter(|(_, all)| **all > 1).map(|(own, _)| *own))
        };
        let is_plain =
            operands.iter().all(|it| it.len() == if it.constant().is_some() { 1 } else { count });
        let layout = match computed {
            Some(array) if is_plain => array.layout(),
            _ if count == 1 => batch_of(&[1]),
            _ => batch_of(&row_of(&shape)),
        };
        let mut names = Vec::new();
        for (at, operand) in operands.iter().enumerate() {
            names.push(match &operand.data {
                // If nothing else has a batch axis, the first operand is given one.
                Data::Constant(tensor) if computed.is_some() || at > 0 => self.weight(
                    tensor,
                    &row_of(&operand.shape)
                        [..if operand.len() == 1 { 0 } else { layout.len() - 1 }],
                )?,
                _ if operand.len() == count => self.named(operand, &layout)?,
                _ => {
                    self.spread_values.update(|so_far| so_far + usize::from(operand.len() == 1));
                    self.named(operand, &batch_of(&row_of(&operand.shape)))?
                }
            });
        }
        let attribute = match op {
            "Cast" => {
                Some(("to", Attribute::Int(if result == F64 { F32 } else { result }.code().into())))
            }
            "Mod" => Some(("fmod", Attribute::Int(1))),
            _ => None,
        };
        let name =
            self.op(op, &Vec::from_iter(names.iter().map(String::as_str)), attribute.as_slice());
        self.computed(name, layout, &shape, result)
    }

    fn folded(
        &self,
        function: fn([f64; 3]) -> f64,
        operands: &[&Array],
        shape: &[usize],
        result: DataType,
    ) -> Result<Array> {
        let mut spread = Vec::new();
        for operand in operands {
            spread.push(match operand.len() {
                1 => (*operand).clone(),
                _ => self.viewed(operand, &Strided::whole(&operand.shape).expanded(shape)?)?,
            });
        }
        let mut is_exact = true;
        let folded = self.generated(result, shape, &mut |at| {
            let mut numbers = [0.0; 3];
            for (number, tensor) in
                numbers.iter_mut().zip(spread.iter().filter_map(Array::constant))
            {
                let size = tensor.data_type().size_bytes();
                *number = read_f64(
                    tensor.data_type(),
                    &tensor.bytes()[at.min(tensor.len() - 1) * size..][..size],
                );
            }
            let number = function(numbers);
            is_exact &= result != I64 || number.abs() < MAX_EXACT;
            number
        })?;
        ensure!(
            is_exact,
            unsupported(format_args!("divides an integer by zero, or has a huge one"))
        );
        Ok(folded)
    }

    #[inline(never)]
    pub fn cast(&self, array: &Array, to: DataType) -> Result<Array> {
        let is_computed_float = array.constant().is_none() && array.data_type == F32;
        if array.data_type == to || (is_computed_float && to == F64) {
            return Ok(array.clone());
        }
        self.elementwise("Cast", &[array], to)
    }

    #[inline(never)]
    pub fn floats(&self, array: &Array) -> Result<Array> {
        self.cast(array, promoted_to_float(&[array]))
    }

    pub fn unary(&self, op: &str, array: &Array) -> Result<Array> {
        match op {
            "Not" => self.elementwise(op, &[&self.cast(array, Bool)?], Bool),
            "Floor" | "Ceil" | "Round" if array.data_type == I64 => Ok(array.clone()),
            "Neg" | "Abs" | "Sign" if array.data_type == I64 => self.elementwise(op, &[array], I64),
            _ => {
                let floats = self.floats(array)?;
                self.elementwise(op, &[&floats], floats.data_type)
            }
        }
    }

    /// `Div` is true division, and `Quotient` that of integers.
    pub fn binary(&self, op: &str, a: &Array, b: &Array) -> Result<Array> {
        let is_computed = a.constant().is_none() || b.constant().is_none();
        let common = promoted(&[a, b]);
        let (inside, result) = match (op, common) {
            ("And" | "Or" | "Xor", _) => (Bool, Bool),
            ("Div", _) => (promoted_to_float(&[a, b]), promoted_to_float(&[a, b])),
            // ONNX neither compares bools nor computes with them.
            ("Greater" | "Less" | "Equal", Bool) | (_, Bool) => (F32, Bool),
            ("Greater" | "Less" | "Equal", _) => (common, Bool),
            ("Max" | "Min", I64) => {
                let is_first = self.binary(if op == "Max" { "Greater" } else { "Less" }, a, b)?;
                return self.choice(&is_first, a, b);
            }
            ("Pow", I64) if is_computed => {
                anyhow::bail!(unsupported(format_args!("takes a power of integers")))
            }
            _ => (common, common),
        };
        let compares = matches!(op, "Greater" | "Less" | "Equal");
        let operands = [&self.cast(a, inside)?, &self.cast(b, inside)?];
        let own = if op == "Quotient" { "Div" } else { op };
        let mut value = self.elementwise(own, &operands, if compares { Bool } else { inside })?;
        // What a float64 mean loses as a float32 would show once a small deviation divides it.
        if op == "Sub" && is_computed && inside == F64 && b.data_type == F64 {
            let lost = self.binary("Sub", b, &self.cast(b, F32)?)?;
            value = self.elementwise("Sub", &[&value, &lost], F32)?;
        }
        self.cast(&value, result)
    }

    #[inline(never)]
    pub fn with_scalar(&self, op: &str, array: &Array, scalar: f64) -> Result<Array> {
        self.binary(op, array, &self.scalar(scalar)?)
    }

    pub fn choice(&self, condition: &Array, then: &Array, otherwise: &Array) -> Result<Array> {
        let result = promoted(&[then, otherwise]);
        // ONNX Runtime has no Where for bools.
        let inside = if result == Bool { F32 } else { result };
        let operands = [
            &self.cast(condition, Bool)?,
            &self.cast(then, inside)?,
            &self.cast(otherwise, inside)?,
        ];
        self.cast(&self.elementwise("Where", &operands, inside)?, result)
    }

    /// With the sign of the divisor, as in Python.
    pub fn remainder(&self, a: &Array, b: &Array) -> Result<Array> {
        let rest = self.binary("Mod", a, b)?;
        let signs = self.binary("Mul", &self.floats(&rest)?, b)?;
        let is_opposite = self.with_scalar("Less", &signs, 0.0)?;
        self.choice(&is_opposite, &self.binary("Add", &rest, b)?, &rest)
    }

    /// Rounded down, or else towards zero.
    pub fn quotient(&self, a: &Array, b: &Array, rounds_down: bool) -> Result<Array> {
        let rest = if rounds_down { self.remainder(a, b)? } else { self.binary("Mod", a, b)? };
        self.unary("Round", &self.binary("Quotient", &self.binary("Sub", a, &rest)?, b)?)
    }
}
