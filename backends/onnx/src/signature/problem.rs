//! What is wrong or doubtful about a signature, in a form that a program can act on.

use std::fmt;

/// What the user would have to state, or to mend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Action,
    /// Naming either one would settle the other.
    ActionOrState,
    Scores,
    State,
    Input,
    EpisodeStart,
    BatchSize,
    ObservationShape,
    Weights,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub topic: Topic,
    /// The cause and the remedy.
    pub message: String,
}

impl Topic {
    pub fn with(self, message: impl Into<String>) -> Problem {
        Problem { topic: self, message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}
