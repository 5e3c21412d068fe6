//! A model's layers, and which of them are worth narrowing.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Facts;
use rldb_onnx::proto::Node;
use rldb_onnx::{Model, metadata};
use rldb_tensor::{DataType, Tensor};

use crate::Precision;
use crate::layer::{Kind, Layer, Matrix};

/// A first or last dense layer with at most this many inputs or outputs is thin.
const THIN_WIDTH: usize = 32;

/// Thin layers stay FP32 while together they add at most this share of the source to the result,
const THIN_SHARE: f64 = 0.03;
/// and leave it this many times smaller than the source,
const WANTED_SHRINK: f64 = 3.35;
/// or while they add at most this much.
const THIN_BYTES: f64 = 1536.0;

/// A model that cannot shrink this much is mostly not layers, and no thin layer would change that.
const USUAL_SHRINK: f64 = 3.0;

/// About what the nodes around a narrowed layer add to a file.
const NODE_BYTES: f64 = 250.0;

pub struct Network {
    pub(crate) source: Source,
    pub(crate) layers: Vec<Layer>,
    pub(crate) matrices: Vec<Matrix>,
    /// For each node, whether it is a layer or lies between two. The others normalise the
    /// observation or shape the action.
    pub(crate) is_inner: Vec<bool>,
    is_thin: Vec<bool>,
    size_bytes: usize,
}

/// A narrowed model.
pub struct Narrowed {
    pub bytes: Vec<u8>,
    /// One for each layer.
    pub precisions: Vec<Precision>,
    /// The nodes that FP16 could not hold, each with the reason.
    pub out_of_range: Vec<(String, String)>,
}

/// The graph, and what is known of its values.
pub(crate) struct Source {
    pub model: Model,
    pub facts: Facts,
    varying: HashSet<String>,
}

impl Source {
    pub fn nodes(&self) -> &[Node] {
        &self.model.graph().nodes
    }

    /// Whether a value depends on the inputs, if only on their shapes.
    pub fn varies(&self, value: &str) -> bool {
        self.varying.contains(value)
    }

    pub fn constant(&self, value: &str) -> Option<&Tensor> {
        self.facts.get(value).filter(|_| !self.varies(value))?.constant.as_deref()
    }

    pub fn is_fp32(&self, value: &str) -> bool {
        !value.is_empty() && self.facts.get(value).is_some_and(|f| f.data_type == DataType::F32)
    }

    pub fn only_reader(&self, value: &str) -> Option<&Node> {
        let mut readers = self.nodes().iter().filter(|node| node.dependencies().contains(&value));
        let is_output = self.model.outputs().iter().any(|port| port.name == value);
        readers.next().filter(|_| readers.next().is_none() && !is_output)
    }
}

impl Network {
    /// `pinned` is the model with fixed input shapes and all of its outputs.
    pub fn new(model: &Model, pinned: &Model) -> Result<Network> {
        refuse_unless_plain(model)?;
        let mut varying = HashSet::new();
        for input in model.inputs() {
            varying.insert(input.name.clone());
        }
        let (size_bytes, mut model) = (model.encode().len(), model.clone());
        model.prune();
        for node in &model.graph().nodes {
            if node.dependencies().iter().any(|value| varying.contains(*value)) {
                varying.extend(node.outputs.iter().filter(|name| !name.is_empty()).cloned());
            }
        }
        let source = Source { model, facts: Facts::of(pinned), varying };
        let (mut layers, mut matrices) = (Vec::new(), Vec::new());
        for at in 0..source.nodes().len() {
            layers.extend(Layer::of(&source, at, &mut matrices)?);
        }
        if let Some(first) = layers.first().filter(|_| matrices.is_empty()) {
            let (name, why) = (&first.name, first.obstacle.unwrap_or_default());
            bail!("it has no layer to quantize ('{name}': {why}); export it in FP32");
        }
        ensure!(
            !layers.is_empty(),
            "it has no layer to quantize: no dense, convolution or recurrent node has constant \
             weights; use it as it is"
        );
        let (is_inner, is_thin) = (Vec::new(), vec![false; layers.len()]);
        let mut network = Network { source, layers, matrices, is_inner, is_thin, size_bytes };
        let (follows, leads) = (network.touches_layers(false), network.touches_layers(true));
        network.is_inner = follows.iter().zip(&leads).map(|(a, b)| *a && *b).collect();
        network.mark_thin();
        network.layers.iter().for_each(|layer| network.is_inner[layer.node] = true);
        Ok(network)
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Of the source, as one ONNX file.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// Why a layer stays FP32 even when nobody asks for that.
    pub fn reason_to_keep(&self, layer: usize) -> Option<&'static str> {
        let thin = self.is_thin[layer].then_some("it is too thin to save much");
        self.layers[layer].obstacle.or(thin)
    }

