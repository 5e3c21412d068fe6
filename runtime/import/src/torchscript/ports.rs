//! Declares the graph's inputs and outputs, with the names and shapes that the companion gives them.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_onnx::{Dim, metadata};
use rldb_tensor::DataType;

use super::array::Array;
use super::graph::{Graph, batch_of};
use super::inputs::{Input, Inputs};
use super::over_limit;
use super::strided::checked_count;
use crate::net::Net;

pub const STARTED_INPUT: &str = "state/started";
const STARTED: &str = "started";
const MAX_STATES: usize = 200;
/// rldb reads a role into these words, and would not pair `prev_obs_in` with `prev_obs_out`.
const MEANINGFUL: &str =
    "in ins input prev past initial act action actions out outs output next new present final";

/// An input's or output's name so far, its public name, its type and its shape.
type Port = (String, String, DataType, Vec<i64>);

/// A tensor that goes from each step to the next.
pub struct Carried<'a> {
    /// That of its attribute or argument.
    pub name: &'a str,
    /// Its name in the graph until that is finished.
    pub input: String,
    /// Whether an episode starts it from other values than zero.
    pub is_preset: bool,
    /// Its value after the step.
    pub end: Array,
}

impl<'a> Carried<'a> {
    pub fn of_argument(at: usize, input: &Input<'a>, end: Array) -> Carried<'a> {
        let name = input.name.strip_suffix("_in").unwrap_or(input.name);
        Carried { name, input: format!("input/{at}"), is_preset: false, end }
    }
}

/// An axis of length 1. PyTorch's recurrent layers take `[layers, batch, size]`.
fn batch_axis(shape: &[usize]) -> Option<usize> {
    if let [_, 1, _] = shape { Some(1) } else { shape.iter().position(|&length| length == 1) }
}

/// The shape of state's input and output, and the order of axes that puts the batch first if other
/// elements come before it.
fn state_layout(shape: &[usize]) -> (Vec<i64>, Option<Vec<usize>>) {
    let mut layout = batch_of(if shape.is_empty() { &[1] } else { shape }).split_off(1);
    let Some(axis) = batch_axis(shape) else { return (layout, None) };
    layout[axis] = -1;
    let mut order = Vec::from_iter(0..shape.len());
    order[..=axis].rotate_right(1);
    (layout, shape[..axis].iter().any(|&length| length > 1).then_some(order))
}

pub fn state_input(
    graph: &Graph<'_>,
    mut name: String,
    shape: &[usize],
    data_type: DataType,
) -> Result<Array> {
    checked_count(shape)?;
    let (mut layout, order) = state_layout(shape);
    if let Some(order) = order {
        name = graph.op(
            "Transpose",
            &[&name],
            &[("perm", Attribute::Ints(batch_of(&order).split_off(1)))],
        );
        layout = order.iter().map(|&axis| layout[axis]).collect();
    }
    graph.computed(name, layout, shape, data_type)
}

fn state_output(graph: &Graph<'_>, end: &Array) -> Result<String> {
    let (layout, order) = state_layout(&end.shape);
    let Some(order) = order else { return graph.named(end, &layout) };
    let batch_first = graph.named(end, &Vec::from_iter(order.iter().map(|&axis| layout[axis])))?;
    let mut back = Vec::from_iter(0..order.len() as i64);
    back[..=order[0]].rotate_left(1);
    Ok(graph.op("Transpose", &[&batch_first], &[("perm", Attribute::Ints(back))]))
}

/// An attribute's name, with its words run together if one of them has a meaning.
fn stem(attribute: &str) -> String {
    let (mut words, mut rest) = (Vec::new(), attribute.as_bytes());
    while let [first, after @ ..] = rest {
        let run_of =
            |is_same: fn(&u8) -> bool| after.iter().take_while(|byte| is_same(byte)).count();
        let length = 1 + match run_of(u8::is_ascii_lowercase) {
            _ if !first.is_ascii_alphabetic() => 0,
            0 if first.is_ascii_uppercase() => run_of(u8::is_ascii_uppercase),
            lower => lower,
        };
        words.extend(
            first
                .is_ascii_alphabetic()
                .then(|| String::from_utf8_lossy(&rest[..length]).to_ascii_lowercase()),
        );
        rest = &rest[length..];
    }
    if !words.is_empty() && !MEANINGFUL.split(' ').any(|word| words.iter().any(|own| own == word)) {
        return attribute
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            .trim_matches('_')
            .to_owned();
    }
    words.concat() + if words.len() > 1 { "" } else { "state" }
}

/// Of the state, only what can come to change an action is kept. It gives those with their outputs.
fn needed<'c, 'a>(
    graph: &Graph<'_>,
    action: &str,
    carried: &'c [Carried<'a>],
) -> Result<Vec<(&'c Carried<'a>, String)>> {
    let mut all = Vec::new();
    for state in carried.iter().filter(|state| state.end.len() > 0) {
        all.push((state, state_output(graph, &state.end)?));
    }
    let mut net = graph.net.borrow_mut();
    let producers = net.builder().proto.graph.producers();
    let (mut reached, mut pending) = (HashSet::new(), vec![action]);
    while let Some(name) = pending.pop() {
        if reached.insert(name.to_owned()) {
            pending.extend(
                producers.get(name).iter().flat_map(|(node, _)| &node.inputs).map(String::as_str),
            );
            pending.extend(
                all.iter().find(|(state, _)| state.input == name).map(|(_, end)| end.as_str()),
            );
        }
    }
    all.retain(|(state, _)| reached.contains(&state.input));
    Ok(all)
}

