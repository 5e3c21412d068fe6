//! Cutting a layer's input into the rows that its weights are multiplied with.

use anyhow::{Result, ensure};
use rldb_onnx::facts::{Fact, Operands, Window};
use rldb_onnx::proto::Node;
use rldb_tensor::{DataType, strides};

use crate::layer::{Kind, Matrix, Product, is_set};

pub(crate) struct Rows {
    /// In one tensor, for each group.
    pub count: usize,
    depth: usize,
    groups: usize,
    layout: Layout,
}

enum Layout {
    /// A row's values are this far apart.
    Strided(usize),
    /// Rows are whole, and the groups take turns in runs of this many.
    Directions(usize),
    Windows {
        window: Window,
        shape: Vec<usize>,
    },
}

impl Rows {
    /// `shape` is that of the product's input.
    pub fn new(
        node: &Node,
        kind: Kind,
        product: &Product,
        matrix: &Matrix,
        shape: &[usize],
    ) -> Result<Rows> {
        let &Matrix { depth, groups, .. } = matrix;
        let from_end = |back: usize| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]);
        let length: usize = shape.iter().product();
        let mut count = length / depth / groups;
        let layout = match kind {
            Kind::Dense if is_set(node, "transA") => Layout::Strided(from_end(1)),
            Kind::LeftDense if shape.len() > 1 && !is_set(node, "transB") => {
                Layout::Strided(from_end(1))
            }
            Kind::Dense | Kind::LeftDense => Layout::Strided(1),
            Kind::Recurrent if is_set(node, "layout") => Layout::Directions(1),
            Kind::Recurrent => Layout::Directions(from_end(2)),
            Kind::Convolution => {
                let input = Fact::variable(DataType::F32, shape.to_vec())?;
                let weights = Fact::variable(DataType::F32, product.shape.clone())?;
                let window =
                    Window::of(&Operands::new(node, vec![Some(&input), Some(&weights)], 0))?;
                ensure!(shape[1] == product.shape[1] * groups, "its channels do not fit");
                count = shape[0] * window.output.iter().product::<usize>();
                Layout::Windows { window, shape: shape.to_vec() }
            }
        };
        Ok(Rows { count, depth, groups, layout })
    }

    pub fn read(&self, values: &[f32], group: usize, index: usize) -> Vec<f32> {
        let depth = self.depth;
        match &self.layout {
            Layout::Strided(1) => values[index * depth..][..depth].to_vec(),
            Layout::Strided(gap) => {
                let first = index / gap * gap * depth + index % gap;
                (0..depth).map(|input| values[first + input * gap]).collect()
            }
            Layout::Directions(run) => {
                let row = (index / run * self.groups + group) * run + index % run;
                values[row * depth..][..depth].to_vec()
            }
            Layout::Windows { window, shape } => {
                let (taps, image) = taps(window, shape, index);
                let (channels, plane) = (depth / taps.len(), shape[2..].iter().product::<usize>());
                let mut row = Vec::with_capacity(depth);
                for channel in group * channels..(group + 1) * channels {
                    let plane = &values[(image * shape[1] + channel) * plane..][..plane];
                    row.extend(taps.iter().map(|tap| tap.map_or(0.0, |at| plane[at])));
                }
                row
            }
        }
    }
}

/// Where in a plane a window's values are, unless they are padding, and which image it is in.
fn taps(window: &Window, shape: &[usize], index: usize) -> (Vec<Option<usize>>, usize) {
    let (steps, positions) = (strides(&shape[2..]), strides(&window.output));
    let mut taps = vec![Some(0)];
    for (axis, &length) in shape[2..].iter().enumerate() {
        let corner = index / positions[axis] % window.output[axis] * window.strides[axis];
        let mut longer = Vec::with_capacity(taps.len() * window.kernel[axis]);
        for tap in taps {
            for offset in 0..window.kernel[axis] {
                let padded = corner + offset * window.dilations[axis];
                let at = padded.checked_sub(window.pads_before[axis]).filter(|&at| at < length);
                longer.push(tap.zip(at).map(|(tap, at)| tap + at * steps[axis]));
            }
        }
        taps = longer;
    }
    (taps, index / window.output.iter().product::<usize>())
}
