//! The flags to try. The libraries know no flag, so they give their errors and warnings a code.

use rldb_jobs::Hints;
use rldb_record::{ErrorCode, WarningCode};

/// For the command that has this help. A flag that it lacks is not offered.
pub fn for_command(help: &str) -> Hints {
    let (for_errors, for_warnings) = (help.to_owned(), help.to_owned());
    Hints {
        for_error: Box::new(move |code| offered(for_error(code), &for_errors)),
        for_warning: Box::new(move |code| offered(for_warning(code), &for_warnings)),
    }
}

fn offered(hints: &[&str], help: &str) -> Option<String> {
    let usage = help.lines().next().unwrap_or_default();
    let is_usable = |hint: &&str| {
        let word = hint.split([' ', ',']).next().unwrap_or_default();
        !word.starts_with("--") || usage.split(['[', ']', ' ']).any(|flag| flag == word)
    };
    let usable = Vec::from_iter(hints.iter().copied().filter(is_usable));
    (!usable.is_empty()).then(|| usable.join(", or "))
}

fn for_error(code: ErrorCode) -> &'static [&'static str] {
    match code {
        ErrorCode::ActionRole => &["--action-output"],
        ErrorCode::ActionOrStateRole => &["--action-output", "--state IN=OUT"],
        ErrorCode::ScoresRole => &["--scores-output"],
        ErrorCode::StateRole => &["--state IN=OUT"],
        ErrorCode::InputRole => &["--input-name"],
        ErrorCode::EpisodeStartRole => &["--episode-start-input"],
        ErrorCode::BatchSize => &["--batch-size"],
        ErrorCode::ObservationShape => &["--obs-shape"],
        ErrorCode::ChunkSteps => &["--chunk-steps N"],
        ErrorCode::Normalization => &["--vecnormalize FILE", "--vecnormalize none"],
        ErrorCode::Activation => &["--activation NAME", "--config FILE"],
        ErrorCode::RunConfig => &["--config FILE"],
        ErrorCode::StatisticsApplied => &["--normalize yes|no"],
        ErrorCode::ObservationKey => &["--obs-key KEY"],
        ErrorCode::NeedsCode => &["run `rldb install torch`, then `rldb export` with --allow-code"],
        ErrorCode::NeedsPytorch => {
            &["run `rldb install torch`, then `rldb export` with --obs-shape"]
        }
        ErrorCode::Algorithm => &["--algo"],
        ErrorCode::Opset => &["--opset"],
        ErrorCode::ActionBounds => &["--action-low and --action-high"],
        ErrorCode::Feed => &["--feed OUT=IN", "--feed 'OUT=IN[FIRST:END]'"],
        ErrorCode::RawFrames => &["--raw-frames"],
        ErrorCode::AlreadyOnnx => &["--algo", "--opset", "--vecnormalize"],
        ErrorCode::NotStochastic => &["--stochastic"],
        ErrorCode::DecisionTransformer => {
            &["`rldb evaluate`, `play` and `record`, with --target-return"]
        }
        ErrorCode::KeptLayers => &["--keep"],
        ErrorCode::QuantizationMode => &["--mode"],
        ErrorCode::CalibrationTooLarge => &["--no-env, and no --calibration-file"],
        ErrorCode::ActionsKey => &["--actions-key"],
        ErrorCode::BackendChoice => &["--backend"],
        ErrorCode::BackendHung | ErrorCode::Timeout => &["--timeout"],
        ErrorCode::TimeLimit => &["--time-limit"],
        ErrorCode::TickRate => &["--rate"],
        ErrorCode::Python => &["--python"],
        ErrorCode::Cpu => &["--cpu"],
        ErrorCode::Priority => &["--priority"],
        ErrorCode::LockMemory => &["--lock-memory"],
        ErrorCode::Monitor => &["--monitor-source"],
        ErrorCode::Gpu => &["--gpu-index"],
        _ => &[],
    }
}

fn for_warning(code: WarningCode) -> &'static [&'static str] {
    match code {
        WarningCode::GuessedAction => &["--action-output"],
        WarningCode::GuessedState => &["--state IN=OUT", "--input-name"],
        WarningCode::NoServerMetadata => &["--env", "--frame-stack", "--time-feature", "--atari"],
        WarningCode::Normalization => &["--vecnormalize FILE", "--vecnormalize none"],
        WarningCode::TooFewSamples => &["--num-runs", "--duration"],
        WarningCode::UnstableTiming => &["--cpu"],
        WarningCode::MissedDeadlines => &["--cpu", "--priority", "--lock-memory"],
        WarningCode::LooksLikeChunk => &["--chunk-steps N"],
        WarningCode::NotAsTuned => &["--backend and --threads"],
        WarningCode::NonFiniteActions => &["--observations"],
        _ => &[],
    }
}
