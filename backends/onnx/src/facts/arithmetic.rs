//! Element-wise operators and reductions.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, MAX_RANK, Tensor, strided_offsets, strides};

use super::movement::axis_indices;
use super::{Fact, Operands};

pub(super) fn infer(op: &str, operands: &Operands<'_>) -> Option<Result<Vec<Fact>>> {
    let output = match op {
        "Cast" | "CastLike" => cast(operands),
        "Where" => select(operands),
        "ArgMax" | "ArgMin" => arg_extreme(operands),
        "IsNaN" | "IsInf" => classify(op, operands),
        "Clip" => clip(operands),
        "Mean" | "BitShift" => common_shape(operands)
            .and_then(|shape| Fact::variable(operands.required(0)?.data_type, shape)),
        "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin" | "ReduceProd" | "ReduceL1"
        | "ReduceL2" | "ReduceLogSum" | "ReduceLogSumExp" | "ReduceSumSquare" => {
            reduce(op, operands)
        }
        _ => match (unary_function(op), Binary::of(op, operands)) {
            (Some(function), _) => unary(operands, function),
            (_, Some(function)) => binary(operands, function),
            _ => return None,
        },
    };
    Some(output.map(|fact| vec![fact]))
}

/// The shape that NumPy's broadcasting gives.
pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let length = |shape: &[usize], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(1, |own_axis| shape[own_axis])
    };
    let merge = |axis| match (length(a, axis), length(b, axis)) {
        (1, n) | (n, 1) => Some(n),
        (m, n) => (m == n).then_some(n),
    };
    (0..rank)
        .map(merge)
        .collect::<Option<_>>()
        .with_context(|| format!("{a:?} and {b:?} do not broadcast"))
}

/// For each element of shape `to`, the offset that it reads in shape `from`, which broadcasts to
/// it.
pub fn broadcast_offsets(from: &[usize], to: &[usize]) -> impl Iterator<Item = usize> + use<> {
    let own =
        from.iter().zip(strides(from)).map(|(&n, stride)| if n == 1 { 0 } else { stride as isize });
    let steps: Vec<isize> = std::iter::repeat_n(0, to.len() - from.len()).chain(own).collect();
    strided_offsets(to, 0, &steps)
}

fn broadcast(tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if tensor.shape() == shape {
        return Ok(tensor.clone());
    }
    tensor.pick(shape, broadcast_offsets(tensor.shape(), shape))
}

fn common_shape(operands: &Operands<'_>) -> Result<Vec<usize>> {
    let mut shapes = operands.inputs.iter().flatten().map(|input| &input.shape);
    shapes.try_fold(Vec::new(), |common, shape| broadcast_shape(&common, shape))
}

fn cast(operands: &Operands<'_>) -> Result<Fact> {
    let to = match operands.data_type("to")? {
        Some(to) => to,
        None => operands.required(1)?.data_type,
    };
    let shape = operands.required(0)?.shape.clone();
    operands.first(1).folded(to, shape, |_| operands.constant(0)?.cast(to))
}

fn classify(op: &str, operands: &Operands<'_>) -> Result<Fact> {
    let detects = |sign| operands.node.int(sign) != Some(0);
    let holds = |x: f64| match op {
        "IsNaN" => x.is_nan(),
        _ => {
            x.is_infinite() && detects(if x < 0.0 { "detect_negative" } else { "detect_positive" })
        }
    };
    operands.folded(DataType::Bool, operands.required(0)?.shape.clone(), |shape| {
        let bytes = operands.constant(0)?.iter_f64().map(|x| holds(x).into()).collect();
        Tensor::from_bytes(DataType::Bool, shape.to_vec(), bytes)
    })
}

