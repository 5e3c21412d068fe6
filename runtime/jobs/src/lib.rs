//! Each command's workflow: it opens a model, starts child processes and makes the records.
//!
//! Internal to rldb. No backend's code runs in the process that calls these; see [`worker`].

pub mod benchmark;
pub mod calibrate;
pub mod compare;
pub mod evaluate;
pub mod export;
pub mod infer;
pub mod info;
pub mod inspect;
pub mod install;
pub mod monitor;
pub mod quantize;
pub mod stage;
pub mod tune;
pub mod verify;
pub mod watch;
pub mod worker;
pub mod zoo;

mod address;
mod agent;
mod children;
mod closed_loop;
mod held_out;
mod interrupt;
mod job;
mod label;
mod model_file;
mod noise;
mod observations;
mod open_backend;
mod output;
mod platform;
mod rows;
mod runner;
mod selection;
mod self_check;

pub use agent::AgentOptions;
pub use closed_loop::EnvOptions;
pub use job::{Job, Status};
pub use model_file::{ModelFile, ModelOptions, Plan};
pub use rldb_import::{Options as ImportOptions, Statistics};
pub use rldb_measure::Tolerance;
pub use rldb_measure::judge::RewardTolerance;
pub use rldb_onnx::signature::Overrides;
pub use rldb_platform::Scheduling;
pub use rows::{convert, join_heads, output_batch_axis};
pub use selection::{BackendOption, Backends, Choice};
