//! Functions of one float that tract approximates, or works out by a formula that loses digits.
//!
//! Its sigmoid stops at 5e-7 and its tanh just short of 1, and both turn NaN into a number. A
//! logarithm, a quotient or a large factor after them makes that a wrong action.

use tract_linalg::routines::Func;
use tract_onnx::model::OnnxOpRegister;
use tract_onnx::tract_core::ops::element_wise::ElementWiseOp;
use tract_onnx::tract_hir::internal::*;

/// Each operator, its exact form, and a faster one for float32.
type Entry = (&'static str, fn(f64) -> f64, Option<fn(&mut [f32]) -> TractResult<()>>);

const FUNCTIONS: &[Entry] = &[
    ("Sigmoid", |x| 1.0 / (1.0 + (-x).exp()), Some(sigmoid)),
    ("Tanh", f64::tanh, Some(tanh)),
    ("Softplus", |x| x.max(0.0) + (-x.abs()).exp().ln_1p(), None),
    ("Erf", libm::erf, None),
    ("Asinh", libm::asinh, None),
    ("Acosh", libm::acosh, None),
    ("Atanh", libm::atanh, None),
];

/// Past this size of argument, both curves are 1 to the last bit of a float32. Stopping here keeps
/// slow denormals out of the exponential.
const SATURATED: f32 = 20.0;

/// tract's exponential is right over its whole range.
fn sigmoid(values: &mut [f32]) -> TractResult<()> {
    values.iter_mut().for_each(|x| *x = -x.clamp(f32::NEG_INFINITY, SATURATED));
    Func::Exp.ew_f32()?.run(values)?;
    values.iter_mut().for_each(|x| *x = 1.0 / (1.0 + *x));
    Ok(())
}

/// tract's kernel is the better near 0, and the exponential near 1.
fn tanh(values: &mut [f32]) -> TractResult<()> {
    let mut near_zero = values.to_vec();
    Func::Tanh.ew_f32()?.run(&mut near_zero)?;
    values.iter_mut().for_each(|x| *x = -2.0 * x.abs().clamp(0.0, SATURATED));
    Func::Exp.ew_f32()?.run(values)?;
    for (value, near_zero) in values.iter_mut().zip(near_zero) {
        let near_one = (1.0 - 2.0 * *value / (1.0 + *value)).copysign(near_zero);
        *value = if *value > 0.1 { near_zero } else { near_one };
    }
    Ok(())
}

pub fn register(operators: &mut OnnxOpRegister) {
    for (name, ..) in FUNCTIONS {
        operators.insert(name, |_, node| {
            let index = FUNCTIONS.iter().position(|(name, ..)| *name == node.op_type);
            let function = Function(index.context("the function is unknown")?);
            Ok((ElementWiseOp(Box::new(function), None).into_hir(), Vec::new()))
        });
    }
}

/// An index into [`FUNCTIONS`].
#[derive(Debug, Clone, PartialEq, Eq)]
struct Function(usize);

impl ElementWiseMiniOp for Function {
    fn name(&self) -> String {
        FUNCTIONS[self.0].0.to_owned()
    }

    fn eval_in_place(&self, tensor: &mut Tensor, _: Option<DatumType>) -> TractResult<()> {
        let (datum_type, mut memory) = (tensor.datum_type(), tensor.try_as_plain_ram_mut()?);
        match (datum_type, FUNCTIONS[self.0]) {
            (DatumType::F64, (_, exact, _)) => {
                memory.as_slice_mut::<f64>()?.iter_mut().for_each(|x| *x = exact(*x));
            }
            (_, (_, _, Some(faster))) => faster(memory.as_slice_mut()?)?,
            (_, (_, exact, None)) => {
                memory
                    .as_slice_mut::<f32>()?
                    .iter_mut()
                    .for_each(|x| *x = exact((*x).into()) as f32);
            }
        }
        Ok(())
    }
}
