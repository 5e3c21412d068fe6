//! What a warning or an error is about, for programs. Its sentence is for people, and may change.

use std::fmt;

use serde::{Deserialize, Serialize};

/// `docs/records.md` says what each one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningCode {
    GuessedAction,
    GuessedState,
    GuessedBatch,
    GuessedScores,
    BrokenWeights,
    FrozenState,
    SamplesAction,
    CoupledRows,
    NoMetadata,
    NoServerMetadata,
    NeedsWrappers,
    Normalization,
    ChosenNormalization,
    Conversion,
    NotInspected,
    BackendNotBuilt,
    BackendLeftOut,
    Backend,
    OtherTensors,
    NotAsTuned,
    TooFewSamples,
    UnstableTiming,
    NotPaced,
    WakesEarly,
    TooSlow,
    MissedDeadlines,
    LooksLikeChunk,
    ChunkBlocks,
    NonFiniteActions,
    NonFiniteOutputs,
    Throttled,
    UnreliableEnergy,
    Sensor,
    Observations,
    Noise,
    ClippedActivations,
    Environment,
    EpisodesCut,
    OutOfBounds,
    Delay,
    NotWalking,
    BlewUp,
    NotJudged,
    WeakEvidence,
    LostMetadata,
    KeptFile,
    Network,
    /// A code from a later version, or a warning that was stored without one.
    #[serde(other)]
    Other,
}

/// `docs/records.md` says what each one means.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    ActionRole,
    ActionOrStateRole,
    ScoresRole,
    StateRole,
    InputRole,
    EpisodeStartRole,
    BatchSize,
    ObservationShape,
    ChunkSteps,
    Normalization,
    Activation,
    RunConfig,
    StatisticsApplied,
    ObservationKey,
    NeedsCode,
    NeedsPytorch,
    Algorithm,
    Opset,
    ActionBounds,
    RawFrames,
    Feed,
    AlreadyOnnx,
    NotStochastic,
    DecisionTransformer,
    KeptLayers,
    QuantizationMode,
    CalibrationTooLarge,
    ActionsKey,
    NoBackend,
    BackendNotBuilt,
    BackendNotInstalled,
    BackendChoice,
    BackendOption,
    BackendCrashed,
    BackendHung,
    Timeout,
    TimeLimit,
    TickRate,
    Python,
    Cpu,
    Priority,
    LockMemory,
    Monitor,
    Gpu,
    /// Any other error, or a code from a later version.
    #[serde(other)]
    Other,
}

/// A sentence with its code. It stays in this form until a record is made or a line is printed.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Coded<Code> {
    pub code: Code,
    pub message: String,
}

pub type Warning = Coded<WarningCode>;
pub type Error = Coded<ErrorCode>;

impl WarningCode {
    pub fn with(self, message: impl Into<String>) -> Warning {
        Coded { code: self, message: message.into() }
    }
}

impl ErrorCode {
    pub fn with(self, message: impl Into<String>) -> Error {
        Coded { code: self, message: message.into() }
    }
}

impl<Code> fmt::Display for Coded<Code> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
