//! `Gemm` and `MatMul`, and the step of a product with constant weights, which convolutions share.

use anyhow::{Context, Result, ensure};
use rldb_onnx::facts::{Operands, broadcast_shape};
use rldb_onnx::proto::Node;

use super::fusion::Epilogue;
use super::levels::Quantized;
use super::weights::{Arrangement, Weights};
use super::{Lowering, attention_pattern, input_name, to_f32};
use crate::kernels::activation::{Activation, activate};
use crate::kernels::dense::integer::{self, Results, Scaling};
use crate::kernels::dense::{Layer, Rows, multiply_stacks};
use crate::kernels::movement::transpose;
use crate::kernels::scalar::apply;
use crate::plan::Value;

/// The variable side of a product.
pub(super) enum Multiplicand {
    Floats { value: Value, is_sparse: bool },
    Levels(Quantized),
}

impl<'a> Lowering<'a> {
    /// Where both sides were dequantized from 8 bits, their levels are multiplied.
    pub(super) fn multiplicand(
        &mut self,
        node: &'a Node,
        index: usize,
        weights: &Weights<'a>,
    ) -> Result<Multiplicand> {
        let name = input_name(node, index)?;
        if weights.is_8_bit()
            && let Some(quantized) = self.levels_behind(name)?
        {
            return Ok(Multiplicand::Levels(quantized));
        }
        let is_sparse = self.graph.is_rectified(name);
        Ok(Multiplicand::Floats { value: self.floats(node, index)?, is_sparse })
    }

    /// Adds the product's step, which gives a row of results for each of the input's `rows`.
    pub(super) fn multiply(
        &mut self,
        (input, rows): (&Multiplicand, Rows),
        weights: &Weights<'a>,
        epilogue: &Epilogue<'a>,
    ) -> Result<Results> {
        let (plan, &Epilogue { ref biases, activation, rounding, .. }) = (&mut self.plan, epilogue);
        match input {
            Multiplicand::Floats { value, is_sparse } => {
                let packed = self.packed.floats(plan, weights, &rows, *is_sparse)?;
                let layer = Layer::sharing(plan, packed, biases, rows)?;
                Ok(Results::Numbers(layer.apply(plan, value, activation)?))
            }
            Multiplicand::Levels(Quantized { levels, zero, scale }) => {
                let packed = self.packed.levels(plan, weights, &rows)?;
                let scales =
                    scale.map(|by| Vec::from_iter(weights.scales.iter().map(|own| own * by)));
                let scaling =
                    scales.as_ref().map(|scales| Scaling { scales, biases, activation, rounding });
                integer::multiply(plan, (levels, zero), rows, &packed, scaling)
            }
        }
    }

    /// Multiplies, takes on the work of the nodes that follow, and defines the last one's output.
    pub(super) fn finish_product(
        &mut self,
        (input, rows): (&Multiplicand, Rows),
        weights: &Weights<'a>,
        mut epilogue: Epilogue<'a>,
    ) -> Result<()> {
        if !matches!(input, Multiplicand::Levels(Quantized { scale: None, .. })) {
            epilogue = epilogue.with_bias(self).with_activation(self);
        }
        if matches!(input, Multiplicand::Levels(Quantized { scale: Some(_), .. })) {
            epilogue = epilogue.with_rounding(self);
        }
        match self.multiply((input, rows), weights, &epilogue)? {
            Results::Numbers(value) => self.define(epilogue.last, 0, &value),
            Results::Levels(levels) => self.define_levels(epilogue.last, levels),
        }
    }
}

