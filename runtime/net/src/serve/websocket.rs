//! openpi's WebSocket. Each connection has a recurrent state of its own.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use rldb_onnx::signature::OutputRole;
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
    let all = policy.signature.outputs.iter().zip(&outputs);
    let mut actions = all.filter(|(output, _)| output.role == OutputRole::Action);
    if let (Some((_, only)), None) = (actions.next(), actions.next())
        && policy.outputs.iter().all(|output| output.name != CHUNK)
    {
        // One step long. A batch's own axis takes the place of the steps.
        let shape = [&[1][usize::from(request.has_batch_axis)..], only.shape()].concat();
        let chunk = msgpack::from_bytes(only.data_type(), &shape, only.bytes(), Arrays::Openpi);
        reply.push((CHUNK.into(), chunk));
    }
    reply.push(maps::timing(began));
    Ok(Value::Map(reply))
}
