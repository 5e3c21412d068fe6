//! Convolutions and pools, over any number of spatial axes.

use anyhow::{Result, ensure};
use rldb_onnx::facts::{Operands, Window};
use rldb_tensor::{strided_offsets, strides};

use super::fusion::Ending;
use super::operators::require;
use super::products::{Arrangement, Multiplicand};
use super::{Lowering, input_name, to_f32};
use crate::kernels::dense::Rows;
use crate::kernels::movement::pick;
use crate::kernels::rows::{Reduction, reduce};
use crate::plan::{Plan, Value, element_count};

fn window(operands: &Operands<'_>) -> Result<Window> {
    let node = operands.node;
    let window = Window::of(operands)?;
    let auto_pad = node.string("auto_pad").unwrap_or("NOTSET");
    let is_known = matches!(auto_pad, "" | "NOTSET" | "VALID" | "SAME_UPPER" | "SAME_LOWER");
    ensure!(is_known, "auto_pad={auto_pad} is not supported");
    let kernel = window.kernel.iter().map(|&length| length as i64);
    let agrees = node.ints("kernel_shape").is_none_or(|stated| kernel.eq(stated.iter().copied()));
    ensure!(agrees, "its kernel_shape is not that of its weights");
    Ok(window)
}

fn has_padding(window: &Window) -> bool {
    window.pads_before.iter().chain(&window.pads_after).any(|&pad| pad > 0)
}

fn padded(plan: &mut Plan, input: &Value, window: &Window, fill: f32) -> Result<Value> {
    if !has_padding(window) {
        return Ok(input.clone());
    }
    let mut shape = input.shape().to_vec();
    for (axis, length) in shape[2..].iter_mut().enumerate() {
        *length += window.pads_before[axis] + window.pads_after[axis];
    }
    let mut indices = vec![input.count(); plan.budget.tabulate(element_count(&shape)?)?];
    let strides = strides(&shape);
    let corner =
        window.pads_before.iter().zip(&strides[2..]).map(|(pad, stride)| pad * stride).sum();
    for (index, at) in offsets(input.shape(), corner, &strides).enumerate() {
        indices[at] = index;
    }
    let sources = [input.clone(), plan.scalar(fill)?];
    pick(plan, &sources, &shape, indices)
}

fn offsets(shape: &[usize], first: usize, steps: &[usize]) -> impl Iterator<Item = usize> + use<> {
    let steps: Vec<isize> = steps.iter().map(|&step| step as isize).collect();
    strided_offsets(shape, first, &steps)
}

/// The offsets met on a walk over `count` planes or images, which lie `gap` apart, and in each
/// over `lengths` positions that are `spacing` apart.
fn walk(
    plan: &mut Plan,
    input: &Value,
    (count, gap): (usize, usize),
    lengths: &[usize],
    spacing: &[usize],
) -> Result<Vec<usize>> {
    let shape = [&[count], lengths].concat();
    plan.budget.tabulate(element_count(&shape)?)?;
    let steps = strides(&input.shape()[2..]).into_iter().zip(spacing).map(|(stride, n)| stride * n);
    Ok(offsets(&shape, 0, &std::iter::once(gap).chain(steps).collect::<Vec<_>>()).collect())
}

pub(super) fn convolution<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let window = window(operands)?;
    let (shape, result_shape) = (&operands.required(1)?.shape, &lowering.graph.result(node)?.shape);
    let (filters, channels) = (shape[0], shape[1]);
    let arrangement = Arrangement { depth: shape[1..].iter().product(), by_column: true };
    let mut ending = Ending::plain(node, vec![0.0; element_count(&[filters])?]);
    let (mut input, matrix) = if node.op_type == "ConvInteger" {
        Multiplicand::integers(lowering, operands, arrangement)?
    } else {
        if let Some(biases) = operands.optional(2) {
            ensure!(biases.shape == [filters], "it needs one bias for each filter");
            ending.biases = to_f32(operands.constant(2)?);
        }
        ending = ending.with_activation(lowering);
        let weights = lowering.graph.weights(input_name(node, 1)?, arrangement)?;
        (Multiplicand::of(lowering, node, 0, &weights)?, weights.matrix)
    };

    let plan = &mut lowering.plan;
    input.value = padded(plan, &input.value, &window, 0.0)?;
    let images = result_shape[0];
    let steps = strides(input.value.shape());
    let starts = walk(plan, &input.value, (images, steps[0]), &window.output, &window.strides)?;
    let taps = walk(plan, &input.value, (channels, steps[1]), &window.kernel, &window.dilations)?;
    let groups = input.value.shape()[1] / channels;
    let width = filters / groups;
    let group = |group: usize| {
        let starts = starts.iter().map(|start| start + group * channels * steps[1]).collect();
        let rows = Rows::new(starts, taps.clone())?;
        let own = group * width..(group + 1) * width;
        input.multiply(plan, rows, matrix.part(own.clone()), &ending.biases[own], ending.activation)
    };
    let products: Vec<Value> = (0..groups).map(group).collect::<Result<_>>()?;

    // Each product has a row for each position; ONNX wants a plane for each filter.
    let positions: usize = window.output.iter().product();
    let steps = [positions * width, images * positions * width, 1, width];
    let order = offsets(&[images, groups, width, positions], 0, &steps);
    let result = pick(plan, &products, result_shape, order)?;
    lowering.define(ending.last, 0, &result)
}

pub(super) fn pool<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let window = window(operands)?;
    require(node, "ceil_mode", 0)?;
    ensure!(node.inputs.len() == 1, "it takes one input");
    let (reduction, fill) = match node.op_type.as_str() {
        "MaxPool" => (Reduction::Max, f32::NEG_INFINITY),
        _ => {
            let counts_all = !has_padding(&window) || node.int("count_include_pad") == Some(1);
            ensure!(counts_all, "padding with count_include_pad=0 is not supported");
            (Reduction::Mean, 0.0)
        }
    };
    let input = lowering.floats(node, 0)?;
    let plan = &mut lowering.plan;
    let input = padded(plan, &input, &window, fill)?;
    let planes = (input.shape()[0] * input.shape()[1], strides(input.shape())[1]);
    let starts = walk(plan, &input, planes, &window.output, &window.strides)?;
    let taps = walk(plan, &input, (1, 0), &window.kernel, &window.dilations)?;
    let indices = starts.iter().flat_map(|start| taps.iter().map(move |tap| start + tap));
    let windows = pick(plan, &[input], &[starts.len(), taps.len()], indices)?;
    let result = reduce(plan, &windows, reduction)?;
    lowering.define(node, 0, &result)
}
