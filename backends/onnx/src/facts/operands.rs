//! A node's inputs, as the rules for its operator read them.

use anyhow::{Context, Result, ensure};
use rldb_tensor::{DataType, Tensor};

use super::Fact;
use crate::proto::Node;

pub struct Operands<'a> {
    pub node: &'a Node,
    /// `None` stands for an optional input that was left out.
    pub inputs: Vec<Option<&'a Fact>>,
    pub opset: i64,
    pub(super) fold_limit_bytes: usize,
}

/// Resolves an axis that may count from the end.
pub fn axis_index(axis: i64, rank: usize) -> Result<usize> {
    let index = if axis < 0 { axis + rank as i64 } else { axis };
    ensure!((0..rank as i64).contains(&index), "axis {axis} is out of range for rank {rank}");
    Ok(index as usize)
}

impl<'a> Operands<'a> {
    pub fn new(node: &'a Node, inputs: Vec<Option<&'a Fact>>, opset: i64) -> Operands<'a> {
        Operands { node, inputs, opset, fold_limit_bytes: super::MAX_FOLDED_BYTES }
    }

    pub fn optional(&self, index: usize) -> Option<&'a Fact> {
        self.inputs.get(index).copied().flatten()
    }

    pub fn required(&self, index: usize) -> Result<&'a Fact> {
        self.optional(index).with_context(|| format!("input {index} is missing"))
    }

    pub fn constant(&self, index: usize) -> Result<&'a Tensor> {
        let constant = self.required(index)?.constant.as_deref();
        constant.with_context(|| format!("input {index} must be a constant"))
    }

    /// A list that is an attribute in older opsets, and a constant input in newer ones.
    pub fn ints(&self, attribute: &str, index: usize) -> Result<Option<Vec<i64>>> {
        match (self.node.ints(attribute), self.optional(index)) {
            (Some(ints), _) => Ok(Some(ints.to_vec())),
            (None, Some(_)) => Ok(Some(self.constant(index)?.to_i64())),
            (None, None) => Ok(None),
        }
    }

    /// The `axis` attribute, against the rank of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        axis_index(self.node.int("axis").unwrap_or(default), self.required(0)?.shape.len())
    }

    /// An attribute that names an element type.
    pub fn data_type(&self, attribute: &str) -> Result<Option<DataType>> {
        let known = |code: i64| {
            let data_type = i32::try_from(code).ok().and_then(DataType::from_code);
            data_type.with_context(|| format!("element type {code} is not supported"))
        };
        self.node.int(attribute).map(known).transpose()
    }

    /// An output, whose contents `evaluate` gives if every input is constant.
    pub(super) fn folded(
        &self,
        data_type: DataType,
        shape: Vec<usize>,
        evaluate: impl FnOnce(&[usize]) -> Result<Tensor>,
    ) -> Result<Fact> {
        let fact = Fact::variable(data_type, shape)?;
        let fits = fact.element_count() * data_type.size_bytes() <= self.fold_limit_bytes;
        let all_constant = self.inputs.iter().flatten().all(|input| input.constant.is_some());
        Ok(if fits && all_constant { evaluate(&fact.shape)?.into() } else { fact })
    }
}

pub(super) fn lengths(values: &[i64]) -> Result<Vec<usize>> {
    let valid = |&value: &i64| u32::try_from(value).ok().map(|length| length as usize);
    let lengths = values.iter().map(valid).collect::<Option<_>>();
    lengths.with_context(|| format!("{values:?} are not valid sizes"))
}
