//! What an agent says of itself.

use std::fmt;
use std::io::{Write, stderr};

/// Something went wrong, or came right again. The agent goes on acting.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// Said once until the trainer answers again.
    Unreachable {
        reason: String,
    },
    Reconnected,
    /// The trainer is told too, and the model is not asked for again.
    ModelRejected {
        version: u64,
        reason: String,
    },
    /// The trainer cannot store trajectories now. They wait, and are sent again.
    UploadsRefused {
        reason: String,
    },
    /// These trajectories are gone for good.
    Dropped {
        trajectories: u64,
        reason: String,
    },
}

impl Event {
    pub(crate) fn print(&self) {
        let label = if *self == Event::Reconnected { "note" } else { "warning" };
        // A reason can come from the network, and must not steer the terminal.
        let _ = writeln!(stderr(), "{label}: {}", self.to_string().replace(char::is_control, " "));
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Event::Unreachable { reason } => {
                write!(f, "there is no link to the trainer ({reason}); trying again")
            }
            Event::Reconnected => write!(f, "the trainer answers again"),
            Event::ModelRejected { version, reason } => {
                write!(f, "model {version} was rejected: {reason}")
            }
            Event::UploadsRefused { reason } => {
                write!(f, "the trainer cannot store trajectories ({reason}); trying again")
            }
            Event::Dropped { trajectories: 1, reason } => {
                write!(f, "1 trajectory was dropped: {reason}")
            }
            Event::Dropped { trajectories, reason } => {
                write!(f, "{trajectories} trajectories were dropped: {reason}")
            }
        }
    }
}

/// Counts since the agent started. Each trajectory is acknowledged, waiting or dropped.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Trajectories that are on the trainer's disk.
    pub acknowledged: u64,
    pub acknowledged_steps: u64,
    /// Of their messages, without the transport's framing.
    pub acknowledged_bytes: u64,
    pub waiting: u64,
    pub dropped: u64,
    /// Models that have taken over from another.
    pub swaps: u64,
    pub rejected_models: u64,
    /// The last upload failed, or was refused.
    pub is_stalled: bool,
}
