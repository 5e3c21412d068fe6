//! Measures a message before decoding it, since a few bytes can ask for much memory.

use anyhow::{Context, Result, ensure};
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::{InferRequest, InferResponse, ModelMetadata, ModelName};

/// An empty tensor takes 2 bytes to send and 80 to hold.
const MOST_FIELDS: usize = 4096;
/// A tensor's name, shape and parameters, which take over ten times as much to hold.
const MOST_HEADER_BYTES: usize = 2048;
/// The field of a tensor that holds its values.
const CONTENTS: u32 = 5;

/// A whole request or reply.
pub trait Outlined: Message + Default {
    /// The fields that list tensors.
    const TENSORS: &[u32] = &[];
}

impl Outlined for ModelName {}

impl Outlined for ModelMetadata {
    const TENSORS: &[u32] = &[4, 5];
}

impl Outlined for InferRequest {
    const TENSORS: &[u32] = &[5, 6];
}

impl Outlined for InferResponse {
    const TENSORS: &[u32] = &[5];
}

pub fn decode<M: Outlined>(bytes: &[u8]) -> Result<M> {
    let decode = || {
        let (mut rest, mut fields) = (bytes, 0..MOST_FIELDS);
        while !rest.is_empty() {
            fields.next().context("it has too many tensors")?;
            let (tag, body) = next_field(&mut rest)?;
            M::TENSORS.contains(&tag).then(|| check_header(body)).transpose()?;
        }
        anyhow::Ok(M::decode(bytes)?)
    };
    decode().context("the message is not one of the Open Inference Protocol")
}

/// Its tag, and what it holds if it can be a message.
fn next_field<'a>(rest: &mut &'a [u8]) -> Result<(u32, &'a [u8])> {
    let (tag, wire_type) = decode_key(rest)?;
    if wire_type != WireType::LengthDelimited {
        skip_field(wire_type, tag, rest, DecodeContext::default())?;
        return Ok((tag, &[]));
    }
    let length = usize::try_from(decode_varint(rest)?)?;
    Ok((tag, rest.split_off(..length).context("it ends early")?))
}

fn check_header(mut tensor: &[u8]) -> Result<()> {
    let mut header_bytes = 0;
    while let before @ 1.. = tensor.len() {
        if next_field(&mut tensor)?.0 != CONTENTS {
            header_bytes += before - tensor.len();
        }
        ensure!(
            header_bytes <= MOST_HEADER_BYTES,
            "a tensor's name, shape and parameters take over {MOST_HEADER_BYTES} bytes"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rldb_tensor::DataType;

    use super::*;
    use crate::oip::{InferTensor, Parameter, RequestedOutput};

    fn refusal(request: &[u8]) -> String {
        let (decoded, _) = rldb_fuzz::heap::capped(1 << 20, || decode::<InferRequest>(request));
        format!("{:#}", decoded.unwrap_err())
    }

    #[test]
    fn a_flood_of_tensors_axes_or_parameters_is_refused_before_it_is_decoded() {
        assert!(refusal(&[0x2a, 0].repeat(100_000)).contains("too many tensors"));
        let inputs = vec![InferTensor::header("", DataType::U8, &vec![1; 200_000])];
        let request = InferRequest { inputs, ..InferRequest::default() };
        assert!(refusal(&request.encode_to_vec()).contains("over 2048 bytes"));
        let parameters = (0..20_000).map(|n: u32| (n.to_string(), Parameter::default())).collect();
        let outputs = vec![RequestedOutput { name: String::new(), parameters }];
        let request = InferRequest { outputs, ..InferRequest::default() };
        assert!(refusal(&request.encode_to_vec()).contains("over 2048 bytes"));
    }
}
