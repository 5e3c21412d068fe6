//! What goes wrong, and the option to try.

use std::fmt::{self, Write};
use std::sync::Arc;

use rldb_record::{ErrorCode, Warning, WarningCode};

use crate::internal::code_of;

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// A sentence that gives the cause and the remedy, and a [kind](Error::kind) for programs.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<String>,
}

/// What an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A wrong count or name, or a value that its input cannot hold.
    Argument = 1,
    /// An option is unknown, or its value makes no sense.
    Option = 2,
    /// The model cannot be read, or needs an option to settle something about it.
    Model = 3,
    /// The backend is missing, declines the model, or failed.
    Backend = 4,
    /// The task cannot be read, or does not fit the policy or the caller's joints.
    Task = 5,
    /// The golden file cannot be read, or the policy does not give its actions.
    Golden = 6,
    /// A value that was given, or that the policy computed, is NaN or infinite.
    NotFinite = 7,
}

impl Error {
    /// What it is about. Decide by this, since the sentence may change.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// This is what `unwrap` and a failed `main` print, so it is a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

impl ErrorKind {
    #[cold]
    pub(super) fn with(self, message: impl fmt::Display) -> Error {
        Error { kind: self, message: Arc::new(message.to_string()) }
    }

    /// With its causes, and the options that its code suggests.
    pub(super) fn caused_by(self, error: anyhow::Error) -> Error {
        match code_of(&error) {
            ErrorCode::NeedsPytorch | ErrorCode::NeedsCode => self.with(format_args!(
                "{error:#} (the library runs no Python, so make an ONNX file with `rldb export`)"
            )),
            code => self.with(with_hint(format!("{error:#}"), hint_for_error(code))),
        }
    }
}

/// Memory for the messages of a control loop, where even a refusal must not allocate.
pub(super) struct Messages([Arc<String>; 4]);

impl Messages {
    pub fn new() -> Messages {
        Messages(std::array::from_fn(|_| Arc::new(String::with_capacity(2048))))
    }

    /// It allocates only if the caller still holds the errors that have all of the memory.
    #[cold]
    #[inline(never)]
    pub fn refuse(&mut self, kind: ErrorKind, message: fmt::Arguments<'_>) -> Error {
        for shared in &mut self.0 {
            if let Some(text) = Arc::get_mut(shared) {
                text.clear();
                // Writing to a string cannot fail.
                let _ = text.write_fmt(message);
                return Error { kind, message: Arc::clone(shared) };
            }
        }
        kind.with(message)
    }
}

/// Returns an error of this kind, with a message in the memory of some [`Messages`].
macro_rules! refuse {
    ($messages:expr, $kind:ident, $($message:tt)+) => {
        return Err($messages.refuse($crate::ErrorKind::$kind, format_args!($($message)+)))
    };
}
pub(super) use refuse;

fn with_hint(message: String, hint: Option<&str>) -> String {
    match hint {
        Some(options) => format!("{message} (the option {options})"),
        None => message,
    }
}

fn hint_for_error(code: ErrorCode) -> Option<&'static str> {
    Some(match code {
        ErrorCode::ActionRole => "action_output",
        ErrorCode::ActionOrStateRole => "action_output, or state",
        ErrorCode::ScoresRole => "scores_output",
        ErrorCode::StateRole => "state",
        ErrorCode::InputRole => "input_name",
        ErrorCode::EpisodeStartRole => "episode_start_input",
        ErrorCode::ObservationShape => "obs_shape",
        ErrorCode::ChunkSteps => "chunk_steps",
        ErrorCode::Normalization => "vecnormalize",
        ErrorCode::Activation => "activation",
        ErrorCode::RunConfig => "config",
        ErrorCode::StatisticsApplied => "normalize",
        ErrorCode::ObservationKey => "obs_key",
        ErrorCode::ActionBounds => "action_low, and action_high",
        ErrorCode::AlreadyOnnx => "vecnormalize",
        ErrorCode::BackendChoice => "backend",
        ErrorCode::BackendOption => "backend_option",
        _ => return None,
    })
}

pub(super) fn with_option_to_try(warning: Warning) -> Warning {
    let hint = match warning.code {
        WarningCode::GuessedAction => Some("action_output"),
        WarningCode::GuessedScores => Some("scores_output"),
        WarningCode::GuessedState => Some("state, or input_name"),
        WarningCode::LooksLikeChunk => Some("chunk_steps"),
        WarningCode::Normalization => Some("vecnormalize"),
        _ => None,
    };
    warning.code.with(with_hint(warning.message, hint))
}
