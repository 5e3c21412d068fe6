//! The C ABI between rldb and its inference backends.
//!
//! `include/rldb_backend.h` is the contract, and [`raw`] mirrors it. Implement [`plugin::Backend`]
//! to write a backend in Rust; use [`host::Backend`] to call one written in any language.

mod buffer;
pub mod host;
pub mod plugin;
pub mod raw;
mod types;

pub use buffer::Buffer;
pub use types::{Cause, DataType, Error, LoadRequest, OperatorTime, Result, TensorInfo};
