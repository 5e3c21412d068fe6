//! One ZeroMQ connection, on the caller's thread. It queues nothing and never reconnects by itself,
//! so a reply cannot outlive its connection, and the caller knows when the peer's state is gone.

use std::io::{Read, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use omq_proto::Message;
pub use omq_proto::SocketType;
use omq_proto::proto::connection::{self, ConnectionConfig, Event, Role};

use crate::{Address, Stream};

/// The buffer grows with the messages, because an agent's are mostly small and there may be many.
const FIRST_READ_BYTES: usize = 4 << 10;
const MOST_READ_BYTES: usize = 64 << 10;

pub struct Connection {
    stream: Stream,
    framing: Framing,
}

/// The protocol, over any bytes.
pub(crate) struct Framing {
    codec: connection::Connection,
    input: Vec<u8>,
    peer: Option<SocketType>,
}

impl Connection {
    pub fn connect(
        address: &Address,
        kind: SocketType,
        max_bytes: usize,
        deadline: Instant,
    ) -> Result<Connection> {
        let mut stream = Stream::connect(address, deadline)?;
        let framing = Framing::greet(&mut stream, Role::Client, kind, max_bytes)?;
        Ok(Connection { stream, framing })
    }

    pub fn accept(
        mut stream: Stream,
        kind: SocketType,
        max_bytes: usize,
        deadline: Instant,
    ) -> Result<Connection> {
        stream.set_deadline(Some(deadline));
        let framing = Framing::greet(&mut stream, Role::Server, kind, max_bytes)?;
        Ok(Connection { stream, framing })
    }

    pub fn peer(&self) -> Option<SocketType> {
        self.framing.peer
    }

    /// Sends the frames as they are: a request starts with an empty one, and a reply with those
    /// of its request up to the empty one. After an error the connection must be dropped.
    pub fn send(&mut self, frames: Vec<Bytes>, deadline: Instant) -> Result<()> {
        self.stream.set_deadline(Some(deadline));
        self.framing.send(&mut self.stream, frames)
    }

    /// The frames of the next message. A time-out loses nothing; any other error is final.
    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Vec<Bytes>> {
        self.stream.set_deadline(deadline);
        self.framing.receive(&mut self.stream)
    }
}

impl Framing {
    pub fn greet(
        stream: &mut (impl Read + Write),
        role: Role,
        kind: SocketType,
        max_bytes: usize,
    ) -> Result<Framing> {
        let config = ConnectionConfig::new(role, kind).max_message_size(max_bytes);
        let mut codec = connection::Connection::new(config);
        codec.set_input_budget(true);
        let mut framing = Framing { codec, input: vec![0; FIRST_READ_BYTES], peer: None };
        while !framing.codec.is_ready() {
            framing.advance(stream).context("the peer did not answer as ZeroMQ does")?;
        }
        framing.flush(stream)?;
        Ok(framing)
    }

    pub fn send(&mut self, stream: &mut impl Write, frames: Vec<Bytes>) -> Result<()> {
        self.flush(stream)?;
        let mut flat = BytesMut::with_capacity(frames.iter().map(|frame| frame.len() + 9).sum());
        self.codec.send_message_flat(&Message::multipart(frames), &mut flat);
        Ok(stream.write_all(&flat)?)
    }

    pub fn receive(&mut self, stream: &mut (impl Read + Write)) -> Result<Vec<Bytes>> {
        loop {
            if let Some(mut message) = self.codec.poll_message() {
                return Ok(std::iter::from_fn(|| message.pop_front()).collect());
            }
            self.advance(stream)?;
        }
    }

    fn advance(&mut self, stream: &mut (impl Read + Write)) -> Result<()> {
        self.flush(stream)?;
        if self.codec.has_pending_input() {
            self.codec.resume_input()?;
        } else {
            let count = stream.read(&mut self.input)?;
            ensure!(count > 0, "the connection was closed");
            self.codec.handle_input(Bytes::copy_from_slice(&self.input[..count]))?;
            if count == self.input.len() {
                self.input.resize((2 * count).min(MOST_READ_BYTES), 0);
            }
        }
        while let Some(event) = self.codec.poll_event() {
            if let Event::HandshakeSucceeded { peer_properties, .. } = event {
                self.peer = peer_properties.socket_type;
            }
        }
        Ok(())
    }

    /// Writes the codec's own words: its greeting, and its answers to heartbeats.
    fn flush(&mut self, stream: &mut impl Write) -> Result<()> {
        while self.codec.has_pending_transmit() {
            let count = stream.write(&self.codec.poll_transmit())?;
            self.codec.advance_transmit(count);
        }
        Ok(())
    }
}
