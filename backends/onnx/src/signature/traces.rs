//! What the graph itself shows about its inputs and outputs.

use std::collections::{HashMap, HashSet};

use crate::proto::Node;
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

type Producers<'a> = HashMap<&'a str, (&'a Node, usize)>;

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
        let producers = graph.producers();
        let outputs = || model.outputs().iter().map(|port| port.name.as_str());
        let inputs = model.inputs().iter().map(|port| port.name.as_str());
        let varying = graph.downstream(inputs, |node, reached| reached || node.samples());
        let mut traces = Traces {
            constant_outputs: outputs().filter(|name| !varying.contains(name)).collect(),
            sampled: graph.downstream([], |node, reached| reached || node.samples()),
            ..Traces::of_metadata(&|key| model.metadata(key))
        };
        for node in &graph.nodes {
            let source = |index, through| Some(origin(node.input(index)?, &producers, through));
            match node.standard_op() {
                Some("Gather" | "GatherElements") => {
                    traces.indices.extend(source(1, INDEX_ARITHMETIC))
                }
                Some("OneHot") => traces.indices.extend(source(0, INDEX_ARITHMETIC)),
                Some("LSTM" | "GRU" | "RNN") => {
                    for (initial, last) in [(5, 1), (6, 2)] {
                        let Some(input) = source(initial, &[]) else { continue };
                        let last = node.outputs.get(last).map(String::as_str);
                        let ends = outputs().filter(|o| Some(origin(o, &producers, &[])) == last);
                        traces.recurrent.entry(input).or_default().extend(ends);
                    }
                }
                _ => {}
            }
        }
        traces
    }
}

/// Follows first inputs back through rearranging operators, and those named in `through`.
fn origin<'a>(mut value: &'a str, producers: &Producers<'a>, through: &[&str]) -> &'a str {
    while let Some((node, _)) = producers.get(value)
        && (REARRANGING.contains(&&*node.op_type) || through.contains(&&*node.op_type))
        && let Some(input) = node.input(0)
    {
        value = input;
    }
    value
}
