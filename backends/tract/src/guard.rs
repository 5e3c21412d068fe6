//! The operator that ends a run before tract meets a value that it would mishandle.

use std::fmt;

use rldb_abi::Error;
use rldb_tract_rules::guard::{LENGTH, OPERATOR, REASON};
use tract_onnx::model::OnnxOpRegister;
use tract_onnx::tract_hir::internal::*;

pub fn register(operators: &mut OnnxOpRegister) {
    operators.insert(OPERATOR, |_, node| {
        let guard =
            Guard { reason: Refusal(node.get_attr(REASON)?), length: node.get_attr_opt(LENGTH)? };
        let op = inference_wrap(guard, 1, |_, solver, inputs, outputs| {
            solver.equals(&inputs[0].datum_type, &outputs[0].datum_type)?;
            solver.equals(&inputs[0].shape, &outputs[0].shape)
        });
        Ok((op, Vec::new()))
    });
}

/// A guard's reason names the user's node, so tract's account of its own nodes is left out.
pub fn plain_error(error: TractError) -> Error {
    error.downcast_ref::<Refusal>().map_or_else(|| Error::new(&error), Error::new)
}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Refusal(String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

#[derive(Debug, Clone, PartialEq, Eq)]
struct Guard {
    reason: Refusal,
    length: Option<i64>,
}

/// It does not stop at the first failure, so that the loop is vectorised.
fn all<T: Datum + Copy>(tensor: &Tensor, test: impl Fn(T) -> bool) -> TractResult<bool> {
    Ok(tensor.try_as_plain_ram()?.as_slice::<T>()?.iter().fold(true, |all, &x| all & test(x)))
}

impl Op for Guard {
    fn name(&self) -> StaticName {
        OPERATOR.into()
    }

    op_as_typed_op!();
}

impl EvalOp for Guard {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let x = &inputs[0];
        let passes = match (x.datum_type(), self.length) {
            (DatumType::F32, _) => all(x, f32::is_finite)?,
            (DatumType::F64, _) => all(x, f64::is_finite)?,
            (_, Some(length)) => all(x, |index: i64| (-length..length).contains(&index))?,
            (_, None) => all(x, |divisor: i64| divisor != 0)?,
        };
        if passes { Ok(inputs) } else { Err(self.reason.clone().into()) }
    }
}

impl TypedOp for Guard {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(tvec!(inputs[0].datum_type.fact(inputs[0].shape.clone())))
    }

    as_op!();
}
