//! Products of rows of inputs with constant weights: dense layers and convolutions.

mod dot;
pub mod integer;
mod row;
mod sparse;
mod tile;
mod weights;

use anyhow::{Result, bail, ensure};
use half::f16;
use rldb_tensor::DataType;
pub use weights::Matrix;
use weights::{Packed, Weight};

use super::activation::Activation;
use crate::plan::{MAX_ELEMENTS, Plan, Ports, ReadHandle, Value, WriteHandle, element_count};

/// With fewer rows than this, reading the weights once for each is no slower than a tile.
const MIN_TILED_ROWS: usize = 3;

/// Listing the inputs that are not zero pays from about this many weights and columns on.
const MIN_SKIPPING: (usize, usize) = (8192, 48);

/// Where a product finds its inputs: value `k` of row `r` is at `starts[r] + taps[k]`. So a
/// convolution reads its windows in place.
#[derive(Clone)]
pub struct Rows {
    starts: Vec<u32>,
    taps: Vec<u32>,
    /// Every sum of a start and a tap is below this.
    extent: usize,
    /// The rows lie end to end.
    is_contiguous: bool,
}

impl Rows {
    pub fn new(starts: Vec<usize>, taps: Vec<usize>) -> Result<Rows> {
        let (Some(last_start), Some(last_tap)) = (starts.iter().max(), taps.iter().max()) else {
            bail!("its input is empty");
        };
        let extent = last_start.saturating_add(*last_tap).saturating_add(1);
        ensure!(extent <= MAX_ELEMENTS, "it reads past the end of its input");
        let is_contiguous = taps.iter().copied().eq(0..taps.len())
            && starts.iter().copied().eq((0..extent).step_by(taps.len()));
        let narrow = |offsets: Vec<usize>| offsets.into_iter().map(|at| at as u32).collect();
        Ok(Rows { starts: narrow(starts), taps: narrow(taps), extent, is_contiguous })
    }

    pub fn contiguous(count: usize, depth: usize) -> Result<Rows> {
        let extent = element_count(&[count, depth])?;
        ensure!(extent > 0, "its input is empty");
        let starts = (0..extent as u32).step_by(depth).collect();
        Ok(Rows { starts, taps: (0..depth as u32).collect(), extent, is_contiguous: true })
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// The part of `input` that the rows cover, if they suit weights of this depth.
    fn within(&self, plan: &mut Plan, input: &Value, depth: usize) -> Result<Value> {
        let given = self.taps.len();
        ensure!(given == depth, "it takes {depth} values a row, but is given {given}");
        plan.budget.hold((self.starts.len() + self.taps.len()) * size_of::<u32>())?;
        input.view(0, &[self.extent])
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    /// One dot product for each of a few columns, which would leave most of a vector idle.
    Dot,
    /// One row at a time, across wide panels of columns.
    Row,
    /// One row at a time, skipping its zeros.
    Sparse,
    /// Several rows at a time, across narrow panels.
    Tile,
}

/// Weights and biases, packed for the kernel that suits their rows.
pub struct Layer {
    packed: Packed,
    form: Form,
    rows: Rows,
}

/// What every float kernel reads and writes.
struct Product<W> {
    input: ReadHandle<f32>,
    weights: ReadHandle<W>,
    biases: ReadHandle<f32>,
    /// Empty unless the weights are narrow.
    scales: ReadHandle<f32>,
    output: WriteHandle<f32>,
    depth: usize,
    columns: usize,
    activation: Activation,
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
        let (geometry, columns, depth) = (plan.isa.geometry(), matrix.columns(), matrix.depth());
        ensure!(biases.len() == columns, "it needs one bias for each output");
        let is_thin = columns * 4 <= geometry.lanes * 3 && depth >= 32;
        // Zero times infinity is NaN, so a zero input may be skipped only past finite weights.
        let skipping_pays = || {
            let (min_weights, min_columns) = MIN_SKIPPING;
            columns * depth >= min_weights
                && columns >= min_columns
                && depth <= sparse::MAX_DEPTH
                && matrix.is_finite()
        };
        let form = if !rows.is_contiguous {
            Form::Tile
        } else if is_thin {
            Form::Dot
        } else if rows.count() >= MIN_TILED_ROWS {
            Form::Tile
        } else if is_sparse && skipping_pays() {
            Form::Sparse
        } else {
            Form::Row
        };
        let mut in_panels =
            |panels: &[(usize, usize)]| Packed::in_panels(plan, matrix, biases, panels);
        let up_to = |widest| Vec::from_iter(weights::panels(columns, geometry.lanes, widest));
        let packed = match form {
            Form::Row => in_panels(&up_to(row::PANEL_VECTORS)),
            Form::Tile => in_panels(&up_to(geometry.tile_vectors)),
            Form::Sparse => {
                let vectors = columns.div_ceil(geometry.lanes);
                in_panels(&[(0, vectors.next_multiple_of(sparse::BLOCK_VECTORS))])
            }
            Form::Dot => Packed::in_columns(plan, matrix, biases),
        }?;
        Ok(Layer { packed, form, rows })
    }

    /// The result has one row for each input row.
    pub fn apply(&self, plan: &mut Plan, input: &Value, activation: Activation) -> Result<Value> {
        let input = self.rows.within(plan, input, self.packed.depth)?;
        let mut ports = plan.ports();
        match self.packed.weights.data_type() {
            _ if self.form == Form::Dot => {
                let (result, product) = self.product(&mut ports, &input, activation)?;
                ports.finish_kernel(dot::ByColumn(product)).map(|()| result)
            }
            DataType::I8 => self.by_panels::<i8>(ports, &input, activation),
            DataType::F16 => self.by_panels::<f16>(ports, &input, activation),
            _ => self.by_panels::<f32>(ports, &input, activation),
        }
    }

    fn by_panels<W: Weight>(
        &self,
        mut ports: Ports<'_>,
        input: &Value,
        activation: Activation,
    ) -> Result<Value> {
        let (result, product) = self.product::<W>(&mut ports, input, activation)?;
        match self.form {
            Form::Tile => ports.finish_kernel(tile::ByTile { product, rows: self.rows.clone() })?,
            Form::Sparse => {
                let width = self.packed.weights.count() / self.packed.depth;
                let kernel = sparse::Skipping::new(&mut ports, product, width)?;
                ports.finish_kernel(kernel)?;
            }
            _ => ports.finish_kernel(row::ByRow(product))?,
        }
        Ok(result)
    }

    fn product<W: Weight>(
        &self,
        ports: &mut Ports<'_>,
        input: &Value,
        activation: Activation,
    ) -> Result<(Value, Product<W>)> {
        let Packed { ref weights, ref biases, ref scales, depth, columns } = self.packed;
        let (input, weights) = (ports.read(input)?, ports.read(weights)?);
        let (biases, scales) = (ports.read(biases)?, ports.read(scales)?);
        let (result, output) = ports.write(&[self.rows.count(), columns])?;
        Ok((result, Product { input, weights, biases, scales, output, depth, columns, activation }))
    }
}
