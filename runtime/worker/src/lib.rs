//! The child process that a backend or an environment runs in, timing loop included.
//!
//! Internal to rldb. A worker's memory figures are the backend's own, and a crash or a hang costs
//! one result. It is this same program, started with [`COMMAND`] and a socket as its standard input.

mod child;
mod children;
mod framing;
mod parent;
pub mod protocol;
mod setup;

pub use child::serve;
pub use children::{Children, let_environments_close, run_script};
pub use parent::{Launch, Worker};
use rldb_record::ErrorCode;
pub use setup::{Setup, Simulator, Traits};

/// The first argument that makes `rldb` a worker.
pub const COMMAND: &str = "__worker";

/// An error as it crosses from a worker or enters a record: all its causes, and one code.
pub fn coded(error: &anyhow::Error) -> rldb_record::Error {
    use rldb_platform::Refusal::{Cpu, Gpu, LockMemory, Monitor, Priority};
    use rldb_python::Refusal::{Interpreter, Timeout};
    let code = match (error.downcast_ref(), error.downcast_ref()) {
        (Some(Cpu(_)), _) => ErrorCode::Cpu,
        (Some(Priority(_)), _) => ErrorCode::Priority,
        (Some(LockMemory(_)), _) => ErrorCode::LockMemory,
        (Some(Monitor(_)), _) => ErrorCode::Monitor,
        (Some(Gpu(_)), _) => ErrorCode::Gpu,
        (_, Some(Interpreter(_))) => ErrorCode::Python,
        (_, Some(Timeout(_))) => ErrorCode::Timeout,
        (None, None) => rldb_policy::internal::code_of(error),
    };
    code.with(format!("{error:#}"))
}
