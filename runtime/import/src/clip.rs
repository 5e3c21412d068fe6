//! The clip to the action bounds that the user gives, and adding it to a finished graph.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use rldb_onnx::build::{Builder, node};
use rldb_onnx::proto::{Graph, TensorProto};
use rldb_onnx::{Model, Port, metadata};
use rldb_record::ErrorCode;
use rldb_tensor::{DataType, Tensor};
use serde_json::{Value, json};

use crate::Options;

/// `Min` and `Max` broadcast from here on.
const FIRST_OPSET: i64 = 8;
/// A file may declare any size, and no bounds are stated for an action of more values than this.
const MOST_BOUNDS: usize = 1 << 20;

pub(crate) fn discrete_actions_error() -> rldb_record::Error {
    ErrorCode::ActionBounds.with("its actions are discrete; leave the bounds out")
}

fn wrong_count_error(count: usize) -> rldb_record::Error {
    ErrorCode::ActionBounds
        .with(format!("it has {count} actions; give each bound one value, or {count}"))
}

/// The lowest and the highest value of each of `count` actions.
pub(crate) fn bounds(options: &Options, count: usize) -> Result<[Vec<f64>; 2]> {
    let for_each = |given: &Option<Vec<f64>>, open: f64| match given.as_deref() {
        None => Ok(vec![open; count]),
        Some(&[only]) => Ok(vec![only; count]),
        Some(each) if each.len() == count => Ok(each.to_vec()),
        Some(_) => bail!(wrong_count_error(count)),
    };
    let low = for_each(&options.action_low, f64::NEG_INFINITY)?;
    let high = for_each(&options.action_high, f64::INFINITY)?;
    ensure!(
        low.iter().zip(&high).all(|(low, high)| low <= high),
        ErrorCode::ActionBounds.with("the lower bound of an action is above its upper bound")
    );
    Ok([low, high])
}

pub(crate) fn uniform(values: &[f64]) -> Option<f64> {
    values.first().copied().filter(|first| values.iter().all(|value| value == first))
}

pub(crate) fn range_text(low: &[f64], high: &[f64]) -> String {
    match uniform(low).zip(uniform(high)) {
        Some((low, high)) => format!("[{}, {}]", low as f32, high as f32),
        None => "their own bounds".to_owned(),
    }
}

/// The bytes of `model` with its action clipped. `heads` are its continuous outputs in the order
/// that joins them, each with the length of its last axis if that is known. `size` is the number of
/// values in one action, if that is known and all of them are in `heads`.
///
/// Only what comes out is clipped. The rest of the graph, such as a `last_action` that is fed back,
/// reads the value as it was, so that the policy sees what it saw in training.
pub fn with_clip(
    model: &Model,
    heads: &[(&Port, Option<usize>)],
    size: Option<usize>,
    options: &Options,
) -> Result<Vec<u8>> {
    ensure!(!heads.is_empty(), discrete_actions_error());
    ensure!(
        model.opset() >= FIRST_OPSET,
        "its opset is {}, and a clip needs {FIRST_OPSET}; export it again with a later one",
        model.opset()
    );
    let is_uniform = [&options.action_low, &options.action_high]
        .iter()
        .all(|bound| bound.as_ref().is_none_or(|values| values.len() == 1));
    let mut widths = Vec::new();
    for (Port { name, .. }, width) in heads {
        match width {
            _ if is_uniform => widths.push(1),
            Some(width) => widths.push(*width),
            None => bail!(ErrorCode::ActionBounds.with(format!(
                "the size of its output '{name}' is not known; give the bounds one value each"
            ))),
        }
    }
    let count = widths.iter().fold(0, |sum: usize, &width| sum.saturating_add(width));
    // A file may declare any size, so the count is checked before anything of that size is made.
    let given = [&options.action_low, &options.action_high].map(|own| own.as_ref().map(Vec::len));
    ensure!(is_uniform || given.contains(&Some(count)), wrong_count_error(count));
    let [low, high] = bounds(options, count)?;

    let mut builder = Builder { proto: model.proto_as_listed() };
    let mut start = 0;
    for ((port, _), width) in heads.iter().zip(widths) {
        let own = start..start + width;
        clip_output(&mut builder.proto.graph, port, &low[own.clone()], &high[own])?;
        start += width;
    }
    // The bounds repeat along a head's other axes, which a list for several heads cannot say.
    if is_uniform || heads.len() == 1 || size == Some(count) {
        if let Some(size) = size.filter(|_| model.metadata(metadata::ACTION_SPACE).is_none()) {
            let space = unbounded_box(&[size], heads[0].0.data_type);
            builder.metadata(metadata::ACTION_SPACE, &space.to_string());
        }
        narrow_action_space(&mut builder, &low, &high);
    }
    let mut steps = built_in(model.metadata(metadata::BUILT_IN));
    steps.push(format!("actions clipped to {}", range_text(&low, &high)));
    let steps = serde_json::to_string(&steps)?;
    for (key, value) in [(metadata::BUILT_IN, &*steps), (metadata::WRITTEN_BY, "rldb")] {
        builder.proto.metadata_props.retain(|entry| entry.key != key);
        builder.metadata(key, value);
    }
    Ok(builder.encode())
}

