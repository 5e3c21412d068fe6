//! `Resize`, one axis at a time. Where each output reads, and with what weights, is worked out at
//! load.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::{Operands, Resizing};
use rldb_tensor::DataType;

use super::{Lowering, input_name};
use crate::kernels::lines::{Tap, interpolate};
use crate::kernels::movement::look_up;
use crate::plan::{Plan, Value};

const CROP: &str = "tf_crop_and_resize";

/// One axis of the input and of the output.
#[derive(Clone, Copy)]
struct Axis {
    index: usize,
    from: usize,
    to: usize,
    scale: f64,
    /// The part of the input that is read, where the whole is from 0 to 1.
    region: (f64, f64),
}

#[derive(Clone, Copy)]
enum Filter {
    /// It has the function that rounds a coordinate.
    Nearest(fn(f64) -> f64),
    Linear,
    Cubic(f64),
}

impl Filter {
    /// The distance from which on the weight is zero.
    fn reach(self) -> f64 {
        if let Filter::Cubic(_) = self { 2.0 } else { 1.0 }
    }

    fn weight(self, distance: f64) -> f64 {
        let x = distance.abs();
        match self {
            _ if x >= self.reach() => 0.0,
            Filter::Cubic(a) if x < 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Filter::Cubic(a) => a * (((x - 5.0) * x + 8.0) * x - 4.0),
            _ => 1.0 - x,
        }
    }
}

struct Sampling<'a> {
    filter: Filter,
    coordinates: &'a str,
    is_antialiased: bool,
    excludes_outside: bool,
    /// The value of an output whose region lies outside the input.
    outside: f32,
}

