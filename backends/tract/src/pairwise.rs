//! The larger, the smaller and the quotient of two values.
//!
//! tract's `Max` and `Min` drop NaN, and ReLU and Clip are made of them. Its `Div` is right, but slow
//! unless the optimiser may turn it into a product.

use tract_onnx::model::OnnxOpRegister;
use tract_onnx::tract_core::ops::binary::BinMiniOp;
use tract_onnx::tract_hir::internal::*;

use crate::extremes::Extreme;

pub fn register(operators: &mut OnnxOpRegister) {
    operators.insert("Max", |_, _| Ok((Pairwise::Max.into_hir(), Vec::new())));
    operators.insert("Min", |_, _| Ok((Pairwise::Min.into_hir(), Vec::new())));
    operators.insert("Div", |_, _| Ok((Pairwise::Div.into_hir(), Vec::new())));
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pairwise {
    Max,
    Min,
    Div,
}

fn combine<T: Datum + Copy>(
    a: &mut Tensor,
    b: &Tensor,
    function: impl Fn(T, T) -> T,
) -> TractResult<()> {
    if let &[b] = b.try_as_plain_ram()?.as_slice::<T>()? {
        a.try_as_plain_ram_mut()?.as_slice_mut()?.iter_mut().for_each(|a| *a = function(*a, b));
    } else {
        let b = b.to_plain_array_view::<T>()?;
        a.to_plain_array_view_mut()?.zip_mut_with(&b, |a, &b| *a = function(*a, b));
    }
    Ok(())
}

impl Pairwise {
    fn apply<T: Datum + PartialOrd + Copy>(
        self,
        a: &mut Tensor,
        b: &Tensor,
        divide: impl Fn(T, T) -> T,
    ) -> TractResult<()> {
        match self {
            Pairwise::Max => {
                combine(a, b, |a: T, b| if Extreme::Max.prefers(b, a) { b } else { a })
            }
            Pairwise::Min => {
                combine(a, b, |a: T, b| if Extreme::Min.prefers(b, a) { b } else { a })
            }
            Pairwise::Div => combine(a, b, divide),
        }
    }
}

impl BinMiniOp for Pairwise {
    fn name(&self) -> &'static str {
        match self {
            Pairwise::Max => "Max",
            Pairwise::Min => "Min",
            Pairwise::Div => "Div",
        }
    }

    fn result_datum_type(&self, a: DatumType, _: DatumType) -> TractResult<DatumType> {
        Ok(a)
    }

    fn eval_in_a(&self, a: &mut Tensor, b: &Tensor) -> TractResult<()> {
        match b.datum_type() {
            DatumType::F32 => self.apply(a, b, |a: f32, b| a / b),
            DatumType::F64 => self.apply(a, b, |a: f64, b| a / b),
            // A guard has turned away a divisor of zero.
            _ => self.apply(a, b, i64::wrapping_div),
        }
    }

    fn eval_out_of_place(&self, result: &mut Tensor, a: &Tensor, b: &Tensor) -> TractResult<()> {
        *result = a.broadcast_to_shape(result.shape())?;
        self.eval_in_a(result, b)
    }
}
