//! The protocol between an agent and its trainer: the same messages on gRPC and on ZeroMQ.

mod link;
mod messages;

pub use link::Link;
pub use messages::{Array, Model, ModelQuery, Outcome, Receipt, Rejection, Trajectory};
use sha2::{Digest, Sha256};

/// A method's gRPC path, and its name on ZeroMQ.
pub struct Method {
    pub path: &'static str,
    pub name: &'static str,
}

pub const UPLOAD: Method = Method { path: "/rldb.training.Trainer/Upload", name: "Upload" };
pub const REJECT: Method = Method { path: "/rldb.training.Trainer/Reject", name: "Reject" };
/// A long poll on gRPC, and a subscription on ZeroMQ.
pub const MODELS: Method = Method { path: "/rldb.training.Trainer/NextModel", name: "Subscribe" };

/// The first frame of a ZeroMQ reply. The second is then the message, or the reason.
pub const OK: &str = "ok";
pub const ERROR: &str = "error";

/// As a [`Model`] states it.
pub fn sha256(onnx: &[u8]) -> String {
    format!("{:x}", Sha256::digest(onnx))
}
