//! What the graph itself shows about its inputs and outputs.

use std::collections::{HashMap, HashSet};

use super::lineage::Lineage;
use crate::proto::{Graph, Node};
use crate::{Model, metadata};

#[derive(Default)]
pub(super) struct Traces<'a> {
    pub constant_outputs: HashSet<&'a str>,
    pub sampled: HashSet<&'a str>,
    pub indices: HashSet<&'a str>,
    pub images: HashSet<&'a str>,
    /// The inputs that the export says are observed, whatever their names suggest.
    pub observed: HashSet<&'a str>,
    /// These three are the metadata's values, and empty where the file states nothing.
    pub row: &'a str,
    pub action_outputs: &'a str,
    pub states: &'a str,
    /// Each input that starts a recurrent layer, with the outputs that end the same state.
    pub recurrent: HashMap<&'a str, Vec<&'a str>>,
    /// Absent where the graph cannot be seen.
    pub lineage: Option<Lineage<'a>>,
    /// Our own exports call their action `action`, and every other output is scores or state.
    pub is_own_export: bool,
}

pub(super) const REARRANGING: &[&str] = &[
    "Identity",
    "Cast",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Slice",
    "Split",
    "Gather",
    "Concat",
];
const INDEX_ARITHMETIC: &[&str] = &["Clip", "Min", "Max", "Add", "Sub", "Floor", "Round"];

impl<'a> Traces<'a> {
    pub fn of_metadata(value_of: &dyn Fn(&str) -> Option<&'a str>) -> Traces<'a> {
        let text = |key| value_of(key).unwrap_or_default();
        let row = text(metadata::OBSERVATION_ROW);
        let listed = |lines: &'a str, more: &'a str| lines.lines().chain(more.lines()).collect();
        Traces {
            images: listed(text(metadata::IMAGES), ""),
            observed: listed(text(metadata::OBSERVATION_KEYS), row),
            row,
            action_outputs: text(metadata::ACTION_OUTPUTS),
            states: text(metadata::STATE),
            ..Traces::default()
        }
    }

    pub fn of(model: &'a Model) -> Traces<'a> {
        let graph = model.graph();
        // State may be cleared on its way in, by a flag that marks an episode's start.
        let wide = model.inputs().iter().filter(|port| !super::holds_one_value(port));
        let gated: HashSet<&str> = wide.map(|port| port.name.as_str()).collect();
        let moved = Origins::of(graph, &[], &gated);
        let indexed = Origins::of(graph, INDEX_ARITHMETIC, &HashSet::new());
        let outputs = || model.outputs().iter().map(|port| port.name.as_str());
        let inputs = model.inputs().iter().map(|port| port.name.as_str());
        let varying = graph.downstream(inputs, |node, reached| reached || node.samples());
        let mut traces = Traces {
            constant_outputs: outputs().filter(|name| !varying.contains(name)).collect(),
            sampled: graph.downstream([], |node, reached| reached || node.samples()),
            lineage: Some(Lineage::of(graph)),
            is_own_export: model.proto().producer_name == "rldb"
                && outputs().next() == Some("action"),
            ..Traces::of_metadata(&|key| model.metadata(key))
        };
        for node in &graph.nodes {
            let index = |slot| Some(indexed.get(node.input(slot)?));
            match node.standard_op() {
                Some("Gather" | "GatherElements") => traces.indices.extend(index(1)),
                Some("OneHot") => traces.indices.extend(index(0)),
                Some("LSTM" | "GRU" | "RNN") => {
                    for (initial, last) in [(5, 1), (6, 2)] {
                        let Some(input) = node.input(initial).map(|state| moved.get(state)) else {
                            continue;
                        };
                        let last = node.outputs.get(last).map(String::as_str);
                        let ends = outputs().filter(|output| Some(moved.get(output)) == last);
                        traces.recurrent.entry(input).or_default().extend(ends);
                    }
                }
                _ => {}
            }
        }
        traces
    }

    /// Whether it has been through a layer, or the graph cannot be seen.
    pub fn may_be_learned(&self, value: &str) -> bool {
        self.lineage.as_ref().is_none_or(|lineage| lineage.is_learned(value))
    }
}

/// Where each value's first inputs lead back to.
struct Origins<'a>(HashMap<&'a str, &'a str>);

impl<'a> Origins<'a> {
    /// Through rearranging operators and those named in `through`. A `Mul` or a `Where` leads back
    /// to its operand that comes from one of `gated`, if just one does.
    fn of(graph: &'a Graph, through: &[&str], gated: &HashSet<&str>) -> Origins<'a> {
        let mut origins = Origins(HashMap::new());
        for node in &graph.nodes {
            let origin = match &*node.op_type {
                op if REARRANGING.contains(&op) || through.contains(&op) => {
                    node.input(0).map(|input| origins.get(input))
                }
                "Mul" | "Where" => origins.only_one_among(node, gated),
                _ => None,
            };
            for (output, origin) in node.outputs.iter().zip(origin.into_iter().cycle()) {
                origins.0.insert(output, origin);
            }
        }
        origins
    }

    fn only_one_among(&self, node: &'a Node, wanted: &HashSet<&str>) -> Option<&'a str> {
        let origins = node.inputs.iter().map(|input| self.get(input));
        let mut found = origins.filter(|origin| wanted.contains(origin));
        found.next().filter(|_| found.next().is_none())
    }

    fn get(&self, value: &'a str) -> &'a str {
        self.0.get(value).unwrap_or(&value)
    }
}
