//! One gRPC connection to the trainer. Its calls are answered in turn.

use std::sync::Arc;

use anyhow::Result;
use prost::Message;
use rldb_wire::grpc::{self, Status};
use rldb_wire::training::{MODELS, ModelQuery, REJECT, UPLOAD};
use rldb_wire::{Stream, limits};

use super::longest_wait;
use super::service::Service;

pub fn talk(stream: Stream, service: &Arc<Service>) -> Result<()> {
    let admit = |header: Option<&[u8]>| service.guard.admit_call(header);
    let service = service.clone();
    grpc::serve(stream, limits::MESSAGE_BYTES, admit, move |path, request| {
        let poll = |query| service.latest_model.wait_for_another(&query, longest_wait(&query));
        let answer = match path {
            _ if path == UPLOAD.path => service.upload(request).map(|r| r.encode_to_vec()),
            _ if path == REJECT.path => service.reject(request).map(|r| r.encode_to_vec()),
            _ if path == MODELS.path => {
                ModelQuery::decode(request).map(|q| poll(q).encode_to_vec()).map_err(Into::into)
            }
            _ => return Err(Status::unimplemented("this is the service rldb.training.Trainer")),
        };
        answer.map_err(|error| Status::invalid_argument(format!("{error:#}")))
    })
}
