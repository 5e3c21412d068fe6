//! What a robot's log says of its policy: whether the two agree, and if not, why.
//!
//! Internal to rldb. It reads no file and runs no model. A log comes to it a [`Portion`] at a time,
//! and what it keeps does not grow with the log's length.

pub mod actions;
mod jitter;
mod phrases;
mod portion;
mod rounding;
pub mod sensors;
mod survey;
mod tally;
pub mod terms;
pub mod timing;

pub use jitter::jittered;
pub use portion::{ACTIONS, Portion, TARGETS};
pub use rounding::{Digits, Rounding};
pub use sensors::Rebuilder;
pub use survey::Survey;
pub use tally::Tally;
