//! Activations that an exporter writes as several nodes.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};

use rldb_onnx::proto::Node;
use rldb_tensor::DataType;

use super::{Graph, held_type, to_f32};
use crate::kernels::activation::Activation;

/// The input that a node of a pattern has beside the result of the node before it.
#[derive(Clone, Copy)]
enum Other {
    Nothing,
    /// The activation's own input.
    Input,
    Number(f32),
}

use Other::{Input, Nothing, Number};

/// Each is a chain of nodes, in which only the next node reads a node's result.
const PATTERNS: &[(Activation, &[(&str, Other)])] = &[
    (Activation::Silu, &[("Sigmoid", Nothing), ("Mul", Input)]),
    (Activation::Mish, &[("Softplus", Nothing), ("Tanh", Nothing), ("Mul", Input)]),
    (Activation::Gelu, &[("Div", Number(SQRT_2)), ERF, PLUS_ONE, ("Mul", Input), HALF]),
    (Activation::Gelu, &[("Div", Number(SQRT_2)), ERF, PLUS_ONE, HALF, ("Mul", Input)]),
    (Activation::Gelu, &[("Mul", Number(FRAC_1_SQRT_2)), ERF, PLUS_ONE, ("Mul", Input), HALF]),
];
const ERF: (&str, Other) = ("Erf", Nothing);
const PLUS_ONE: (&str, Other) = ("Add", Number(1.0));
const HALF: (&str, Other) = ("Mul", Number(0.5));

impl<'a> Graph<'a> {
    /// The activation of `input` that starts at `first`, and its nodes.
    pub(super) fn activation_pattern(
        &self,
        first: &'a Node,
        input: &str,
    ) -> Option<(Vec<&'a Node>, Activation)> {
        let fact =
            self.facts.get(input).filter(|fact| held_type(fact.data_type) == DataType::F32)?;
        let follow = |links: &[(&str, Other)]| {
            let (mut nodes, mut value) = (Vec::<&Node>::new(), input);
            for &(op, other) in links {
                let node = nodes.last().map_or(Some(first), |last| self.sole_reader(last))?;
                let fits = node.op_type == op
                    && self.result(node).ok()?.shape == fact.shape
                    && match (other, self.other_input(node, value)) {
                        (Nothing, _) => node.inputs == [value],
                        (Input, Some(name)) => name == input,
                        (Number(wanted), Some(name)) => self.number(name) == Some(wanted),
                        _ => false,
                    };
                value = node.outputs.first().filter(|_| fits)?;
                nodes.push(node);
            }
            Some(nodes)
        };
        PATTERNS.iter().find_map(|&(activation, links)| Some((follow(links)?, activation)))
    }

    /// What a node of two inputs combines `value` with. `value` may come second only in a sum or a
    /// product.
    pub(super) fn other_input(&self, node: &'a Node, value: &str) -> Option<&'a str> {
        match &node.inputs[..] {
            [first, second] if first == value => Some(second),
            [first, second] if second == value && matches!(&*node.op_type, "Add" | "Mul") => {
                Some(first)
            }
            _ => None,
        }
    }

    /// A constant that is one float.
    pub(super) fn number(&self, name: &str) -> Option<f32> {
        let tensor = self.constant(name).filter(|tensor| tensor.len() == 1)?;
        (held_type(tensor.data_type()) == DataType::F32).then(|| to_f32(tensor)[0])
    }
}
