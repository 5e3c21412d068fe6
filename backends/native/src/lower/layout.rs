//! The order that a value's axes are held in.
//!
//! Convolutions, pools and group normalisation want the channels of one position together, which
//! ONNX keeps apart. So they hold their results with the channels last, and so do the operators
//! after them that do not mind. A value is moved back only for an operator that does.

use anyhow::Result;
use rldb_onnx::facts::Operands;
use rldb_tensor::DataType;

use super::{Lowering, elementwise, held_type, input_name};
use crate::kernels::movement::pick;
use crate::kernels::rotation::rotate_axes;
use crate::plan::{Plan, Value};

/// The rules of these operators work in any layout, as do those of [`elementwise::float_function`].
const ELEMENTWISE: &str = "Identity Cast Add Sub Mul Div Sum Min Max Pow PRelu Clip Where Sigmoid \
    HardSigmoid HardSwish Swish Softplus Softsign Mish Erf Elu Celu Selu LeakyRelu Gelu";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Layout {
    /// As the graph declares it.
    Plain,
    /// With at least three axes. A value with fewer is broadcast to this many first.
    ChannelsLast { rank: usize },
}

impl Layout {
    pub(super) fn channels_last(rank: usize) -> Layout {
        if rank < 3 { Layout::Plain } else { Layout::ChannelsLast { rank } }
    }

    /// For each axis as it is held, which of the declared axes it is.
    pub(super) fn order(self, rank: usize) -> Vec<usize> {
        match self {
            Layout::Plain => (0..rank).collect(),
            Layout::ChannelsLast { rank } => [0].into_iter().chain(2..rank).chain([1]).collect(),
        }
    }

    /// The declared shape, with leading ones up to this layout's rank.
    fn lifted(self, declared: &[usize]) -> Vec<usize> {
        let rank = self.order(declared.len()).len();
        [&vec![1; rank.saturating_sub(declared.len())], declared].concat()
    }

    pub(super) fn shape(self, declared: &[usize]) -> Vec<usize> {
        let lifted = self.lifted(declared);
        self.order(lifted.len()).iter().map(|&axis| lifted[axis]).collect()
    }

    pub(super) fn convert(self, plan: &mut Plan, value: &Value, to: Layout) -> Result<Value> {
        if self == to {
            return Ok(value.clone());
        }
        let plain = match self {
            Layout::Plain => value.clone(),
            Layout::ChannelsLast { rank } => rotate_axes(plan, value, rank - 1)?,
        };
        match to {
            Layout::Plain => Ok(plain),
            Layout::ChannelsLast { .. } => {
                rotate_axes(plan, &plain.reshaped(&to.lifted(plain.shape()))?, 2)
            }
        }
    }
}

/// The order that undoes [`Layout::ChannelsLast`].
fn channels_first(rank: usize) -> Vec<usize> {
    [0, rank - 1].into_iter().chain(1..rank - 1).collect()
}

impl<'a> Lowering<'a> {
    pub(super) fn layout_of(&self, name: &str) -> Layout {
        self.values.get(name).map_or(Layout::Plain, |held| held.1)
    }

    /// An operator on single elements works in the layout that its full-sized input has.
    pub(super) fn layout_for(&self, operands: &Operands<'a>) -> Result<Layout> {
        let (node, op) = (operands.node, operands.node.op_type.as_str());
        let is_elementwise = match op {
            "QuantizeLinear" | "DequantizeLinear" => operands.required(1)?.element_count() == 1,
            "DynamicQuantizeLinear" => true,
            _ => {
                elementwise::float_function(op).is_some()
                    || ELEMENTWISE.split_whitespace().any(|known| known == op)
            }
        };
        let shape = self.graph.result(node).ok().map(|fact| &fact.shape);
        let is_full = |name: &&String| self.graph.facts.get(name).map(|fact| &fact.shape) == shape;
        let mut layouts = node.inputs.iter().filter(is_full).map(|name| self.layout_of(name));
        let layout = layouts.find(|&layout| is_elementwise && layout != Layout::Plain);
        Ok(layout.unwrap_or(Layout::Plain))
    }

    /// Lowers a `Transpose`, `Reshape` or `Concat` that a layout makes free or cheap. For any other
    /// node it does nothing, and returns false.
    pub(super) fn move_in_layout(&mut self, operands: &Operands<'a>) -> Result<bool> {
        let (node, op) = (operands.node, operands.node.op_type.as_str());
        if !matches!(op, "Transpose" | "Reshape" | "Concat") {
            return Ok(false);
        }
        let (input, result) = (operands.required(0)?, self.graph.result(node)?);
        let (name, rank) = (input_name(node, 0)?, result.shape.len());
        let (held, last) = (self.layout_of(name), Layout::channels_last(rank));
        let permutes = |order: Vec<usize>| {
            node.ints("perm").is_some_and(|perm| perm.iter().map(|&axis| axis as usize).eq(order))
        };
        let (from, to) = match op {
            _ if last == Layout::Plain => return Ok(false),
            "Transpose" if held == last && permutes(last.order(rank)) => (last, Layout::Plain),
            "Transpose" if held != last && permutes(channels_first(rank)) => (Layout::Plain, last),
            "Reshape" if held != Layout::Plain && input.shape[..2] == result.shape[..2] => {
                (held, last)
            }
            "Concat"
                if held_type(result.data_type) == DataType::F32
                    && node.inputs.iter().any(|name| self.layout_of(name) == last) =>
            {
                return self.join_with_channels_last(operands, last).map(|()| true);
            }
            _ => return Ok(false),
        };
        self.layout = from;
        let value = self.value(name)?;
        self.layout = to;
        self.define(node, 0, &value).map(|()| true)
    }

    fn join_with_channels_last(&mut self, operands: &Operands<'a>, layout: Layout) -> Result<()> {
        let (node, declared_axis) = (operands.node, operands.axis(0)?);
        self.layout = layout;
        let shape = layout.shape(&self.graph.result(node)?.shape);
        let axis = layout.order(shape.len()).iter().position(|&axis| axis == declared_axis);
        let outer: usize = shape[..axis.unwrap_or(0)].iter().product();
        let parts = (0..node.inputs.len()).map(|index| self.floats(node, index));
        let (parts, mut end) = (parts.collect::<Result<Vec<_>>>()?, 0);
        let spans = Vec::from_iter(parts.iter().map(|part| {
            end += part.count();
            (end - part.count(), part.count() / outer)
        }));
        let row = |row: usize| {
            spans
                .iter()
                .flat_map(move |&(start, length)| start + row * length..start + (row + 1) * length)
        };
        let value = pick(&mut self.plan, &parts, &shape, (0..outer).flat_map(row))?;
        self.define(node, 0, &value)
    }
}
