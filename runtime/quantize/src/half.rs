//! Writing the inner part of a network in FP16, except where its range is too small.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use rldb_onnx::build::{self, to_type};
use rldb_onnx::places;
use rldb_onnx::proto::{ModelProto, Node};
use rldb_tensor::DataType;

use crate::edit::{Editor, is_among};
use crate::float_graph::FloatGraph;
use crate::rounding::peak;
use crate::{Narrowed, Network, Precision, floats};

const LARGEST: f32 = 65504.0;
/// Below this, FP16 loses digits, and some hardware takes the value for zero.
const SMALLEST: f32 = 6.1e-5;
/// Activations must stay this many times under the limit, for the states that were not seen.
const HEADROOM: f32 = 2.0;

/// What follows a layer into FP16. Powers, quotients, sums over an axis and normalisation do not.
const SAFE: &str = "Relu LeakyRelu Elu Tanh Sigmoid Add Sub Mul Concat Split Slice Reshape Flatten \
                    Squeeze Unsqueeze Transpose Identity MaxPool";

/// Their results are in range whatever they are given.
const BOUNDED: &str = "Softmax Tanh Sigmoid LayerNormalization";

impl Network {
    /// As a backend's own FP16 flag would: with no word on how large the activations get.
    pub fn in_fp16(&self) -> Result<Narrowed> {
        let chosen: Vec<bool> = self.layers.iter().map(|layer| layer.obstacle.is_none()).collect();
        let mut proto = self.source.model.proto().clone();
        let mut narrowed = Narrowed::new(self);
        narrow(self, &[], &chosen, &mut proto, &mut narrowed)?;
        Ok(Narrowed { bytes: proto.to_bytes(), ..narrowed })
    }
}

/// `peaks` are the largest magnitudes of the activations that have been seen, by name.
pub(crate) fn narrow(
    network: &Network,
    peaks: &[(String, f32)],
    chosen: &[bool],
    proto: &mut ModelProto,
    narrowed: &mut Narrowed,
) -> Result<()> {
    let source = &network.source;
    let mut writer = Writer { editor: Editor::new(&proto.graph), source, halves: HashMap::new() };
    let places = places(peaks.iter().map(|(name, _)| name.as_str()));
    // The values that a constant out of range has gone into since the last layer.
    let mut suspects = HashSet::new();
    for (at, node) in source.nodes().iter().enumerate() {
        let layer = network.layer_at(at);
        if !node.outputs.iter().any(|value| source.varies(value)) {
            writer.editor.nodes.push(node.clone());
            continue;
        }
        let of_constants = constant_out_of_range(source, node, layer.is_some());
        let is_suspect = layer.is_none()
            && (of_constants.is_some()
                || node.inputs.iter().any(|v| suspects.contains(v.as_str())));
        if is_suspect && !is_among(&node.op_type, BOUNDED) {
            suspects.extend(node.outputs.iter().map(String::as_str).filter(|v| !v.is_empty()));
        }
        let is_inner = network.is_inner[at];
        let of_activations = activation_out_of_range(peaks, &places, node).filter(|_| is_inner);
        let mut values = node.inputs.iter().chain(&node.outputs);
        let can_compute = of_activations.is_none()
            && !lacks_initial_state(node)
            && values.all(|value| value.is_empty() || source.facts.get(value).is_some());
        let follows_a_layer = is_inner
            && is_among(&node.op_type, SAFE)
            && node.inputs.iter().any(|value| writer.half_of(value).is_some());
        match layer {
            Some(layer) if chosen[layer] && of_constants.is_none() && can_compute => {
                narrowed.precisions[layer] = Precision::Fp16;
                writer.in_fp16(node)?;
            }
            Some(layer) if chosen[layer] && of_constants.is_none() => {
                narrowed.precisions[layer] = Precision::Fp16Weights;
                let mut node = node.clone();
                for product in &network.layers[layer].products {
                    let stored = writer.narrow(&node.inputs[product.slot])?;
                    let cast = writer.editor.shared("Cast", &[&stored], 1, &to_type(DataType::F32));
                    node.inputs[product.slot].clone_from(&cast[0]);
                }
                writer.editor.nodes.push(node);
            }
            None if follows_a_layer && can_compute && !is_suspect => writer.in_fp16(node)?,
            _ => writer.editor.nodes.push(node.clone()),
        }
        let reason = of_constants.or(of_activations);
        narrowed.out_of_range.extend(reason.map(|reason| (node.name.clone(), reason)));
    }
    writer.editor.finish(&mut proto.graph);
    Ok(())
}

