//! One ZeroMQ connection to the trainer.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use prost::Message;
use rldb_wire::training::{self, ModelQuery};
use rldb_wire::zmq::{Connection, SocketType};
use rldb_wire::{Stream, limits};

use super::service::Service;
use super::{IDLE, longest_wait};
use crate::guard::REFUSAL;

/// A subscriber hears no more often than this that there is nothing new.
const SHORTEST_SILENCE: Duration = Duration::from_millis(100);

pub fn talk(stream: Stream, service: &Service) -> Result<()> {
    let greeted_by = Instant::now() + limits::HANDSHAKE;
    let mut peer =
        Connection::accept(stream, SocketType::Router, limits::MESSAGE_BYTES, greeted_by)?;
    let mut deadline = greeted_by;
    loop {
        let mut frames = peer.receive(Some(deadline))?;
        // A REQ socket puts an empty frame first, and wants it back.
        let envelope = Vec::from_iter(frames.first().is_some_and(Bytes::is_empty).then(Bytes::new));
        frames.drain(..envelope.len());
        let mut reply = |answer: Result<Vec<u8>>| {
            let (status, body) = match answer {
                Ok(message) => (training::OK, message),
                Err(error) => (training::ERROR, format!("{error:#}").into_bytes()),
            };
            let frames = [&envelope[..], &[status.into(), body.into()]].concat();
            peer.send(frames, Instant::now() + IDLE)
        };
        let [method, token, request] = &frames[..] else {
            return reply(Err(anyhow!("a request is three frames: method, token and message")));
        };
        if !service.guard.admits(Some(token)) {
            return reply(Err(anyhow!(REFUSAL)));
        }
        let request = request.clone();
        match () {
            () if method == training::UPLOAD.name => {
                reply(service.upload(request).map(|r| r.encode_to_vec()))?
            }
            () if method == training::REJECT.name => {
                reply(service.reject(request).map(|r| r.encode_to_vec()))?
            }
            () if method == training::MODELS.name => match ModelQuery::decode(request) {
                Ok(query) => return push(query, service, &mut reply),
                Err(error) => reply(Err(error.into()))?,
            },
            () => reply(Err(anyhow!("the methods are Upload, Subscribe and Reject")))?,
        }
        deadline = Instant::now() + IDLE;
    }
}

/// Until a write fails. A subscriber that was slow to read gets the latest model next.
fn push(
    mut query: ModelQuery,
    service: &Service,
    send: &mut dyn FnMut(Result<Vec<u8>>) -> Result<()>,
) -> Result<()> {
    loop {
        let model = service
            .latest_model
            .wait_for_another(&query, longest_wait(&query).max(SHORTEST_SILENCE));
        send(Ok(model.encode_to_vec()))?;
        if model.version > 0 {
            (query.version, query.sha256) = (model.version, model.sha256);
        }
    }
}
