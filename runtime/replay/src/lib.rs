//! What a robot's log says of its policy: whether the two agree, and if not, why.
//!
//! Internal to rldb. It reads no file and runs no model. A log comes to it a [`Portion`] at a time,
//! and what it keeps does not grow with the log's length.

pub mod actions;
mod phrases;
mod portion;
mod rounding;
mod roundings;
pub mod sensors;
mod tally;
pub mod terms;
pub mod timing;

pub use portion::{ACTIONS, Portion, TARGETS};
pub use rounding::{Digits, Rounding};
pub use roundings::{Survey, jittered};
pub use sensors::Rebuilder;
pub use tally::Tally;
