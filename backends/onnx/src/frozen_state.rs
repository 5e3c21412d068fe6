//! Finds a recurrent layer that has no memory. An export that leaves the state out of its inputs
//! freezes the zeros of the first step into the graph, and the result still runs.

use std::collections::HashSet;

use crate::Model;
use crate::facts::Facts;
use crate::proto::Node;
use crate::signature::{Input, Signature};

/// The recurrent layers whose first state, or either part of it, no observation ever reaches.
pub fn layers_with_constant_state<'a>(model: &'a Model, signature: &Signature) -> Vec<&'a Node> {
    let graph = model.graph();
    let mut layers: Vec<&Node> =
        graph.nodes.iter().filter(|node| !state_places(node).is_empty()).collect();
    if !layers.is_empty() {
        // Exporters size their zeros by the observation's shape, which carries none of its values.
        let carries_values = |node: &Node| !matches!(node.standard_op(), Some("Shape" | "Size"));
        // What a state output holds, its input holds a step later.
        let mut sources: Vec<&str> = Vec::new();
        let mut variable = HashSet::new();
        loop {
            let is_fed = |input: &&Input| {
                input.role.fed_from().is_none_or(|output| variable.contains(output))
            };
            let known = sources.len();
            sources = signature.inputs.iter().filter(is_fed).map(|it| &*it.port.name).collect();
            if sources.len() == known {
                break;
            }
            variable =
                graph.downstream(sources.clone(), |node, reads| reads && carries_values(node));
        }
        let is_variable = |node: &Node, at| node.input(at).is_some_and(|v| variable.contains(v));
        layers.retain(|node| !state_places(node).iter().all(|&at| is_variable(node, at)));
    }
    layers
}

/// The first of those that also takes one step at a time. With several steps, it is an encoder of
/// a history, which rightly starts afresh. The model's inputs must have fixed shapes.
pub fn frozen_layer<'a>(prepared: &'a Model, signature: &Signature) -> Option<&'a Node> {
    let facts = Facts::of(prepared);
    let takes_one_step = |node: &&Node| {
        let time_axis = usize::from(node.int("layout") == Some(1));
        let sequence = node.input(0).and_then(|name| facts.get(name));
        sequence.is_some_and(|fact| fact.shape.get(time_axis) == Some(&1))
    };
    layers_with_constant_state(prepared, signature).into_iter().find(takes_one_step)
}

/// Where the first state is among a recurrent layer's inputs.
fn state_places(node: &Node) -> &'static [usize] {
    match node.op_type.as_str() {
        "LSTM" | "DynamicQuantizeLSTM" => &[5, 6],
        "GRU" | "RNN" => &[5],
        _ => &[],
    }
}
