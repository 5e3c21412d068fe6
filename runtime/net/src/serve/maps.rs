//! What ZeroMQ and WebSocket share: maps of arrays in, and maps of arrays out.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rldb_onnx::signature::OutputRole;
use rldb_tensor::Tensor;
use rldb_wire::limits::ARRAYS;
use rldb_wire::msgpack::{self, Arrays, Value};

use super::fit::Request;
use super::policy::Served;

/// Takes a bare array, or maps within maps, where an array goes by its own key. Text, such as
/// openpi's prompt, and `None` are passed over.
pub fn request(policy: &Served, observation: &Value) -> Result<Request> {
    let mut arrays = Vec::new();
    collect("observation", observation, &mut arrays)?;
    policy.fit(arrays)
}

fn collect(key: &str, value: &Value, arrays: &mut Vec<(String, Tensor)>) -> Result<()> {
    match value {
        _ if value.is_nil() || is_text(value) => {}
        Value::Map(entries) if !msgpack::is_array(value) => {
            for (key, value) in entries {
                collect(msgpack::text(key).context("a key is not text")?, value, arrays)?;
            }
        }
        _ => {
            ensure!(arrays.len() < ARRAYS, "the observation has over {ARRAYS} arrays; join some");
            let array = msgpack::to_tensor(value).with_context(|| format!("'{key:.80}'"))?;
            arrays.push((key.to_owned(), array));
        }
    }
    Ok(())
}

/// GR00T's instructions come in lists of lists.
fn is_text(value: &Value) -> bool {
    let list = value.as_array().filter(|list| !list.is_empty());
    value.is_str() || list.is_some_and(|list| list.iter().all(is_text))
}

/// State goes only to a client that keeps it.
pub fn reply(
    policy: &Served,
    request: &Request,
    outputs: &[Tensor],
    arrays: Arrays,
) -> Vec<(Value, Value)> {
    (policy.signature.outputs.iter().zip(outputs))
        .filter(|(output, _)| !(request.needs_memory && output.role == OutputRole::State))
        .map(|(output, array)| {
            (output.port.name.as_str().into(), msgpack::from_tensor(array, arrays))
        })
        .collect()
}

/// As in openpi.
pub fn timing(began: Instant) -> (Value, Value) {
    let ms = began.elapsed().as_secs_f64() * 1e3;
    ("server_timing".into(), msgpack::map([("infer_ms", ms.into())]))
}
