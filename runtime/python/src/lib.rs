//! The optional Python companion: its private virtual environment, and starting it.
//!
//! Internal to rldb.

mod companion;
mod export;
mod install;

pub use export::{Exported, TorchExport, export};
pub use install::{Installed, install};
