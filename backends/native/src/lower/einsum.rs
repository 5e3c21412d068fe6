//! `Einsum`, as transposes, sums and products of stacks of matrices, from left to right.

use anyhow::Result;
use rldb_onnx::facts::{Contraction, Operands};
use rldb_tensor::{DataType, strides};

use super::Lowering;
use super::elementwise::working_type;
use crate::kernels::dense::multiply_stacks;
use crate::kernels::movement::strided;
use crate::kernels::rows::{Reduction, reduce};
use crate::kernels::scalar::apply;
use crate::plan::{Plan, Value};

/// A value with a label for each axis.
struct Term {
    value: Value,
    labels: Vec<u8>,
}

impl Term {
    /// An axis of length 1 does not count, which is what lets it broadcast.
    fn has(&self, label: u8) -> bool {
        self.labels
            .iter()
            .zip(self.value.shape())
            .any(|(&own, &length)| own == label && length != 1)
    }

    /// The value with one axis for each group of labels. A label that it has twice takes the diagonal.
    fn arranged(&self, plan: &mut Plan, all: &Contraction, groups: &[&[u8]]) -> Result<Value> {
        let (order, shape) = (groups.concat(), self.value.shape());
        let mut steps = vec![0; order.len()];
        for (axis, stride) in strides(shape).into_iter().enumerate() {
            let place = order.iter().position(|&label| label == self.labels[axis]);
            if let Some(place) = place.filter(|_| shape[axis] != 1) {
                steps[place] += stride;
            }
        }
        let value = strided(plan, &self.value, &all.shape(&order), 0, &steps)?;
        value
            .reshaped(&Vec::from_iter(groups.iter().map(|group| all.shape(group).iter().product())))
    }

    /// Sums over the axes that are not `kept`.
    fn summed(self, plan: &mut Plan, all: &Contraction, kept: &dyn Fn(u8) -> bool) -> Result<Term> {
        let dropped = self.own(&|label| !kept(label));
        if dropped.is_empty() {
            return Ok(self);
        }
        let labels = self.own(kept);
        let rows = self.arranged(plan, all, &[&labels, &dropped])?;
        let value = reduce(plan, &rows, Reduction::Sum)?.reshaped(&all.shape(&labels))?;
        Ok(Term { value, labels })
    }

    /// Its labels for which `wanted` holds, once each, in its own order, which spares a transpose.
    fn own(&self, wanted: &dyn Fn(u8) -> bool) -> Vec<u8> {
        let mut found = Vec::new();
        for &label in &self.labels {
            if self.has(label) && wanted(label) && !found.contains(&label) {
                found.push(label);
            }
        }
        found
    }

    /// The product of two terms, summed over each label that is not `kept`. Of the labels that both
    /// have, the kept ones make the stack of matrices, and the others make the depth.
    fn times(
        self,
        other: Term,
        plan: &mut Plan,
        all: &Contraction,
        kept: &dyn Fn(u8) -> bool,
    ) -> Result<Term> {
        let left = self.summed(plan, all, &|label| kept(label) || other.has(label))?;
        let right = other.summed(plan, all, &|label| kept(label) || left.has(label))?;
        let stack = left.own(&|label| right.has(label) && kept(label));
        let depth = left.own(&|label| right.has(label) && !kept(label));
        let (rows, columns) = (left.own(&|l| !right.has(l)), right.own(&|l| !left.has(l)));
        let value = if left.value.data_type() == DataType::F32 && !depth.is_empty() {
            let left = left.arranged(plan, all, &[&stack, &rows, &depth])?;
            let right = right.arranged(plan, all, &[&stack, &depth, &columns])?;
            multiply_stacks(plan, &left, &right)?
        } else {
            let left = left.arranged(plan, all, &[&stack, &rows, &[], &depth])?;
            let right = right.arranged(plan, all, &[&stack, &[], &columns, &depth])?;
            let terms = apply(plan, "Mul", &left, &right)?;
            match *terms.shape() {
                [stack, rows, columns, depth] if depth != 1 => reduce(
                    plan,
                    &terms.reshaped(&[stack * rows * columns, depth])?,
                    Reduction::Sum,
                )?,
                _ => terms,
            }
        };
        let labels = [stack, rows, columns].concat();
        Ok(Term { value: value.reshaped(&all.shape(&labels))?, labels })
    }
}

pub(super) fn contract<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, all) = (operands.node, &Contraction::of(operands)?);
    let working = working_type(operands.required(0)?.data_type)?;
    let term = |lowering: &mut Lowering<'a>, index: usize| -> Result<Term> {
        let value = lowering.input_as(node, index, working)?;
        Ok(Term { value, labels: all.inputs[index].clone() })
    };
    let mut total = term(lowering, 0)?;
    for index in 1..all.inputs.len() {
        let mut next = term(lowering, index)?;
        // Weights on the right are packed at load.
        if index == 1 && operands.constant(0).is_ok() {
            std::mem::swap(&mut total, &mut next);
        }
        total = total.times(next, &mut lowering.plan, all, &|l| all.is_needed_after(index, l))?;
    }
    let total = total.summed(&mut lowering.plan, all, &|label| all.output.contains(&label))?;
    let result = total.arranged(&mut lowering.plan, all, &[&all.output])?;
    lowering.define(node, 0, &result)
}
