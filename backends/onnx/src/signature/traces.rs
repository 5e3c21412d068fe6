//! What the graph itself shows about its inputs and outputs.

use std::collections::{HashMap, HashSet};

use crate::proto::Graph;
use crate::{Model, metadata};

#[derive(Default)]
pub(super) struct Traces<'a> {
    pub constant_outputs: HashSet<&'a str>,
    pub sampled: HashSet<&'a str>,
    pub indices: HashSet<&'a str>,
    pub images: HashSet<&'a str>,
    /// The inputs that the export says are observed, whatever their names suggest.
    pub observed: HashSet<&'a str>,
    /// Each input that starts a recurrent layer, with the outputs that end the same state.
    pub recurrent: HashMap<&'a str, Vec<&'a str>>,
}

const REARRANGING: &[&str] = &[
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
        let listed = |key| value_of(key).into_iter().flat_map(str::lines).collect();
        let (images, observed) = (listed(metadata::IMAGES), listed(metadata::OBSERVATION_KEYS));
        Traces { images, observed, ..Traces::default() }
    }

    pub fn of(model: &'a Model) -> Traces<'a> {
        let graph = model.graph();
        let (moved, indexed) = (Origins::of(graph, &[]), Origins::of(graph, INDEX_ARITHMETIC));
        let outputs = || model.outputs().iter().map(|port| port.name.as_str());
        let inputs = model.inputs().iter().map(|port| port.name.as_str());
        let varying = graph.downstream(inputs, |node, reached| reached || node.samples());
        let mut traces = Traces {
            constant_outputs: outputs().filter(|name| !varying.contains(name)).collect(),
            sampled: graph.downstream([], |node, reached| reached || node.samples()),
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
}

/// Where each value's first inputs lead back to.
struct Origins<'a>(HashMap<&'a str, &'a str>);

impl<'a> Origins<'a> {
    /// Through rearranging operators, and those named in `through`.
    fn of(graph: &'a Graph, through: &[&str]) -> Origins<'a> {
        let mut origins = Origins(HashMap::new());
        for node in &graph.nodes {
            if (REARRANGING.contains(&&*node.op_type) || through.contains(&&*node.op_type))
                && let Some(origin) = node.input(0).map(|input| origins.get(input))
            {
                for output in &node.outputs {
                    origins.0.insert(output, origin);
                }
            }
        }
        origins
    }

    fn get(&self, value: &'a str) -> &'a str {
        self.0.get(value).unwrap_or(&value)
    }
}
