//! Works out each value's type and shape, and its contents where they are constant.
//!
//! The graph's inputs must have fixed shapes, as they do after [`Model::prepared`].

mod arithmetic;
mod layers;
mod movement;
mod operands;

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
pub use arithmetic::{broadcast_offsets, broadcast_shape, reduced_axes};
pub use layers::Window;
pub use operands::{Operands, axis_index};
use rldb_tensor::{DataType, Tensor, checked_size};

use crate::Model;
use crate::proto::Node;

/// Folding stops once its results add up to this, so that a small file cannot fill the memory.
const MAX_FOLDED_BYTES: usize = 1 << 29;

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
}

impl Facts {
    pub fn of(model: &Model) -> Facts {
        let mut facts = Facts::default();
        for port in model.inputs() {
            let shape = port.fixed_shape().context("its shape is not fixed");
            let fact = shape.and_then(|shape| Fact::variable(port.data_type, shape));
            facts.learn([&port.name], fact.map(|f| vec![f]), || format!("input '{}'", port.name));
        }
        for weight in &model.graph().initializers {
            let fact = weight.to_tensor().map(|tensor| vec![tensor.into()]);
            facts.learn([&weight.name], fact, || format!("tensor '{}'", weight.name));
        }
        let mut budget = MAX_FOLDED_BYTES;
        for node in &model.graph().nodes {
            let outputs = facts.operands(node, model.opset()).and_then(|mut operands| {
                operands.fold_limit_bytes = budget;
                infer(&operands)
            });
            let folded = outputs.iter().flatten().filter_map(|fact| fact.constant.as_ref());
            budget = budget.saturating_sub(folded.map(|tensor| tensor.bytes().len()).sum());
            facts.learn(&node.outputs, outputs, || {
                format!("{} (node '{}')", node.qualified_op(), node.name)
            });
        }
        facts
    }

    pub fn get(&self, value: &str) -> Option<&Fact> {
        self.values.get(value)
    }

    /// A node together with the facts of its inputs.
    pub fn operands<'a>(&'a self, node: &'a Node, opset: i64) -> Result<Operands<'a>> {
        let known = |name| self.get(name).with_context(|| format!("'{name}' is not known"));
        let inputs = (0..node.inputs.len()).map(|index| node.input(index).map(known).transpose());
        Ok(Operands::new(node, inputs.collect::<Result<_>>()?, opset))
    }

    fn learn<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a String>,
        facts: Result<Vec<Fact>>,
        subject: impl FnOnce() -> String,
    ) {
        match facts {
            Ok(facts) => self.values.extend(names.into_iter().cloned().zip(facts)),
            Err(error) => {
                self.first_gap.get_or_insert_with(|| format!("{}: {error:#}", subject()));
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
