//! Loads and runs a policy in this process, for a server or an agent.
//!
//! Internal to rldb. `rldb` itself keeps backends in child processes, and does not use this.

mod load;
mod policy;

pub use load::{Origin, Settings};
pub use policy::{LocalPolicy, State};
