//! Works out each value's type and shape, and its contents where they are constant.
//!
//! The graph's inputs must have fixed shapes, as they do after [`Model::prepared`].

mod arithmetic;
mod attention;
mod einsum;
mod indexing;
mod layers;
mod movement;
mod operands;
mod pad;
mod planes;
mod resize;
mod window;

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
pub use arithmetic::{broadcast_offsets, broadcast_shape, floored_rem, reduced_axes};
pub use attention::Heads;
pub use einsum::Contraction;
pub use indexing::Addressing;
pub use movement::{Stride, slice_strides};
pub use operands::{Operands, axis_index};
pub use pad::Padding;
pub use resize::Resizing;
use rldb_tensor::{DataType, Tensor, TooLarge, checked_size};
pub use window::Window;

use crate::Model;
use crate::proto::{Node, TensorProto};

/// Folding makes at most this much, so that a small file cannot fill the memory,
pub const MAX_FOLDED_MIB: usize = 64;
/// and this many times the stored constants, which may be widened and rearranged a few times.
const FOLDS_OF_STORED: usize = 16;

/// Gives the facts of a node's outputs, as [`infer`] does.
pub type Rule = fn(&Operands<'_>) -> Result<Vec<Fact>>;

#[derive(Debug, Clone, PartialEq)]
pub struct Fact {
    pub data_type: DataType,
    pub shape: Vec<usize>,
    pub constant: Option<Rc<Tensor>>,
}

impl Fact {
    pub fn variable(data_type: DataType, shape: Vec<usize>) -> Result<Fact> {
        checked_size(data_type, &shape)?;
        Ok(Fact { data_type, shape, constant: None })
    }

    pub fn element_count(&self) -> usize {
        self.shape.iter().product()
    }
}

impl From<Tensor> for Fact {
    fn from(tensor: Tensor) -> Fact {
        let (data_type, shape) = (tensor.data_type(), tensor.shape().to_vec());
        Fact { data_type, shape, constant: Some(Rc::new(tensor)) }
    }
}

/// What is known of a graph's values. Those after a node that cannot be followed are missing.
#[derive(Debug, Default)]
pub struct Facts {
    values: HashMap<String, Fact>,
    /// Why the first missing value is missing.
    pub first_gap: Option<String>,
    /// The first value that is missing for its size alone.
    pub first_oversized: Option<String>,
    /// Of the weights and the `Constant` nodes.
    pub stored_bytes: usize,
    allowance: Allowance,
}

#[derive(Debug, Default)]
struct Allowance {
    bytes_left: Cell<usize>,
    was_short: Cell<bool>,
}

impl Facts {
    pub fn of(model: &Model) -> Facts {
        Facts::by_rule(model, infer)
    }

    /// With a rule of the caller's in place of [`infer`].
    pub fn by_rule(model: &Model, rule: Rule) -> Facts {
        let mut facts = Facts::before_nodes(model);
        model.graph().nodes.iter().for_each(|node| facts.add_node(node, model.opset(), rule));
        facts
    }

    /// Knows only the inputs and the weights, for a caller that goes through the nodes itself.
    pub fn before_nodes(model: &Model) -> Facts {
        let mut facts = Facts::default();
        facts.allowance.bytes_left.set(MAX_FOLDED_MIB << 20);
        for port in model.inputs() {
            let shape = port.fixed_shape().context("its shape is not fixed");
            let fact = shape.and_then(|shape| Fact::variable(port.data_type, shape));
            facts.learn([&port.name], fact.map(|f| vec![f]), || format!("input '{}'", port.name));
        }
        facts.add_weights(&model.graph().initializers);
        facts
    }

    pub fn add_weights(&mut self, weights: &[TensorProto]) {
        for weight in weights {
            let fact = weight.to_tensor().map(|tensor| vec![tensor.into()]);
            self.count_stored(&fact);
            self.learn([&weight.name], fact, || format!("tensor '{}'", weight.name));
        }
    }

    pub fn add_node(&mut self, node: &Node, opset: i64, rule: Rule) {
        let outputs = self.operands(node, opset).and_then(|operands| rule(&operands));
        if node.op_type == "Constant" {
            self.count_stored(&outputs);
        }
        self.learn(&node.outputs, outputs, || node.subject());
    }

    /// Drops a subgraph's value once that subgraph has been gone through.
    pub fn forget(&mut self, value: &str) {
        self.values.remove(value);
    }

    /// Whether a constant was left unknown for its size.
    pub fn folding_fell_short(&self) -> bool {
        self.allowance.was_short.get()
    }

    fn count_stored(&mut self, facts: &Result<Vec<Fact>>) {
        for fact in facts.iter().flatten() {
            let bytes = fact.element_count() * fact.data_type.size_bytes();
            self.stored_bytes += bytes;
            self.allowance
                .bytes_left
                .update(|left| left.saturating_add(bytes.saturating_mul(FOLDS_OF_STORED)));
        }
    }

    pub fn get(&self, value: &str) -> Option<&Fact> {
        self.values.get(value)
    }

    /// A node together with the facts of its inputs.
    pub fn operands<'a>(&'a self, node: &'a Node, opset: i64) -> Result<Operands<'a>> {
        let inputs = (0..node.inputs.len()).map(|at| node.input(at).map(|name| self.known(name)));
        let inputs = inputs.map(Option::transpose).collect::<Result<_>>()?;
        Ok(Operands { node, inputs, opset, allowance: Some(&self.allowance) })
    }

    /// Before the first gap, only a node's further outputs can be missing.
    pub fn known(&self, value: &str) -> Result<&Fact> {
        self.get(value).with_context(|| format!("'{value}' is an output that is not supported"))
    }

    fn learn<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a String>,
        facts: Result<Vec<Fact>>,
        subject: impl Fn() -> String,
    ) {
        match facts {
            Ok(facts) => {
                let named = names.into_iter().cloned().zip(facts);
                self.values.extend(named.filter(|(name, _)| !name.is_empty()));
            }
            Err(error) => {
                let gap = || format!("{}: {error:#}", subject());
                if error.is::<TooLarge>() {
                    self.first_oversized.get_or_insert_with(gap);
                }
                self.first_gap.get_or_insert_with(gap);
            }
        }
    }
}

/// The facts of a node's outputs. An operator that only moves or combines elements is evaluated
/// when its inputs are constant.
pub fn infer(operands: &Operands<'_>) -> Result<Vec<Fact>> {
    let op = operands.node.standard_op().unwrap_or_default();
    let rules = [movement::infer, arithmetic::infer, layers::infer];
    let Some(outputs) = rules.iter().find_map(|rule| rule(op, operands)) else {
        bail!("the operator is not supported");
    };
    outputs
}
