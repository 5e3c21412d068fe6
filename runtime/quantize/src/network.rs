//! A model's layers, and how they lie in its graph.

use std::borrow::Cow;
use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use rldb_onnx::proto::Node;
use rldb_onnx::{Model, broken_weights, metadata};
use rldb_record::ErrorCode;
use rldb_tensor::DataType;

use crate::Precision;
use crate::bounds::{LayerInput, layer_inputs};
use crate::edit::is_among;
use crate::float_graph::FloatGraph;
use crate::layer::{Layer, Matrices, Matrix};

const NESTED: &str = "the layers inside its If, Loop or Scan nodes cannot be quantized";
const UNFOLDED: &str = "some constants that it computes are too large to work out, so any layer \
    that uses them stays FP32; store them as weights";

/// Layers may share or compute their weights, so their total is limited. This many are always
/// allowed.
const SPARE_WEIGHTS: usize = 1 << 25;
/// This many more are allowed for each byte of the model.
const WEIGHTS_A_BYTE: usize = 4;

pub struct Network {
    pub(crate) source: FloatGraph,
    pub(crate) layers: Vec<Layer>,
    /// One for each layer.
    pub(crate) inputs: Vec<LayerInput>,
    pub(crate) matrices: Vec<Matrix>,
    /// For each matrix, the layer of each product that uses it.
    pub(crate) users: Vec<Vec<usize>>,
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

impl Network {
    /// `pinned` is the model with fixed input shapes and all of its outputs.
    pub fn new(model: &Model, pinned: &Model) -> Result<Network> {
        refuse_unless_plain(model)?;
        let size_bytes = model.size_bytes();
        let source = FloatGraph::new(model, pinned);
        if let Some(broken) = broken_weights(&source.model) {
            bail!(broken);
        }
        let mut layers = Vec::new();
        let mut matrices = Matrices::default();
        for at in 0..source.nodes().len() {
            let Some(layer) = Layer::of(&source, at, &mut matrices)? else { continue };
            ensure!(
                matrices.weights
                    <= size_bytes.saturating_mul(WEIGHTS_A_BYTE).saturating_add(SPARE_WEIGHTS),
                "its layers share or compute more than the limit of {SPARE_WEIGHTS} weights; use \
                 it as it is"
            );
            layers.push(layer);
        }
        let matrices = matrices.all;
        if let Some(first) = layers.first().filter(|_| matrices.is_empty()) {
            let (name, why) = (&first.name, first.obstacle.unwrap_or_default());
            bail!("it has no layer to quantize ('{name}': {why}); export it in FP32");
        }
        ensure!(
            !layers.is_empty() || !has_nested_layers(&source.model),
            "{NESTED}; export it with constant conditions and numbers of turns"
        );
        ensure!(
            !layers.is_empty(),
            "it has no layer to quantize: no dense, convolution or recurrent node has constant \
             weights; use it as it is"
        );
        let (is_inner, is_thin) = (Vec::new(), vec![false; layers.len()]);
        let mut users = vec![Vec::new(); matrices.len()];
        for (index, layer) in layers.iter().enumerate() {
            layer.products.iter().for_each(|product| users[product.matrix].push(index));
        }
        let inputs = layer_inputs(&source, &layers);
        let mut network =
            Network { source, layers, inputs, matrices, users, is_inner, is_thin, size_bytes };
        let (follows, leads) = (network.touches_layers(false), network.touches_layers(true));
        network.is_inner = follows.iter().zip(&leads).map(|(a, b)| *a && *b).collect();
        network.mark_thin();
        network.layers.iter().for_each(|layer| network.is_inner[layer.node] = true);
        Ok(network)
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// The size of the FP32 model as one ONNX file.
    pub fn size_bytes(&self) -> usize {
        self.size_bytes
    }

    /// About how many multiply-adds the layers take in one run.
    pub fn multiply_adds(&self) -> usize {
        let of_layer = |layer: &Layer| {
            let result = self.source.facts.get(&self.source.nodes()[layer.node].outputs[0]);
            let outputs = layer.products.first().map(|it| self.matrices[it.matrix].outputs());
            let rows = result.zip(outputs).map(|(result, each)| result.element_count() / each);
            layer.weights.saturating_mul(rows.unwrap_or(1).max(1))
        };
        self.layers.iter().map(of_layer).fold(0, usize::saturating_add)
    }

    /// For each layer, why it stays FP32 if the layers `named` are to.
    pub fn reasons_to_keep(&self, named: &[String]) -> Result<Vec<Option<&'static str>>> {
        let names: Vec<&str> = self.layers.iter().map(|layer| layer.name.as_str()).collect();
        if let Some(unknown) = named.iter().find(|name| !names.contains(&name.as_str())) {
            let names = names.join(", ");
            bail!(
                ErrorCode::KeptLayers
                    .with(format!("{unknown} names no layer to keep; the layers are {names}"))
            );
        }
        let reason = |layer: &Layer| named.contains(&layer.name).then_some("it was asked for");
        let firm: Vec<_> = self.layers.iter().map(|l| reason(l).or(l.obstacle)).collect();
        ensure!(
            firm.contains(&None),
            ErrorCode::KeptLayers.with("keeping these leaves no layer to quantize; keep fewer")
        );
        let mut reasons = firm.clone();
        for (reason, _) in reasons.iter_mut().zip(&self.is_thin).filter(|(_, thin)| **thin) {
            reason.get_or_insert("it is too thin to save much");
        }
        Ok(if reasons.contains(&None) { reasons } else { firm })
    }

