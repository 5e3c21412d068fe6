//! Reasons to doubt a benchmark. Each gives the symptom, the likely cause and what to try.

use std::fmt;

use rldb_record::{Benchmark, System};

/// The fewest samples among which, with 99% confidence, one lies beyond the percentile:
/// ln(0.01) / ln(p), rounded up (Wilks, 1941).
const SAMPLES_FOR_P99: u64 = 459;
const SAMPLES_FOR_P999: u64 = 4603;

const UNSTABLE_RATIO: f64 = 1.25;
const MIN_RUNS_TO_JUDGE_STABILITY: u64 = 50;

#[derive(Debug, Clone, PartialEq)]
pub enum Warning {
    TooFewSamples { runs: u64 },
    Unstable { ratio: f64 },
    MissedDeadlines { misses: u64, ticks: u64, backend_is_too_slow: bool },
    NonFiniteActions { runs: u64 },
    Throttled { causes: String },
    UnreliableEnergy { reason: String },
}

impl Warning {
    pub fn all_for(benchmark: &Benchmark) -> Vec<Warning> {
        let latency = &benchmark.latency;
        let runs = latency.runs.unwrap_or(0);
        let mut warnings = Vec::new();
        if let Some(deadline) = benchmark.deadline.as_ref().filter(|deadline| deadline.misses > 0) {
            let period_ms = deadline.rate_hz.map(|rate_hz| 1e3 / rate_hz);
            let mut limits = deadline.deadline_ms.into_iter().chain(period_ms);
            warnings.push(Warning::MissedDeadlines {
                misses: deadline.misses,
                ticks: deadline.ticks,
                backend_is_too_slow: limits.any(|limit_ms| latency.p50_ms > limit_ms),
            });
        }
        if let Some(runs @ 1..) = benchmark.non_finite_runs {
            warnings.push(Warning::NonFiniteActions { runs });
        }
        let medians = latency.round_p50_ms.iter().flatten().copied();
        let ratio = medians.clone().fold(0.0, f64::max) / medians.fold(f64::INFINITY, f64::min);
        if runs >= MIN_RUNS_TO_JUDGE_STABILITY && ratio > UNSTABLE_RATIO && ratio.is_finite() {
            warnings.push(Warning::Unstable { ratio });
        }
        if runs < SAMPLES_FOR_P999 {
            warnings.push(Warning::TooFewSamples { runs });
        }
        warnings
    }

    pub fn all_for_system(system: &System) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if let Some(causes) = system.throttling.as_ref().filter(|causes| !causes.is_empty()) {
            warnings.push(Warning::Throttled { causes: causes.join(", ") });
        }
        if let Some(reason) = system.energy.as_ref().and_then(|energy| energy.reason.clone()) {
            warnings.push(Warning::UnreliableEnergy { reason });
        }
        warnings
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Warning::TooFewSamples { runs } => {
                write!(f, "{runs} samples are too few for ")?;
                if runs < SAMPLES_FOR_P99 {
                    write!(f, "P99, which needs {SAMPLES_FOR_P99}, and for ")?;
                }
                write!(f, "P99.9, which needs {SAMPLES_FOR_P999}; raise --num-runs or --duration")
            }
            Warning::Unstable { ratio } => write!(
                f,
                "timing is unstable: the median of the slowest round is {ratio:.2} times that of \
                 the fastest. Other programs or a changing CPU clock are the usual cause; stop \
                 them, fix the clock, or pin a core with --cpu"
            ),
            Warning::MissedDeadlines { misses, ticks, backend_is_too_slow } => {
                write!(f, "{misses} of {ticks} deadlines were missed. ")?;
                f.write_str(if backend_is_too_slow {
                    "The usual run takes too long; try another backend or a smaller model"
                } else {
                    "The usual run is fast enough, so look to the machine; try --cpu, --priority \
                     and --lock-memory"
                })
            }
            Warning::NonFiniteActions { runs } => write!(
                f,
                "{runs} runs gave NaN or infinite actions, which can change the timing; pass real \
                 inputs with --observations, and check the model with `rldb verify`"
            ),
            Warning::Throttled { ref causes } => write!(
                f,
                "the machine was throttled during the run ({causes}), so the timing may not \
                 repeat; check its cooling, its power supply and its power mode"
            ),
            Warning::UnreliableEnergy { ref reason } => {
                write!(f, "energy per action is unreliable: {reason}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rldb_record::{Latency, fill};

    use super::*;

    fn check(runs: u64, round_medians: &[f64], expected: &[&str]) {
        let latency =
            fill!(Latency { runs: Some(runs), round_p50_ms: Some(round_medians.to_vec()) });
        let warnings = Warning::all_for(&fill!(Benchmark { latency }));
        assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
        for (warning, part) in warnings.iter().zip(expected) {
            assert!(warning.to_string().contains(part), "{warning}");
        }
    }

    #[test]
    fn each_percentile_is_doubted_until_it_has_enough_samples() {
        check(458, &[1.0], &["for P99, which needs 459"]);
        check(459, &[1.0], &["too few for P99.9"]);
        check(4602, &[1.0], &["too few for P99.9"]);
        check(4603, &[1.0], &[]);
    }

    #[test]
    fn rounds_that_disagree_are_unstable() {
        check(5000, &[1.0, 1.1, 1.2], &[]);
        check(5000, &[1.0, 1.5, 1.0], &["1.50 times"]);
    }
}
