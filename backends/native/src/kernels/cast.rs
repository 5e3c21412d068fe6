//! Converting elements, as ONNX's `Cast` does, and plain functions of one element.

use anyhow::{Result, bail};
use half::f16;
use rldb_tensor::{DataType, Element};

use crate::plan::{Memory, Plan, ReadHandle, Value, WriteHandle};
use crate::simd::{Kernel, Vector};

pub(super) fn map<T: Element, U: Element>(
    plan: &mut Plan,
    value: &Value,
    function: impl Fn(T) -> U + Send + 'static,
) -> Result<Value> {
    let mut ports = plan.ports();
    let input = ports.read::<T>(value)?;
    let (result, mut output) = ports.write::<U>(value.shape())?;
    ports.finish(move |memory| {
        for (to, &from) in memory.write(&mut output).iter_mut().zip(memory.read(&input)) {
            *to = function(from);
        }
        Ok(())
    })?;
    Ok(result)
}

/// Pixels are many, so their conversion is compiled for each instruction set.
struct WidenBytes {
    input: ReadHandle<u8>,
    output: WriteHandle<f32>,
}

impl Kernel for WidenBytes {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let (from, to) = (memory.read(&self.input), memory.write(&mut self.output));
        V::enter(
            #[inline(always)]
            || {
                for (to, &from) in to.iter_mut().zip(from) {
                    *to = from.into();
                }
            },
        );
    }
}

/// A float outside an integer type's range, for which ONNX has no rule, stops at the ends of
/// `i64` and then wraps. NaN becomes 0.
pub fn cast(plan: &mut Plan, value: &Value, to: DataType) -> Result<Value> {
    use DataType::*;
    let from = value.data_type();
    let mut through = |middle| {
        let middle = cast(plan, value, middle)?;
        cast(plan, &middle, to)
    };
    match (from, to) {
        _ if from == to => Ok(value.clone()),
        (Bool, _) => cast(plan, &value.reinterpreted(U8), to),
        (F32, Bool) => Ok(map(plan, value, |x: f32| u8::from(x != 0.0))?.reinterpreted(Bool)),
        (F64, Bool) => Ok(map(plan, value, |x: f64| u8::from(x != 0.0))?.reinterpreted(Bool)),
        (_, Bool) => through(F64),
        (U8, F32) => {
            let mut ports = plan.ports();
            let input = ports.read(value)?;
            let (result, output) = ports.write(value.shape())?;
            ports.finish_kernel(WidenBytes { input, output })?;
            Ok(result)
        }
        (F16, F32) => map(plan, value, f16::to_f32),
        (F32, F16) => map(plan, value, f16::from_f32),
        (F16, _) | (_, F16) => through(F32),
        (F32, F64) => map(plan, value, |x: f32| f64::from(x)),
        (F32, I64) => map(plan, value, |x: f32| x as i64),
        (F64, F32) => map(plan, value, |x: f64| x as f32),
        (F64, I64) => map(plan, value, |x: f64| x as i64),
        (F64, U64) => map(plan, value, |x: f64| x as u64),
        (I32, F32) => map(plan, value, |x: i32| x as f32),
        (I64, F32) => map(plan, value, |x: i64| x as f32),
        (I64, F64) => map(plan, value, |x: i64| x as f64),
        (U64, F64) => map(plan, value, |x: u64| x as f64),
        (F32, U64) | (U64, F32) => through(F64),
        (I64, U64) | (U64, I64) => Ok(value.reinterpreted(to)),
        (U8, I64) => map(plan, value, |x: u8| i64::from(x)),
        (I8, I64) => map(plan, value, |x: i8| i64::from(x)),
        (U16, I64) => map(plan, value, |x: u16| i64::from(x)),
        (I16, I64) => map(plan, value, |x: i16| i64::from(x)),
        (U32, I64) => map(plan, value, |x: u32| i64::from(x)),
        (I32, I64) => map(plan, value, |x: i32| i64::from(x)),
        (I64, U8 | I8) => Ok(map(plan, value, |x: i64| x as u8)?.reinterpreted(to)),
        (I64, U16 | I16) => Ok(map(plan, value, |x: i64| x as u16)?.reinterpreted(to)),
        (I64, U32 | I32) => Ok(map(plan, value, |x: i64| x as u32)?.reinterpreted(to)),
        (I64, _) | (_, I64) => bail!("{from} cannot be cast to {to}"),
        _ => through(I64),
    }
}
