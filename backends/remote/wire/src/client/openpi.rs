//! openpi's WebSocket.

use std::time::Instant;

use anyhow::Result;

use super::{Input, Link, Opened, Reply, Settings, maps};
use crate::Address;
use crate::msgpack::{self, Arrays};
use crate::websocket::Connection;

struct Openpi {
    connection: Connection,
    has_acted: bool,
}

pub fn open(address: &Address, settings: &Settings, deadline: Instant) -> Result<Opened> {
    let token = settings.token.as_ref();
    let mut connection = Connection::connect(address, token, settings.max_bytes, deadline)?;
    let metadata = msgpack::decode(&connection.receive(Some(deadline))?)?;
    Ok((Box::new(Openpi { connection, has_acted: false }), maps::greeting(&metadata)))
}

impl Link for Openpi {
    fn act(&mut self, inputs: &[Input<'_>], _: bool, deadline: Instant) -> Result<Reply> {
        self.has_acted = true;
        let request = msgpack::encode(&maps::observation(inputs, Arrays::Openpi)?);
        self.connection.send(request, deadline)?;
        let reply = msgpack::decode(&self.connection.receive(Some(deadline))?)?;
        Ok(Reply { outputs: maps::outputs(&reply)?, server_ns: maps::server_ns(&reply) })
    }

    /// The protocol has no reset.
    fn reset(&mut self, deadline: Instant) -> Result<bool> {
        if self.has_acted {
            self.connection.close(None, deadline);
        }
        Ok(!self.has_acted)
    }
}
