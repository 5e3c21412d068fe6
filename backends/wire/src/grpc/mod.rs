//! Unary gRPC on one connection and one thread. Messages are encoded by the caller.

mod channel;
mod server;

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes};
pub use channel::Channel;
use hyper_util::rt::TokioIo;
pub use server::serve;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
pub use tonic::{Code, Status};

use crate::Stream;

/// Large enough that an image never waits for the window to open.
const WINDOW_BYTES: u32 = 4 << 20;
const FRAME_BYTES: u32 = 1 << 20;

fn adopt(stream: Stream) -> Result<(Runtime, TokioIo<TcpStream>)> {
    let runtime = Builder::new_current_thread().enable_io().enable_time().build()?;
    let socket = stream.into_socket();
    socket.set_nonblocking(true)?;
    let socket = runtime.block_on(async { TcpStream::from_std(socket) })?;
    Ok((runtime, TokioIo::new(socket)))
}

struct Encoded;

impl Codec for Encoded {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Encoded;
    type Decoder = Encoded;

    fn encoder(&mut self) -> Encoded {
        Encoded
    }

    fn decoder(&mut self) -> Encoded {
        Encoded
    }
}

impl Encoder for Encoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}
