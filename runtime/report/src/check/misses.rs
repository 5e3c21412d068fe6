//! Whether more deadlines are missed.

use rldb_record::Deadline;

use super::finding::{Change, Finding, Status, counts};
use super::noise::SignificanceLevel;

/// A loop that never catches up is one long burst, which must not pass for one unlucky stall.
const MIN_BURSTS_IN_A_RUN: f64 = 20.0;

/// The score test of two binomials, with Yates's correction. Its variance is scaled up, since
/// misses come in bursts. Each side has a run, and each run has ticks.
pub fn judge(sides: [&[&Deadline]; 2], tolerance: f64, alpha: SignificanceLevel) -> Finding {
    let runs = sides.concat();
    let [old, new] = sides.map(share);
    let both = share(&runs);
    let [old_ticks, new_ticks] = sides.map(ticks);
    let burst = runs.iter().map(|run| longest_burst(run)).fold(1.0, f64::max);
    let between_runs = sides.map(pearson).iter().sum::<f64>() / (runs.len() - 2).max(1) as f64;
    let per_tick = 1.0 / old_ticks + 1.0 / new_ticks;
    let error = (both * (1.0 - both) * per_tick * burst.max(between_runs)).sqrt();
    let noise = alpha.normal() * error + per_tick / 2.0;
    let status = match (Change { worsening: new - old, noise, tolerance }).status() {
        Status::TooNoisy if new == 0.0 => Status::Within,
        status => status,
    };
    let evidence = counts(old_ticks as u64, new_ticks as u64, "tick");
    Finding::of_shares("misses", status, [old, new], [tolerance, noise], evidence)
}

pub const OVER_ONE_TICK: &str = "over one tick";

/// With action chunks: whether more calls would stall a control loop that waits for them.
pub fn judge_blocking(
    sides: [&[&Deadline]; 2],
    tolerance: f64,
    alpha: SignificanceLevel,
) -> Option<Finding> {
    let as_misses = |run: &&Deadline| {
        let mut run = (*run).clone();
        (run.misses, run.worst_response_ms) = (run.blocking_misses?, None);
        Some(run)
    };
    let [old, new] = sides.map(|runs| runs.iter().map(as_misses).collect::<Option<Vec<_>>>());
    let (old, new) = (old?, new?);
    let finding = judge([&Vec::from_iter(&old), &Vec::from_iter(&new)], tolerance, alpha);
    Some(Finding { measure: OVER_ONE_TICK, ..finding })
}

fn ticks(runs: &[&Deadline]) -> f64 {
    runs.iter().map(|run| run.ticks as f64).sum()
}

fn share(runs: &[&Deadline]) -> f64 {
    runs.iter().map(|run| run.misses as f64).sum::<f64>() / ticks(runs)
}

/// How many ticks in a row the worst stall made late.
fn longest_burst(run: &Deadline) -> f64 {
    let Some((period_ms, worst_ms)) = run.call_period_ms().zip(run.worst_response_ms) else {
        return 1.0;
    };
    let late = ((worst_ms - run.deadline_ms.unwrap_or(period_ms)) / period_ms).ceil();
    late.min(run.misses as f64).min(run.ticks as f64 / MIN_BURSTS_IN_A_RUN)
}

/// Pearson's chi-squared of the runs about their common share.
fn pearson(runs: &[&Deadline]) -> f64 {
    let share = share(runs);
    let term = |run: &&Deadline| {
        let expected = share * run.ticks as f64;
        (run.misses as f64 - expected).powi(2) / (expected * (1.0 - share))
    };
    if 0.0 < share && share < 1.0 { runs.iter().map(term).sum() } else { 0.0 }
}
