//! ZeroMQ, as in NVIDIA's GR00T.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::{Greeting, Input, Link, Opened, Refusal, Reply, Settings, maps};
use crate::msgpack::{self, Arrays, Value};
use crate::zmq::{Connection, SocketType};
use crate::{Address, Token};

struct Groot {
    connection: Connection,
    token: Option<Token>,
}

pub fn open(address: &Address, settings: &Settings, deadline: Instant) -> Result<Opened> {
    ensure!(address.path.is_empty(), "a ZeroMQ address has no path; shorten it");
    let connection = Connection::connect(address, SocketType::Req, settings.max_bytes, deadline)?;
    let mut link = Groot { connection, token: settings.token.clone() };
    let greeting = match link.ask("ping", None, deadline) {
        Ok(reply) => maps::greeting(&reply),
        Err(error) if error.downcast_ref().is_some_and(|r: &Refusal| !r.is_about_token()) => {
            Greeting::default()
        }
        Err(error) => return Err(error),
    };
    Ok((Box::new(link), greeting))
}

impl Groot {
    fn ask(&mut self, endpoint: &str, data: Option<Value>, deadline: Instant) -> Result<Value> {
        let token = self.token.as_ref().map(|token| ("api_token", token.secret().into()));
        let entries = [Some(("endpoint", endpoint.into())), data.map(|data| ("data", data)), token];
        let request = msgpack::encode(&msgpack::map(entries.into_iter().flatten()));
        self.connection.send(vec![Bytes::new(), request.into()], deadline)?;
        let frames = self.connection.receive(Some(deadline))?;
        let [_, body] = &frames[..] else { bail!("the reply is not one frame") };
        let reply = msgpack::decode(body)?;
        if let Some(error) = msgpack::get(&reply, "error").filter(|error| !error.is_nil()) {
            bail!(Refusal(msgpack::text(error).map_or_else(|| error.to_string(), String::from)));
        }
        Ok(reply)
    }
}

impl Link for Groot {
    fn act(&mut self, inputs: &[Input<'_>], _: bool, deadline: Instant) -> Result<Reply> {
        let observation = maps::observation(inputs, Arrays::MsgpackNumpy)?;
        let data = msgpack::map([("observation", observation), ("options", Value::Nil)]);
        let reply = self.ask("get_action", Some(data), deadline)?;
        let (action, info) = match reply.as_array().map(Vec::as_slice) {
            Some([action, info]) if info.is_map() || info.is_nil() => (action, info),
            _ => (&reply, &reply),
        };
        Ok(Reply { outputs: maps::outputs(action)?, server_ns: maps::server_ns(info) })
    }

    fn reset(&mut self, deadline: Instant) -> Result<bool> {
        let reset = self.ask("reset", Some(msgpack::map([("options", Value::Nil)])), deadline);
        reset.context("cannot reset it (if it keeps no state, set the option state=client)")?;
        Ok(true)
    }
}
