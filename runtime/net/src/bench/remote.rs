//! The other way to act: asking `rldb-net serve` for each action.

use std::time::Instant;

use anyhow::{Error, Result};
use rldb_policy::internal::{Backends, ModelOptions};
use rldb_record::Network;
use rldb_tensor::Tensor;
use rldb_wire::client::{Client, Input, Settings, Value};

use super::policy::OBSERVED;
use super::server::Server;
use super::{Testbed, latency};

/// They are quick, so there can be more of them than of the other samples.
const FOR_EACH_SAMPLE: usize = 50;

pub fn action(testbed: Testbed<'_>) -> Result<Network> {
    let server = Server::start(testbed, &|folder| {
        let command = ["serve".into(), folder.join("policy.onnx").into()];
        command.into_iter().chain(model_flags(testbed).into_iter().map(Into::into)).collect()
    })?;
    let address = server.address.parse().map_err(Error::msg)?;
    let mut client =
        Client::connect(&address, &Settings { timeout: testbed.patience, ..Settings::default() })?;
    if testbed.policy.is_recurrent {
        client.keep_state_on_server();
        client.reset()?;
    }
    let mut tensors = Vec::new();
    for info in &testbed.policy.observed {
        tensors.push(([info.name.clone()], Tensor::filled(info.data_type, &info.shape, OBSERVED)?));
    }
    let mut inputs = Vec::new();
    for (keys, tensor) in &tensors {
        let (data_type, shape, bytes) = (tensor.data_type(), tensor.shape(), tensor.bytes());
        inputs.push(Input { keys, value: Value::Array { data_type, shape, bytes } });
    }
    latency::sample("remote_action", testbed.samples * FOR_EACH_SAMPLE, |_| {
        let began = Instant::now();
        client.act(&inputs).map(|_| began.elapsed())
    })
}

/// The server loads the model as the agents do.
fn model_flags(testbed: Testbed<'_>) -> Vec<String> {
    let Backends { options, threads, .. } = &testbed.policy.backends;
    let ModelOptions { overrides, import, .. } = &testbed.policy.options;
    let backend = &testbed.policy.backend;
    let mut line = vec![format!("--threads={threads}")];
    line.push(format!("--timeout={}", testbed.patience.as_secs_f64()));
    line.push(format!("--backend={}", backend.path.as_ref().unwrap_or(&backend.name)));
    line.extend(options.iter().map(|it| format!("--backend-option={}={}", it.key, it.value)));
    line.extend(overrides.input_name.iter().map(|name| format!("--input-name={name}")));
    line.extend(overrides.action_outputs.iter().map(|name| format!("--action-output={name}")));
    line.extend(overrides.scores_outputs.iter().map(|name| format!("--scores-output={name}")));
    let start = overrides.episode_start_input.iter();
    line.extend(start.map(|name| format!("--episode-start-input={name}")));
    line.extend(overrides.states.iter().map(|(from, to)| format!("--state={from}={to}")));
    line.extend(import.obs_shapes.iter().map(|(name, shape)| match name {
        Some(name) => format!("--obs-shape={name}={shape:?}"),
        None => format!("--obs-shape={shape:?}"),
    }));
    line
}
