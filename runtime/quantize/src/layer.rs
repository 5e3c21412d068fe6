//! Recognising the nodes that have weights, and reading those as matrices.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use rldb_onnx::proto::Node;
use rldb_tensor::{DataType, Tensor};

use crate::edit::fingerprint;
use crate::float_graph::FloatGraph;
use crate::floats;
use crate::rounding::peak;

/// A weight that is used again takes time and no memory, so this many such uses count as one weight.
/// A diffusion policy uses each of its weights up to a hundred times.
const USES_A_WEIGHT: usize = 16;

/// A dense, convolution or recurrent node with constant weights.
pub struct Layer {
    /// The node's.
    pub name: String,
    pub operator: String,
    pub weights: usize,
    /// Why it cannot be narrowed. It then has no products.
    pub(crate) obstacle: Option<&'static str>,
    pub(crate) node: usize,
    pub(crate) kind: Kind,
    /// One, or for a recurrent layer those with its input and with its hidden state.
    pub(crate) products: Vec<Product>,
    pub(crate) bias: Option<Bias>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Dense,
    /// A dense layer with its weights on the left.
    LeftDense,
    Convolution,
    Recurrent,
}

pub(crate) struct Product {
    /// The node's input that holds the weights.
    pub slot: usize,
    pub shape: Vec<usize>,
    /// Layers that share weights share a matrix.
    pub matrix: usize,
    /// The value that shows what the weights are multiplied with.
    pub input: String,
}

/// One constant for each output.
pub(crate) struct Bias {
    /// The layer's own node, or the `Add` after a `MatMul`.
    pub node: String,
    pub slot: usize,
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

#[derive(PartialEq)]
pub(crate) struct Matrix {
    pub depth: usize,
    /// The number of scales. The two directions of a recurrent layer have to share theirs.
    pub channels: usize,
    /// The positions of a convolution's kernel, and otherwise one.
    pub taps: usize,
    /// This many equal runs of outputs each have inputs of their own.
    pub groups: usize,
    /// At the end of each group, this many outputs see inputs that cannot be observed.
    pub unobserved: usize,
    /// Each output's weights lie together.
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn outputs(&self) -> usize {
        self.values.len() / self.depth
    }
}

/// The different matrices of a network.
#[derive(Default)]
pub(crate) struct Matrices {
    pub all: Vec<Matrix>,
    by_fingerprint: HashMap<String, usize>,
    /// The key is a tensor's address and the way that it is read, so that the later turns of an
    /// unrolled loop need not read it again.
    by_source: HashMap<String, usize>,
    /// How many weights have been read. One that is met again counts as [`USES_A_WEIGHT`] says.
    pub weights: usize,
}

impl Matrices {
    fn place(&mut self, matrix: Matrix) -> usize {
        let Matrix { depth, channels, taps, groups, unobserved, ref values } = matrix;
        let key = fingerprint(
            "",
            &[depth, channels, taps, groups, unobserved],
            bytemuck::cast_slice(values),
        );
        let first = *self.by_fingerprint.entry(key).or_insert(self.all.len());
        if self.all.get(first) == Some(&matrix) {
            return first;
        }
        self.all.push(matrix);
        self.all.len() - 1
    }
}

pub(crate) fn is_set(node: &Node, flag: &str) -> bool {
    node.int(flag).unwrap_or(0) != 0
}

impl Layer {
    pub(crate) fn of(
        source: &FloatGraph,
        at: usize,
        matrices: &mut Matrices,
    ) -> Result<Option<Layer>> {
        let node = &source.nodes()[at];
        let constant = |slot| source.constant(node.input(slot)?);
        let (kind, slots): (_, &[usize]) = match node.standard_op().unwrap_or_default() {
            "Gemm" | "MatMul" if constant(0).is_some() => (Kind::LeftDense, &[0]),
            "Gemm" | "MatMul" => (Kind::Dense, &[1]),
            "Conv" | "ConvTranspose" => (Kind::Convolution, &[1]),
            "LSTM" | "GRU" | "RNN" => (Kind::Recurrent, &[1, 2]),
            _ => return Ok(None),
        };
        let tensors: Vec<&Tensor> = slots.iter().filter_map(|&slot| constant(slot)).collect();
        let input = node.input(usize::from(kind == Kind::LeftDense)).unwrap_or_default();
        let is_layer = tensors.len() == slots.len() && source.varies(input);
        if !is_layer || node.outputs.is_empty() || tensors.iter().any(|all| all.is_empty()) {
            return Ok(None);
        }
        let has_usual_rank = |tensor: &&Tensor| match kind {
            Kind::Dense | Kind::LeftDense => tensor.shape().len() == 2,
            Kind::Convolution => tensor.shape().len() > 2,
            Kind::Recurrent => tensor.shape().len() == 3,
        };
        let obstacle = if tensors.iter().any(|tensor| tensor.data_type() != DataType::F32) {
            Some("its weights are not FP32")
        } else if node.op_type == "ConvTranspose" || !tensors.iter().all(has_usual_rank) {
            Some("weights of this form are not supported")
        } else {
            None
        };
        let mut layer = Layer {
            name: node.name.clone(),
            operator: node.op_type.clone(),
            weights: tensors.iter().map(|tensor| tensor.len()).sum(),
            obstacle,
            node: at,
            kind,
            products: Vec::new(),
            bias: None,
        };
        if obstacle.is_some() {
            return Ok(Some(layer));
        }
        let mut outputs = 0;
        for (&slot, tensor) in slots.iter().zip(tensors) {
            let flags = ["transA", "transB", "group", "linear_before_reset"].map(|it| node.int(it));
            let key =
                format!("{tensor:p} {} {slot} {flags:?} {:?}", node.op_type, node.float("alpha"));
            let place = if let Some(&place) = matrices.by_source.get(&key) {
                matrices.weights += tensor.len() / USES_A_WEIGHT;
                place
            } else {
                let matrix = matrix(node, kind, slot, tensor)?;
                layer.check_finite(&matrix.values)?;
                matrices.weights += tensor.len();
                let place = matrices.place(matrix);
                matrices.by_source.insert(key, place);
                place
            };
            outputs += matrices.all[place].outputs();
            layer.products.push(Product {
                slot,
                shape: tensor.shape().to_vec(),
                matrix: place,
                input: if slot == 2 { hidden_state(source, node) } else { input }.to_owned(),
            });
        }
        layer.bias = bias(source, node, kind, outputs);
        layer.bias.iter().try_for_each(|bias| layer.check_finite(&bias.values))?;
        Ok(Some(layer))
    }

