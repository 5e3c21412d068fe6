//! The messages of `training.proto`, which documents them.

use bytes::Bytes;
use prost::{Enumeration, Message};

use crate::limits::ARRAYS;

#[derive(Clone, PartialEq, Message)]
pub struct Trajectory {
    #[prost(string, tag = "1")]
    pub agent: String,
    #[prost(uint64, tag = "2")]
    pub sequence: u64,
    #[prost(message, repeated, tag = "3")]
    pub arrays: Vec<Array>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Array {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub dtype: String,
    #[prost(fixed64, repeated, tag = "3")]
    pub shape: Vec<u64>,
    #[prost(bytes = "bytes", tag = "4")]
    pub data: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Receipt {
    #[prost(uint64, tag = "1")]
    pub sequence: u64,
    #[prost(enumeration = "Outcome", tag = "2")]
    pub outcome: i32,
    #[prost(string, tag = "3")]
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enumeration)]
pub enum Outcome {
    TryLater = 0,
    Stored = 1,
    StoredBefore = 2,
    Invalid = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct ModelQuery {
    #[prost(uint64, tag = "1")]
    pub version: u64,
    #[prost(string, tag = "2")]
    pub sha256: String,
    #[prost(uint32, tag = "3")]
    pub wait_ms: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(uint64, tag = "1")]
    pub version: u64,
    #[prost(string, tag = "2")]
    pub sha256: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub onnx: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Rejection {
    #[prost(string, tag = "1")]
    pub agent: String,
    #[prost(uint64, tag = "2")]
    pub version: u64,
    #[prost(string, tag = "3")]
    pub reason: String,
}

/// A trajectory's arrays, counted in no memory at all.
#[derive(Clone, PartialEq, Message)]
struct Outline {
    #[prost(message, repeated, tag = "3")]
    arrays: Vec<()>,
}

impl Trajectory {
    /// An empty array takes 50 times the room of its encoding, so they are counted first.
    pub fn read(bytes: Bytes) -> anyhow::Result<Trajectory> {
        let count = Outline::decode(bytes.clone())?.arrays.len();
        anyhow::ensure!(count <= ARRAYS, "it has over {ARRAYS} arrays; join some");
        Ok(Trajectory::decode(bytes)?)
    }

    pub fn size_bytes(&self) -> usize {
        self.encoded_len()
    }
}
