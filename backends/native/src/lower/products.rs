//! `Gemm` and `MatMul`, and the reading of weights that convolutions and recurrent layers share.

use anyhow::{Context, Result, ensure};
use rldb_onnx::facts::{Operands, broadcast_shape};
use rldb_onnx::proto::Node;
use rldb_tensor::DataType;

use super::fusion::Ending;
use super::quantized::{Levels, centred_input};
use super::{Graph, Lowering, held_type, input_name, to_f32};
use crate::kernels::activation::{Activation, activate};
use crate::kernels::dense::integer::{self, Outcome};
use crate::kernels::dense::{Layer, Matrix, Rows};
use crate::kernels::scalar::apply;
use crate::plan::{Plan, Value};

/// How a tensor holds a matrix of `depth` inputs.
#[derive(Clone, Copy)]
pub(super) struct Arrangement {
    pub depth: usize,
    /// Each column's weights lie together. Otherwise each input's do.
    pub by_column: bool,
}

impl Arrangement {
    fn columns(self, count: usize) -> Result<usize> {
        count
            .checked_div(self.depth)
            .filter(|&columns| columns > 0)
            .context("its weights are empty")
    }

    pub(super) fn matrix(self, values: Vec<f32>, scales: Vec<f32>) -> Result<Matrix> {
        let columns = self.columns(values.len())?;
        if self.by_column {
            return Matrix::new(values, scales);
        }
        let column = |column: usize| values[column..].iter().step_by(columns).copied();
        Matrix::new((0..columns).flat_map(column).collect(), scales)
    }

    /// The scale of each column, unless scales change within one.
    fn column_scales(self, levels: &Levels) -> Option<Vec<f32>> {
        let columns = self.columns(levels.centred.len()).ok()?;
        let (step, is_per_column) = match self.by_column {
            true => (self.depth, levels.run.is_multiple_of(self.depth)),
            false => (1, levels.run == 1 && levels.scales.len() == columns),
        };
        (is_per_column || levels.scales.len() == 1)
            .then(|| (0..columns).map(|column| levels.scale_at(column * step)).collect())
    }
}

pub(super) struct Weights {
    pub matrix: Matrix,
    /// The matrix holds 8-bit levels less their zero points.
    is_8_bit: bool,
}

impl<'a> Graph<'a> {
    pub(super) fn weights(&'a self, name: &str, arrangement: Arrangement) -> Result<Weights> {
        let tensor = self.constant(name).context("its weights must be constants")?;
        let declared = tensor.data_type();
        ensure!(held_type(declared) == DataType::F32, "it is not supported on {declared}");
        if let Some(node) = self.producer(name, "DequantizeLinear") {
            let levels = Levels::of(&self.operands(node)?)?;
            if let Some(scales) = arrangement.column_scales(&levels) {
                let is_8_bit = levels.is_8_bit;
                return Ok(Weights {
                    matrix: arrangement.matrix(levels.centred, scales)?,
                    is_8_bit,
                });
            }
        }
        let scales = vec![1.0; arrangement.columns(tensor.len())?];
        Ok(Weights { matrix: arrangement.matrix(to_f32(tensor), scales)?, is_8_bit: false })
    }
}

/// The variable side of a product, and the kind of sums that it takes.
pub(super) struct Multiplicand {
    pub value: Value,
    kind: Sums,
}

enum Sums {
    Float {
        is_sparse: bool,
    },
    /// The value holds levels less their zero point, which are worth `scale` each.
    Scaled {
        scale: f32,
    },
    Integer,
}

impl Multiplicand {
    /// Where both sides were dequantized from 8 bits, their levels are multiplied.
    pub(super) fn of<'a>(
        lowering: &mut Lowering<'a>,
        node: &'a Node,
        index: usize,
        weights: &Weights,
    ) -> Result<Multiplicand> {
        let name = input_name(node, index)?;
        if weights.is_8_bit
            && let Some((value, scale)) = lowering.levels_behind(name)?
        {
            return Ok(Multiplicand { value, kind: Sums::Scaled { scale } });
        }
        let kind = Sums::Float { is_sparse: lowering.graph.is_rectified(name) };
        Ok(Multiplicand { value: lowering.floats(node, index)?, kind })
    }

    /// Both sides of `MatMulInteger` or `ConvInteger`.
    pub(super) fn integers<'a>(
        lowering: &mut Lowering<'a>,
        operands: &Operands<'a>,
        arrangement: Arrangement,
    ) -> Result<(Multiplicand, Matrix)> {
        let levels = operands.constant(1)?;
        let columns = arrangement.columns(levels.len())?;
        let zeros = operands.optional(3).map(|_| operands.constant(3)).transpose()?;
        let agrees = zeros.is_none_or(|zeros| zeros.data_type() == levels.data_type());
        ensure!(levels.data_type().size_bytes() == 1 && agrees, "its weights are not 8-bit");
        let zeros = zeros.map_or(vec![0.0], to_f32);
        ensure!([1, columns].contains(&zeros.len()), "it needs one zero point, or one an output");
        let run = if arrangement.by_column { arrangement.depth } else { 1 };
        let mut centred = to_f32(levels);
        for (levels, zero) in centred.chunks_mut(run).zip(zeros.iter().cycle()) {
            levels.iter_mut().for_each(|level| *level -= zero);
        }
        let value = centred_input(lowering, operands)?;
        Ok((
            Multiplicand { value, kind: Sums::Integer },
            arrangement.matrix(centred, vec![1.0; columns])?,
        ))
    }

    pub(super) fn multiply(
        &self,
        plan: &mut Plan,
        rows: Rows,
        mut matrix: Matrix,
        biases: &[f32],
        activation: Activation,
    ) -> Result<Value> {
        match self.kind {
            Sums::Float { is_sparse } => Layer::new(plan, &matrix, biases, rows, is_sparse)?.apply(
                plan,
                &self.value,
                activation,
            ),
            Sums::Scaled { scale } => {
                matrix.scales.iter_mut().for_each(|own| *own *= scale);
                integer::multiply(
                    plan,
                    &self.value,
                    rows,
                    &matrix,
                    Outcome::Floats { biases, activation },
                )
            }
            Sums::Integer => integer::multiply(plan, &self.value, rows, &matrix, Outcome::Sums),
        }
    }

    fn rows(&self, depth: usize) -> Result<Rows> {
        Rows::contiguous(self.value.count() / depth, depth)
    }
}

