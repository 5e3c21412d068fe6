//! A model's layers, and how they lie in its graph.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Facts;
use rldb_onnx::proto::Node;
use rldb_onnx::{Model, metadata};
use rldb_tensor::{DataType, Tensor};

use crate::Precision;
use crate::edit::is_among;
use crate::layer::{Layer, Matrix};

const NESTED: &str = "the layers inside its If, Loop or Scan nodes cannot be quantized";

pub struct Network {
    pub(crate) source: Source,
    pub(crate) layers: Vec<Layer>,
    pub(crate) matrices: Vec<Matrix>,
    /// For each node, whether it is a layer or lies between two. The others normalise the
    /// observation or shape the action.
    pub(crate) is_inner: Vec<bool>,
    pub(crate) is_thin: Vec<bool>,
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

impl Narrowed {
    /// With nothing narrowed yet.
    pub(crate) fn new(network: &Network) -> Narrowed {
        let precisions = vec![Precision::Fp32; network.layers.len()];
        Narrowed { bytes: Vec::new(), precisions, out_of_range: Vec::new() }
    }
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
            !layers.is_empty() || !has_nested_layers(&source.model),
            "{NESTED}; export it without control flow"
        );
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

    /// For each layer, why it stays FP32 if the layers `named` are to.
    pub fn reasons_to_keep(&self, named: &[String]) -> Result<Vec<Option<&'static str>>> {
        let names: Vec<&str> = self.layers.iter().map(|layer| layer.name.as_str()).collect();
        if let Some(unknown) = named.iter().find(|name| !names.contains(&name.as_str())) {
            bail!("--keep {unknown} names no layer; the layers are {}", names.join(", "));
        }
        let reason = |layer: &Layer| named.contains(&layer.name).then_some("it was asked for");
        let firm: Vec<_> = self.layers.iter().map(|l| reason(l).or(l.obstacle)).collect();
        ensure!(firm.contains(&None), "--keep leaves no layer to quantize; keep fewer");
        let mut reasons = firm.clone();
        for (reason, _) in reasons.iter_mut().zip(&self.is_thin).filter(|(_, thin)| **thin) {
            reason.get_or_insert("it is too thin to save much");
        }
        Ok(if reasons.contains(&None) { reasons } else { firm })
    }

    pub fn warning(&self) -> Option<String> {
        has_nested_layers(&self.source.model).then(|| format!("{NESTED}, and stay FP32"))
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
}

fn has_nested_layers(model: &Model) -> bool {
    let inner = model.graph().nodes.iter().flat_map(Node::subgraphs);
    let mut nodes = inner.flat_map(|graph| graph.all_nodes());
    nodes.any(|node| is_among(&node.op_type, "Gemm MatMul Conv LSTM GRU RNN"))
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
