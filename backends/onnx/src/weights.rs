//! Converting between stored tensors and [`Tensor`].

use anyhow::{Context, Result, bail};
use rldb_tensor::{DataType, Tensor};

use crate::proto::{Node, TensorProto};

impl TensorProto {
    pub fn from_tensor(name: &str, tensor: &Tensor) -> TensorProto {
        TensorProto {
            name: name.to_owned(),
            dims: tensor.shape().iter().map(|&length| length as i64).collect(),
            data_type: tensor.data_type().code(),
            raw_data: Some(tensor.bytes().to_vec().into()),
            ..TensorProto::default()
        }
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        let lengths = self.dims.iter().map(|&length| usize::try_from(length).ok());
        lengths.collect::<Option<_>>().context("its shape has a negative size")
    }

    pub fn to_tensor(&self) -> Result<Tensor> {
        let data_type = DataType::from_code(self.data_type)
            .with_context(|| format!("its element type {} is not supported", self.data_type))?;
        let size = data_type.size_bytes();
        let bytes = match (&self.raw_data, data_type) {
            (Some(raw), _) if !raw.is_empty() => raw.to_vec(),
            (_, DataType::F32) => self.float_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
            (_, DataType::F64) => self.double_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
            (_, DataType::I64) => self.int64_data.iter().flat_map(|v| v.to_le_bytes()).collect(),
            (_, DataType::U32 | DataType::U64) => self
                .uint64_data
                .iter()
                .flat_map(|v| v.to_le_bytes().into_iter().take(size))
                .collect(),
            // Narrow types, float16 included, sit in the low bytes.
            _ => self
                .int32_data
                .iter()
                .flat_map(|v| v.to_le_bytes().into_iter().take(size))
                .collect(),
        };
        Tensor::from_bytes(data_type, self.shape()?, bytes)
    }
}

impl Node {
    /// The value of a `Constant` node.
    pub fn constant_value(&self) -> Result<Tensor> {
        let attribute = self.attributes.first().context("it has no value")?;
        match (attribute.name.as_str(), &attribute.tensor) {
            ("value", Some(tensor)) => tensor.to_tensor(),
            ("value_float", _) => Tensor::from_values(&[], &[attribute.float.unwrap_or(0.0)]),
            ("value_int", _) => Tensor::from_values(&[], &[attribute.int.unwrap_or(0)]),
            ("value_floats", _) => {
                Tensor::from_values(&[attribute.floats.len()], &attribute.floats)
            }
            ("value_ints", _) => Tensor::from_values(&[attribute.ints.len()], &attribute.ints),
            (other, _) => bail!("a constant given as '{other}' is not supported"),
        }
    }
}
