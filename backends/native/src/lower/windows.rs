//! Convolutions, over any number of spatial axes. They hold their channels last.

use anyhow::{Result, ensure};
use rldb_onnx::facts::{Operands, Window};
use rldb_tensor::{strided_offsets, strides};

use super::fusion::Epilogue;
use super::layout::Layout;
use super::products::Multiplicand;
use super::weights::{Arrangement, Weights};
use super::{Lowering, input_name, to_f32};
use crate::kernels::dense::Rows;
use crate::kernels::gathering::{Members, Merge, gather_rows};
use crate::kernels::padding::pad;
use crate::kernels::scalar::apply;
use crate::plan::{Plan, element_count};

/// Refuses the values of `auto_pad` and `kernel_shape` that [`Window`] would silently ignore.
pub(super) fn checked(window: Window, operands: &Operands<'_>) -> Result<Window> {
    let node = operands.node;
    let auto_pad = node.string("auto_pad").unwrap_or("NOTSET");
    let is_known = matches!(auto_pad, "" | "NOTSET" | "VALID" | "SAME_UPPER" | "SAME_LOWER");
    ensure!(is_known, "auto_pad={auto_pad} is not supported");
    let kernel = window.kernel.iter().map(|&length| length as i64);
    let agrees = node.ints("kernel_shape").is_none_or(|stated| kernel.eq(stated.iter().copied()));
    ensure!(agrees, "its kernel_shape is not that of its weights");
    Ok(window)
}

/// Replaces the input by one that has the window's padding, and returns that one's shape.
fn pad_input(plan: &mut Plan, input: &mut Multiplicand, window: &Window) -> Result<Vec<usize>> {
    let pads = [&window.pads_before[..], &window.pads_after];
    let has_padding = pads.iter().any(|pads| pads.iter().any(|&pad| pad > 0));
    match input {
        Multiplicand::Floats { value, .. } if has_padding => {
            // A float whose bytes are all zero is zero.
            let zero = plan.scalar(0u8)?;
            let (padded, shape) = pad(plan, value, pads, &zero, 0)?;
            *value = padded;
            Ok(shape)
        }
        Multiplicand::Floats { value, .. } => Ok(value.shape().to_vec()),
        Multiplicand::Levels(input) => {
            if has_padding {
                input.levels = input.levels.padded(plan, pads, &input.zero)?;
            }
            Ok(input.levels.shape.clone())
        }
    }
}

/// The offsets met on a walk over `lengths` places that are `spacing` times `steps` apart.
fn walk(
    plan: &mut Plan,
    lengths: &[usize],
    spacing: &[usize],
    steps: &[usize],
) -> Result<Vec<usize>> {
    plan.budget.tabulate(element_count(lengths)?)?;
    let steps = Vec::from_iter(spacing.iter().zip(steps).map(|(n, step)| (n * step) as isize));
    Ok(strided_offsets(lengths, 0, &steps).collect())
}

pub(super) fn convolution<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, window) = (operands.node, checked(Window::of(operands)?, operands)?);
    let (shape, given) = (&operands.required(1)?.shape, &operands.required(0)?.shape);
    let (filters, channels) = (shape[0], shape[1]);
    let arrangement = Arrangement { depth: shape[1..].iter().product(), by_column: true };
    lowering.layout = Layout::channels_last(shape.len());
    let mut biases = vec![0.0; element_count(&[filters])?];
    let (weights, mut input);
    if node.op_type == "ConvInteger" {
        weights = Weights::integers(operands, arrangement)?;
        input = Multiplicand::Levels(lowering.integer_input(operands)?);
    } else {
        if let Some(stated) = operands.optional(2) {
            ensure!(stated.shape == [filters], "it needs one bias for each filter");
            biases = to_f32(operands.constant(2)?);
        }
        weights = lowering.graph.weights(input_name(node, 1)?, arrangement)?;
        input = lowering.multiplicand(node, 0, &weights)?;
    }
    let (plan, groups) = (&mut lowering.plan, given[1] / channels);
    let steps = strides(&pad_input(plan, &mut input, &window)?);
    let (places, spacing) =
        ([&given[..1], &window.output].concat(), [&[1], &window.strides[..]].concat());
    let starts = walk(plan, &places, &spacing, &steps)?;
    let taps = walk(plan, &window.kernel, &window.dilations, &steps[1..])?;
    // Neighbours along the last axis make one run, unless something lies between them.
    let are_joined = groups == 1 && window.dilations.last() == Some(&1);
    let joined = window.kernel.last().filter(|_| are_joined).map_or(1, |&length| length);
    let offsets = Vec::from_iter(taps.iter().copied().step_by(joined));
    let rows = Rows::new(&starts, &offsets, joined * channels, groups)?;
    let weights = weights.with_channels_last(taps.len());
    lowering.finish_product((&input, rows), &weights, Epilogue::plain(node, biases))
}

