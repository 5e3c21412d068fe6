//! Turns the nodes that draw random numbers into inputs, so that whoever runs the graph can give
//! every backend the same noise.

use std::borrow::Cow;
use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use rldb_tensor::{DataType, Tensor};
use serde::{Deserialize, Serialize};

use crate::build::{self, Builder, Value, to_type};
use crate::facts::Facts;
use crate::proto::{Node, TensorProto};
use crate::{Model, Port};

/// One run draws at most this many values. A node that would pass it stays as it is.
const MAX_VALUES: usize = 1 << 26;

/// What the float32 values of an input are drawn from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Distribution {
    Normal {
        mean: f32,
        scale: f32,
    },
    Uniform {
        low: f32,
        high: f32,
    },
    /// The best of some logits, once this is added to them, is an exact draw from their softmax.
    Gumbel,
}

pub struct Seeded {
    pub model: Model,
    /// One for each of the model's last inputs, which are new.
    pub distributions: Vec<Distribution>,
}

impl Model {
    /// For a prepared model. It is `None` if no node can be replaced: `Dropout`, a node in
    /// control flow that cannot be [unrolled](Model::unrolled) and one whose shape is not known are
    /// left for the backend to draw.
    ///
    /// The new inputs are in the order of their nodes, but those that lead to the `main_outputs`
    /// come first. They then keep their places whichever other outputs are computed.
    pub fn with_noise_as_inputs(&self, main_outputs: &[&str]) -> Result<Option<Seeded>> {
        if !self.graph().nodes.iter().any(Node::samples) {
            return Ok(None);
        }
        let model = self.unrolled().unwrap_or(Cow::Borrowed(self));
        let nodes = &model.graph().nodes;
        let mut needed: HashSet<&str> = main_outputs.iter().copied().collect();
        let (mut main, mut others) = (Vec::new(), Vec::new());
        for (at, node) in nodes.iter().enumerate().rev() {
            let is_needed = node.outputs.iter().any(|name| needed.contains(name.as_str()));
            if is_needed {
                needed.extend(node.dependencies());
            }
            if node.samples() {
                if is_needed { &mut main } else { &mut others }.push(at);
            }
        }
        // Both lists run backwards, so the main outputs' nodes come first once this is reversed.
        others.append(&mut main);
        let (facts, mut distributions) = (Facts::of(&model), Vec::new());
        let (mut copy, mut room) = (Builder { proto: model.proto().clone() }, MAX_VALUES);
        for &at in others.iter().rev() {
            let name = format!("rldb.noise/{}", distributions.len());
            let Ok(draw) = Draw::in_place_of(&nodes[at], &facts, name) else { continue };
            let size = draw.shape.iter().fold(1, |size: usize, &axis| size.saturating_mul(axis));
            let Some(left) = room.checked_sub(size) else { continue };
            room = left;
            let graph = &mut copy.proto.graph;
            graph.inputs.push(Port::fixed(&draw.input, DataType::F32, &draw.shape).to_proto());
            graph.initializers.extend(draw.constant);
            graph.nodes[at] = draw.last;
            // Finishing the model puts these in their places.
            graph.nodes.extend(draw.nodes);
            distributions.push(draw.distribution);
        }
        if distributions.is_empty() {
            return Ok(None);
        }
        let mut model = copy.finish()?;
        model.prune();
        Ok(Some(Seeded { model, distributions }))
    }
}

/// An input, and the nodes that make a random node's result from it.
struct Draw {
    input: String,
    shape: Vec<usize>,
    distribution: Distribution,
    constant: Option<TensorProto>,
    nodes: Vec<Node>,
    /// The node that takes the random node's place, with its name and its output.
    last: Node,
}

impl Draw {
    fn in_place_of(node: &Node, facts: &Facts, input: String) -> Result<Draw> {
        let [output] = &node.outputs[..] else { anyhow::bail!("it has several outputs") };
        let result = facts.known(output)?;
        let mut draw = Draw {
            input: input.clone(),
            shape: result.shape.clone(),
            distribution: Distribution::Uniform { low: 0.0, high: 1.0 },
            constant: None,
            nodes: Vec::new(),
            last: Node::default(),
        };
        let pair = |first, second| {
            let pair = (node.float(first).unwrap_or(0.0), node.float(second).unwrap_or(1.0));
            ensure!(result.data_type.is_float() && (pair.1 - pair.0).is_finite(), "it is invalid");
            Ok(pair)
        };
        let operand = node.input(0).unwrap_or_default();
        let values = match node.op_type.trim_end_matches("Like") {
            "RandomNormal" => {
                let (mean, scale) = pair("mean", "scale")?;
                draw.distribution = Distribution::Normal { mean, scale };
                input
            }
            "RandomUniform" => {
                let (low, high) = pair("low", "high")?;
                draw.distribution = Distribution::Uniform { low, high };
                input
            }
            "Bernoulli" => {
                let chance = draw.op("Cast", &[operand], &to_type(DataType::F32));
                let is_hit = draw.op("Less", &[&input, &chance], &[]);
                let hits = draw.op("Cast", &[&is_hit], &to_type(DataType::F32));
                if result.data_type.is_float() {
                    // This is zero, unless the chance is NaN, which a comparison would hide.
                    let fault = draw.op("Sub", &[&chance, &chance], &[]);
                    draw.op("Add", &[&hits, &fault], &[])
                } else {
                    hits
                }
            }
            op => {
                let logits = facts.known(operand).ok().filter(|_| op == "Multinomial");
                let (&[rows, classes], &[_, samples]) =
                    (&logits.context("it is not supported")?.shape[..], &result.shape[..])
                else {
                    anyhow::bail!("its input is not a matrix");
                };
                (draw.shape, draw.distribution) =
                    (vec![rows, samples, classes], Distribution::Gumbel);
                let shape = format!("{input}/shape");
                let lengths = Tensor::from_values(&[3], &[rows as i64, 1, classes as i64])?;
                draw.constant = Some(TensorProto::from_tensor(&shape, &lengths));
                let logits = draw.op("Cast", &[operand], &to_type(DataType::F32));
                // Huge logits would leave no digits for the noise.
                let logits = draw.op("LogSoftmax", &[&logits], &[("axis", Value::Int(1))]);
                let logits = draw.op("Reshape", &[&logits, &shape], &[]);
                let scores = draw.op("Add", &[&logits, &input], &[]);
                draw.op(
                    "ArgMax",
                    &[&scores],
                    &[("axis", Value::Int(2)), ("keepdims", Value::Int(0))],
                )
            }
        };
        draw.last = build::node("Cast", &[&values], &[output], &to_type(result.data_type));
        draw.last.name.clone_from(&node.name);
        Ok(draw)
    }

    fn op(&mut self, op: &str, inputs: &[&str], with: &[(&str, Value)]) -> String {
        let name = format!("{}/{}", self.input, self.nodes.len());
        self.nodes.push(build::node(op, inputs, &[&name], with));
        name
    }
}
