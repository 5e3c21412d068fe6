//! The child process that a backend runs in, timing loop included.
//!
//! Its memory figures are then the backend's own, and a crash or a hang costs one result. It is
//! this same program, started with [`COMMAND`] and a socket as its standard input.

mod child;
mod handle;
pub(crate) mod protocol;
mod rolling;
mod timing;

pub use child::serve;
pub(crate) use handle::{Lost, Worker};

/// The first argument that makes `rldb` a worker.
pub const COMMAND: &str = "__worker";
