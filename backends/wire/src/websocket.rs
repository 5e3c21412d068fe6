//! One WebSocket connection as openpi uses it: binary frames, and an error as text before a close.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use tungstenite::client::IntoClientRequest;
use tungstenite::handshake::server::{ErrorResponse, Request, Response};
use tungstenite::handshake::{HandshakeError, HandshakeRole};
use tungstenite::http::StatusCode;
use tungstenite::http::header::{AUTHORIZATION, CONTENT_LENGTH, HOST, ORIGIN};
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

use crate::client::Refusal;
use crate::{Address, Stream, Token};

/// tungstenite clears this much before each read.
const READ_BYTES: usize = 16 << 10;
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Connection(WebSocket<Stream>);

/// The headers of a client's opening request that decide whether it is let in.
pub struct Handshake<'a> {
    pub authorization: Option<&'a [u8]>,
    pub origin: Option<&'a [u8]>,
    pub host: Option<&'a [u8]>,
}

/// Why a client is not let in, with the words that it is told.
pub enum Denial {
    Unauthorized(&'static str),
    Forbidden(&'static str),
}

impl Denial {
    fn response(self) -> ErrorResponse {
        let (status, reason) = match self {
            Denial::Unauthorized(reason) => (StatusCode::UNAUTHORIZED, reason),
            Denial::Forbidden(reason) => (StatusCode::FORBIDDEN, reason),
        };
        let mut response = ErrorResponse::new(Some(reason.to_owned()));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_LENGTH, reason.len().into());
        response
    }
}

fn config(max_bytes: usize) -> Option<WebSocketConfig> {
    let config = WebSocketConfig::default().read_buffer_size(READ_BYTES);
    Some(config.max_message_size(Some(max_bytes)).max_frame_size(Some(max_bytes)))
}

fn plain(error: Error) -> anyhow::Error {
    if let Error::Io(cause) = error { cause.into() } else { anyhow!("{error}") }
}

fn not_opened(error: HandshakeError<impl HandshakeRole>) -> anyhow::Error {
    let cause = match error {
        HandshakeError::Failure(Error::Http(response)) => {
            let is_about_token = response.status() == StatusCode::UNAUTHORIZED;
            return Refusal { text: response.status().to_string(), is_about_token }.into();
        }
        HandshakeError::Failure(error) => plain(error),
        HandshakeError::Interrupted(_) => io::Error::from(ErrorKind::TimedOut).into(),
    };
    cause.context("the peer did not answer as a WebSocket does")
}

impl Connection {
    pub fn connect(
        address: &Address,
        token: Option<&Token>,
        max_bytes: usize,
        deadline: Instant,
    ) -> Result<Connection> {
        let url = format!("ws://{}/{}", address.authority(), address.path);
        let mut request = url.into_client_request().map_err(plain)?;
        if let Some(token) = token {
            let header = format!("Api-Key {}", token.secret()).parse()?;
            request.headers_mut().insert(AUTHORIZATION, header);
        }
        let stream = Stream::connect(address, deadline)?;
        let opened = tungstenite::client::client_with_config(request, stream, config(max_bytes));
        Ok(Connection(opened.map_err(not_opened)?.0))
    }

    pub fn accept(
        mut stream: Stream,
        admit: impl Fn(&Handshake<'_>) -> Result<(), Denial>,
        max_bytes: usize,
        deadline: Instant,
    ) -> Result<Connection> {
        #[allow(clippy::result_large_err, reason = "the type is tungstenite's")]
        let check = |request: &Request, response: Response| {
            let [authorization, origin, host] = [AUTHORIZATION, ORIGIN, HOST]
                .map(|name| request.headers().get(name).map(|value| value.as_bytes()));
            let admitted = admit(&Handshake { authorization, origin, host });
            admitted.map(|()| response).map_err(Denial::response)
        };
        stream.set_deadline(Some(deadline));
        let opened = tungstenite::accept_hdr_with_config(stream, check, config(max_bytes));
        Ok(Connection(opened.map_err(not_opened)?))
    }

    pub fn send(&mut self, message: Vec<u8>, deadline: Instant) -> Result<()> {
        self.0.get_mut().set_deadline(Some(deadline));
        self.0.send(Message::binary(message)).map_err(plain)
    }

    /// A text frame is an error of type [`Refusal`].
    pub fn receive(&mut self, deadline: Option<Instant>) -> Result<Bytes> {
        self.0.get_mut().set_deadline(deadline);
        loop {
            match self.0.read().map_err(plain)? {
                Message::Binary(bytes) => return Ok(bytes),
                Message::Text(text) => bail!(Refusal::in_words(text.as_str().to_owned())),
                Message::Close(_) => {
                    // Sends the answer to it.
                    let _ = self.0.flush();
                    bail!("the connection was closed")
                }
                _ => {}
            }
        }
    }

    /// Ends the connection, with an error for the peer if there is one.
    pub fn close(&mut self, error: Option<&str>, deadline: Instant) {
        self.0.get_mut().set_deadline(Some(deadline.min(Instant::now() + FAREWELL)));
        let code = if error.is_some() { CloseCode::Error } else { CloseCode::Normal };
        let _ = error.map(|text| self.0.write(Message::text(text)));
        let _ = self.0.close(Some(CloseFrame { code, reason: "".into() }));
        // Closing with input unread would reset the connection, and could lose those words.
        let _ = self.0.get_ref().socket().shutdown(Shutdown::Write);
        let _ = io::copy(self.0.get_mut(), &mut io::sink());
    }
}
