//! Attention as exporters write it: `MatMul`, a scale, a mask, `Softmax` and `MatMul` again.

use anyhow::Result;
use rldb_onnx::proto::Node;

use super::{Graph, Lowering};
use crate::kernels::attention::{Attention, attend_to_columns};
use crate::plan::Value;

struct Scores<'a> {
    /// The `MatMul` of the queries and the keys.
    product: &'a Node,
    scale: f32,
    /// The node that adds the mask, and which of its inputs that is.
    mask: Option<(&'a Node, usize)>,
}

impl<'a> Graph<'a> {
    /// The node of this kind that makes a value, if nothing else reads the value.
    fn private_producer(&self, name: Option<&str>, op: &str) -> Option<&'a Node> {
        self.producer(name?, op).filter(|node| self.sole_reader(node).is_some())
    }

    /// A product, perhaps times or over a number.
    fn scaled_product(&self, name: Option<&str>) -> Option<(&'a Node, f32)> {
        let Some(node) = ["Mul", "Div"].iter().find_map(|op| self.private_producer(name, op))
        else {
            return Some((self.private_producer(name, "MatMul")?, 1.0));
        };
        let product =
            (0..2).find_map(|index| self.private_producer(node.input(index), "MatMul"))?;
        let number = self.number(self.other_input(node, product.outputs.first()?)?)?;
        Some((product, if node.op_type == "Div" { number.recip() } else { number }))
    }

    /// How the scores are made, if `mixture` multiplies their softmax by the values.
    fn scores_behind(&'a self, mixture: &Node) -> Option<Scores<'a>> {
        let softmax = self.private_producer(mixture.input(0), "Softmax")?;
        let (operands, shape) = (self.operands(softmax).ok()?, &self.result(softmax).ok()?.shape);
        let axis = operands.axis(if self.opset < 13 { 1 } else { -1 }).ok()?;
        let ((product, scale), mask) = match self.private_producer(softmax.input(0), "Add") {
            Some(add) if add.inputs.len() == 2 => (0..2).find_map(|index| {
                Some((self.scaled_product(add.input(index))?, Some((add, 1 - index))))
            })?,
            _ => (self.scaled_product(softmax.input(0))?, None),
        };
        // The one step broadcasts nothing but the mask.
        let stack = &shape[..shape.len().checked_sub(2).filter(|&rank| rank <= 2)?];
        let has_stack = |name: Option<&str>| {
            let own =
                name.and_then(|name| self.facts.get(name)).map_or(&[][..], |fact| &fact.shape);
            own.len() == shape.len() && own.starts_with(stack)
        };
        let fits = axis == shape.len() - 1
            && self.result(product).ok()?.shape == *shape
            && [product.input(0), product.input(1), mixture.input(1)].into_iter().all(has_stack);
        fits.then_some(Scores { product, scale, mask })
    }
}

/// The result of a `MatMul` that ends an attention. The steps of the nodes before it are then
/// needed by nothing, and are dropped.
pub(super) fn attention_ending_at<'a>(
    lowering: &mut Lowering<'a>,
    mixture: &'a Node,
) -> Result<Option<Value>> {
    let Some(Scores { product, scale, mask }) = lowering.graph.scores_behind(mixture) else {
        return Ok(None);
    };
    let mask = mask.map(|(node, index)| lowering.floats(node, index)).transpose()?;
    let mut with_four_axes = |node, index| {
        let value = lowering.floats(node, index)?;
        value.reshaped(&[&vec![1; 4 - value.shape().len()], value.shape()].concat())
    };
    let attention = Attention {
        queries: with_four_axes(product, 0)?,
        keys: with_four_axes(product, 1)?,
        values: with_four_axes(mixture, 1)?,
        scale,
        softcap: None,
        mask,
        zeroes_masked_rows: false,
    };
    lowering.plan.label.op_type = "MatMul+Softmax+MatMul".to_owned();
    attend_to_columns(&mut lowering.plan, attention).map(Some)
}
