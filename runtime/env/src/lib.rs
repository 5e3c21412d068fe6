//! Environments: what all of them share, the built-in ones, and wrappers.
//!
//! Internal to rldb. It knows no model, and no Python.

pub mod built_in;
pub mod classic;
#[cfg(test)]
mod fuzz;
mod slot;
mod space;
mod wrappers;

pub use slot::{Environments, Order, Slot};
pub use space::{Part, Space, Spec};
pub use wrappers::{Atari, Padding, StackAxis, Stacking, Wrapped, Wrapper, Wrappers};
