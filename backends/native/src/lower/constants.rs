//! Small constants that a rule makes for itself, and the steps that use one.

use anyhow::Result;
use rldb_tensor::{DataType, Tensor};

use crate::kernels::movement::select;
use crate::kernels::scalar::apply;
use crate::plan::{Plan, Value};

/// As [`Plan::scalar`], for a type that only the graph knows.
pub(super) fn scalar_of(plan: &mut Plan, data_type: DataType, number: f64) -> Result<Value> {
    plan.constant(Tensor::filled(data_type, &[], number)?)
}

/// The `i64`s from 0 on, as many as fill the shape.
pub(super) fn arange(plan: &mut Plan, shape: &[usize]) -> Result<Value> {
    let count = plan.budget.tabulate(shape.iter().product())?;
    plan.constant(Tensor::from_i64(DataType::I64, shape, 0..count as i64)?)
}

/// Applies a binary operator to a value on its left and a number on its right.
pub(super) fn apply_scalar(plan: &mut Plan, op: &str, value: &Value, number: f64) -> Result<Value> {
    let number = scalar_of(plan, value.data_type(), number)?;
    apply(plan, op, value, &number)
}

/// `number` where the condition holds, and `value` elsewhere.
pub(super) fn masked_fill(
    plan: &mut Plan,
    condition: &Value,
    number: f64,
    value: &Value,
) -> Result<Value> {
    let number = scalar_of(plan, value.data_type(), number)?;
    select(plan, condition, &number, value)
}
