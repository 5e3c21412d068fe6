//! The optional Python companion: its private virtual environment, and starting it.
//!
//! Internal to rldb.

mod companion;
mod export;
mod extras;
pub mod hub;
mod install;
mod interpreter;
pub mod minari;
mod session;
mod transformer;
mod venv;

pub use export::{Exported, TorchExport, export};
pub use install::{Installed, install};
pub use interpreter::choose as choose_interpreter;
pub use session::{Service, Session};
pub use transformer::Transformer;
