//! Operators on single elements. Integers and bools are worked on as `i64`, which holds them all
//! exactly, and floats in their own width.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Operands;
use rldb_tensor::DataType;

use super::constants::apply_scalar;
use super::{Lowering, held_type};
use crate::kernels::activation::{Activation, activate};
use crate::kernels::cast::cast;
use crate::kernels::scalar::{apply, is_nan, map_floats, map_integers};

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
    activation_named(&operands.node.op_type, operands)
}

/// The same for the operator `op`, with the node's attributes.
pub(super) fn activation_named(op: &str, operands: &Operands<'_>) -> Option<Activation> {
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
    Some(match op {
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
        "Swish" if float("alpha", 1.0) == 1.0 => Silu,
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
        "Log1p" => f64::ln_1p,
        "Expm1" => f64::exp_m1,
        "Sin" => f64::sin,
        "Cos" => f64::cos,
        "Tan" => f64::tan,
        "Asin" => f64::asin,
        "Acos" => f64::acos,
        "Atan" => f64::atan,
        "Sinh" => f64::sinh,
        "Cosh" => f64::cosh,
        "Tanh" => f64::tanh,
        "Asinh" => f64::asinh,
        "Acosh" => f64::acosh,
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
        "BitwiseNot" => |x| !x,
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
            (_, DataType::F32 | DataType::F64, Some(function), _) => {
                map_floats(plan, &input, function)?
            }
            (_, DataType::I64, _, Some(function)) => map_integers(plan, &input, function)?,
            _ if op == "IsNaN" => is_nan(plan, &input)?,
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
    let is_variadic = matches!(node.op_type.as_str(), "Sum" | "Mean" | "Min" | "Max");
    ensure!(is_variadic || node.inputs.len() == 2, "it takes two inputs");
    let is_square = || operands.constant(1).is_ok_and(|power| power.iter_f64().eq([2.0]));
    let op = match node.op_type.as_str() {
        "Sum" => "Add",
        "Mean" if declared.is_float() => "Add",
        "BitShift" => match node.string("direction") {
            Some("LEFT") => "ShiftLeft",
            Some("RIGHT") => "ShiftRight",
            _ => bail!("its direction is neither LEFT nor RIGHT"),
        },
        "And" => "Min",
        "Or" => "Max",
        "Mod" if node.int("fmod") == Some(1) => "Remainder",
        "Pow" if is_square() => "Square",
        op => op,
    };
    let working = working_type(declared)?;
    let mut result = lowering.input_as(node, 0, working)?;
    for index in 1..node.inputs.len() {
        let own = operands.required(index)?.data_type;
        // A whole base would cut the fraction off its exponent.
        let agrees = own == declared
            || node.op_type == "Pow" && (declared.is_float() || !own.is_float())
            || op == "Square";
        ensure!(agrees, "its inputs differ in type");
        let other = lowering.input_as(node, index, working)?;
        result = match op {
            "Square" => apply(&mut lowering.plan, "Mul", &result, &result)?,
            _ => apply(&mut lowering.plan, op, &result, &other)?,
        };
    }
    if node.op_type == "Mean" {
        result = apply_scalar(&mut lowering.plan, "Div", &result, node.inputs.len() as f64)?;
    }
    lowering.define(node, 0, &result)
}
