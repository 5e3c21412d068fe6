//! Reading a layer's weights, and packing them only once however many layers share them.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rldb_onnx::facts::Operands;
use rldb_tensor::{DataType, Tensor, strided_offsets, strides};

use super::quantized::constant_parameters;
use super::{Graph, held_type, to_f32};
use crate::kernels::dense::integer::PackedLevels;
use crate::kernels::dense::{Matrix, Packed, Rows};
use crate::kernels::levels::lowest_level;
use crate::plan::Plan;

/// How a tensor holds a matrix of `depth` inputs.
#[derive(Clone, Copy)]
pub(super) struct Arrangement {
    pub depth: usize,
    /// Each column's weights lie together. Otherwise each input's do.
    pub by_column: bool,
}

impl Arrangement {
    fn columns(self, count: usize) -> Result<usize> {
        let columns = count.checked_div(self.depth).filter(|&columns| columns > 0);
        columns.context("its weights are empty")
    }

    /// The scale of each column, unless scales change within one. `run` elements in a row share a
    /// scale, and then the next scale's turn comes.
    fn column_scales(self, columns: usize, scales: &[f32], run: usize) -> Option<Vec<f32>> {
        let (step, is_per_column) = match self.by_column {
            true => (self.depth, run.is_multiple_of(self.depth)),
            false => (1, run == 1 && scales.len() == columns),
        };
        let scale = |column: usize| scales[column * step / run % scales.len()];
        (is_per_column || scales.len() == 1).then(|| (0..columns).map(scale).collect())
    }
}

/// Where a matrix is in the graph. Nothing is copied until [`Weights::matrix`].
#[derive(Clone, PartialEq)]
pub(super) struct Weights<'a> {
    /// Floats, or levels.
    tensor: &'a Tensor,
    /// The zero points, and how many elements in a row share one before the next has its turn.
    zeros: (Vec<f32>, usize),
    /// One for each column.
    pub scales: Vec<f32>,
    /// A shape for the tensor, and the order of its axes that gives one column after another.
    order: (Vec<usize>, Vec<usize>),
}

impl<'a> Weights<'a> {
    fn new(tensor: &'a Tensor, arrangement: Arrangement) -> Result<Weights<'a>> {
        let (columns, depth) = (arrangement.columns(tensor.len())?, arrangement.depth);
        let order = match arrangement.by_column {
            true => (vec![columns, depth], vec![0, 1]),
            false => (vec![depth, columns], vec![1, 0]),
        };
        Ok(Weights { tensor, zeros: (Vec::new(), 1), scales: vec![1.0; columns], order })
    }

    /// The weights of a `MatMulInteger` or a `ConvInteger`.
    pub(super) fn integers(
        operands: &Operands<'a>,
        arrangement: Arrangement,
    ) -> Result<Weights<'a>> {
        let mut weights = Weights::new(operands.constant(1)?, arrangement)?;
        let zeros = operands.optional(3).map(|_| operands.constant(3)).transpose()?;
        let agrees = zeros.is_none_or(|zeros| zeros.data_type() == weights.tensor.data_type());
        ensure!(weights.is_8_bit() && agrees, "its weights are not 8-bit");
        let zeros = zeros.map_or(vec![0.0], to_f32);
        let fits = [1, weights.columns()].contains(&zeros.len());
        ensure!(fits, "it needs one zero point, or one an output");
        weights.zeros = (zeros, if arrangement.by_column { arrangement.depth } else { 1 });
        Ok(weights)
    }

    pub(super) fn is_8_bit(&self) -> bool {
        lowest_level(self.tensor.data_type()).is_some()
    }

    pub(super) fn columns(&self) -> usize {
        self.scales.len()
    }

