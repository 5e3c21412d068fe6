//! The nodes after a product whose work its step can do.

use rldb_onnx::proto::Node;

use super::{Graph, Lowering, elementwise, to_f32};
use crate::kernels::activation::Activation;

/// What a product does with its sums.
pub(super) struct Ending<'a> {
    pub biases: Vec<f32>,
    pub activation: Activation,
    /// The node whose output the step makes.
    pub last: &'a Node,
}

impl<'a> Graph<'a> {
    fn readers_of(&self, node: &Node) -> &[Option<&'a Node>] {
        let readers = node.outputs.first().and_then(|name| self.readers.get(name.as_str()));
        readers.map_or(&[], Vec::as_slice)
    }

    /// An `Add` of one constant for each column, where the columns are the last axis.
    fn bias_after(&self, node: &Node, columns: usize) -> Option<(&'a Node, Vec<f32>)> {
        let &[Some(add)] = self.readers_of(node) else { return None };
        let (sums, [a, b]) = (self.result(node).ok()?, &add.inputs[..]) else { return None };
        let bias = self.constant(a).or(self.constant(b))?;
        let is_bias = add.op_type == "Add"
            && bias.data_type() == sums.data_type
            && bias.len() == columns
            && [bias.shape().last(), sums.shape.last()] == [Some(&columns); 2];
        is_bias.then(|| (add, to_f32(bias)))
    }

    fn activation_after(&'a self, node: &Node) -> Option<(Vec<&'a Node>, Activation)> {
        let &[Some(reader)] = self.readers_of(node) else { return None };
        let activation = elementwise::activation(&self.operands(reader).ok()?)?;
        (reader.inputs.first() == node.outputs.first()).then(|| (vec![reader], activation))
    }

    /// `x * Sigmoid(x)`.
    fn silu_after(&self, node: &Node) -> Option<(Vec<&'a Node>, Activation)> {
        let &[Some(sigmoid), Some(product)] = self.readers_of(node) else { return None };
        let is_silu = sigmoid.op_type == "Sigmoid"
            && sigmoid.inputs.len() == 1
            && product.op_type == "Mul"
            && product.inputs.len() == 2
            && matches!(self.readers_of(sigmoid), [Some(reader)] if reader.name == product.name);
        is_silu.then(|| (vec![sigmoid, product], Activation::Silu))
    }

    /// Whether a ReLU made the value, so that many of its elements will be zero.
    pub(super) fn is_rectified(&self, mut name: &'a str) -> bool {
        const MAX_HOPS: usize = 16;
        for _ in 0..MAX_HOPS {
            let Some(&(node, _)) = self.producers.get(name) else { break };
            match (node.op_type.as_str(), node.input(0)) {
                ("Relu", _) => return true,
                (
                    "Identity" | "Cast" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze",
                    Some(input),
                ) => name = input,
                _ => break,
            }
        }
        false
    }
}

impl<'a> Ending<'a> {
    pub(super) fn plain(node: &'a Node, biases: Vec<f32>) -> Ending<'a> {
        Ending { biases, activation: Activation::Identity, last: node }
    }

    pub(super) fn with_bias(mut self, lowering: &mut Lowering<'a>) -> Ending<'a> {
        if let Some((add, more)) = lowering.graph.bias_after(self.last, self.biases.len()) {
            self.biases.iter_mut().zip(more).for_each(|(bias, more)| *bias += more);
            self.absorb(lowering, add);
        }
        self
    }

    pub(super) fn with_activation(mut self, lowering: &mut Lowering<'a>) -> Ending<'a> {
        let graph = lowering.graph;
        if let Some((nodes, activation)) =
            graph.activation_after(self.last).or_else(|| graph.silu_after(self.last))
        {
            self.activation = activation;
            nodes.into_iter().for_each(|node| self.absorb(lowering, node));
        }
        self
    }

    fn absorb(&mut self, lowering: &mut Lowering<'a>, node: &'a Node) {
        lowering.fused.insert(&node.name);
        lowering.plan.label.op_type += &format!("+{}", node.op_type);
        self.last = node;
    }
}
