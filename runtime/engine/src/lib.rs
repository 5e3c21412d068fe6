//! Finds and loads backends, and runs a policy on one.
//!
//! Internal to rldb. It knows no file format: a model is bytes or an address for a backend.

mod policy;
mod source;

pub use policy::{Policy, Wiring};
pub use source::{REMOTE, Source, TENSORRT, search_path, tensorrt_build_script};
