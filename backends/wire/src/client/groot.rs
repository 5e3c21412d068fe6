//! ZeroMQ, as in NVIDIA's GR00T.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::{Greeting, Input, Link, Opened, Refusal, Reply, Settings, maps};
use crate::msgpack::{self, Arrays, Value};
use crate::zmq::{Connection, SocketType};
use crate::{Address, Protocol, Token};

struct Groot {
    connection: Connection,
    token: Option<Token>,
}

pub fn open(address: &Address, settings: &Settings, deadline: Instant) -> Result<Opened> {
    ensure!(address.path.is_empty(), "a ZeroMQ address has no path; shorten it");
    let connection = Connection::connect(address, SocketType::Req, settings.max_bytes, deadline)?;
    let mut link = Groot { connection, token: settings.token.clone() };
    let greeting = Greeting::read(Protocol::Zmq, &link.ask("ping", None, deadline)?)?;
    Ok((Box::new(link), greeting))
}

/// A server need not know `ping`.
pub fn greeting(message: &[u8]) -> Result<Greeting> {
    match unless_refused(message) {
        Ok(reply) => Ok(maps::greeting(&reply)),
        Err(error) if error.downcast_ref().is_some_and(|r: &Refusal| !r.is_about_token) => {
            Ok(Greeting::default())
        }
        Err(error) => Err(error),
    }
}

pub fn reply(message: &[u8]) -> Result<Reply> {
    let reply = unless_refused(message)?;
    match reply.as_array().map(Vec::as_slice) {
        Some([action, info]) if info.is_map() || info.is_nil() => maps::reply(action, info),
        _ => maps::reply(&reply, &reply),
    }
}

fn unless_refused(message: &[u8]) -> Result<Value> {
    let reply = msgpack::decode(message)?;
    if let Some(error) = msgpack::get(&reply, "error").filter(|error| !error.is_nil()) {
        bail!(Refusal::in_words(
            msgpack::text(error).map_or_else(|| error.to_string(), String::from)
        ));
    }
    Ok(reply)
}

impl Groot {
    fn ask(&mut self, endpoint: &str, data: Option<Value>, deadline: Instant) -> Result<Bytes> {
        let token = self.token.as_ref().map(|token| ("api_token", token.secret().into()));
        let entries = [Some(("endpoint", endpoint.into())), data.map(|data| ("data", data)), token];
        let request = msgpack::encode(&msgpack::map(entries.into_iter().flatten()));
        self.connection.send(vec![Bytes::new(), request.into()], deadline)?;
        let frames = self.connection.receive(Some(deadline))?;
        let [_, body] = &frames[..] else { bail!("the reply is not one frame") };
        Ok(body.clone())
    }
}

impl Link for Groot {
    fn act(&mut self, inputs: &[Input<'_>], _: bool, deadline: Instant) -> Result<Reply> {
        let observation = maps::observation(inputs, Arrays::MsgpackNumpy)?;
        let data = msgpack::map([("observation", observation), ("options", Value::Nil)]);
        Reply::read(Protocol::Zmq, &self.ask("get_action", Some(data), deadline)?)
    }

    fn reset(&mut self, deadline: Instant) -> Result<bool> {
        let reset = self.ask("reset", Some(msgpack::map([("options", Value::Nil)])), deadline);
        let reset = reset.and_then(|reply| unless_refused(&reply));
        reset.context("cannot reset it (if it keeps no state, set the option state=client)")?;
        Ok(true)
    }
}