/// Outside our plugin, tract would start such a layer from FP32 zeros, and fail.
fn lacks_initial_state(node: &Node) -> bool {
    match node.op_type.as_str() {
        "LSTM" => node.input(5).and(node.input(6)).is_none(),
        "GRU" | "RNN" => node.input(5).is_none(),
        _ => false,
    }
}

fn constant_out_of_range(source: &FloatGraph, node: &Node, is_layer: bool) -> Option<String> {
    if let Some(epsilon) = node.float("epsilon").filter(|&e| e > 0.0 && e < SMALLEST) {
        return Some(format!("its epsilon of {epsilon:.1e} would underflow"));
    }
    for (slot, value) in node.inputs.iter().enumerate().filter(|(_, value)| source.is_fp32(value)) {
        let Some(constant) = source.facts.get(value)?.constant.as_deref() else { continue };
        let values = floats(constant.bytes());
        let most = peak(&values);
        if most > LARGEST {
            return Some(format!("its constant of {most:.1e} would overflow"));
        }
        // A small term among larger ones is lost without harm, and so is a small bias.
        let least = match node.op_type.as_str() {
            _ if is_layer && slot >= 2 => 0.0,
            "Mul" | "Div" | "BatchNormalization" => {
                values.iter().map(|v| v.abs()).filter(|&v| v > 0.0).fold(most, f32::min)
            }
            _ => most,
        };
        if least > 0.0 && least < SMALLEST {
            return Some(format!("its constant of {least:.1e} would underflow"));
        }
    }
    None
}

/// Of several, the one that comes first among `peaks`.
fn activation_out_of_range(
    peaks: &[(String, f32)],
    places: &HashMap<&str, usize>,
    node: &Node,
) -> Option<String> {
    let own = node.inputs.iter().chain(&node.outputs).filter_map(|name| places.get(name.as_str()));
    let first = own.filter(|&&at| why_out_of_range(peaks[at].1).is_some()).min()?;
    why_out_of_range(peaks[*first].1)
}

fn why_out_of_range(peak: f32) -> Option<String> {
    match peak {
        _ if peak > LARGEST / HEADROOM => {
            Some(format!("values reach {peak:.1e}, and could overflow"))
        }
        _ if peak > 0.0 && peak < SMALLEST => {
            Some(format!("values stay under {peak:.1e}, and would underflow"))
        }
        _ => None,
    }
}

struct Writer<'a> {
    editor: Editor,
    source: &'a FloatGraph,
    /// The values that are computed in FP16, and where the nodes are that widen them again.
    halves: HashMap<String, usize>,
}

impl Writer<'_> {
    fn half_of(&self, value: &str) -> Option<&String> {
        self.halves.get(value).map(|&cast| &self.editor.nodes[cast].inputs[0])
    }

    fn narrow(&mut self, value: &str) -> Result<String> {
        Ok(match (self.half_of(value), self.source.constant(value)) {
            (Some(half), _) => half.clone(),
            (_, Some(constant)) => self.editor.constant(&constant.cast(DataType::F16)?),
            _ => self.editor.shared("Cast", &[value], 1, &to_type(DataType::F16)).remove(0),
        })
    }

    /// Each result is also cast back under its old name. The casts that nothing reads are pruned.
    fn in_fp16(&mut self, node: &Node) -> Result<()> {
        let mut node = node.clone();
        let source = self.source;
        let mut casts = Vec::new();
        for input in node.inputs.iter_mut().filter(|value| source.is_fp32(value)) {
            *input = self.narrow(input)?;
        }
        for output in node.outputs.iter_mut().filter(|value| source.is_fp32(value)) {
            let wide = std::mem::replace(output, self.editor.fresh_name());
            casts.push(build::node("Cast", &[output], &[&wide], &to_type(DataType::F32)));
            self.halves.insert(wide, self.editor.nodes.len() + casts.len());
        }
        self.editor.nodes.push(node);
        self.editor.nodes.extend(casts);
        Ok(())
    }
}
