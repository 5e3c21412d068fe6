//! How far a narrowed layer is from its source.

use anyhow::Result;
use rldb_tensor::{DataType, Tensor};

use crate::rounding::dot;
use crate::{Calibrated, Mode, Precision, Ranges, floats};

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

impl Calibrated {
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
            let (weights, corrections) = if mode == Mode::Fp16 {
                (through_fp16(&matrix.values)?, vec![0.0; matrix.outputs()])
            } else {
                let levels = self.levels(product.matrix)?;
                let mut weights = Vec::with_capacity(matrix.values.len());
                for (row, scale) in
                    levels.rounded.levels.chunks(depth).zip(levels.scales.iter().cycle())
                {
                    weights.extend(row.iter().map(|&level| f32::from(level) * scale));
                }
                if let Some(grid) = &grid {
                    weights.iter_mut().enumerate().for_each(|(at, it)| *it *= grid.gain(at));
                }
                (weights, levels.rounded.corrections.clone())
            };
            weights.iter().zip(&matrix.values).for_each(|(a, &b)| of_weights.add(a - b, b));
            for row in &inputs.kept {
                let (values, step) = (row.values.iter().enumerate(), row.span / 255.0);
                let input: Vec<f32> = match (precision, &grid) {
                    (Precision::Fp16, _) => through_fp16(&row.values)?,
                    (_, Some(grid)) => values.map(|(at, &it)| grid.rounded(at, it)).collect(),
                    (Precision::Int8, _) if row.span > 0.0 => {
                        values.map(|(_, it)| (it / step).round_ties_even() * step).collect()
                    }
                    _ => row.values.clone(),
                };
                for output in row.group * width..(row.group + 1) * width {
                    let exact = dot(&matrix.values[output * depth..][..depth], &row.values);
                    let narrow = dot(&weights[output * depth..][..depth], &input);
                    of_outputs.add(narrow + corrections[output] - exact, exact);
                }
            }
        }
        Ok([of_weights.relative(), of_outputs.relative()])
    }
}
