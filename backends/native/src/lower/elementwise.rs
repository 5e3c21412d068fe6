//! Operators on single elements. Integers and bools are worked on as `i64`, which holds them all
//! exactly, and floats in their own width.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Operands;
use rldb_tensor::{DataType, Element};

use super::{Lowering, held_type};
use crate::kernels::activation::{Activation, activate};
use crate::kernels::binary::{Arithmetic, calculate, combine};
use crate::kernels::cast::{cast, map};
use crate::plan::{Plan, Value};

pub(super) fn working_type(declared: DataType) -> Result<DataType> {
    ensure!(declared != DataType::U64, "it is not supported on uint64");
    Ok(if declared.is_float() { held_type(declared) } else { DataType::I64 })
}

pub(super) fn convert<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let to = lowering.graph.result(operands.node)?.data_type;
    // Quantized levels are held as floats, so that they keep a NaN. PyTorch casts them to their own
    // type.
    let is_idle = !to.is_float() && operands.required(0)?.data_type == to;
    let value = if is_idle {
        lowering.input(operands.node, 0)?
    } else {
        lowering.input_as(operands.node, 0, to)?
    };
    lowering.define(operands.node, 0, &value)
}

/// The vector function that does all of a node's work on its first input, if there is one.
pub(super) fn activation(operands: &Operands<'_>) -> Option<Activation> {
    use Activation::*;
    let node = operands.node;
    let float = |name, default| node.float(name).unwrap_or(default);
    let input = operands.optional(0).filter(|input| held_type(input.data_type) == DataType::F32)?;
    let scalar = |index| {
        let tensor = operands.constant(index).ok().filter(|tensor| tensor.len() == 1)?;
        let fits = tensor.data_type() == input.data_type
            && tensor.shape().len() <= input.shape.len().max(1);
        tensor.iter_f64().next().map(|value| value as f32).filter(|_| fits)
    };
    let bound = |name, index, default| {
        let bound = operands.optional(index).map_or(Some(float(name, default)), |_| scalar(index));
        bound.filter(|bound| !bound.is_nan())
    };
    Some(match node.op_type.as_str() {
        "Relu" => Relu,
        "Tanh" => Tanh,
        "Elu" => Elu { alpha: float("alpha", 1.0) },
        "Selu" => {
            let (alpha, gamma) = (float("alpha", 1.673_263_2), float("gamma", 1.050_701));
            ScaledElu { above: gamma, below: gamma * alpha, rate: 1.0 }
        }
        "Celu" => {
            let alpha = Some(float("alpha", 1.0)).filter(|&alpha| alpha > 0.0)?;
            ScaledElu { above: 1.0, below: alpha, rate: alpha.recip() }
        }
        "LeakyRelu" => LeakyRelu { slope: float("alpha", 0.01) },
        "PRelu" => LeakyRelu { slope: scalar(1)? },
        "Clip" => {
            Clip { low: bound("min", 1, f32::NEG_INFINITY)?, high: bound("max", 2, f32::INFINITY)? }
        }
        "Sigmoid" => Sigmoid,
        "HardSigmoid" => HardSigmoid { slope: float("alpha", 0.2), offset: float("beta", 0.5) },
        "HardSwish" => HardSwish,
        "Softplus" => Softplus,
        "Softsign" => Softsign,
        "Mish" => Mish,
        "Erf" => Erf,
        "Gelu" => match node.string("approximate").unwrap_or("none") {
            "none" => Gelu,
            "tanh" => GeluByTanh,
            _ => return None,
        },
        "Exp" => Exp,
        "Abs" => Abs,
        "Neg" => Rescale { zero: 0.0, scale: -1.0 },
        "Sqrt" => Sqrt,
        "Round" => Round,
        "Floor" => Floor,
        _ => return None,
    })
}

/// The operators that are a function of one float, with no attributes. A line here adds one.
pub(super) fn float_function(op: &str) -> Option<fn(f64) -> f64> {
    Some(match op {
        "Abs" => f64::abs,
        "Neg" => |x| -x,
        "Sign" => |x| if x == 0.0 { 0.0 } else { x.signum() },
        "Relu" => |x| if x < 0.0 { 0.0 } else { x },
        "Floor" => f64::floor,
        "Ceil" => f64::ceil,
        "Round" => f64::round_ties_even,
        "Reciprocal" => f64::recip,
        "Sqrt" => f64::sqrt,
        "Exp" => f64::exp,
        "Log" => f64::ln,
        "Sin" => f64::sin,
        "Cos" => f64::cos,
        "Tan" => f64::tan,
        "Asin" => f64::asin,
        "Acos" => f64::acos,
        "Atan" => f64::atan,
        "Sinh" => f64::sinh,
        "Cosh" => f64::cosh,
        "Tanh" => f64::tanh,
        "Atanh" => |x| 0.5 * (x.ln_1p() - (-x).ln_1p()),
        _ => return None,
    })
}

