//! Each command's workflow: it opens a model, starts child processes and makes the records.
//!
//! Internal to rldb. No backend's code runs in the process that calls these; see [`worker`].

pub mod benchmark;
pub mod export;
pub mod infer;
pub mod info;
pub mod inspect;
pub mod install;
pub mod quantize;
pub mod verify;
pub mod worker;

mod interrupt;
mod job;
mod model_file;
mod noise;
mod observations;
mod output;
mod rows;
mod runner;
mod selection;

pub use job::{Job, Status};
pub use model_file::ModelOptions;
pub use rldb_import::{Options as ImportOptions, Statistics};
pub use rldb_measure::Tolerance;
pub use rldb_onnx::signature::Overrides;
pub use rldb_platform::Scheduling;
pub use selection::{BackendOption, Backends, Choice};
