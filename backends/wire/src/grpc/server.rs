use std::convert::Infallible;
use std::future::{Ready, ready};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use hyper::body::Incoming;
use hyper::header::AUTHORIZATION;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioExecutor;
use tokio::time::timeout;
use tonic::server::{Grpc, UnaryService};
use tonic::{Request, Response, Status};

use super::{Encoded, FRAME_BYTES, WINDOW_BYTES, adopt};
use crate::{Stream, limits};

/// A client's further calls wait in the client.
const CALLS_AT_ONCE: u32 = 8;
const FAREWELL: Duration = Duration::from_secs(1);

/// Answers a connection's calls on this thread, until the client leaves.
///
/// `admit` sees the `Authorization` header before the message is read, and `answer` the method's
/// path and the message. A client that has made no admitted call within [`limits::HANDSHAKE`] is
/// sent away; a real one connects again when it needs to.
pub fn serve(
    stream: Stream,
    max_bytes: usize,
    admit: impl Fn(Option<&[u8]>) -> Result<(), Status>,
    answer: impl FnMut(&str, Bytes) -> Result<Vec<u8>, Status> + Send + 'static,
) -> Result<()> {
    let (runtime, socket) = adopt(stream)?;
    let (answer, was_admitted) = (Arc::new(Mutex::new(answer)), AtomicBool::new(false));
    let service = service_fn(|request: hyper::Request<Incoming>| {
        let admitted = admit(request.headers().get(AUTHORIZATION).map(|value| value.as_bytes()));
        was_admitted.fetch_or(admitted.is_ok(), Ordering::Relaxed);
        let call = Call { uri: request.uri().clone(), answer: answer.clone() };
        async move {
            let mut grpc = Grpc::new(Encoded).max_decoding_message_size(max_bytes);
            Ok::<_, Infallible>(match admitted {
                Ok(()) => grpc.unary(call, request).await,
                Err(refusal) => refusal.into_http(),
            })
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.max_concurrent_streams(CALLS_AT_ONCE).auto_date_header(false);
    builder.initial_stream_window_size(WINDOW_BYTES).max_frame_size(FRAME_BYTES);
    builder.initial_connection_window_size(WINDOW_BYTES);
    runtime.block_on(async {
        let mut connection = pin!(builder.serve_connection(socket, service));
        Ok(match timeout(limits::HANDSHAKE, connection.as_mut()).await {
            Ok(ended) => ended,
            Err(_) if was_admitted.load(Ordering::Relaxed) => connection.await,
            Err(_) => {
                connection.as_mut().graceful_shutdown();
                timeout(FAREWELL, connection).await?
            }
        }?)
    })
}

struct Call<F> {
    uri: hyper::Uri,
    answer: Arc<Mutex<F>>,
}

impl<F: FnMut(&str, Bytes) -> Result<Vec<u8>, Status>> UnaryService<Bytes> for Call<F> {
    type Response = Vec<u8>;
    type Future = Ready<Result<Response<Vec<u8>>, Status>>;

    fn call(&mut self, request: Request<Bytes>) -> Self::Future {
        let mut answer = self.answer.lock().unwrap_or_else(PoisonError::into_inner);
        ready(answer(self.uri.path(), request.into_inner()).map(Response::new))
    }
}