fn integer_function(op: &str) -> Option<fn(i64) -> i64> {
    Some(match op {
        "Abs" => i64::wrapping_abs,
        "Neg" => i64::wrapping_neg,
        "Sign" => i64::signum,
        "Relu" => |x| x.max(0),
        "Not" => |x| (x == 0).into(),
        _ => return None,
    })
}

pub(super) fn unary<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, declared) = (operands.node, operands.required(0)?.data_type);
    let input = lowering.input_as(node, 0, working_type(declared)?)?;
    let (plan, op) = (&mut lowering.plan, node.op_type.as_str());
    let result =
        match (activation(operands), input.data_type(), float_function(op), integer_function(op)) {
            (Some(activation), ..) => activate(plan, &input, activation)?,
            (_, DataType::F32, Some(function), _) => {
                map(plan, &input, move |x: f32| function(x.into()) as f32)?
            }
            (_, DataType::F64, Some(function), _) => map(plan, &input, function)?,
            (_, DataType::I64, _, Some(function)) => map(plan, &input, function)?,
            _ if op == "IsNaN" => {
                let input = cast(plan, &input, DataType::F64)?;
                map(plan, &input, |x: f64| u8::from(x.is_nan()))?.reinterpreted(DataType::Bool)
            }
            _ => bail!("it is not supported on {declared} with these attributes"),
        };
    lowering.define(node, 0, &result)
}

pub(super) fn clip<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    if activation(operands).is_some() {
        return unary(lowering, operands);
    }
    let (node, declared) = (operands.node, operands.required(0)?.data_type);
    let working = working_type(declared)?;
    let mut result = lowering.input_as(node, 0, working)?;
    for (attribute, index, op) in [("min", 1, "Max"), ("max", 2, "Min")] {
        let bound = match (operands.optional(index), node.float(attribute)) {
            (Some(bound), _) => {
                let fits = bound.data_type == declared && bound.element_count() == 1;
                ensure!(fits, "its {attribute} is not one {declared}");
                lowering.input_as(node, index, working)?
            }
            (None, Some(bound)) => lowering.plan.scalar(bound)?,
            (None, None) => continue,
        };
        let bound = cast(&mut lowering.plan, &bound, working)?;
        result = apply(&mut lowering.plan, op, &result, &bound)?;
    }
    lowering.define(node, 0, &result)
}

pub(super) fn binary<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    if activation(operands).is_some() {
        return unary(lowering, operands);
    }
    let (node, declared) = (operands.node, operands.required(0)?.data_type);
    let is_variadic = matches!(node.op_type.as_str(), "Sum" | "Min" | "Max");
    ensure!(is_variadic || node.inputs.len() == 2, "it takes two inputs");
    let is_square = || operands.constant(1).is_ok_and(|power| power.iter_f64().eq([2.0]));
    let op = match node.op_type.as_str() {
        "Sum" => "Add",
        "And" => "Min",
        "Or" => "Max",
        "Mod" if node.int("fmod") == Some(1) => "Remainder",
        "Pow" if is_square() => "Square",
        op => op,
    };
    let working = working_type(declared)?;
    let mut result = lowering.input_as(node, 0, working)?;
    for index in 1..node.inputs.len() {
        let agrees = operands.required(index)?.data_type == declared || node.op_type == "Pow";
        ensure!(agrees, "its inputs differ in type");
        let other = lowering.input_as(node, index, working)?;
        result = match op {
            "Square" => apply(&mut lowering.plan, "Mul", &result, &result)?,
            _ => apply(&mut lowering.plan, op, &result, &other)?,
        };
    }
    lowering.define(node, 0, &result)
}

/// `a` and `b` have one working type.
pub(super) fn apply(plan: &mut Plan, op: &str, a: &Value, b: &Value) -> Result<Value> {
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
