//! Which parts of a network each output is computed from.

use std::collections::{HashMap, HashSet};

use super::traces::REARRANGING;
use crate::proto::{Graph, Node};

const LAYERS: &[&str] = &[
    "Gemm",
    "MatMul",
    "MatMulInteger",
    "QLinearMatMul",
    "Einsum",
    "Conv",
    "ConvInteger",
    "ConvTranspose",
    "QLinearConv",
    "LSTM",
    "GRU",
    "RNN",
];
/// Two heads may be cut from the result of one layer.
const CUTS: &[&str] = &["Slice", "Split", "Gather"];
const CHOICES: &[&str] = &["ArgMax", "ArgMin", "Multinomial", "TopK"];

/// An operator that is not known, or that holds a graph, may hide a layer.
fn is_layer(node: &Node) -> bool {
    node.standard_op().is_none_or(|op| LAYERS.contains(&op)) || node.subgraphs().next().is_some()
}

fn passes_values_on(node: &Node) -> bool {
    !matches!(node.standard_op(), Some("Shape" | "Size"))
}

pub(super) struct Lineage<'a> {
    graph: &'a Graph,
    producers: HashMap<&'a str, (&'a Node, usize)>,
    /// The values that have been through a layer.
    learned: HashSet<&'a str>,
}

impl<'a> Lineage<'a> {
    pub fn of(graph: &'a Graph) -> Lineage<'a> {
        let spreads = |node: &Node, reached| is_layer(node) || (reached && passes_values_on(node));
        Lineage { graph, producers: graph.producers(), learned: graph.downstream([], spreads) }
    }

    /// A shifted history, a counter and a row of a stored motion are not.
    pub fn is_learned(&self, value: &str) -> bool {
        self.learned.contains(value)
    }

    /// The values that say which of several scores was chosen.
    pub fn choices(&self) -> HashSet<&'a str> {
        self.graph.downstream([], |node, reached| {
            CHOICES.contains(&&*node.op_type) || (reached && REARRANGING.contains(&&*node.op_type))
        })
    }

    /// `outputs`, and every value that they read, in this step or an earlier one. `states` has the
    /// output that feeds each state input.
    pub fn read_by(
        &self,
        outputs: &[&'a str],
        states: &HashMap<&str, &'a str>,
    ) -> HashSet<&'a str> {
        self.walk_back(outputs, |value, node| match node {
            Some(node) => node.dependencies(),
            None => states.get(value).copied().into_iter().collect(),
        })
    }

    /// The values that have a layer in common with `outputs`.
    pub fn sharing_layers_with(&self, outputs: &[&'a str]) -> HashSet<&'a str> {
        let read = self.read_by(outputs, &HashMap::new());
        let learned = read.into_iter().filter(|value| self.is_learned(value));
        self.graph.downstream(learned, |node, reached| reached && passes_values_on(node))
    }

    /// The values that read what the last layers of `outputs` give.
    pub fn computed_from(&self, outputs: &[&'a str]) -> HashSet<&'a str> {
        let learned = self.tail_of(outputs).into_iter().filter(|value| self.is_learned(value));
        self.graph.downstream(learned, |node, reached| reached && passes_values_on(node))
    }

    /// The ends of the last layers, and what is done to them on the way out.
    fn tail_of(&self, outputs: &[&'a str]) -> HashSet<&'a str> {
        let is_start = |value: &str, node: &Node| {
            is_layer(node) || (CUTS.contains(&&*node.op_type) && self.is_learned(value))
        };
        self.walk_back(outputs, |value, node| match node {
            Some(node) if passes_values_on(node) && !is_start(value, node) => node.dependencies(),
            _ => Vec::new(),
        })
    }

    /// The values that hold something learned that `outputs` do not: a second head does, and a
    /// scaled or clipped form of the same action does not.
    pub fn adding_to(&self, outputs: &[&'a str]) -> HashSet<&'a str> {
        let own = self.tail_of(outputs);
        let mut adding = HashSet::new();
        for node in self.graph.nodes.iter().filter(|node| passes_values_on(node)) {
            if is_layer(node) || node.dependencies().iter().any(|value| adding.contains(value)) {
                let made = node.outputs.iter().map(String::as_str);
                adding.extend(made.filter(|value| !own.contains(value)));
            }
        }
        adding
    }

    /// `before` gives the values to go on to, from a value and the node that makes it.
    fn walk_back(
        &self,
        outputs: &[&'a str],
        before: impl Fn(&str, Option<&'a Node>) -> Vec<&'a str>,
    ) -> HashSet<&'a str> {
        let (mut reached, mut waiting) = (HashSet::new(), outputs.to_vec());
        while let Some(value) = waiting.pop() {
            if reached.insert(value) {
                waiting.extend(before(value, self.producers.get(value).map(|&(node, _)| node)));
            }
        }
        reached
    }
}
