//! An agent's end.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use prost::Message;

use super::{MODELS, Method, Model, ModelQuery, REJECT, Receipt, Rejection, Trajectory, UPLOAD};
use crate::grpc::{Channel, Status};
use crate::limits::MESSAGE_BYTES;
use crate::zmq::{self, SocketType};
use crate::{Address, Protocol, Token, is_timeout};

enum Connection {
    Grpc(Box<Channel>),
    Zmq { socket: Box<zmq::Connection>, is_subscribed: bool },
}

/// After any error it drops its connection, and so any late reply, and the next call makes another.
pub struct Link {
    address: Address,
    token: Option<Token>,
    timeout: Duration,
    connection: Option<Connection>,
}

impl Link {
    /// `timeout` is for each call, connecting included.
    pub fn new(address: Address, token: Option<Token>, timeout: Duration) -> Link {
        Link { address, token, timeout, connection: None }
    }

    /// Connects ahead of the first call, which tries again if this fails.
    pub fn prepare(&mut self) {
        self.connection = self.connect(Instant::now() + self.timeout).ok();
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    pub fn upload(&mut self, trajectory: &Trajectory) -> Result<Receipt> {
        self.deliver(&UPLOAD, trajectory, trajectory.sequence)
    }

    pub fn reject(&mut self, rejection: &Rejection) -> Result<Receipt> {
        self.deliver(&REJECT, rejection, rejection.version)
    }

    /// Waits for the query's `wait_ms`, and for the time-out on top of that.
    pub fn next_model(&mut self, query: &ModelQuery) -> Result<Option<Model>> {
        let wait = Duration::from_millis(query.wait_ms.into());
        let model = self.call(&MODELS, query, wait, &|_: &Model| true)?;
        Ok(Some(model).filter(|model| model.version > 0))
    }

    fn deliver(&mut self, method: &Method, request: &impl Message, number: u64) -> Result<Receipt> {
        // A subscriber's connection carries models alone.
        self.connection.take_if(|own| matches!(own, Connection::Zmq { is_subscribed: true, .. }));
        self.call(method, request, Duration::ZERO, &|receipt: &Receipt| receipt.sequence == number)
    }

    fn call<R: Message + Default>(
        &mut self,
        method: &Method,
        request: &impl Message,
        wait: Duration,
        is_its_reply: &dyn Fn(&R) -> bool,
    ) -> Result<R> {
        let deadline = Instant::now() + wait + self.timeout;
        let attempt = |link: &mut Link| {
            let mut connection =
                link.connection.take().map_or_else(|| link.connect(deadline), Ok)?;
            let body = request.encode_to_vec();
            let reply = connection.exchange(method, link.token.as_ref(), body, deadline)?;
            let reply = R::decode(reply).context("the reply is not a trainer's")?;
            ensure!(is_its_reply(&reply), "the reply is to another request");
            link.connection = Some(connection);
            Ok(reply)
        };
        // The trainer may have closed an old connection long ago. Every call is safe to repeat.
        let is_old = self.connection.is_some();
        match attempt(self) {
            Err(error) if is_old && !is_timeout(&error) => attempt(self),
            done => done,
        }
    }

    fn connect(&self, deadline: Instant) -> Result<Connection> {
        let (address, most) = (&self.address, MESSAGE_BYTES);
        Ok(match address.protocol {
            Protocol::Grpc => Connection::Grpc(
                Channel::connect(address, self.token.as_ref(), most, deadline)?.into(),
            ),
            Protocol::Zmq => {
                let socket = zmq::Connection::connect(address, SocketType::Dealer, most, deadline)?;
                Connection::Zmq { socket: socket.into(), is_subscribed: false }
            }
            Protocol::WebSocket => bail!("a trainer is at a grpc:// or zmq:// address"),
        })
    }
}

impl Connection {
    fn exchange(
        &mut self,
        method: &Method,
        token: Option<&Token>,
        body: Vec<u8>,
        deadline: Instant,
    ) -> Result<Bytes> {
        let (socket, is_subscribed) = match self {
            Connection::Zmq { socket, is_subscribed } => (socket, is_subscribed),
            Connection::Grpc(channel) => {
                return channel.call(method.path, body, deadline).map_err(|error| {
                    let status = error.downcast_ref::<Status>();
                    status
                        .map(|own| anyhow!("{:?}: {:.500}", own.code(), own.message()))
                        .unwrap_or(error)
                });
            }
        };
        if !*is_subscribed {
            let token = token.map_or("", Token::secret).to_owned();
            socket.send(vec![method.name.into(), token.into(), body.into()], deadline)?;
            *is_subscribed = method.name == MODELS.name;
        }
        match &socket.receive(Some(deadline))?[..] {
            [status, message] if status == super::OK => Ok(message.clone()),
            [status, reason] if status == super::ERROR => {
                bail!("it refused: {:.500}", String::from_utf8_lossy(reason))
            }
            _ => bail!("the reply is not a trainer's"),
        }
    }
}
