//! A graph's declared inputs and outputs.

use std::fmt;

use anyhow::{Context, Result};
use rldb_tensor::DataType;

use crate::proto::{Dimension, Shape, TensorType, ValueInfo, ValueType};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dim {
    Fixed(usize),
    /// Chosen at load. The symbol is empty when the file gives none.
    Open(String),
}

impl Dim {
    pub fn fixed(&self) -> Option<usize> {
        match self {
            Dim::Fixed(length) => Some(*length),
            Dim::Open(_) => None,
        }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dim::Fixed(length) => write!(f, "{length}"),
            Dim::Open(symbol) if symbol.is_empty() => f.write_str("?"),
            Dim::Open(symbol) => f.write_str(symbol),
        }
    }
}

/// Such as `[batch, 4]`.
pub fn shape_text(dims: &[Dim]) -> String {
    format!("[{}]", dims.iter().map(Dim::to_string).collect::<Vec<_>>().join(", "))
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    pub name: String,
    pub data_type: DataType,
    /// Absent when the file does not even give the rank.
    pub shape: Option<Vec<Dim>>,
}

impl Port {
    pub fn fixed(name: &str, data_type: DataType, shape: &[usize]) -> Port {
        let shape = Some(shape.iter().copied().map(Dim::Fixed).collect());
        Port { name: name.to_owned(), data_type, shape }
    }

    pub fn dims(&self) -> &[Dim] {
        self.shape.as_deref().unwrap_or_default()
    }

    pub fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.shape.as_ref()?.iter().map(Dim::fixed).collect()
    }

    pub(crate) fn from_proto(info: &ValueInfo) -> Result<Port> {
        let name = info.name.clone();
        let tensor = info.value_type.as_ref().and_then(|value_type| value_type.tensor.as_ref());
        let data_type = tensor.and_then(|tensor| DataType::from_code(tensor.data_type));
        let data_type = data_type.with_context(|| {
            format!(
                "'{name}' is not a tensor of floats, integers or bools; export the policy with \
                 plain tensors as its inputs and outputs"
            )
        })?;
        // Some exporters write an open axis as -1.
        let dim = |dim: &Dimension| match dim.value {
            Some(length @ 0..) => Dim::Fixed(length as usize),
            _ => Dim::Open(dim.symbol.clone().unwrap_or_default()),
        };
        let shape = tensor.and_then(|tensor| tensor.shape.as_ref());
        Ok(Port { name, data_type, shape: shape.map(|shape| shape.dims.iter().map(dim).collect()) })
    }

    pub fn to_proto(&self) -> ValueInfo {
        let dimension = |dim: &Dim| match dim {
            Dim::Fixed(length) => Dimension { value: Some(*length as i64), symbol: None },
            Dim::Open(symbol) => {
                Dimension { value: None, symbol: Some(symbol.clone()).filter(|s| !s.is_empty()) }
            }
        };
        let shape =
            self.shape.as_ref().map(|dims| Shape { dims: dims.iter().map(dimension).collect() });
        let tensor = Some(TensorType { data_type: self.data_type.code(), shape });
        let value_type = Some(ValueType { tensor, ..ValueType::default() });
        ValueInfo { name: self.name.clone(), value_type }
    }
}
