//! How far a narrowed layer is from its source.

use anyhow::Result;
use rldb_tensor::{DataType, Tensor};

use crate::grid::Grid;
use crate::levels::Levels;
use crate::rounding::dot;
use crate::statistics::KeptRow;
use crate::{Calibrated, Mode, Precision, Ranges, floats};

/// Two ways to round a matrix are compared on about this many of its outputs.
const JUDGED_OUTPUTS: usize = 128;

/// Sums of squares.
#[derive(Default)]
struct Squares {
    errors: f64,
    exact: f64,
}

impl Squares {
    fn add(&mut self, error: f32, exact: f32) {
        self.errors += f64::from(error).powi(2);
        self.exact += f64::from(exact).powi(2);
    }

    fn relative(&self) -> Option<f64> {
        Some((self.errors / self.exact).sqrt()).filter(|error| error.is_finite())
    }
}

fn through_fp16(values: &[f32]) -> Result<Vec<f32>> {
    let narrow = Tensor::from_values(&[values.len()], values)?.cast(DataType::F16)?;
    Ok(floats(narrow.cast(DataType::F32)?.bytes()))
}

/// A row of inputs after it has been rounded to 8 bits. The `static` mode rounds to a `grid`, and
/// the `dynamic` mode, which has none, to the span of the row's own tensor.
fn through_int8(row: &KeptRow, grid: Option<&Grid>) -> Vec<f32> {
    let step = row.span / 255.0;
    let rounded = |(at, &value): (usize, &f32)| match grid {
        Some(grid) => grid.rounded(at, value),
        None if step > 0.0 => (value / step).round_ties_even() * step,
        None => value,
    };
    row.values.iter().enumerate().map(rounded).collect()
}

impl Levels {
    /// What one output's weights have become, for inputs that have not had the `grid`'s gains.
    fn weights(&self, output: usize, depth: usize, grid: Option<&Grid>) -> Vec<f32> {
        let (levels, scale) = (
            &self.rounded.levels[output * depth..][..depth],
            self.scales[output % self.scales.len()],
        );
        let mut weights: Vec<f32> = levels.iter().map(|&level| f32::from(level) * scale).collect();
        let gains = grid.map_or(&[][..], |grid| &grid.gains);
        weights.iter_mut().zip(gains).for_each(|(weight, gain)| *weight *= gain);
        weights
    }
}

impl Calibrated {
    /// How many times larger the error of a matrix's products is with `levels` than it would be at
    /// the `finest` scales. Both include what rounding the inputs adds. It is NaN without rows.
    pub(crate) fn error_growth(
        &self,
        index: usize,
        levels: &Levels,
        finest: &[f32],
        mode: Mode,
        ranges: Ranges,
    ) -> f64 {
        let matrix = &self.network.matrices[index];
        let (depth, width) = (matrix.depth, matrix.outputs() / matrix.groups);
        let (mut with_levels, mut with_finest) = (0.0, 0.0);
        for &layer in &self.network.users[index] {
            let grid = (mode == Mode::Static).then(|| self.grid(layer, ranges));
            let kept = &self.inputs[layer][0].kept;
            // How far rounding moves each input of each row.
            let mut strays = Vec::new();
            for row in kept {
                let rounded = through_int8(row, grid.as_ref());
                strays.extend(rounded.iter().zip(&row.values).map(|(a, b)| a - b));
            }
            for output in (0..matrix.outputs()).step_by(width.div_ceil(JUDGED_OUTPUTS)) {
                let (weights, scale) =
                    (&matrix.values[output * depth..][..depth], levels.scales[output]);
                let mut errors = levels.weights(output, depth, grid.as_ref());
                errors.iter_mut().zip(weights).for_each(|(error, exact)| *error -= exact);
                let rows = kept.iter().zip(strays.chunks(depth));
                for (row, strays) in rows.filter(|(row, _)| row.group == output / width) {
                    let of_input = f64::from(dot(weights, strays));
                    let of_weights = dot(&errors, &row.values) + levels.rounded.corrections[output];
                    // Rounding errors, compensated or not, are in proportion to the scale.
                    let at_finest = f64::from(of_weights * (finest[output] / scale));
                    with_levels += of_input.powi(2) + f64::from(of_weights).powi(2);
                    with_finest += of_input.powi(2) + at_finest.powi(2);
                }
            }
        }
        (with_levels / with_finest).sqrt()
    }

    /// The root mean square error of the weights of a layer that [`Self::narrow`] has given
    /// `precision`, and that of its products on some calibration rows, if those are real. Each is
    /// a share of the root mean square of the exact values.
    pub fn errors(
        &self,
        layer: usize,
        precision: Precision,
        mode: Mode,
        ranges: Ranges,
    ) -> Result<[Option<f64>; 2]> {
        let (mut of_weights, mut of_outputs) = (Squares::default(), Squares::default());
        for (product, inputs) in self.network.layers[layer].products.iter().zip(&self.inputs[layer])
        {
            let matrix = &self.network.matrices[product.matrix];
            let (depth, width) = (matrix.depth, matrix.outputs() / matrix.groups);
            let is_static = (precision, mode) == (Precision::Int8, Mode::Static);
            let grid = is_static.then(|| self.grid(layer, ranges));
            let mut rows = Vec::new();
            for row in inputs.kept.iter().filter(|_| self.is_real) {
                let input = match precision {
                    Precision::Fp16 => through_fp16(&row.values)?,
                    Precision::Int8 => through_int8(row, grid.as_ref()),
                    _ => row.values.clone(),
                };
                rows.push((row, input));
            }
            // Output by output, so that the weights are read once and never copied whole.
            for (output, exact) in matrix.values.chunks(depth).enumerate() {
                let (weights, correction) = if mode == Mode::Fp16 {
                    (through_fp16(exact)?, 0.0)
                } else {
                    let levels = self.levels(product.matrix)?;
                    (
                        levels.weights(output, depth, grid.as_ref()),
                        levels.rounded.corrections[output],
                    )
                };
                weights.iter().zip(exact).for_each(|(a, &b)| of_weights.add(a - b, b));
                for (row, input) in rows.iter().filter(|(row, _)| row.group == output / width) {
                    let exact = dot(exact, &row.values);
                    of_outputs.add(dot(&weights, input) + correction - exact, exact);
                }
            }
        }
        Ok([of_weights.relative(), of_outputs.relative()])
    }
}