    /// Where an output's bias is. Each direction of a recurrent layer has `channels` biases for
    /// its first product, and then as many for its second.
    pub(crate) fn bias_index(&self, product: usize, output: usize, channels: usize) -> usize {
        (output / channels * self.products.len() + product) * channels + output % channels
    }

    fn check_finite(&self, values: &[f32]) -> Result<()> {
        ensure!(
            peak(values).is_finite(),
            "the weights of layer '{}' hold NaN or infinity; use a checkpoint from before the \
             training diverged",
            self.name
        );
        Ok(())
    }
}

/// Whether a dense layer stores each output's weights together.
pub(crate) fn is_by_output(node: &Node, kind: Kind) -> bool {
    if kind == Kind::LeftDense { !is_set(node, "transA") } else { is_set(node, "transB") }
}

/// A `Gemm`'s `alpha` is folded in.
fn matrix(node: &Node, kind: Kind, slot: usize, tensor: &Tensor) -> Result<Matrix> {
    let shape = tensor.shape();
    let mut values = floats(tensor.bytes());
    let mut channels = shape[0];
    let mut depth = tensor.len() / shape[0];
    let mut groups = 1;
    let mut unobserved = 0;
    match kind {
        Kind::Dense | Kind::LeftDense => {
            if !is_by_output(node, kind) {
                (channels, depth) = (depth, channels);
                values = floats(tensor.transposed(&[1, 0])?.bytes());
            }
            if let Some(alpha) = node.float("alpha").filter(|&alpha| alpha != 1.0) {
                values.iter_mut().for_each(|value| *value *= alpha);
            }
        }
        Kind::Convolution => groups = node.int("group").unwrap_or(1) as usize,
        Kind::Recurrent => {
            (channels, depth) = (shape[1], shape[2]);
            if slot == 2 {
                groups = shape[0];
                // This candidate gate sees the state only after the reset gate.
                if node.op_type == "GRU" && !is_set(node, "linear_before_reset") {
                    unobserved = channels / 3;
                }
            }
        }
    }
    let fits = (values.len() / depth).is_multiple_of(groups);
    ensure!(fits, "the filters of '{}' do not fit its groups; export it again", node.name);
    let taps = if kind == Kind::Convolution { depth / shape[1] } else { 1 };
    Ok(Matrix { depth, channels, taps, groups, unobserved, values })
}

/// The initial state of a single step, and otherwise the states that the layer gives out.
fn hidden_state<'a>(source: &FloatGraph, node: &'a Node) -> &'a str {
    let input = node.input(0).and_then(|input| source.facts.get(input));
    let steps = input.and_then(|fact| fact.shape.get(usize::from(is_set(node, "layout"))));
    let initial = node.input(5).filter(|state| steps == Some(&1) && source.varies(state));
    let given_out = node.outputs.iter().take(2).find(|name| !name.is_empty());
    initial.or(given_out.map(String::as_str)).unwrap_or_default()
}

/// A `Gemm`'s `beta` is folded in.
fn bias(source: &FloatGraph, node: &Node, kind: Kind, outputs: usize) -> Option<Bias> {
    let (holder, slot) = match (kind, node.input(2)) {
        (Kind::LeftDense, _) => return None,
        (Kind::Dense, None) => {
            let add = source.only_reader(&node.outputs[0]).filter(|add| add.op_type == "Add")?;
            (add, usize::from(add.inputs.first() == node.outputs.first()))
        }
        (Kind::Dense | Kind::Convolution, _) => (node, 2),
        (Kind::Recurrent, _) => (node, 3),
    };
    let tensor = source.constant(holder.input(slot)?)?;
    let fits = tensor.data_type() == DataType::F32
        && tensor.len() == outputs
        && (kind == Kind::Recurrent || tensor.shape().last() == Some(&outputs));
    let beta = holder.float("beta").unwrap_or(1.0);
    fits.then(|| Bias {
        node: holder.name.clone(),
        slot,
        shape: tensor.shape().to_vec(),
        values: floats(tensor.bytes()).iter().map(|value| value * beta).collect(),
    })
}