/// Each input position is multiplied by the whole kernel, and the parts that overlap are added.
pub(super) fn transposed_convolution<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
) -> Result<()> {
    let (node, window) = (operands.node, checked(Window::of_transposed(operands)?, operands)?);
    let (given, shape) = (&operands.required(0)?.shape, &lowering.graph.result(node)?.shape);
    let groups = node.int("group").unwrap_or(1) as usize;
    let tensor = lowering.graph.float_weights(input_name(node, 1)?)?;
    let weights = Weights::spreading(tensor, groups)?;
    lowering.layout = Layout::channels_last(shape.len());
    let value = lowering.floats(node, 0)?;
    let starts = walk(&mut lowering.plan, &[value.count() / given[1]], &[1], &given[1..])?;
    let rows = Rows::new(&starts, &[0], given[1] / groups, groups)?;
    let input = Multiplicand::Floats { value, is_sparse: false };
    let epilogue = Epilogue::plain(node, vec![0.0; weights.columns()]);
    let parts = lowering.multiply((&input, rows), &weights, &epilogue)?.numbers()?;

    let plan = &mut lowering.plan;
    let (taps, results) =
        (element_count(&window.kernel)?, element_count(shape)? / tensor.shape()[1]);
    plan.budget.tabulate(2 * starts.len() * groups * taps + results)?;
    // A pair has a row of the result in its upper 32 bits, and a part that lands on that row in its
    // lower ones, so that sorting brings each row's parts together.
    let mut pairs = Vec::new();
    for part in 0..starts.len() * groups * taps {
        let (mut tap, group, mut place) = (part % taps, part / taps % groups, part / taps / groups);
        let (mut to, mut step, mut is_inside) = (0, 1, true);
        for (axis, &length) in window.output.iter().enumerate().rev() {
            let (kernel, inputs) = (window.kernel[axis], given[2 + axis]);
            let at = place % inputs * window.strides[axis] + tap % kernel * window.dilations[axis];
            let at = at.checked_sub(window.pads_before[axis]).filter(|&at| at < length);
            (to, step, is_inside) =
                (to + at.unwrap_or(0) * step, step * length, is_inside && at.is_some());
            (tap, place) = (tap / kernel, place / inputs);
        }
        if is_inside {
            pairs.push((((place * step + to) * groups + group) as u64) << 32 | part as u64);
        }
    }
    pairs.sort_unstable();
    let (mut members, mut pairs) = (Members::default(), pairs.into_iter().peekable());
    for row in 0..results as u64 {
        while let Some(pair) = pairs.next_if(|pair| pair >> 32 == row) {
            members.add(pair as u32 as usize);
        }
        members.close_row(1.0);
    }
    let sums = gather_rows(plan, &parts, tensor.shape()[1], members, Merge::Sum)?;
    let mut result = sums.reshaped(&lowering.layout.shape(shape))?;
    if operands.optional(2).is_some() {
        let biases = lowering.floats(node, 2)?.reshaped(&shape[1..2])?;
        result = apply(&mut lowering.plan, "Add", &result, &biases)?;
    }
    lowering.define(node, 0, &result)
}
