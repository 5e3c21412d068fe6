//! Layer, RMS, group, instance and batch normalisation.

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::facts::Operands;
use rldb_onnx::proto::Node;

use super::fusion::Epilogue;
use super::layout::Layout;
use super::operators::require;
use super::reductions::trailing_rows;
use super::{Lowering, input_name, to_f32};
use crate::kernels::groups::{GroupNorm, normalize_groups};
use crate::kernels::rows::{Normalization, normalize};
use crate::kernels::scalar::apply;
use crate::plan::Value;

fn epsilon(node: &Node) -> f32 {
    node.float("epsilon").unwrap_or(1e-5)
}

/// Applies the node's scale and bias, each in `shape` if there is one.
fn scale_and_bias<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
    mut result: Value,
    shape: Option<&[usize]>,
) -> Result<()> {
    operands.required(1)?;
    for (index, op) in [(1, "Mul"), (2, "Add")] {
        if operands.optional(index).is_some() {
            let terms = lowering.floats(operands.node, index)?;
            let terms = terms.reshaped(shape.unwrap_or(terms.shape()))?;
            result = apply(&mut lowering.plan, op, &result, &terms)?;
        }
    }
    lowering.define(operands.node, 0, &result)
}

pub(super) fn layer_norm<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, epsilon) = (operands.node, epsilon(operands.node));
    require(node, "stash_type", 1)?;
    let kind = match node.op_type.as_str() {
        "RMSNormalization" => Normalization::RootMeanSquare { epsilon },
        _ => Normalization::Standard { epsilon },
    };
    let input = lowering.floats(node, 0)?;
    let rows = normalize(&mut lowering.plan, &trailing_rows(&input, operands.axis(-1)?)?, kind)?;
    scale_and_bias(lowering, operands, rows.reshaped(input.shape())?, None)
}

/// `InstanceNormalization` is the same with a group for each channel.
pub(super) fn group_norm<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, shape) = (operands.node, &operands.required(0)?.shape);
    require(node, "stash_type", 1)?;
    let [images, channels, ref spatial @ ..] = shape[..] else {
        bail!("its input has no channels")
    };
    let groups = match node.op_type.as_str() {
        "InstanceNormalization" => channels,
        _ => node.int("num_groups").context("it has no num_groups")? as usize,
    };
    ensure!(groups > 0 && channels % groups == 0, "{channels} channels make no {groups} groups");
    // Before opset 21 a group has one scale and one bias.
    let scales = if operands.opset < 21 { groups } else { channels };
    let counts = [operands.required(1)?, operands.required(2)?].map(|terms| terms.element_count());
    ensure!(counts == [scales; 2], "it needs {scales} scales and as many biases");
    if with_channels_last(lowering, operands, groups)? {
        return Ok(());
    }
    let input = lowering.floats(node, 0)?;
    let length = channels * spatial.iter().product::<usize>();
    let rows = input.reshaped(&[images * groups, length / groups])?;
    let rows =
        normalize(&mut lowering.plan, &rows, Normalization::Standard { epsilon: epsilon(node) })?;
    let rows = rows.reshaped(&[images, scales, length / scales])?;
    scale_and_bias(lowering, operands, rows, Some(&[scales, 1]))
}

/// Normalises an input that is held with its channels last, if it is one, in a single step.
fn with_channels_last<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
    groups: usize,
) -> Result<bool> {
    let (graph, node) = (lowering.graph, operands.node);
    let (Ok(gains), Ok(biases)) = (operands.constant(1), operands.constant(2)) else {
        return Ok(false);
    };
    // Before opset 18, PyTorch reshapes each group into a channel and back, and scales afterwards.
    let given = &operands.required(0)?.shape;
    let around = graph.producer(input_name(node, 0)?, "Reshape").zip(graph.sole_reader(node));
    let around = around.filter(|(before, after)| {
        let original = before.input(0).and_then(|name| graph.facts.get(name));
        original.is_some_and(|original| {
            after.op_type == "Reshape"
                && node.op_type == "InstanceNormalization"
                && graph.result(after).is_ok_and(|result| result.shape == original.shape)
                && matches!(original.shape[..], [images, channels, _, ..] if images == given[0] && channels % groups == 0)
        })
    });
    let first = around.map_or(node, |(before, _)| before);
    let layout = lowering.layout_of(input_name(first, 0)?);
    if layout == Layout::Plain {
        return Ok(false);
    }
    lowering.layout = layout;
    let input = lowering.floats(first, 0)?;
    let channels = input.shape()[input.shape().len() - 1];
    let for_each_channel = |terms: Vec<f32>| {
        Vec::from_iter((0..channels).map(|channel| terms[channel * terms.len() / channels]))
    };
    let mut gains = for_each_channel(to_f32(gains));
    let mut epilogue = Epilogue::plain(node, for_each_channel(to_f32(biases)));
    if let Some((_, after)) = around {
        epilogue.absorb(lowering, after);
    }
    if let Some((product, factors)) = graph.terms_after(epilogue.last, "Mul", layout, channels) {
        for ((gain, bias), factor) in gains.iter_mut().zip(&mut epilogue.biases).zip(factors) {
            (*gain, *bias) = (*gain * factor, *bias * factor);
        }
        epilogue.absorb(lowering, product);
    }
    let Epilogue { biases, activation, last, .. } =
        epilogue.with_bias(lowering).with_activation(lowering);
    let norm = GroupNorm { groups, epsilon: epsilon(node), gains, biases, activation };
    let result = normalize_groups(&mut lowering.plan, &input, norm)?;
    lowering.define(last, 0, &result).map(|()| true)
}

/// The mean is taken off first: folded into the bias, a large one would cost precision.
pub(super) fn batch_norm<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let [_, channels, ref spatial @ ..] = operands.required(0)?.shape[..] else {
        bail!("its input has no channels");
    };
    lowering.layout = lowering.layout_of(input_name(node, 0)?);
    let shape = lowering.layout.shape(&[&[channels], &vec![1; spatial.len()][..]].concat());
    require(node, "spatial", 1)?;
    require(node, "training_mode", 0)?;
    ensure!(node.outputs.len() == 1, "training is not supported");
    let epsilon = f64::from(epsilon(node));
    let (scales, variances) = (operands.constant(1)?, operands.constant(4)?);
    ensure!(scales.len() == variances.len(), "it needs one variance for each scale");
    let gain = |(scale, variance): (f64, f64)| (scale / (variance + epsilon).sqrt()) as f32;
    let gains = scales.iter_f64().zip(variances.iter_f64()).map(gain).collect();
    let (biases, means) = (to_f32(operands.constant(2)?), to_f32(operands.constant(3)?));
    let mut result = lowering.floats(node, 0)?;
    let plan = &mut lowering.plan;
    for (op, terms) in [("Sub", means), ("Mul", gains), ("Add", biases)] {
        let terms = plan.list(&terms)?.reshaped(&shape)?;
        result = apply(plan, op, &result, &terms)?;
    }
    lowering.define(node, 0, &result)
}
