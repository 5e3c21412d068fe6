//! Other tools' descriptions of a walking policy, as a task file.
//!
//! Internal to rldb. Each ecosystem has a module that fills in a [`Draft`]. No file of theirs is
//! enough on its own, so whatever comes from a convention or from the MJCF gets a comment. The crate
//! knows no simulator and no model format: it is given a plain [`Robot`] and [`Policy`].

mod draft;
mod field;
mod isaac_lab;
mod mjlab;
mod pattern;
mod rl_gym;
mod rl_sar;
mod robot;
mod sources;
mod terms;
mod unitree_deploy;
mod values;
mod write;

#[cfg(test)]
mod tests;

pub use draft::Draft;
pub use mjlab::METADATA_KEYS;
pub use robot::{Joint, Robot};
pub use sources::{Config, Policy, draft};
pub use write::is_unedited;
