//! The other way to act: asking `rldb-net serve` for each action.

use std::time::Instant;

use anyhow::{Error, Result};
use rldb_record::Network;
use rldb_tensor::Tensor;
use rldb_wire::client::{Client, Input, Settings, Value};

use super::server::Server;
use super::{Rig, latency};

/// They are quick, so there can be more of them than of the other samples.
const FOR_EACH_SAMPLE: usize = 50;

pub fn action(rig: Rig<'_>) -> Result<Network> {
    let backend = &rig.policy.backend.name;
    let server = Server::start(rig, &["serve", "policy.onnx", "--backend", backend])?;
    let address = server.address.parse().map_err(Error::msg)?;
    let mut client = Client::connect(&address, &Settings::default())?;
    if rig.policy.is_recurrent {
        client.keep_state_on_server();
        client.reset()?;
    }
    let mut tensors = Vec::new();
    for info in &rig.policy.observed {
        tensors.push(([info.name.clone()], Tensor::filled(info.data_type, &info.shape, 0.5)?));
    }
    let mut inputs = Vec::new();
    for (keys, tensor) in &tensors {
        let (data_type, shape, bytes) = (tensor.data_type(), tensor.shape(), tensor.bytes());
        inputs.push(Input { keys, value: Value::Array { data_type, shape, bytes } });
    }
    latency::sample("remote_action", rig.samples * FOR_EACH_SAMPLE, |_| {
        let began = Instant::now();
        client.act(&inputs).map(|_| began.elapsed())
    })
}
