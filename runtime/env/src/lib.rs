//! Environments: the built-in ones, wrappers, and the bridge to Gymnasium.
//!
//! Internal to rldb. It knows no model.

pub mod built_in;
pub mod classic;
#[cfg(test)]
mod fuzz;
pub mod gymnasium;
mod json_text;
pub mod pixels;
mod setup;
mod slot;
mod space;
mod wrappers;

pub use setup::Setup;
pub use slot::{Environments, Order, Slot};
pub use space::{Part, Space, Spec};
pub use wrappers::{Padding, StackAxis, Stacking, Wrapped, Wrapper};