    pub fn warning(&self) -> Option<String> {
        if self.source.facts.folding_fell_short() {
            return Some(UNFOLDED.to_owned());
        }
        has_nested_layers(&self.source.model).then(|| format!("{NESTED}, and stay FP32"))
    }

    /// How much less a layer's weights and their scales take. Shared weights count once.
    pub fn bytes_saved(&self, layer: usize, precision: Precision) -> i64 {
        let mut saved = 0;
        for product in &self.layers[layer].products {
            let Matrix { values, channels, .. } = &self.matrices[product.matrix];
            saved += match precision {
                _ if self.users[product.matrix][0] < layer => 0,
                Precision::Fp32 => 0,
                Precision::Fp16 | Precision::Fp16Weights => 2 * values.len() as i64,
                _ => 3 * values.len() as i64 - 5 * *channels as i64,
            };
        }
        saved
    }

    /// The model, with the values that [`crate::Calibrated::observe`] needs as further outputs.
    pub fn probe(&self) -> Model {
        let products = self.layers.iter().flat_map(|layer| &layer.products);
        let mut values: Vec<&str> =
            products.map(|product| &*product.input).filter(|input| !input.is_empty()).collect();
        for (node, _) in self.source.nodes().iter().zip(&self.is_inner).filter(|pair| *pair.1) {
            for value in node.inputs.iter().chain(&node.outputs) {
                if self.source.varies(value) && self.source.is_fp32(value) {
                    values.push(value);
                }
            }
        }
        let mut model = self.source.model.clone();
        model.add_outputs(&values, DataType::F32);
        model
    }

    pub(crate) fn is_shared(&self, matrix: usize) -> bool {
        self.users[matrix].len() > 1
    }

    /// The index among the layers of the node at this index, if it is a layer.
    pub(crate) fn layer_at(&self, node: usize) -> Option<usize> {
        self.layers.binary_search_by_key(&node, |layer| layer.node).ok()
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
            let is_layer = self.layer_at(at).is_some();
            if (touches[at] || is_layer) && nodes[at].op_type != "Shape" {
                reached.extend(far);
            }
        }
        touches
    }
}

/// The model with its control flow written out, if that has layers inside. Its inputs are not pinned,
/// so this succeeds only where the result holds for every shape.
pub fn with_layers_unrolled(model: &Model) -> Option<Model> {
    has_nested_layers(model).then(|| model.unrolled().ok())?.map(Cow::into_owned)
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