    /// How much less a layer's weights and their scales take. Shared weights count once.
    pub fn bytes_saved(&self, layer: usize, precision: Precision) -> i64 {
        let earlier = || self.layers[..layer].iter().flat_map(|layer| &layer.products);
        let mut saved = 0;
        for product in &self.layers[layer].products {
            let Matrix { values, channels, .. } = &self.matrices[product.matrix];
            saved += match precision {
                _ if earlier().any(|other| other.matrix == product.matrix) => 0,
                Precision::Fp32 => 0,
                Precision::Fp16 | Precision::Fp16Weights => 2 * values.len() as i64,
                _ => 3 * values.len() as i64 - 5 * *channels as i64,
            };
        }
        saved
    }

    /// The model, with the values that [`crate::Calibrated::observe`] needs as further outputs.
    pub fn probe(&self) -> Model {
        let mut model = self.source.model.clone();
        for product in self.layers.iter().flat_map(|layer| &layer.products) {
            if !product.input.is_empty() {
                model.add_output(&product.input, DataType::F32);
            }
        }
        for (node, _) in self.source.nodes().iter().zip(&self.is_inner).filter(|pair| *pair.1) {
            for value in node.inputs.iter().chain(&node.outputs) {
                if self.source.varies(value) && self.source.is_fp32(value) {
                    model.add_output(value, DataType::F32);
                }
            }
        }
        model
    }

    pub(crate) fn is_shared(&self, matrix: usize) -> bool {
        let products = self.layers.iter().flat_map(|layer| &layer.products);
        products.filter(|product| product.matrix == matrix).count() > 1
    }

    /// For each node, whether a layer comes before it or, `backwards`, after it.
    fn touches_layers(&self, backwards: bool) -> Vec<bool> {
        let nodes = self.source.nodes();
        let (mut reached, mut touches) = (HashSet::new(), vec![false; nodes.len()]);
        for step in 0..nodes.len() {
            let at = if backwards { nodes.len() - 1 - step } else { step };
            let inputs = nodes[at].dependencies();
            let outputs = nodes[at].outputs.iter().map(String::as_str).collect();
            let (near, far) = if backwards { (outputs, inputs) } else { (inputs, outputs) };
            touches[at] = near.iter().any(|value| reached.contains(value));
            let is_layer = self.layers.iter().any(|layer| layer.node == at);
            if (touches[at] || is_layer) && nodes[at].op_type != "Shape" {
                reached.extend(far);
            }
        }
        touches
    }

    /// The thin first and last layers hold few of the bytes, and cause much of the error.
    fn mark_thin(&mut self) {
        let count = self.layers.len();
        let saving = |layer| self.bytes_saved(layer, Precision::Int8) as f64 - NODE_BYTES;
        let savings: Vec<f64> = (0..count).map(saving).collect();
        let usable = (0..count).filter(|&layer| self.layers[layer].obstacle.is_none());
        let size = self.size_bytes as f64;
        let smallest = size - usable.clone().map(|layer| savings[layer]).sum::<f64>();
        let room =
            if smallest > size / USUAL_SHRINK { size } else { size / WANTED_SHRINK - smallest };
        let mut allowed = room.min(size * THIN_SHARE).max(THIN_BYTES);
        let largest = usable.clone().max_by_key(|&layer| self.layers[layer].weights);
        let could_be_thin = |&index: &usize| {
            let layer = &self.layers[index];
            let matrix = &self.matrices[layer.products[0].matrix];
            matches!(layer.kind, Kind::Dense | Kind::LeftDense)
                && !self.is_inner[layer.node]
                && matrix.depth.min(matrix.outputs()) <= THIN_WIDTH
                && !self.is_shared(layer.products[0].matrix)
                && Some(index) != largest
        };
        let mut candidates: Vec<usize> = usable.filter(could_be_thin).collect();
        while let Some(at) = (0..candidates.len()).min_by_key(|&at| savings[candidates[at]] as i64)
        {
            let layer = candidates.remove(at);
            allowed -= savings[layer].max(0.0);
            self.is_thin[layer] = allowed >= 0.0;
        }
    }
}

fn refuse_unless_plain(model: &Model) -> Result<()> {
    const REMEDY: &str = "start from the FP32 model";
    ensure!(model.metadata(metadata::QUANTIZATION).is_none(), "it is quantized already; {REMEDY}");
    let nodes = model.graph().all_nodes();
    let marks = ["uantize", "Integer", "QLinear", "QGemm", "NBits"];
    if let Some(node) = nodes.iter().find(|node| marks.iter().any(|m| node.op_type.contains(m))) {
        bail!("it is quantized already (it has {}); {REMEDY}", node.qualified_op());
    }
    match nodes.iter().find(|node| !node.domain.is_empty() && !node.domain.starts_with("ai.onnx")) {
        Some(node) => bail!(
            "it has {}, so the result would not be standard ONNX; use the model as it was before \
             a runtime optimised it",
            node.qualified_op()
        ),
        None => Ok(()),
    }
}
