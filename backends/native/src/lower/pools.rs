//! `MaxPool` and `AveragePool`, over any number of spatial axes. They hold their channels last.

use anyhow::{Context, Result, ensure};
use rldb_onnx::facts::{Operands, Window};
use rldb_onnx::proto::Node;

use super::layout::Layout;
use super::operators::require;
use super::{Lowering, windows};
use crate::kernels::gathering::{Members, Merge, gather_rows};
use crate::plan::element_count;

/// Every choice of one entry from each list, as an index into a tensor of these lengths.
fn for_each_place(
    choices: &[&[usize]],
    lengths: &[usize],
    first: usize,
    visit: &mut dyn FnMut(usize),
) {
    match choices.split_first() {
        None => visit(first),
        Some((own, rest)) => {
            own.iter()
                .for_each(|at| for_each_place(rest, &lengths[1..], first * lengths[0] + at, visit));
        }
    }
}

/// With `ceil_mode`, a dilated window may reach past the padding. ONNX's own tests count that part
/// in an average and ONNX Runtime does not, so neither answer is safe.
fn refuse_ambiguous_average(node: &Node) -> Result<()> {
    let is_dilated = node.ints("dilations").is_some_and(|all| all.iter().any(|&gap| gap > 1));
    if is_dilated && node.int("ceil_mode") == Some(1) {
        require(node, "count_include_pad", 0).context("with dilations and ceil_mode")?;
    }
    Ok(())
}

pub(super) fn pool<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    refuse_ambiguous_average(operands.node)?;
    let (node, window) = (operands.node, windows::checked(Window::of(operands)?, operands)?);
    ensure!(node.inputs.len() == 1, "it takes one input");
    let shape = &operands.required(0)?.shape;
    let (lengths, counts_padding) = (&shape[2..], node.int("count_include_pad") == Some(1));
    let merge = if node.op_type == "MaxPool" { Merge::Max } else { Merge::Sum };
    let (places, taps) = (element_count(&window.output)?, element_count(&window.kernel)?);
    lowering.plan.budget.tabulate(element_count(&[shape[0], places, taps])?)?;
    let mut members = Members::default();
    let mut inside = vec![Vec::new(); lengths.len()];
    for index in 0..shape[0] * places {
        let (mut place, mut padded_count) = (index, 1);
        for (axis, inside) in inside.iter_mut().enumerate().rev() {
            let (before, length) = (window.pads_before[axis], lengths[axis]);
            let first = place % window.output[axis] * window.strides[axis];
            let all = (0..window.kernel[axis]).map(|tap| first + tap * window.dilations[axis]);
            // With `ceil_mode` a window may reach past the padding too, and that part never counts.
            let end = before + length + window.pads_after[axis];
            padded_count *= all.clone().filter(|&at| at < end).count();
            inside.clear();
            inside.extend(all.filter_map(|at| at.checked_sub(before).filter(|&at| at < length)));
            place /= window.output[axis];
        }
        let choices = Vec::from_iter(inside.iter().map(Vec::as_slice));
        for_each_place(&choices, lengths, place, &mut |pixel| members.add(pixel));
        let count = if counts_padding { padded_count } else { members.open_count() };
        members.close_row(if merge == Merge::Max { 1.0 } else { (count as f32).recip() });
    }
    lowering.layout = Layout::channels_last(shape.len());
    let input = lowering.floats(node, 0)?;
    let result = gather_rows(&mut lowering.plan, &input, shape[1], members, merge)?;
    lowering.define(node, 0, &result)
}
