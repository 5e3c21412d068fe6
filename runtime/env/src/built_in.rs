//! The environments that need no Python.

use std::any::Any;

use crate::Environments;
use crate::classic::{acrobot, cart_pole, mountain_car, pendulum};

/// A new one needs a module and a line here.
pub const ALL: &[&dyn BuiltIn] = &[
    &acrobot::TASK,
    &cart_pole::TASK,
    &mountain_car::DISCRETE,
    &mountain_car::CONTINUOUS,
    &pendulum::TASK,
];

pub trait BuiltIn: Any {
    /// Its id, and then the retired ones that it succeeds.
    fn ids(&self) -> &[&'static str];

    fn open(&'static self, count: usize) -> Box<dyn Environments>;
}

pub fn named(id: &str) -> Option<&'static dyn BuiltIn> {
    ALL.iter().copied().find(|built_in| built_in.ids().contains(&id))
}

pub fn ids() -> Vec<&'static str> {
    ALL.iter().map(|built_in| built_in.ids()[0]).collect()
}
