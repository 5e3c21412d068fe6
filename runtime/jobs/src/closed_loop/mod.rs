//! What the commands that play episodes share.

mod binding;
mod crew;
mod outcome;
mod samples;
mod tally;
mod world;

pub(crate) use binding::{bind, choice_for};
pub(crate) use crew::{Crew, Player};
pub(crate) use outcome::Outcome;
pub(crate) use samples::Samples;
pub(crate) use tally::Goal;
pub use world::EnvOptions;
pub(crate) use world::World;
