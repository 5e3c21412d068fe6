//! The safetensors format: the length of a JSON header, that header, and then the tensors' bytes.

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::{DataType, Tensor};
use serde_json::Value;

const MAX_HEADER_BYTES: usize = 1 << 20;

pub(super) fn read(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    const DAMAGED: &str = "it is truncated, damaged or not safetensors; copy it again";
    let (length, rest) = bytes.split_first_chunk().context(DAMAGED)?;
    let length = usize::try_from(u64::from_le_bytes(*length)).unwrap_or(usize::MAX);
    let (header, data) = rest.split_at_checked(length).context(DAMAGED)?;
    ensure!(length <= MAX_HEADER_BYTES, "its header is over the limit of 1 MB");
    let Ok(Value::Object(header)) = serde_json::from_slice(header) else { bail!(DAMAGED) };
    let (mut tensors, mut left) = (Vec::new(), data.len());
    for (name, entry) in header.iter().filter(|(name, _)| *name != "__metadata__") {
        let dtype = entry["dtype"].as_str().context(DAMAGED)?;
        let data_type = data_type(dtype).with_context(|| {
            format!("'{name}' is {dtype}, which is not supported; export it as float32")
        })?;
        let numbers = |key: &str| -> Option<Vec<usize>> {
            entry[key].as_array()?.iter().map(|number| number.as_u64()?.try_into().ok()).collect()
        };
        let Some(&[start, end]) = numbers("data_offsets").as_deref() else { bail!(DAMAGED) };
        let own = data.get(start..end).context(DAMAGED)?;
        // No two tensors share bytes, so a small file cannot fill the memory.
        left = left.checked_sub(own.len()).context(DAMAGED)?;
        let tensor =
            Tensor::from_bytes(data_type, numbers("shape").context(DAMAGED)?, own.to_vec());
        tensors.push((name.clone(), tensor.ok().context(DAMAGED)?));
    }
    Ok(tensors)
}

/// The names are `BOOL`, and otherwise a letter and the number of bits, as in `F32`.
fn data_type(name: &str) -> Option<DataType> {
    DataType::ALL.iter().copied().find(|&known| match known {
        DataType::Bool => name == "BOOL",
        _ => name == format!("{}{}", &known.name()[..1], known.size_bytes() * 8).to_uppercase(),
    })
}
