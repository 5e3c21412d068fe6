//! What the graph itself says about a layer's input, whatever the calibration data.

use std::collections::{HashMap, HashSet};

use rldb_onnx::proto::Node;
use rldb_tensor::DataType;

use crate::edit::is_among;
use crate::float_graph::FloatGraph;
use crate::layer::Layer;

/// The least and the greatest that a value can be.
pub(crate) type Bounds = (f32, f32);

const UNBOUNDED: Bounds = (f32::NEG_INFINITY, f32::INFINITY);

/// SiLU, GELU, Mish and HardSwish all dip below zero by less than this.
const GATED: Bounds = (-0.375, f32::INFINITY);

/// These only move, pick or average the values of their first input.
const MOVERS: &str = "Identity Cast Dropout Reshape Flatten Squeeze Unsqueeze Transpose Slice \
    Split Gather MaxPool GlobalMaxPool GlobalAveragePool ReduceMean";

pub(crate) struct LayerInput {
    pub bounds: Bounds,
    /// Whether some of it comes from the graph's inputs without passing a layer.
    pub is_observed: bool,
}

/// One for each layer.
pub(crate) fn layer_inputs(source: &FloatGraph, layers: &[Layer]) -> Vec<LayerInput> {
    let mut walk = Walk { source, known: HashMap::new(), sigmoids: HashMap::new() };
    let ports = source.model.inputs();
    let mut observed: HashSet<&str> = ports.iter().map(|port| &*port.name).collect();
    let mut ahead = layers.iter().peekable();
    for (at, node) in source.nodes().iter().enumerate() {
        let is_layer = ahead.next_if(|layer| layer.node == at).is_some();
        if !node.outputs.iter().any(|name| source.varies(name)) {
            continue;
        }
        let reads = node.inputs.iter().any(|input| observed.contains(&**input));
        if reads && !is_layer && node.op_type != "Shape" {
            observed.extend(node.outputs.iter().map(|name| &**name).filter(|it| !it.is_empty()));
        }
        // An LSTM's third output is its cell state, which has no bound.
        let alike = if node.op_type == "LSTM" { 2 } else { usize::MAX };
        if let Some(bounds) = walk.of_node(node).filter(|(low, high)| low <= high) {
            let floats = node.outputs.iter().take(alike).filter(|name| source.is_fp32(name));
            walk.known.extend(floats.map(|name| (&**name, bounds)));
        }
        if let ("Sigmoid", [input], [output]) = (&*node.op_type, &*node.inputs, &*node.outputs) {
            walk.sigmoids.insert(output, input);
        }
    }
    let of = |layer: &Layer| {
        let input = layer.products.first().map_or("", |product| &product.input);
        LayerInput { bounds: walk.of(input), is_observed: observed.contains(input) }
    };
    layers.iter().map(of).collect()
}

struct Walk<'a> {
    source: &'a FloatGraph,
    known: HashMap<&'a str, Bounds>,
    /// The input of each `Sigmoid`, by its output.
    sigmoids: HashMap<&'a str, &'a str>,
}

impl Walk<'_> {
    fn of(&self, value: &str) -> Bounds {
        if let Some(constant) = self.source.constant(value) {
            return hull(&mut constant.iter_f64().map(|value| value as f32));
        }
        match self.source.facts.get(value).map(|fact| fact.data_type) {
            Some(DataType::U8) => (0.0, 255.0),
            Some(DataType::Bool) => (0.0, 1.0),
            _ => self.known.get(value).copied().unwrap_or(UNBOUNDED),
        }
    }

    fn of_node(&self, node: &Node) -> Option<Bounds> {
        let input = |slot| node.input(slot).map(|name| self.of(name));
        let corners = |apply: fn(f32, f32) -> f32| {
            let ((a, b), (c, d)) = (input(0)?, input(1)?);
            Some(hull(&mut [apply(a, c), apply(a, d), apply(b, c), apply(b, d)].into_iter()))
        };
        let gates = |gate, value| {
            let gated = node.input(gate).and_then(|name| self.sigmoids.get(name));
            gated.is_some() && gated.copied() == node.input(value)
        };
        match node.standard_op()? {
            "Relu" | "Softplus" => Some((0.0, f32::INFINITY)),
            "Elu" => Some((-node.float("alpha").unwrap_or(1.0).max(0.0), f32::INFINITY)),
            "Gelu" | "Mish" | "HardSwish" => Some(GATED),
            "Mul" if gates(0, 1) || gates(1, 0) => Some(GATED),
            "Sigmoid" | "HardSigmoid" | "Softmax" => Some((0.0, 1.0)),
            "Tanh" | "Softsign" | "Sin" | "Cos" => Some((-1.0, 1.0)),
            "LSTM" | "GRU" | "RNN" if node.attribute("activations").is_none() => Some((-1.0, 1.0)),
            "Clip" => {
                let limit = |slot, name| input(slot).or(node.float(name).map(|it| (it, it)));
                let (mut low, mut high) = input(0)?;
                if let Some(least) = limit(1, "min") {
                    (low, high) = (low.max(least.0), high.max(least.1));
                }
                if let Some(most) = limit(2, "max") {
                    (low, high) = (low.min(most.0), high.min(most.1));
                }
                Some((low, high))
            }
            "Add" => corners(|a, b| a + b),
            "Sub" => corners(|a, b| a - b),
            "Mul" => corners(|a, b| a * b),
            "Div" if input(1)?.0 > 0.0 => corners(|a, b| a / b),
            "Concat" => {
                let each = node.inputs.iter().map(|name| self.of(name));
                Some(hull(&mut each.flat_map(|(low, high)| [low, high])))
            }
            op if is_among(op, MOVERS) => input(0),
            _ => None,
        }
    }
}

/// NaN is passed over. It comes of corners such as zero times infinity, which the others enclose.
fn hull(values: &mut dyn Iterator<Item = f32>) -> Bounds {
    let none = (f32::INFINITY, f32::NEG_INFINITY);
    let (low, high) = values.fold(none, |(low, high), value| (low.min(value), high.max(value)));
    if low <= high { (low, high) } else { UNBOUNDED }
}
