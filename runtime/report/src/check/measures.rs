//! Which measures a result has, and what became of each.

use rldb_record::Verdict;

use super::finding::{Finding, Status, counts};
use super::latency::Part;
use super::noise::SignificanceLevel;
use super::readings::Readings;
use super::{Check, falls, latency, margins, misses, reward};
use crate::disturbances::Disturbance;

pub const VERDICT: &str = "verdict";

pub fn is_accepted(verdict: Verdict, allows_caution: bool) -> bool {
    verdict == Verdict::Pass || (verdict == Verdict::Caution && allows_caution)
}

pub fn measures(readings: &Readings<'_>) -> Vec<&'static str> {
    let Readings { latencies, deadlines, returns, falls, margins, verdicts, .. } = readings;
    let counts = [
        ("median", latencies.len()),
        ("P99", latencies.len()),
        ("misses", deadlines.len()),
        (
            misses::OVER_ONE_TICK,
            deadlines.iter().filter(|run| run.blocking_misses.is_some()).count(),
        ),
        ("returns", returns.len()),
        ("falls", falls.len()),
        (VERDICT, verdicts.len()),
    ];
    let of_margins = Disturbance::ALL
        .map(|it| (it.measure, margins.iter().filter_map(|run| it.margin(run)).count()));
    counts.into_iter().chain(of_margins).filter(|(_, count)| *count > 0).map(|it| it.0).collect()
}

pub fn findings(
    old: &Readings<'_>,
    new: &Readings<'_>,
    check: &Check,
    alpha: SignificanceLevel,
) -> Vec<Finding> {
    fn both<'a, T>(old: &'a [T], new: &'a [T]) -> Option<[&'a [T]; 2]> {
        (!old.is_empty() && !new.is_empty()).then_some([old, new])
    }
    let latencies = both(&old.latencies, &new.latencies);
    let findings = [
        latencies.map(|runs| latency::judge(Part::Median, runs, check.latency_tolerance, alpha)),
        latencies.map(|runs| latency::judge(Part::Tail, runs, check.tail_tolerance, alpha)),
        both(&old.deadlines, &new.deadlines).map(|r| misses::judge(r, check.miss_tolerance, alpha)),
        both(&old.deadlines, &new.deadlines)
            .and_then(|runs| misses::judge_blocking(runs, check.miss_tolerance, alpha)),
        both(&old.returns, &new.returns).map(|r| reward::judge(r, check.reward_tolerance, alpha)),
        both(&old.falls, &new.falls).map(|runs| falls::judge(runs, check.fall_tolerance, alpha)),
        both(&old.verdicts, &new.verdicts).map(|runs| verdict(runs, check.allow_caution)),
        (new.non_finite_runs > 0).then(|| non_finite(old, new)),
    ];
    let of_margins = Disturbance::ALL
        .map(|it| margins::judge(it, [&old.margins, &new.margins], check.margin_tolerance));
    of_margins.into_iter().chain(findings).flatten().collect()
}

/// A verdict has allowed for its own tolerance and noise.
fn verdict(sides: [&[Verdict]; 2], allows_caution: bool) -> Finding {
    let [old, new] = sides.map(|runs| runs.iter().copied().max().unwrap_or_default());
    let status = match (old, new) {
        (Verdict::Pass, Verdict::Pass) => Status::Within,
        (_, Verdict::Pass) => Status::Better,
        _ if is_accepted(new, allows_caution) => Status::Allowed,
        _ => Status::NotPassed,
    };
    let evidence = counts(sides[0].len() as u64, sides[1].len() as u64, "run");
    let [old, new] = [old, new].map(|verdict| verdict.name().to_owned());
    Finding { measure: VERDICT, status, old, new, amounts: None, evidence }
}

/// However fast it is, a policy that gives NaN more often is worse, and one that gives any is in doubt.
fn non_finite(old: &Readings<'_>, new: &Readings<'_>) -> Finding {
    let share = |side: &Readings<'_>| {
        let runs = side.latencies.iter().map(|latency| latency.runs.unwrap_or(1) as f64);
        side.non_finite_runs as f64 / runs.sum::<f64>().max(1.0)
    };
    // Runs of different lengths meet the same inputs in slightly different shares.
    let status = if share(new) > 1.5 * share(old) { Status::Worse } else { Status::TooNoisy };
    let [old, new] = [old, new].map(|side| crate::units::count(side.non_finite_runs));
    Finding { measure: "NaN actions", status, old, new, amounts: None, evidence: "all runs".into() }
}
