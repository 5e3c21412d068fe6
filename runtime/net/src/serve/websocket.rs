//! openpi's WebSocket. Each connection has a recurrent state of its own.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use rldb_onnx::signature::OutputRole;
use rldb_policy::internal::join_heads;
use rldb_tensor::Tensor;
use rldb_wire::client::DESCRIPTION_KEY;
use rldb_wire::msgpack::{self, Arrays, Value};
use rldb_wire::websocket::{Connection, Handshake};
use rldb_wire::{Stream, limits};

use super::policy::{Memory, Served};
use super::{Server, maps};

/// The protocol has no reset, so ours is a key, alone or beside an episode's first observation.
const RESET: &str = "reset";
/// Where openpi's clients look for a chunk of actions.
const CHUNK: &str = "actions";

pub fn talk(server: &Server, stream: Stream) -> Result<()> {
    let admit = |handshake: &Handshake<'_>| server.guard.admit_websocket(handshake);
    let deadline = Instant::now() + limits::HANDSHAKE;
    let mut connection = Connection::accept(stream, admit, server.max_bytes, deadline)?;
    let Err(error) = converse(server, &mut connection);
    connection.close(Some(&format!("{error:#}")), server.deadline());
    Ok(())
}

fn converse(server: &Server, connection: &mut Connection) -> Result<std::convert::Infallible> {
    let mut memory = Memory::default();
    let mut reply = msgpack::map([(DESCRIPTION_KEY, server.policy.description.as_str().into())]);
    loop {
        connection.send(msgpack::encode(&reply), server.deadline())?;
        let message = connection.receive(None)?;
        reply = answer(&server.policy, &message, &mut memory)?;
    }
}

pub fn answer(policy: &Served, message: &[u8], memory: &mut Memory) -> Result<Value> {
    let began = Instant::now();
    let mut observation = msgpack::decode(message)?;
    let Value::Map(entries) = &mut observation else { bail!("an observation must be a map") };
    let is_input = policy.inputs.iter().any(|input| input.name == RESET);
    let is_reset = |(key, _): &(Value, Value)| !is_input && msgpack::text(key) == Some(RESET);
    if let Some(at) = entries.iter().position(is_reset) {
        let flag = msgpack::to_tensor(&entries.remove(at).1).ok().filter(|flag| flag.len() == 1);
        if flag.context("reset must be True or False")?.to_f64() != [0.0] {
            *memory = Memory::default();
        }
        if entries.is_empty() {
            return Ok(Value::Map(vec![maps::timing(began)]));
        }
    }
    let request = maps::request(policy, &observation)?;
    let outputs = policy.act(&request, Some(memory))?;
    let mut reply = maps::reply(policy, &request, &outputs, Arrays::Openpi);
    if policy.outputs.iter().all(|output| output.name != CHUNK) {
        let heads = policy.signature.output_indices(OutputRole::Action);
        let heads: Vec<&Tensor> = heads.into_iter().map(|index| &outputs[index]).collect();
        // One step long. A batch's own axis takes the place of the steps.
        let chunk = match heads[..] {
            [only] => {
                let shape = [&[1][usize::from(request.has_batch_axis)..], only.shape()].concat();
                msgpack::from_bytes(only.data_type(), &shape, only.bytes(), Arrays::Openpi)
            }
            _ => msgpack::from_tensor(&join_heads(&heads, request.batch_size)?, Arrays::Openpi),
        };
        reply.push((CHUNK.into(), chunk));
    }
    reply.push(maps::timing(began));
    Ok(Value::Map(reply))
}

#[cfg(test)]
mod tests {
    use rldb_onnx::build::{Builder, dims};
    use rldb_policy::internal::ModelFile;
    use rldb_tensor::DataType::F32;

    use super::*;

    #[test]
    fn the_chunk_joins_the_heads_and_an_unused_input_keeps_nothing_of_another_request() {
        let mut graph = Builder::new(17);
        graph.input("obs", F32, dims("batch,2"));
        graph.input("time_step", F32, dims("batch,1"));
        graph.node("Relu", &["obs"], &["leg_actions"], &[]);
        graph.node("Neg", &["obs"], &["arm_actions"], &[]);
        graph.node("Identity", &["time_step"], &["last_time"], &[]);
        graph.output("leg_actions", F32, dims("batch,2"));
        graph.output("arm_actions", F32, dims("batch,2"));
        graph.output("last_time", F32, dims("batch,1"));
        let file = ModelFile::of_export("heads.onnx".as_ref(), graph.encode(), Default::default())
            .unwrap();
        let policy = Served::load(file, &Default::default(), 4).unwrap();
        let ask = |arrays: &[(&str, &[f32])], key: &str| {
            let entries = arrays.iter().map(|&(name, values)| {
                let array = Tensor::from_values(&[values.len()], values).unwrap();
                (name, msgpack::from_tensor(&array, Arrays::Openpi))
            });
            let message = msgpack::encode(&msgpack::map(entries));
            let reply = answer(&policy, &message, &mut Memory::default()).unwrap();
            msgpack::to_tensor(msgpack::get(&reply, key).unwrap()).unwrap()
        };
        let observation = ("obs", &[1.0, 2.0][..]);
        let joined = Tensor::from_values(&[1, 4], &[1f32, 2.0, -1.0, -2.0]).unwrap();
        assert_eq!(ask(&[observation], CHUNK), joined);
        assert_eq!(ask(&[observation, ("time_step", &[7.0])], "last_time").to_f64(), [7.0]);
        assert_eq!(ask(&[observation], "last_time").to_f64(), [0.0]);
    }

    #[test]
    fn one_array_is_shared_among_the_inputs_in_the_order_that_the_model_states() {
        let mut graph = Builder::new(17);
        graph.input("a", F32, dims("batch,2"));
        graph.input("b", F32, dims("batch,1"));
        graph.node("Sub", &["a", "b"], &["action"], &[]);
        graph.output("action", F32, dims("batch,2"));
        graph.metadata(rldb_onnx::metadata::OBSERVATION_ROW, "b\na");
        let file = ModelFile::of_export("row.onnx".as_ref(), graph.encode(), Default::default());
        let policy = Served::load(file.unwrap(), &Default::default(), 4).unwrap();
        let ask = |shape: &[usize], values: &[f32]| {
            let row = Tensor::from_values(shape, values)?;
            let entries = [("row", msgpack::from_tensor(&row, Arrays::Openpi))];
            let message = msgpack::encode(&msgpack::map(entries));
            let reply = answer(&policy, &message, &mut Memory::default())?;
            msgpack::to_tensor(msgpack::get(&reply, "action").unwrap())
        };
        assert_eq!(
            ask(&[3], &[1.0, 20.0, 30.0]).unwrap(),
            Tensor::from_values(&[2], &[19f32, 29.0]).unwrap()
        );
        let batch = ask(&[2, 3], &[1.0, 20.0, 30.0, 2.0, 5.0, 7.0]).unwrap();
        assert_eq!(batch.to_f64(), [19.0, 29.0, 3.0, 5.0]);
        assert!(ask(&[2], &[1.0, 2.0]).unwrap_err().to_string().contains("3 values (b 1, a 2)"));
    }
}
