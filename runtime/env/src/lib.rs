//! Environments: what all of them share, the built-in ones, robots in MuJoCo, and wrappers.
//!
//! Internal to rldb. It knows no model, and no Python.

pub mod built_in;
pub mod classic;
mod echo;
#[cfg(test)]
mod fuzz;
pub mod mujoco;
pub mod robot;
mod slot;
mod space;
mod wrappers;

pub use echo::{Echo, Echoes, OwnEchoes, find_echoes};
pub use slot::{Environments, Order, Slot};
pub use space::{Part, Space, Spec};
pub use wrappers::{Atari, Padding, StackAxis, Stacking, Wrapped, Wrapper, Wrappers};
