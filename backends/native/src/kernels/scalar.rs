//! Arithmetic and comparisons by name, and functions of one number, on any working type.

use anyhow::{Result, bail};
use rldb_tensor::{DataType, Element};

use super::binary::{Arithmetic, calculate, combine};
use super::cast::{cast, map};
use crate::plan::{Plan, Value};

/// `value` is `f32` or `f64`.
pub fn map_floats(plan: &mut Plan, value: &Value, function: fn(f64) -> f64) -> Result<Value> {
    match value.data_type() {
        DataType::F32 => map(plan, value, move |x: f32| function(x.into()) as f32),
        _ => map(plan, value, function),
    }
}

pub fn map_integers(plan: &mut Plan, value: &Value, function: fn(i64) -> i64) -> Result<Value> {
    map(plan, value, function)
}

pub fn is_nan(plan: &mut Plan, value: &Value) -> Result<Value> {
    let value = cast(plan, value, DataType::F64)?;
    Ok(map(plan, &value, |x: f64| u8::from(x.is_nan()))?.reinterpreted(DataType::Bool))
}

/// `a` and `b` have one working type.
pub fn apply(plan: &mut Plan, op: &str, a: &Value, b: &Value) -> Result<Value> {
    let operands = [a, b];
    match (a.data_type(), op) {
        (DataType::F32, "Add") => calculate(plan, a, Arithmetic::Add, b),
        (DataType::F32, "Sub") => calculate(plan, a, Arithmetic::Sub, b),
        (DataType::F32, "Mul") => calculate(plan, a, Arithmetic::Mul, b),
        (DataType::F32, "Div") => calculate(plan, a, Arithmetic::Div, b),
        (DataType::F32, "Pow") => combine(plan, operands, |a: f32, b| Ok(a.powf(b))),
        (DataType::F32, "Remainder") => combine(plan, operands, |a: f32, b| Ok(a % b)),
        (DataType::F32, "PRelu") => {
            combine(plan, operands, |x: f32, slope| Ok(if x < 0.0 { x * slope } else { x }))
        }
        (DataType::F32, _) => order::<f32>(plan, op, operands),
        (DataType::F64, "Add") => combine(plan, operands, |a: f64, b| Ok(a + b)),
        (DataType::F64, "Sub") => combine(plan, operands, |a: f64, b| Ok(a - b)),
        (DataType::F64, "Mul") => combine(plan, operands, |a: f64, b| Ok(a * b)),
        (DataType::F64, "Div") => combine(plan, operands, |a: f64, b| Ok(a / b)),
        (DataType::F64, "Pow") => combine(plan, operands, |a: f64, b| Ok(a.powf(b))),
        (DataType::F64, "Remainder") => combine(plan, operands, |a: f64, b| Ok(a % b)),
        (DataType::F64, _) => order::<f64>(plan, op, operands),
        _ => {
            let function: fn(i64, i64) -> Option<i64> = match op {
                "Add" => |a, b| Some(a.wrapping_add(b)),
                "Sub" => |a, b| Some(a.wrapping_sub(b)),
                "Mul" => |a, b| Some(a.wrapping_mul(b)),
                "Div" => i64::checked_div,
                "Remainder" => i64::checked_rem,
                // The result takes the sign of the divisor.
                "Mod" => {
                    |a, b| a.checked_rem(b).map(|r| if r != 0 && r ^ b < 0 { r + b } else { r })
                }
                _ => return order::<i64>(plan, op, operands),
            };
            combine(plan, operands, move |a, b| {
                function(a, b).ok_or("it divides by zero or overflows")
            })
        }
    }
}

/// The operators that only compare. `Min` and `Max` keep a NaN on either side.
fn order<T: Element + PartialOrd>(
    plan: &mut Plan,
    op: &str,
    operands: [&Value; 2],
) -> Result<Value> {
    let is_nan = |x: T| x.partial_cmp(&x).is_none();
    let holds: fn(T, T) -> bool = match op {
        "Min" => {
            return combine(plan, operands, move |a: T, b| {
                Ok(if a < b || is_nan(a) { a } else { b })
            });
        }
        "Max" => {
            return combine(plan, operands, move |a: T, b| {
                Ok(if a > b || is_nan(a) { a } else { b })
            });
        }
        "Equal" => |a, b| a == b,
        "Xor" => |a, b| a != b,
        "Less" => |a, b| a < b,
        "LessOrEqual" => |a, b| a <= b,
        "Greater" => |a, b| a > b,
        "GreaterOrEqual" => |a, b| a >= b,
        _ => bail!("it is not supported on {}", T::DATA_TYPE),
    };
    Ok(combine(plan, operands, move |a, b| Ok(u8::from(holds(a, b))))?
        .reinterpreted(DataType::Bool))
}
