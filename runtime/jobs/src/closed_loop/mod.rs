//! What the commands that play episodes share.

mod binding;
mod environment;
pub(crate) mod latency_from;
mod lateness;
mod outcome;
mod robot_task;
mod rollouts;
mod samples;
mod scene;
mod tally;

pub use binding::{action_space, bind, is_step_of};
pub use environment::{EnvOptions, Environment};
pub(crate) use latency_from::Measured;
pub(crate) use lateness::{Lateness, tidy_ms};
pub(crate) use outcome::Outcome;
pub(crate) use robot_task::is_task;
pub(crate) use rollouts::{Actor, Rollouts};
pub(crate) use samples::Samples;
pub(crate) use scene::scene;
pub(crate) use tally::Goal;
