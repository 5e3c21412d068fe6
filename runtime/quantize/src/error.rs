//! How far a narrowed layer is from its source.

use anyhow::Result;
use rldb_tensor::{DataType, Tensor};

use crate::rounding::{TOP_LEVEL, dot};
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
                (weights, levels.rounded.corrections.clone())
            };
            weights.iter().zip(&matrix.values).for_each(|(a, &b)| of_weights.add(a - b, b));
            let static_step = self.input_scale(layer, ranges);
            for row in &inputs.kept {
                let on_grid = |step: f32, top: f32| {
                    let level =
                        |value: &f32| (value / step).round_ties_even().clamp(-top - 1.0, top);
                    row.values.iter().map(|value| level(value) * step).collect()
                };
                let input: Vec<f32> = match (precision, mode) {
                    (Precision::Fp16, _) => through_fp16(&row.values)?,
                    (Precision::Int8, Mode::Static) => on_grid(static_step, TOP_LEVEL),
                    (Precision::Int8, _) if row.span > 0.0 => on_grid(row.span / 255.0, 255.0),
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
