//! The nodes after a product whose work its step can do.

use rldb_onnx::proto::Node;

use super::layout::Layout;
use super::quantized::shift_of;
use super::{Graph, Lowering, elementwise, to_f32};
use crate::kernels::activation::Activation;
use crate::kernels::levels::Rounding;

/// What a step does to its sums before it stores them, in place of the nodes that follow it.
pub(super) struct Epilogue<'a> {
    pub biases: Vec<f32>,
    pub activation: Activation,
    pub rounding: Option<Rounding>,
    /// The node whose output the step makes.
    pub last: &'a Node,
}

impl<'a> Graph<'a> {
    fn readers_of(&self, node: &Node) -> &[Option<&'a Node>] {
        let readers = node.outputs.first().and_then(|name| self.readers.get(name.as_str()));
        readers.map_or(&[], Vec::as_slice)
    }

    pub(super) fn sole_reader(&self, node: &Node) -> Option<&'a Node> {
        if let &[reader] = self.readers_of(node) { reader } else { None }
    }

    /// The only reader of the node's result and its constants, if it is an `op` with one constant
    /// for each of the `count` places along the axis that is held last.
    pub(super) fn terms_after(
        &self,
        node: &Node,
        op: &str,
        layout: Layout,
        count: usize,
    ) -> Option<(&'a Node, Vec<f32>)> {
        let (reader, input) = (self.sole_reader(node)?, self.result(node).ok()?);
        let terms = self.constant(self.other_input(reader, &node.outputs[0])?)?;
        let fits = reader.op_type == op
            && terms.data_type() == input.data_type
            && terms.len() == count
            && terms.shape().len() <= input.shape.len()
            && [terms.shape(), &input.shape]
                .iter()
                .all(|own| layout.shape(own).last() == Some(&count));
        fits.then(|| (reader, to_f32(terms)))
    }

    fn activation_after(&'a self, node: &Node) -> Option<(Vec<&'a Node>, Activation)> {
        let value = node.outputs.first()?;
        match *self.readers_of(node) {
            [Some(reader)] if reader.inputs.first() == Some(value) => {
                Some((vec![reader], elementwise::activation(&self.operands(reader).ok()?)?))
            }
            // An activation that is written as several nodes reads its input twice.
            [Some(first), Some(_)] => self.activation_pattern(first, value),
            _ => None,
        }
    }

    /// A `QuantizeLinear`, perhaps after a shift, whose levels only go on to other products.
    fn rounding_after(&'a self, node: &Node) -> Option<(Vec<&'a Node>, Rounding)> {
        let mut nodes = vec![self.sole_reader(node)?];
        let shift = shift_of(self, nodes[0]);
        if shift.is_some() {
            nodes.push(self.sole_reader(nodes[0])?);
        }
        let quantizer = nodes[nodes.len() - 1];
        let are_all = |node: &Node, holds: &dyn Fn(&Node) -> bool| {
            self.readers_of(node).iter().all(|reader| reader.is_some_and(holds))
        };
        let is_product = |node: &Node| matches!(&*node.op_type, "Gemm" | "MatMul" | "Conv");
        let fits = self.result(quantizer).ok()?.shape == self.result(node).ok()?.shape
            && are_all(quantizer, &|next| {
                next.op_type == "DequantizeLinear" && are_all(next, &is_product)
            });
        Some((nodes, self.rounding(quantizer, shift.unwrap_or(0.0)).filter(|_| fits)?))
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

impl<'a> Epilogue<'a> {
    pub(super) fn plain(node: &'a Node, biases: Vec<f32>) -> Epilogue<'a> {
        Epilogue { biases, activation: Activation::Identity, rounding: None, last: node }
    }

    pub(super) fn with_bias(mut self, lowering: &mut Lowering<'a>) -> Epilogue<'a> {
        if let Some((add, more)) =
            lowering.graph.terms_after(self.last, "Add", lowering.layout, self.biases.len())
        {
            self.biases.iter_mut().zip(more).for_each(|(bias, more)| *bias += more);
            self.absorb(lowering, add);
        }
        self
    }

    pub(super) fn with_activation(mut self, lowering: &mut Lowering<'a>) -> Epilogue<'a> {
        if let Some((nodes, activation)) = lowering.graph.activation_after(self.last) {
            self.activation = activation;
            nodes.into_iter().for_each(|node| self.absorb(lowering, node));
        }
        self
    }

    pub(super) fn with_rounding(mut self, lowering: &mut Lowering<'a>) -> Epilogue<'a> {
        // Each row of the product must be one line of the levels, which has one mark for NaN.
        let shape = lowering.graph.result(self.last).map(|fact| lowering.layout.shape(&fact.shape));
        if shape.is_ok_and(|shape| shape.last() == Some(&self.biases.len()))
            && let Some((nodes, rounding)) = lowering.graph.rounding_after(self.last)
        {
            self.rounding = Some(rounding);
            nodes.into_iter().for_each(|node| self.absorb(lowering, node));
        }
        self
    }

    /// Marks the node as one whose work this step does, so that it gets no step of its own.
    pub(super) fn absorb(&mut self, lowering: &mut Lowering<'a>, node: &'a Node) {
        lowering.fused.insert(&node.name);
        lowering.plan.label.op_type += &format!("+{}", node.op_type);
        self.last = node;
    }
}
