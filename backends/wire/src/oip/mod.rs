//! The Open Inference Protocol of KServe and Triton.

mod messages;
mod outline;

use anyhow::{Context, Result, ensure};
pub use messages::*;
pub use outline::decode;
use rldb_tensor::{DataType, Tensor};

use crate::limits;

pub const SERVICE: &str = "/inference.GRPCInferenceService/";
pub const MODEL_METADATA: &str = "/inference.GRPCInferenceService/ModelMetadata";
pub const MODEL_INFER: &str = "/inference.GRPCInferenceService/ModelInfer";

/// Triton's parameters for a model with state.
pub const SEQUENCE_ID: &str = "sequence_id";
pub const SEQUENCE_START: &str = "sequence_start";
pub const SEQUENCE_END: &str = "sequence_end";
/// Our parameter of a response.
pub const SERVER_TIME_NS: &str = "server_time_ns";

impl From<Choice> for Parameter {
    fn from(choice: Choice) -> Parameter {
        Parameter { choice: Some(choice) }
    }
}

fn type_name(data_type: DataType) -> String {
    data_type.name().to_uppercase().replace("FLOAT", "FP")
}

pub fn type_named(name: &str) -> Result<DataType> {
    let numpy = name.replace("FP", "FLOAT");
    let found = DataType::ALL.iter().find(|known| known.name().eq_ignore_ascii_case(&numpy));
    found.copied().with_context(|| format!("its type {name:.20} is not one that a policy takes"))
}

impl InferTensor {
    /// Its values go among the message's raw contents.
    pub fn header(name: &str, data_type: DataType, shape: &[usize]) -> InferTensor {
        let shape = shape.iter().map(|&length| length as i64).collect();
        InferTensor { name: name.to_owned(), datatype: type_name(data_type), shape, contents: None }
    }

    fn to_tensor(&self, raw: Option<Vec<u8>>) -> Result<Tensor> {
        let data_type = type_named(&self.datatype)?;
        ensure!(self.shape.len() <= limits::AXES, "it has too many axes");
        let shape: Result<Vec<usize>, _> = self.shape.iter().map(|&n| n.try_into()).collect();
        let shape = shape.ok().context("its shape has a negative length")?;
        if let Some(bytes) = raw {
            return Tensor::from_bytes(data_type, shape, bytes);
        }
        let contents = self.contents.as_ref().context("it has no contents")?;
        let wide = match data_type {
            DataType::F32 => Tensor::from_values(&shape, &contents.fp32s),
            DataType::F64 => Tensor::from_values(&shape, &contents.fp64s),
            DataType::I64 => Tensor::from_values(&shape, &contents.int64s),
            DataType::U64 => Tensor::from_values(&shape, &contents.uint64s),
            DataType::I8 | DataType::I16 | DataType::I32 => {
                Tensor::from_values(&shape, &contents.ints)
            }
            DataType::U8 | DataType::U16 | DataType::U32 => {
                Tensor::from_values(&shape, &contents.uints)
            }
            DataType::Bool => {
                let flags = contents.bools.iter().map(|&flag| flag.into()).collect();
                Tensor::from_bytes(data_type, shape, flags)
            }
            _ => anyhow::bail!("{data_type} can only be sent as raw contents"),
        }?;
        let tensor = wide.cast(data_type)?;
        let fits = data_type == wide.data_type() || tensor.iter_f64().eq(wide.iter_f64());
        ensure!(fits, "one of its values does not fit {data_type}");
        Ok(tensor)
    }
}

/// A message's tensors by name, from either kind of contents.
pub fn tensors(headers: Vec<InferTensor>, raw: Vec<Vec<u8>>) -> Result<Vec<(String, Tensor)>> {
    let (count, contents) = (headers.len(), raw.len());
    ensure!(raw.is_empty() || contents == count, "{count} tensors have {contents} raw contents");
    let mut raw = raw.into_iter();
    let read = |header: InferTensor| {
        let tensor = header.to_tensor(raw.next());
        let tensor = tensor.with_context(|| format!("tensor '{:.80}'", header.name))?;
        Ok((header.name, tensor))
    };
    headers.into_iter().map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_is_found_by_its_name() {
        assert_eq!([DataType::F16, DataType::U8].map(type_name), ["FP16", "UINT8"]);
        for &data_type in DataType::ALL {
            assert_eq!(type_named(&type_name(data_type)).unwrap(), data_type);
        }
    }

    #[test]
    fn typed_contents_must_fit_their_type_and_shape() {
        let read = |shape: &[usize], uints: &[u32]| {
            let contents = Some(Contents { uints: uints.to_vec(), ..Contents::default() }.into());
            InferTensor { contents, ..InferTensor::header("", DataType::U8, shape) }.to_tensor(None)
        };
        assert_eq!(read(&[2], &[1, 255]).unwrap().bytes(), [1, 255]);
        assert!(read(&[2], &[1, 256]).is_err() && read(&[3], &[1, 2]).is_err());
    }
}