pub(crate) fn unbounded_box(shape: &[usize], data_type: DataType) -> Value {
    json!({"type": "Box", "shape": shape, "dtype": data_type.name(), "low": null, "high": null})
}

/// Brings the bounds in the metadata, which `compare` and an agent read, within those of a clip.
pub(crate) fn narrow_action_space(builder: &mut Builder, low: &[f64], high: &[f64]) {
    let mut entries = builder.proto.metadata_props.iter_mut();
    if let Some(entry) = entries.find(|entry| entry.key == metadata::ACTION_SPACE)
        && let Some(space) = narrowed(&entry.value, low, high)
    {
        entry.value = space.to_string();
    }
}

fn narrowed(space: &str, low: &[f64], high: &[f64]) -> Option<Value> {
    let mut space = serde_json::from_str(space).ok().filter(|own: &Value| own["type"] == "Box")?;
    let mut lengths = space["shape"].as_array()?.iter();
    let size = lengths.try_fold(1, |size: usize, length| {
        size.checked_mul(length.as_u64()?.try_into().ok()?).filter(|&size| size <= MOST_BOUNDS)
    })?;
    for (end, open) in [("low", f64::NEG_INFINITY), ("high", f64::INFINITY)] {
        let stated = |at: usize| space[end].get(at).unwrap_or(&space[end]).as_f64().unwrap_or(open);
        let clips = low.iter().zip(high).cycle().take(size).enumerate();
        // The graph holds each bound as a float32.
        let held = |bound: &f64| f64::from(*bound as f32);
        let ends: Vec<f64> =
            clips.map(|(at, (low, high))| stated(at).clamp(held(low), held(high))).collect();
        space[end] = bound_as_json(&ends);
    }
    Some(space)
}

/// One number if they are all the same. An infinite one is `null`.
pub(crate) fn bound_as_json(ends: &[f64]) -> Value {
    uniform(ends).map_or_else(|| json!(ends), |only| json!(only))
}

/// The steps that a model's `rldb.built_in` lists. Another exporter's file does not say what it does
/// around its network, and an empty list would read as nothing.
pub fn built_in(listed: Option<&str>) -> Vec<String> {
    let steps = listed.and_then(|text| serde_json::from_str(text).ok());
    steps.unwrap_or_else(|| vec!["unknown".to_owned()])
}

fn clip_output(graph: &mut Graph, output: &Port, low: &[f64], high: &[f64]) -> Result<()> {
    let name = &output.name;
    ensure!(
        graph.producers().contains_key(name.as_str()),
        ErrorCode::ActionRole
            .with(format!("nothing computes its output '{name}'; name the action's output"))
    );
    let prefix = unused_prefix(graph);
    let [unclipped, lows, highs, raised] =
        ["unclipped", "low", "high", "raised"].map(|role| format!("{prefix}/{role}"));
    rename(graph, name, &unclipped);
    for (weight, values) in [(&lows, low), (&highs, high)] {
        let tensor = match uniform(values) {
            Some(only) => Tensor::filled(output.data_type, &[], only)?,
            None => Tensor::from_f64(output.data_type, &[values.len()], values.iter().copied())?,
        };
        graph.initializers.push(TensorProto::from_tensor(weight, &tensor));
    }
    graph.nodes.push(node("Max", &[&unclipped, &lows], &[&raised], &[]));
    graph.nodes.push(node("Min", &[&raised, &highs], &[name], &[]));
    Ok(())
}

/// The file may have been clipped before.
fn unused_prefix(graph: &Graph) -> String {
    let made = graph.all_nodes().into_iter().flat_map(|node| &node.outputs);
    let weights = graph.initializers.iter().map(|weight| &weight.name);
    let names = made.chain(weights).chain(graph.inputs.iter().map(|input| &input.name));
    let taken: HashSet<&str> = names.filter_map(|name| name.split('/').next()).collect();
    let mut prefixes = (0..).map(|number| format!("clip_{number}"));
    prefixes.find(|prefix| !taken.contains(prefix.as_str())).unwrap_or_default()
}

/// Wherever a value is made or read, but not in the list of the graph's own outputs.
fn rename(graph: &mut Graph, from: &str, to: &str) {
    for node in &mut graph.nodes {
        let names = node.inputs.iter_mut().chain(&mut node.outputs);
        names.filter(|name| *name == from).for_each(|name| to.clone_into(name));
        for inner in node.attributes.iter_mut().filter_map(|attribute| attribute.graph.as_mut()) {
            rename(inner, from, to);
            let returned = inner.outputs.iter_mut().filter(|output| output.name == from);
            returned.for_each(|output| to.clone_into(&mut output.name));
        }
    }
}