/// Only `i64` constants are folded, since those are the sizes and indices that later shapes need.
fn clip(operands: &Operands<'_>) -> Result<Fact> {
    let input = operands.required(0)?;
    if input.data_type != DataType::I64 || !operands.node.attributes.is_empty() {
        return Fact::variable(input.data_type, input.shape.clone());
    }
    operands.folded(DataType::I64, input.shape.clone(), |shape| {
        let bound = |index, default| match operands.ints("", index)?.as_deref() {
            None => Ok(default),
            Some(&[bound]) => Ok(bound),
            _ => bail!("input {index} is not one value"),
        };
        let (low, high) = (bound(1, i64::MIN)?, bound(2, i64::MAX)?);
        let mut values = operands.constant(0)?.to_i64();
        values.iter_mut().for_each(|value| *value = low.max(*value).min(high));
        Tensor::from_values(shape, &values)
    })
}

fn select(operands: &Operands<'_>) -> Result<Fact> {
    let data_type = operands.required(1)?.data_type;
    ensure!(operands.required(2)?.data_type == data_type, "its branches differ in type");
    operands.folded(data_type, common_shape(operands)?, |shape| {
        let count: usize = shape.iter().product();
        let flat = |index| broadcast(operands.constant(index)?, shape)?.reshaped(&[count]);
        let condition = flat(0)?;
        let choices = condition.iter_i64().enumerate();
        let offsets = choices.map(|(at, choice)| if choice != 0 { at } else { count + at });
        Tensor::concat(&[&flat(1)?, &flat(2)?], 0)?.pick(shape, offsets)
    })
}

fn unary_function(op: &str) -> Option<fn(f64) -> f64> {
    Some(match op {
        "Abs" => f64::abs,
        "Ceil" => f64::ceil,
        "Cos" => f64::cos,
        "Exp" => f64::exp,
        "Floor" => f64::floor,
        "Log" => f64::ln,
        "Neg" => |x| -x,
        "Not" => |x| f64::from(x == 0.0),
        "Reciprocal" => f64::recip,
        "Round" => f64::round_ties_even,
        "Sin" => f64::sin,
        "Sqrt" => f64::sqrt,
        "Tanh" => f64::tanh,
        _ => return None,
    })
}

fn unary(operands: &Operands<'_>, function: fn(f64) -> f64) -> Result<Fact> {
    let input = operands.required(0)?;
    operands.folded(input.data_type, input.shape.clone(), |shape| {
        Tensor::from_f64(input.data_type, shape, operands.constant(0)?.iter_f64().map(function))
    })
}

/// The remainder that has the sign of the divisor.
pub fn floored_rem(a: f64, b: f64) -> f64 {
    let rest = a % b;
    if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest.copysign(b) }
}

/// Integers have their own function: shape arithmetic uses sizes that a float cannot hold.
#[derive(Clone, Copy)]
struct Binary {
    float: fn(f64, f64) -> f64,
    integer: fn(i64, i64) -> Option<i64>,
    gives_bool: bool,
}

impl Binary {
    fn of(op: &str, operands: &Operands<'_>) -> Option<Binary> {
        let number = |float, integer| Binary { float, integer, gives_bool: false };
        macro_rules! comparison {
            ($sign:tt) => {
                Binary {
                    float: |a, b| f64::from(a $sign b),
                    integer: |a, b| Some(i64::from(a $sign b)),
                    gives_bool: true,
                }
            };
        }
        Some(match op {
            "Add" | "Sum" => number(|a, b| a + b, |a, b| Some(a.wrapping_add(b))),
            "Sub" => number(|a, b| a - b, |a, b| Some(a.wrapping_sub(b))),
            "Mul" => number(|a, b| a * b, |a, b| Some(a.wrapping_mul(b))),
            "Div" => number(|a, b| a / b, i64::checked_div),
            "Pow" => number(f64::powf, |a, b| a.checked_pow(u32::try_from(b).ok()?)),
            "Mod" if operands.node.int("fmod") == Some(1) => number(|a, b| a % b, i64::checked_rem),
            "Mod" => number(floored_rem, |a, b| a.checked_rem(b)?.checked_add(b)?.checked_rem(b)),
            "Min" | "And" => {
                number(|a, b| if a < b || a.is_nan() { a } else { b }, |a, b| Some(a.min(b)))
            }
            "Max" | "Or" => {
                number(|a, b| if a > b || a.is_nan() { a } else { b }, |a, b| Some(a.max(b)))
            }
            "BitwiseAnd" => number(|_, _| f64::NAN, |a, b| Some(a & b)),
            "BitwiseOr" => number(|_, _| f64::NAN, |a, b| Some(a | b)),
            "BitwiseXor" => number(|_, _| f64::NAN, |a, b| Some(a ^ b)),
            "Xor" => comparison!(!=),
            "Equal" => comparison!(==),
            "Less" => comparison!(<),
            "LessOrEqual" => comparison!(<=),
            "Greater" => comparison!(>),
            "GreaterOrEqual" => comparison!(>=),
            _ => return None,
        })
    }

