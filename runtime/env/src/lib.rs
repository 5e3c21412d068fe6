//! Environments: the built-in ones, wrappers, and the bridge to Gymnasium.
//!
//! Internal to rldb. It knows no model.

pub mod gymnasium;
pub mod pixels;
mod slot;
mod space;

pub use slot::{Environments, Order, Slot};
pub use space::{Part, Space, Spec};
