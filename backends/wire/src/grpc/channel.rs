use std::io::{self, ErrorKind};
use std::task::{Context, Poll};
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper::http::uri::PathAndQuery;
use hyper::{Request, Response};
use hyper_util::rt::TokioExecutor;
use tokio::runtime::Runtime;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::codegen::{BoxFuture, Service};
use tonic::metadata::AsciiMetadataValue;

use super::{Encoded, FRAME_BYTES, WINDOW_BYTES, adopt};
use crate::{Address, Stream, Token};

/// Unlike tonic's own, it never reconnects, so the caller knows when the server's state is gone.
pub struct Channel {
    grpc: Grpc<Sender>,
    authorization: Option<AsciiMetadataValue>,
    runtime: Runtime,
}

struct Sender(SendRequest<Body>);

impl Channel {
    pub fn connect(
        address: &Address,
        token: Option<&Token>,
        max_bytes: usize,
        deadline: Instant,
    ) -> Result<Channel> {
        let (runtime, socket) = adopt(Stream::connect(address, deadline)?)?;
        let mut builder = Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(WINDOW_BYTES).max_frame_size(FRAME_BYTES);
        let (sender, connection) = until(&runtime, deadline, builder.handshake(socket))??;
        runtime.spawn(connection);
        let origin = format!("http://{}", address.authority()).parse()?;
        let grpc = Grpc::with_origin(Sender(sender), origin).max_decoding_message_size(max_bytes);
        let authorization = token.map(|token| format!("Bearer {}", token.secret()).parse());
        Ok(Channel { grpc, authorization: authorization.transpose()?, runtime })
    }

    /// `path` is `/package.Service/Method`. The server's refusal is an error of type `Status`.
    pub fn call(&mut self, path: &'static str, body: Vec<u8>, deadline: Instant) -> Result<Bytes> {
        let mut request = tonic::Request::new(body);
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        let grpc = &mut self.grpc;
        until(&self.runtime, deadline, async {
            grpc.ready().await?;
            Ok(grpc.unary(request, PathAndQuery::from_static(path), Encoded).await?.into_inner())
        })?
    }
}

fn until<T>(runtime: &Runtime, deadline: Instant, work: impl Future<Output = T>) -> io::Result<T> {
    let done = runtime.block_on(async { tokio::time::timeout_at(deadline.into(), work).await });
    done.map_err(|_| ErrorKind::TimedOut.into())
}

impl Service<Request<Body>> for Sender {
    type Response = Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.0.send_request(request))
    }
}