    fn apply(self, a: &Tensor, b: &Tensor, to: DataType) -> Result<Tensor> {
        if a.data_type().is_float() || b.data_type().is_float() {
            let values = a.iter_f64().zip(b.iter_f64()).map(|(a, b)| (self.float)(a, b));
            return Tensor::from_f64(to, a.shape(), values);
        }
        let values = a.iter_i64().zip(b.iter_i64()).map(|(a, b)| (self.integer)(a, b));
        let values: Option<Vec<i64>> = values.collect();
        Tensor::from_i64(to, a.shape(), values.context("it divides by zero or overflows")?)
    }
}

fn binary(operands: &Operands<'_>, function: Binary) -> Result<Fact> {
    let first = operands.required(0)?;
    let data_type = if function.gives_bool { DataType::Bool } else { first.data_type };
    operands.folded(data_type, common_shape(operands)?, |shape| {
        let operand = |index| broadcast(operands.constant(index)?, shape);
        (1..operands.inputs.len()).try_fold(operand(0)?, |result, index| {
            function.apply(&result, &operand(index)?, data_type)
        })
    })
}

/// The axes that a `Reduce*` node reduces.
pub fn reduced_axes(operands: &Operands<'_>) -> Result<Vec<usize>> {
    let rank = operands.required(0)?.shape.len();
    match operands.ints("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axis_indices(&axes, rank),
        None if operands.node.int("noop_with_empty_axes") == Some(1) => Ok(Vec::new()),
        None => Ok((0..rank).collect()),
    }
}

fn reduced_shape(operands: &Operands<'_>, axes: &[usize]) -> Result<Vec<usize>> {
    let keep = operands.node.int("keepdims") != Some(0);
    let lengths = operands.required(0)?.shape.iter().enumerate();
    let reduced =
        |(axis, &length)| if axes.contains(&axis) { keep.then_some(1) } else { Some(length) };
    Ok(lengths.filter_map(reduced).collect())
}

fn reduce(op: &str, operands: &Operands<'_>) -> Result<Fact> {
    let input = operands.required(0)?;
    let fact = Fact::variable(input.data_type, reduced_shape(operands, &reduced_axes(operands)?)?)?;
    // Exporters count a shape's elements this way, and a later Reshape needs the number.
    let is_list = fact.element_count() == 1 && input.element_count() <= MAX_RANK;
    if op == "ReduceProd" && is_list {
        return operands.folded(fact.data_type, fact.shape, |shape| {
            Tensor::from_f64(input.data_type, shape, [operands.constant(0)?.iter_f64().product()])
        });
    }
    // They add up sizes in the same way, and ask whether any or all of them agree.
    let is_whole = matches!(input.data_type, DataType::I64 | DataType::I32 | DataType::Bool);
    let combine: fn(i64, i64) -> i64 = match op {
        _ if !is_list || !is_whole || input.element_count() == 0 => return Ok(fact),
        "ReduceSum" => i64::wrapping_add,
        "ReduceMax" => i64::max,
        "ReduceMin" => i64::min,
        _ => return Ok(fact),
    };
    operands.folded(fact.data_type, fact.shape, |shape| {
        Tensor::from_i64(input.data_type, shape, operands.constant(0)?.iter_i64().reduce(combine))
    })
}

fn arg_extreme(operands: &Operands<'_>) -> Result<Fact> {
    Fact::variable(DataType::I64, reduced_shape(operands, &[operands.axis(0)?])?)
}
