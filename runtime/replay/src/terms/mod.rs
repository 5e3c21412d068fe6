//! Which term of the observation a controller gets wrong, and how.
//!
//! The task's `Controller` says what each value should be. Where the log differs, each suspected
//! [`Mistake`] is an edit of the [`Recipe`](recipe::Recipe), which says for each value of the
//! observation where among the recent [`Frames`](frames::Frames) it comes from. A mistake is named
//! only if its recipe gives every row of the log.
//!
//! `logged` does this for a log that has the controller's own observations. For one that has only
//! sensors and actions, `through_policy` asks which mistake makes the policy give those actions.
//! `ranges` compares each term with what the policy meets in simulation.

mod describe;
mod fit;
mod frames;
mod logged;
mod mistake;
mod numeric;
mod phase;
mod ranges;
mod recipe;
mod scan;
mod suspects;
mod through_policy;
mod window;

use rldb_task::{Quantity, Task, Term};

pub use self::logged::compare;
pub use self::mistake::Mistake;
pub(crate) use self::mistake::Mistaken;
pub use self::phase::find_start_s;
pub use self::ranges::Ranges;
pub use self::scan::{ACTED, LOGGED, Pass, Scan};
pub use self::through_policy::{Suspect, suspects};
pub use self::window::{Act, Policy};

/// A term among those of all the task's inputs.
#[derive(Debug, Clone)]
pub(crate) struct NamedTerm {
    pub term: Term,
    /// With its input's name, if the task has several.
    pub name: String,
    /// The joint or the axis of each value.
    pub elements: Vec<String>,
    /// What the controller takes away from each reading: the default pose, for an angle.
    pub defaults: Vec<f64>,
    pub input: usize,
    /// The place of its first value in a frame.
    pub first: usize,
}

impl NamedTerm {
    pub fn all(task: &Task) -> Vec<NamedTerm> {
        let (mut all, mut first) = (Vec::new(), 0);
        for (number, input) in task.inputs.iter().enumerate() {
            for term in &input.terms {
                let (mut elements, mut defaults) = (Vec::new(), Vec::new());
                for at in 0..term.scale.len() {
                    elements.push(match &term.quantity {
                        Quantity::JointPos(joints) | Quantity::JointVel(joints) => {
                            task.joints[joints[at]].name.clone()
                        }
                        Quantity::LastAction => task.joints[task.action.joints[at]].name.clone(),
                        Quantity::Clock { phases, .. } => format!("phase {}", phases[at]),
                        Quantity::Command => ["vx", "vy", "yaw_rate"][at].to_owned(),
                        _ => ["x", "y", "z"][at].to_owned(),
                    });
                    defaults.push(match &term.quantity {
                        Quantity::JointPos(joints) => task.default_pose[joints[at]],
                        _ => 0.0,
                    });
                }
                let name = match &input.name {
                    Some(input) if task.inputs.len() > 1 => {
                        format!("{input}.{}", term.quantity.name())
                    }
                    _ => term.quantity.name().to_owned(),
                };
                all.push(NamedTerm {
                    term: term.clone(),
                    name,
                    elements,
                    defaults,
                    input: number,
                    first,
                });
                first += term.scale.len();
            }
        }
        all
    }

    pub fn size(&self) -> usize {
        self.elements.len()
    }

    pub fn has_defaults(&self) -> bool {
        self.defaults.iter().any(|&default| default != 0.0)
    }

    pub fn is_of_joints(&self) -> bool {
        use Quantity::{JointPos, JointVel, LastAction};
        matches!(self.term.quantity, JointPos(_) | JointVel(_) | LastAction)
    }

    pub fn is_angular(&self) -> bool {
        use Quantity::{BaseAngVel, JointPos, JointVel};
        matches!(self.term.quantity, JointPos(_) | JointVel(_) | BaseAngVel)
    }

    pub fn is_clock(&self) -> bool {
        matches!(self.term.quantity, Quantity::Clock { .. })
    }

    pub fn is_last_action(&self) -> bool {
        self.term.quantity == Quantity::LastAction
    }
}

/// The most values that are kept of the recent rows, which is over 100 times a humanoid's.
const MAX_RECENT_VALUES: usize = 1_000_000;

/// Whether the task's observation is small enough for its terms to be examined.
pub fn can_examine(task: &Task) -> bool {
    let terms = || task.inputs.iter().flat_map(|input| &input.terms);
    let longest = terms().map(|term| term.history.length).max().unwrap_or(0);
    terms().map(|term| term.scale.len()).sum::<usize>() * (longest + window::MAX_ROWS)
        <= MAX_RECENT_VALUES
}
