//! Products of matrices: dense layers, convolutions, and products of two computed tensors.
//!
//! A row of `depth` inputs is multiplied by each column of weights. The weights are packed in
//! panels, which are as many columns wide as a kernel keeps sums for. A tile is the results of a
//! few rows and one panel, and a patch is the tiles that a thread works out together.

mod computed;
mod dot;
pub mod integer;
mod operand;
mod pass;
mod row;
mod sparse;
mod tile;
mod tiled;
mod tiling;
mod weights;

use anyhow::{Result, ensure};
pub use computed::{multiply_stacks, pack_stack};
use half::f16;
pub use operand::Rows;
use rldb_tensor::DataType;
pub use tile::{Block, Panels, Slices, Tiler};
use weights::{Form, Weight};
pub use weights::{Matrix, Packed};

use super::activation::Activation;
use crate::plan::{Plan, Ports, ReadHandle, Split, Value, WriteHandle};

/// Packed weights, with their biases and the rows that they multiply.
pub struct Layer {
    packed: Packed,
    biases: Value,
    rows: Rows,
}

/// What the kernels for one row at a time read and write.
struct Product<W> {
    input: ReadHandle<f32>,
    weights: ReadHandle<W>,
    biases: ReadHandle<f32>,
    /// Empty unless the weights are narrow.
    scales: ReadHandle<f32>,
    output: WriteHandle<f32>,
    count: usize,
    depth: usize,
    columns: usize,
    activation: Activation,
    split: Split,
}

impl Layer {
    /// `is_sparse` says that many inputs will be zero.
    pub fn new(
        plan: &mut Plan,
        matrix: &Matrix,
        biases: &[f32],
        rows: Rows,
        is_sparse: bool,
    ) -> Result<Layer> {
        let packed = Packed::new(plan, matrix, &rows, is_sparse)?;
        Layer::sharing(plan, packed, biases, rows)
    }

    /// `packed` was made for rows of the same [`Rows::form`].
    pub fn sharing(plan: &mut Plan, packed: Packed, biases: &[f32], rows: Rows) -> Result<Layer> {
        ensure!(biases.len() == packed.columns * rows.groups, "it needs one bias for each output");
        let lanes = plan.isa.geometry().lanes;
        let biases = weights::padded(plan, biases, packed.columns, lanes)?;
        Ok(Layer { packed, biases, rows })
    }

    /// The result has one row for each input row.
    pub fn apply(&self, plan: &mut Plan, input: &Value, activation: Activation) -> Result<Value> {
        self.rows.fit(plan, self.packed.depth)?;
        let input = input.view(0, &[self.rows.extent])?;
        match (self.packed.form, self.packed.weights.data_type()) {
            (Form::Tile, _) => tiled::layer(plan, self, &input, activation),
            (Form::Dot, _) => {
                let mut ports = plan.ports();
                let (result, product) = self.product(&mut ports, &input, activation, 0)?;
                ports.finish_kernel(dot::ByColumn(product)).map(|()| result)
            }
            (_, DataType::I8) => self.by_rows::<i8>(plan.ports(), &input, activation),
            (_, DataType::F16) => self.by_rows::<f16>(plan.ports(), &input, activation),
            _ => self.by_rows::<f32>(plan.ports(), &input, activation),
        }
    }

    fn by_rows<W: Weight>(
        &self,
        mut ports: Ports<'_>,
        input: &Value,
        activation: Activation,
    ) -> Result<Value> {
        // Reading the weights sets the pace, at about five of them a cycle.
        let weights = self.packed.weights.count();
        let cycles = weights * self.rows.count() / 5;
        let (result, product) = self.product::<W>(&mut ports, input, activation, cycles)?;
        if self.packed.form == Form::Sparse {
            let kernel = sparse::Skipping::new(&mut ports, product, weights / self.packed.depth)?;
            ports.finish_kernel(kernel)?;
        } else {
            ports.finish_kernel(row::ByRow(product))?;
        }
        Ok(result)
    }

    fn product<W: Weight>(
        &self,
        ports: &mut Ports<'_>,
        input: &Value,
        activation: Activation,
        cycles: usize,
    ) -> Result<(Value, Product<W>)> {
        let Packed { ref weights, ref scales, depth, columns, .. } = self.packed;
        let (input, weights) = (ports.read(input)?, ports.read(weights)?);
        let (biases, scales) = (ports.read(&self.biases)?, ports.read(scales)?);
        let (count, split) = (self.rows.count(), ports.split(cycles));
        let (result, output) = ports.write(&[count, columns])?;
        let product = Product {
            input,
            weights,
            biases,
            scales,
            output,
            count,
            depth,
            columns,
            activation,
            split,
        };
        Ok((result, product))
    }
}
