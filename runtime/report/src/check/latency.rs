//! Whether the median or the tail of the latency is worse. All of it works on logarithms.

use rldb_record::Latency;

use super::finding::{Change, Finding, counts};
use super::noise::SignificanceLevel;
use crate::statistics::{mean, median, squares};
use crate::units;

const ROUNDS: usize = 10;
/// The spread within runs counts for as much as this many repeats do.
const WEIGHT_OF_ROUNDS: f64 = 2.0;
/// How much the logarithm of the share of disturbed samples varies from one run to the next.
const DISTURBANCE_SPREAD: f64 = 0.7;
const P90_OF_A_NORMAL: f64 = 1.2816;

/// With fewer, chance alone may double the count of those above P99.
const SAMPLES_FOR_A_STEADY_TAIL: u64 = 2000;

#[derive(Debug, Clone, Copy)]
pub enum Part {
    Median,
    Tail,
}

/// Each side has a run, and every time is above zero.
pub fn judge(
    part: Part,
    sides: [&[&Latency]; 2],
    tolerance: f64,
    alpha: SignificanceLevel,
) -> Finding {
    type OfRun = fn(&Latency) -> f64;
    let (measure, time, variance): (_, OfRun, OfRun) = match part {
        Part::Median => ("median", |run| run.p50_ms, variance_of_median),
        Part::Tail => ("P99", |run| run.p99_ms, variance_of_tail),
    };
    let [old, new] = sides.map(|runs| runs.iter().map(|run| time(run).ln()).collect::<Vec<_>>());
    let runs = sides.concat();
    let within = mean(&runs.iter().map(|run| variance(run)).collect::<Vec<_>>());
    let repeats = (runs.len() - 2) as f64;
    let of_a_run =
        (WEIGHT_OF_ROUNDS * within + squares(&old) + squares(&new)) / (WEIGHT_OF_ROUNDS + repeats);
    let error = (of_a_run * (1.0 / old.len() as f64 + 1.0 / new.len() as f64)).sqrt();
    // A change that is smaller than a reading of the clock may be the clock's own.
    let clock_ms = runs.iter().filter_map(|run| run.clock_overhead_ms).fold(0.0, f64::max);
    let [old_ms, new_ms] = [mean(&old).exp(), mean(&new).exp()];
    let chance = alpha.student((ROUNDS - 1) as f64 + repeats) * error;
    let leap = match part {
        Part::Median => 0.0,
        Part::Tail => leap_of_tail(sides[0]),
    };
    let change = Change {
        worsening: mean(&new) - mean(&old),
        noise: chance.max(leap).max((clock_ms / old_ms).ln_1p()),
        tolerance: tolerance.ln_1p(),
    };
    let percent = |logarithm: f64| 100.0 * logarithm.exp_m1();
    Finding {
        measure,
        status: change.status(),
        old: units::time(old_ms),
        new: units::time(new_ms),
        amounts: Some([
            format!("{:+.1}%", percent(change.worsening)),
            format!("{:.1}%", percent(change.tolerance)),
            format!("{:.1}%", percent(change.noise)),
        ]),
        evidence: counts(old.len() as u64, new.len() as u64, "run"),
    }
}

/// How far another run's median may lie from this one's: as far as its rounds' do from each other.
/// It is not divided by their number, since the rounds of a run share the state of the machine.
fn variance_of_median(run: &Latency) -> f64 {
    // Samples that were sorted no longer show what each round was like.
    let samples = run.latencies_ms.as_ref().filter(|times| !times.is_sorted());
    let Some(times) = run.round_p50_ms.as_ref().filter(|times| times.len() > 1).or(samples) else {
        // With percentiles alone, the run counts as one independent sample for each round.
        let of_a_sample = (run.p90_ms.max(run.p50_ms) / run.p50_ms).ln() / P90_OF_A_NORMAL;
        return of_a_sample.powi(2) / ROUNDS as f64;
    };
    let rounds = times.chunks(times.len().div_ceil(ROUNDS));
    let logs: Vec<f64> = rounds.map(|round| median(round).ln()).collect();
    // One disturbed round does not move the median, so its distance is not squared.
    let middle = median(&logs);
    let distances: Vec<f64> = logs.iter().map(|log| (log - middle).abs()).collect();
    // The mean distance of a normal variable is the root of 2/π of its standard deviation.
    mean(&distances).powi(2) * std::f64::consts::FRAC_PI_2
}

/// P99 moves with the median, and also slides along the tail as more or fewer samples are slow.
fn variance_of_tail(run: &Latency) -> f64 {
    let steepness = (run.p999_ms.max(run.p99_ms) / run.p95_ms).ln() / (0.05f64 / 0.001).ln();
    let slow_samples = 0.01 * samples(run) as f64;
    variance_of_median(run) + steepness.powi(2) * (1.0 / slow_samples + DISTURBANCE_SPREAD.powi(2))
}

/// Where P99 rests on a few samples, a few more stalls of the kind that the baseline had already
/// make it leap to their level.
fn leap_of_tail(baseline: &[&Latency]) -> f64 {
    let leaps: Vec<f64> = baseline.iter().map(|run| (run.p999_ms / run.p99_ms).ln()).collect();
    let count: u64 = baseline.iter().map(|run| samples(run)).fold(0, u64::saturating_add);
    if count < SAMPLES_FOR_A_STEADY_TAIL { mean(&leaps) } else { 0.0 }
}

/// A record that does not say is taken to have few.
fn samples(run: &Latency) -> u64 {
    let kept = run.latencies_ms.as_ref().map(|samples| samples.len() as u64);
    run.runs.or(kept).unwrap_or(100).max(1)
}
