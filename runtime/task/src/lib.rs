//! A robot's task file: from its sensors to a policy's observation, and from the policy's action to
//! joint targets.
//!
//! Internal to rldb. It knows no simulator and no backend, so that whatever drives a robot, real or
//! simulated, can run the same [`Controller`].

mod controller;
mod file;
mod task;

pub use controller::{Controller, Sensors, to_base};
pub use task::{
    Action, Bounds, Drive, Episode, History, Input, Mode, Named, Quantity, SensorNoise, Task, Term,
};