/// `has_reset` is whether the module's own method set the state that an episode starts from.
pub fn finish<'a>(
    graph: Graph<'a>,
    inputs: &Inputs<'_>,
    action: &Array,
    carried: &[Carried<'_>],
    has_reset: bool,
    warnings: &mut Vec<String>,
) -> Result<Net<'a>> {
    ensure!(carried.len() <= MAX_STATES, over_limit(MAX_STATES, "tensors of state"));
    // The inputs, and then the outputs.
    let mut ports: [Vec<Port>; 2] = Default::default();
    let observed = &inputs.all[..inputs.all.len() - inputs.states().count()];
    for (at, input) in observed.iter().enumerate() {
        let name = if observed.len() == 1 && !inputs.is_dict { "observation" } else { input.name };
        ports[0].push((
            format!("input/{at}"),
            name.to_owned(),
            DataType::F32,
            batch_of(&input.shape),
        ));
    }
    let row = action.shape.strip_prefix(&[1]).filter(|_| inputs.has_batch).unwrap_or(&action.shape);
    let action_type = if action.data_type.is_float() { DataType::F32 } else { DataType::I64 };
    let action = graph.named(&graph.cast(action, action_type)?, &batch_of(row))?;
    let states = needed(&graph, &action, carried)?;
    ports[1].push((action, "action".to_owned(), action_type, batch_of(row)));

    let stems = Vec::from_iter(states.iter().map(|(state, _)| stem(state.name)));
    let (mut names, mut preset) = (Vec::new(), Vec::new());
    let mut add_state = |name: &str, [input, output]: [&str; 2], data_type, layout: Vec<i64>| {
        ports[0].push((input.to_owned(), format!("{name}_in"), data_type, layout.clone()));
        ports[1].push((output.to_owned(), format!("{name}_out"), data_type, layout));
        names.push(name.to_owned());
    };
    for (at, (state, output)) in states.iter().enumerate() {
        let count = |among: &[String]| among.iter().filter(|other| **other == stems[at]).count();
        let repeats = count(&stems) > 1 || stems[at] == STARTED;
        let name = if repeats {
            format!("{}_{}", stems[at], count(&stems[..at]))
        } else {
            stems[at].clone()
        };
        let data_type =
            if state.end.data_type.is_float() { DataType::F32 } else { state.end.data_type };
        add_state(&name, [&state.input, output], data_type, state_layout(&state.end.shape).0);
        preset.extend(state.is_preset.then_some(name));
    }
    if !preset.is_empty() {
        let started =
            graph.computed(STARTED_INPUT.to_owned(), batch_of(&[1]), &[], DataType::F32)?;
        let started = graph.named(&graph.with_scalar("Max", &started, 1.0)?, &batch_of(&[1]))?;
        add_state(STARTED, [STARTED_INPUT, &started], DataType::F32, batch_of(&[1]));
        warnings.extend((!has_reset).then(|| {
            format!(
                "each episode starts from the values now in {}, which are not zero; if they are \
                 left over from a run, reset the module before saving it",
                preset.join(", ")
            )
        }));
    }
    let is_dynamic = ports[0].iter().all(|port| port.3.contains(&-1));
    let cautions = [
        (!is_dynamic, "the batch size is fixed at 1: the module's state has no batch axis"),
        (graph.is_narrowed.get(), "the module computes in float64, and the graph in float32"),
    ];
    warnings.extend(cautions.iter().filter(|it| it.0).map(|it| it.1.to_owned()));

    let mut net = graph.net.into_inner();
    net.metadata(metadata::SOURCE, "PyTorch");
    if !names.is_empty() {
        net.built_in(format!("state: {}", names.join(", ")));
    }
    let builder = net.builder();
    for (is_output, (own, name, data_type, layout)) in [false, true]
        .into_iter()
        .zip(&ports)
        .flat_map(|(side, all)| all.iter().map(move |port| (side, port)))
    {
        let dim = |&length: &i64| match length {
            -1 if is_dynamic => Dim::Open("batch".to_owned()),
            _ => Dim::Fixed(length.unsigned_abs() as usize),
        };
        // A value can have only one name, so an output that is another port too is a copy.
        let first = ports.iter().flatten().find(|port| port.0 == *own).map_or(name, |port| &port.1);
        match first == name {
            true => builder.rename(own, name),
            false => builder.node("Identity", &[first], &[name], &[]),
        }
        match is_output {
            true => builder.output(name, *data_type, layout.iter().map(dim).collect()),
            false => drop(builder.input(name, *data_type, layout.iter().map(dim).collect())),
        }
    }
    builder.proto.graph.prune();
    Ok(net)
}
