//! A batch of environments that step together.

use std::path::PathBuf;

use anyhow::Result;

use crate::Spec;
use crate::robot::Gait;

/// What one environment does next.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Rest,
    Reset {
        seed: u64,
    },
    Step,
}

/// One environment's place in a batch. The caller fills the fields before `observation`.
///
/// Every value is an `f64`, which holds each element type of a space exactly.
#[derive(Debug, Clone, Default)]
pub struct Slot {
    pub order: Order,
    /// For a step: flat, and as the environment takes it.
    pub action: Vec<f64>,
    /// For a step under a delay: the policy's newest action, which `action` may be older than.
    pub own_action: Vec<f64>,
    /// For a robot's step: the physics steps that pass before `action` reaches the motors.
    pub physics_delay: u64,
    /// For a robot's step: the policy was busy and never saw the observation, so there is no action.
    pub is_missed: bool,
    /// For a reset: the file for this episode's pictures, one after each step. It appears whole
    /// when the episode ends. Only Gymnasium draws.
    pub video: Option<PathBuf>,
    /// For a step: the episode is cut off after it, so its video ends there.
    pub is_last_step: bool,

    /// Each part's values in row-major order, end to end.
    pub observation: Vec<f64>,
    pub reward: f64,
    pub terminated: bool,
    pub truncated: bool,
    /// A life was lost. The game goes on, but a frame stack and a policy's state start afresh.
    pub restarted: bool,
    /// What the last step reported as `is_success` or `success`.
    pub success: Option<bool>,
    /// The actions that are allowed now. It is empty unless masks were asked for and exist.
    pub mask: Vec<bool>,
    /// For a robot.
    pub gait: Option<Gait>,
    /// For a robot that is drawn: each body's position and quaternion, and then the step's command.
    pub poses: Vec<f64>,
}

impl Slot {
    pub fn is_over(&self) -> bool {
        self.terminated || self.truncated
    }

    /// What a reset leaves, besides its observation.
    pub fn clear_outcome(&mut self) {
        (self.reward, self.success) = (0.0, None);
        (self.terminated, self.truncated, self.restarted) = (false, false, false);
    }
}

pub trait Environments {
    fn spec(&self) -> &Spec;

    /// Carries out each slot's order. A slot that rests is left as it is, and nothing resets by
    /// itself. There are always as many slots as environments were opened.
    fn advance(&mut self, slots: &mut [Slot]) -> Result<()>;
}
