//! What the commands that play episodes share.

mod binding;
mod environment;
mod outcome;
mod rollouts;
mod samples;
mod tally;

pub use binding::{action_space, bind};
pub use environment::{EnvOptions, Environment};
pub(crate) use outcome::Outcome;
pub(crate) use rollouts::{Actor, Rollouts};
pub(crate) use samples::Samples;
pub(crate) use tally::Goal;