impl<'a> Sampling<'a> {
    fn of(operands: &Operands<'a>) -> Result<Sampling<'a>> {
        let (node, is_old) = (operands.node, operands.opset < 11);
        let text = |name, old, new| node.string(name).unwrap_or(if is_old { old } else { new });
        let filter = match node.string("mode").unwrap_or("nearest") {
            "nearest" => {
                Filter::Nearest(match text("nearest_mode", "floor", "round_prefer_floor") {
                    "round_prefer_floor" => |x| (x - 0.5).ceil(),
                    "round_prefer_ceil" => |x| (x + 0.5).floor(),
                    "floor" => f64::floor,
                    "ceil" => f64::ceil,
                    other => bail!("nearest_mode={other} is not supported"),
                })
            }
            "linear" => Filter::Linear,
            "cubic" => Filter::Cubic(node.float("cubic_coeff_a").unwrap_or(-0.75).into()),
            other => bail!("mode={other} is not supported"),
        };
        Ok(Sampling {
            filter,
            coordinates: text("coordinate_transformation_mode", "asymmetric", "half_pixel"),
            is_antialiased: node.int("antialias").unwrap_or(0) != 0,
            excludes_outside: node.int("exclude_outside").unwrap_or(0) != 0,
            outside: node.float("extrapolation_value").unwrap_or(0.0),
        })
    }

    /// Where in the input an output lies.
    fn coordinate(&self, axis: Axis, at: usize) -> Result<f64> {
        let (at, from, to) = (at as f64, axis.from as f64, axis.to as f64);
        let (centred, (start, end)) = ((at + 0.5) / axis.scale - 0.5, axis.region);
        Ok(match self.coordinates {
            "pytorch_half_pixel" | "align_corners" if axis.to == 1 => 0.0,
            "half_pixel" | "pytorch_half_pixel" => centred,
            "half_pixel_symmetric" => centred + (from - to / axis.scale) / 2.0,
            "align_corners" => at * (from - 1.0) / (to - 1.0),
            "asymmetric" => at / axis.scale,
            CROP if axis.to == 1 => (start + end) / 2.0 * (from - 1.0),
            CROP => (start + at * (end - start) / (to - 1.0)) * (from - 1.0),
            other => bail!("coordinate_transformation_mode={other} is not supported"),
        })
    }

    fn resize(&self, plan: &mut Plan, value: &Value, axis: Axis) -> Result<Value> {
        // To antialias, the filter is stretched over all the inputs that an output stands for.
        let squeeze = if self.is_antialiased { axis.scale.min(1.0) } else { 1.0 };
        let (reach, last) = (self.filter.reach() / squeeze, axis.from as f64 - 1.0);
        plan.budget.tabulate((axis.to as f64 * (2.0 * reach + 1.0)) as usize)?;
        // Any number plus minus zero is that number, bit for bit.
        let (mut starts, mut taps) = (vec![-0.0; axis.to], Vec::new());
        for (to, start) in starts.iter_mut().enumerate() {
            let x = self.coordinate(axis, to)?;
            let tap = |at: f64, weight: f64| Tap {
                from: at.max(0.0).min(last) as u32,
                to: to as u32,
                weight: weight as f32,
            };
            if self.coordinates == CROP && !(0.0..=last).contains(&x) {
                *start = self.outside;
            } else if let Filter::Nearest(round) = self.filter {
                // A scale such as 0.6 is not exact, and must not move an output off a boundary.
                taps.push(tap(round(f64::from((x + 0.5) as f32) - 0.5), 1.0));
            } else {
                let (first, mut total) = (taps.len(), 0.0);
                for at in (x - reach).ceil() as i64..=(x + reach).floor() as i64 {
                    let (at, is_inside) = (at as f64, (0..axis.from as i64).contains(&at));
                    let weight = self.filter.weight((at - x) * squeeze);
                    if weight != 0.0 && (is_inside || !self.excludes_outside) {
                        taps.push(tap(at, weight));
                        total += weight;
                    }
                }
                taps[first..].iter_mut().for_each(|tap| tap.weight /= total as f32);
            }
        }
        if value.data_type() == DataType::F32 {
            return interpolate(plan, value, axis.index, starts, taps);
        }
        let sources = plan.list(&Vec::from_iter(taps.iter().map(|tap| i64::from(tap.from))))?;
        look_up(plan, value, axis.index, &sources)
    }
}

pub(super) fn resize<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, sampling) = (operands.node, Sampling::of(operands)?);
    let Resizing { axes: listed, scales, output } = Resizing::of(operands)?;
    // Between convolutions the channels stay last, which also makes each row a long one.
    lowering.layout = lowering.layout_of(input_name(node, 0)?);
    let is_nearest = matches!(sampling.filter, Filter::Nearest(_));
    let is_cropped = sampling.coordinates == CROP;
    let mut value = if is_nearest && !is_cropped {
        lowering.input(node, 0)?
    } else {
        lowering.floats(node, 0)?
    };
    ensure!(value.count() > 0, "its input is empty");
    let mut regions = vec![(0.0, 1.0); output.len()];
    if is_cropped {
        let bounds = operands.constant(1)?;
        ensure!(bounds.len() == 2 * listed.len(), "its roi needs two values for each axis");
        // ONNX scales the region and ONNX Runtime the whole axis.
        let has_sizes = operands.optional(3).is_some_and(|sizes| sizes.element_count() > 0);
        ensure!(has_sizes, "{CROP} with scales is not supported");
        let bounds = bounds.to_f64();
        for (at, &axis) in listed.iter().enumerate() {
            regions[axis] = (bounds[at], bounds[at + listed.len()]);
        }
    }
    // The last axis is the slowest to resize, so it has its turn when the tensor is smallest: the
    // axes that shrink go from first to last, and then those that grow go from last to first.
    let (shape, rank) = (value.shape().to_vec(), output.len());
    let order = lowering.layout.order(rank);
    for turn in 0..2 * rank {
        let index = if turn < rank { turn } else { 2 * rank - 1 - turn };
        let (from, declared) = (shape[index], order[index]);
        let (to, scale, region) = (output[declared], scales[declared], regions[declared]);
        if (to < from) != (turn < rank) || (scale == 1.0 && region == (0.0, 1.0)) {
            continue;
        }
        // Runtimes disagree on how these opsets round here.
        let is_vague = operands.opset < 11 && is_nearest && scale < 1.0;
        ensure!(!is_vague, "shrinking to the nearest value needs opset 11 or later");
        let axis = Axis { index, from, to, scale, region };
        value = sampling.resize(&mut lowering.plan, &value, axis)?;
    }
    lowering.define(node, 0, &value)
}