pub(super) fn gemm<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let is_transposed = |flag| node.int(flag).unwrap_or(0) != 0;
    let (alpha, beta) = (node.float("alpha").unwrap_or(1.0), node.float("beta").unwrap_or(1.0));
    let shape = lowering.graph.result(node)?.shape.clone();
    let (count, columns) = (shape[0], shape[1]);
    let depth = operands.required(1)?.shape[usize::from(is_transposed("transB"))];
    let arrangement = Arrangement { depth, by_column: is_transposed("transB") };
    let mut weights = lowering.graph.weights(input_name(node, 1)?, arrangement)?;
    weights.matrix.scales.iter_mut().for_each(|scale| *scale *= alpha);
    let input = Multiplicand::of(lowering, node, 0, &weights)?;
    let rows = match is_transposed("transA") {
        true => {
            lowering.plan.budget.tabulate(count + depth)?;
            Rows::new((0..count).collect(), (0..depth).map(|tap| tap * count).collect())?
        }
        false => input.rows(depth)?,
    };

    let addend = operands.optional(2).filter(|_| beta != 0.0);
    let mut biases = vec![0.0; columns];
    if let Some(addend) = addend {
        let fits = broadcast_shape(&addend.shape, &shape)? == shape;
        ensure!(fits, "its bias {:?} does not fit {shape:?}", addend.shape);
        let is_same_in_each_row = addend.shape.len() < 2 || addend.shape[0] == 1;
        let Some(constant) = addend.constant.as_deref().filter(|_| is_same_in_each_row) else {
            let (addend, plan) = (lowering.floats(node, 2)?, &mut lowering.plan);
            let sums = input.multiply(plan, rows, weights.matrix, &biases, Activation::Identity)?;
            let addend = activate(plan, &addend, Activation::Rescale { zero: 0.0, scale: beta })?;
            let result = apply(plan, "Add", &sums, &addend)?;
            return lowering.define(node, 0, &result);
        };
        biases = to_f32(constant).iter().map(|bias| bias * beta).cycle().take(columns).collect();
    }
    finish(lowering, &input, rows, weights.matrix, Ending::plain(node, biases))
}

fn finish<'a>(
    lowering: &mut Lowering<'a>,
    input: &Multiplicand,
    rows: Rows,
    matrix: Matrix,
    ending: Ending<'a>,
) -> Result<()> {
    let Ending { biases, activation, last } = ending.with_bias(lowering).with_activation(lowering);
    let result = input.multiply(&mut lowering.plan, rows, matrix, &biases, activation)?;
    lowering.define(last, 0, &result)
}

/// The right-hand side of a `MatMul`.
fn right_hand_matrix(operands: &Operands<'_>) -> Result<Arrangement> {
    let shape = &operands.required(1)?.shape;
    let (stack, matrix) = shape.split_at(shape.len().saturating_sub(2));
    ensure!(stack.iter().all(|&length| length == 1), "a stack of weights is not supported");
    Ok(Arrangement { depth: matrix[0], by_column: false })
}

pub(super) fn matmul<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, left, right) = (operands.node, operands.required(0)?, operands.required(1)?);
    let is_matrix_times_vectors = left.constant.is_some()
        && left.shape.len() == 2
        && (right.shape.len() == 1 || right.shape.last() == Some(&1));
    let (variable, arrangement) = match is_matrix_times_vectors {
        true => (1, Arrangement { depth: left.shape[1], by_column: true }),
        false => (0, right_hand_matrix(operands)?),
    };
    let weights = lowering.graph.weights(input_name(node, 1 - variable)?, arrangement)?;
    let input = Multiplicand::of(lowering, node, variable, &weights)?;
    let ending = Ending::plain(node, vec![0.0; weights.matrix.columns()]);
    finish(lowering, &input, input.rows(arrangement.depth)?, weights.matrix, ending)
}

pub(super) fn matmul_integer<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
) -> Result<()> {
    let arrangement = right_hand_matrix(operands)?;
    let (input, matrix) = Multiplicand::integers(lowering, operands, arrangement)?;
    let rows = input.rows(arrangement.depth)?;
    let sums = input.multiply(&mut lowering.plan, rows, matrix, &[], Activation::Identity)?;
    lowering.define(operands.node, 0, &sums)
}