    /// For a convolution, whose input has the channels of one position together.
    pub(super) fn with_channels_last(mut self, positions: usize) -> Weights<'a> {
        let (columns, count) = (self.columns(), self.tensor.len());
        self.order = (vec![columns, count / columns / positions, positions], vec![0, 2, 1]);
        self
    }

    /// For a transposed convolution: in each group, a column for each position and filter.
    pub(super) fn spreading(tensor: &'a Tensor, groups: usize) -> Result<Weights<'a>> {
        let (shape, depth) = (tensor.shape(), tensor.shape()[0] / groups);
        let mut weights = Weights::new(tensor, Arrangement { depth, by_column: true })?;
        let positions = shape[2..].iter().product();
        weights.order = (vec![groups, depth, shape[1], positions], vec![0, 3, 2, 1]);
        Ok(weights)
    }

    pub(super) fn matrix(&self) -> Result<Matrix> {
        let (mut values, (zeros, run), (shape, axes)) =
            (to_f32(self.tensor), &self.zeros, &self.order);
        for (levels, zero) in values.chunks_mut(*run).zip(zeros.iter().cycle()) {
            levels.iter_mut().for_each(|level| *level -= zero);
        }
        if !axes.is_sorted() {
            let steps = strides(shape);
            let steps = Vec::from_iter(axes.iter().map(|&axis| steps[axis] as isize));
            let shape = Vec::from_iter(axes.iter().map(|&axis| shape[axis]));
            values = strided_offsets(&shape, 0, &steps).map(|at| values[at]).collect();
        }
        Matrix::new(values, self.scales.clone())
    }
}

impl<'a> Graph<'a> {
    pub(super) fn float_weights(&'a self, name: &str) -> Result<&'a Tensor> {
        let tensor = self.constant(name).context("its weights must be constants")?;
        let declared = tensor.data_type();
        ensure!(held_type(declared) == DataType::F32, "it is not supported on {declared}");
        Ok(tensor)
    }

    /// Weights that were dequantized with one scale for each column stay levels.
    pub(super) fn weights(&'a self, name: &str, arrangement: Arrangement) -> Result<Weights<'a>> {
        let floats = Weights::new(self.float_weights(name)?, arrangement)?;
        // `rldb quantize` stores shared weights negated, for ONNX Runtime's sake.
        let negated = self.producer(name, "Neg").and_then(|node| node.input(0));
        let Some(node) = self.producer(negated.unwrap_or(name), "DequantizeLinear") else {
            return Ok(floats);
        };
        let operands = self.operands(node)?;
        let (scales, zeros, run) = constant_parameters(&operands)?;
        let Some(mut scales) = arrangement.column_scales(floats.columns(), &scales, run) else {
            return Ok(floats);
        };
        if negated.is_some() {
            scales.iter_mut().for_each(|scale| *scale = -*scale);
        }
        Ok(Weights { tensor: operands.constant(0)?, zeros: (zeros, run), scales, ..floats })
    }
}

/// What has been packed so far. Equal weights are found by their contents, since an exporter may
/// give each use a name of its own.
#[derive(Default)]
pub(super) struct PackedWeights<'a> {
    by_first_bytes: HashMap<&'a [u8], Vec<Entry<'a>>>,
}

struct Entry<'a> {
    weights: Weights<'a>,
    /// The [`Rows::form`] that they were packed for, and whether the input is sparse.
    form: ((bool, bool, usize, usize), bool),
    floats: Option<Packed>,
    levels: Option<PackedLevels>,
}

impl<'a> PackedWeights<'a> {
    fn entry(&mut self, weights: &Weights<'a>, rows: &Rows, is_sparse: bool) -> &mut Entry<'a> {
        let (bytes, form) = (weights.tensor.bytes(), (rows.form(), is_sparse));
        let alike = self.by_first_bytes.entry(&bytes[..bytes.len().min(64)]).or_default();
        let found = alike.iter().position(|entry| entry.form == form && entry.weights == *weights);
        let index = found.unwrap_or(alike.len());
        if found.is_none() {
            alike.push(Entry { weights: weights.clone(), form, floats: None, levels: None });
        }
        &mut alike[index]
    }

    pub(super) fn floats(
        &mut self,
        plan: &mut Plan,
        weights: &Weights<'a>,
        rows: &Rows,
        is_sparse: bool,
    ) -> Result<Packed> {
        Ok(match &mut self.entry(weights, rows, is_sparse).floats {
            Some(packed) => packed.clone(),
            none => none.insert(Packed::new(plan, &weights.matrix()?, rows, is_sparse)?).clone(),
        })
    }

    pub(super) fn levels(
        &mut self,
        plan: &mut Plan,
        weights: &Weights<'a>,
        rows: &Rows,
    ) -> Result<PackedLevels> {
        Ok(match &mut self.entry(weights, rows, false).levels {
            Some(packed) => packed.clone(),
            none => none.insert(PackedLevels::new(plan, &weights.matrix()?, rows)?).clone(),
        })
    }
}