pub(super) fn gemm<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let is_transposed = |flag| node.int(flag).unwrap_or(0) != 0;
    let (alpha, beta) = (node.float("alpha").unwrap_or(1.0), node.float("beta").unwrap_or(1.0));
    let shape = lowering.graph.result(node)?.shape.clone();
    let (right, by_column) = (operands.required(1)?, is_transposed("transB"));
    let (count, columns, depth) = (shape[0], shape[1], right.shape[usize::from(by_column)]);
    let addend = operands.optional(2).filter(|_| beta != 0.0);
    if let Some(addend) = addend {
        let fits = broadcast_shape(&addend.shape, &shape)? == shape;
        ensure!(fits, "its bias {:?} does not fit {shape:?}", addend.shape);
    }
    let side = |lowering: &mut Lowering<'a>, index, flag| {
        let value = lowering.floats(node, index)?;
        if is_transposed(flag) { transpose(&mut lowering.plan, &value, &[1, 0]) } else { Ok(value) }
    };
    let times = |scale| Activation::Rescale { zero: 0.0, scale };

    let mut sums = if right.constant.is_some() {
        let mut weights =
            lowering.graph.weights(input_name(node, 1)?, Arrangement { depth, by_column })?;
        weights.scales.iter_mut().for_each(|scale| *scale *= alpha);
        let input = match is_transposed("transA") {
            true => Multiplicand::Floats { value: side(lowering, 0, "transA")?, is_sparse: false },
            false => lowering.multiplicand(node, 0, &weights)?,
        };
        let (rows, mut epilogue) =
            (Rows::contiguous(count, depth)?, Epilogue::plain(node, vec![0.0; columns]));
        let same_in_each_row =
            addend.filter(|addend| addend.shape.len() < 2 || addend.shape[0] == 1);
        let constant = same_in_each_row.and_then(|addend| addend.constant.as_deref());
        if let Some(constant) = constant {
            epilogue.biases =
                to_f32(constant).iter().map(|bias| bias * beta).cycle().take(columns).collect();
        }
        if addend.is_none() || constant.is_some() {
            return lowering.finish_product((&input, rows), &weights, epilogue);
        }
        lowering.multiply((&input, rows), &weights, &epilogue)?.numbers()?
    } else {
        let (left, right) = (side(lowering, 0, "transA")?, side(lowering, 1, "transB")?);
        let sums = multiply_stacks(&mut lowering.plan, &left, &right)?;
        activate(&mut lowering.plan, &sums, times(alpha))?
    };
    if addend.is_some() {
        let (addend, plan) = (lowering.floats(node, 2)?, &mut lowering.plan);
        let addend = activate(plan, &addend, times(beta))?;
        sums = apply(plan, "Add", &sums, &addend)?;
    }
    lowering.define(node, 0, &sums)
}

/// The right-hand side of a `MatMul`, unless it is a stack of several matrices.
fn right_hand_matrix(shape: &[usize]) -> Option<Arrangement> {
    let (stack, matrix) = shape.split_at(shape.len().saturating_sub(2));
    let is_single = stack.iter().all(|&length| length == 1);
    is_single.then(|| Arrangement { depth: matrix[0], by_column: false })
}

pub(super) fn matmul<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, left, right) = (operands.node, operands.required(0)?, operands.required(1)?);
    let is_matrix_times_vectors = left.constant.is_some()
        && left.shape.len() == 2
        && (right.shape.len() == 1 || right.shape.last() == Some(&1));
    let (variable, arrangement) = match right_hand_matrix(&right.shape) {
        _ if is_matrix_times_vectors => (1, Arrangement { depth: left.shape[1], by_column: true }),
        Some(arrangement) if right.constant.is_some() => (0, arrangement),
        _ => return stacks(lowering, operands),
    };
    let weights = lowering.graph.weights(input_name(node, 1 - variable)?, arrangement)?;
    let input = lowering.multiplicand(node, variable, &weights)?;
    let count = operands.required(variable)?.element_count() / arrangement.depth;
    let epilogue = Epilogue::plain(node, vec![0.0; weights.columns()]);
    let rows = Rows::contiguous(count, arrangement.depth)?;
    lowering.finish_product((&input, rows), &weights, epilogue)
}

/// A `MatMul` that has no single constant matrix to pack at load.
fn stacks<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    if let Some(result) = attention_pattern::attention_ending_at(lowering, node)? {
        return lowering.define(node, 0, &result);
    }
    let (mut left, mut right) = (lowering.floats(node, 0)?, lowering.floats(node, 1)?);
    if let [depth] = *left.shape() {
        left = left.reshaped(&[1, depth])?;
    }
    if let [depth] = *right.shape() {
        right = right.reshaped(&[depth, 1])?;
    }
    let result = multiply_stacks(&mut lowering.plan, &left, &right)?;
    lowering.define(node, 0, &result)
}

pub(super) fn matmul_integer<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
) -> Result<()> {
    let arrangement = right_hand_matrix(&operands.required(1)?.shape);
    let arrangement = arrangement.context("a stack of weights is not supported")?;
    let weights = Weights::integers(operands, arrangement)?;
    let input = Multiplicand::Levels(lowering.integer_input(operands)?);
    let count = operands.required(0)?.element_count() / arrangement.depth;
    let rows = Rows::contiguous(count, arrangement.depth)?;
    lowering.finish_product((&input, rows), &weights, Epilogue::plain(operands.node, Vec::new()))
}
