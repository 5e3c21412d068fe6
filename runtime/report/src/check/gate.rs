//! Judges every result of the baseline against its new one, and accounts for those without one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rldb_record::{Record, Verdict};

use super::finding::{Finding, Status, counts};
use super::latency::Part;
use super::noise::Risk;
use super::subject::{Facts, Identity, Readings, gather};
use super::{Check, failures, latency, misses, pairing, reward};
use crate::lists::distinct;

#[derive(Debug, Default)]
pub struct Outcome {
    pub pairs: Vec<Pair>,
    pub missing: Vec<Identity>,
    /// New results without a baseline, and errors that the baseline has too.
    pub unjudged: usize,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

#[derive(Debug)]
pub struct Pair {
    pub old: Identity,
    pub new: Identity,
    pub findings: Vec<Finding>,
}

impl Outcome {
    pub fn count(&self, status: Status) -> usize {
        let findings = self.pairs.iter().flat_map(|pair| &pair.findings);
        findings.filter(|finding| finding.status == status).count()
    }

    pub fn has_doubts(&self) -> bool {
        self.unjudged + self.count(Status::TooNoisy) > 0
    }

    pub fn has_failed(&self, is_strict: bool) -> bool {
        self.count(Status::Worse) > 0 || (is_strict && self.has_doubts())
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    fn lack(&mut self, what: &str, remedy: &str, check: &Check) {
        match check.allow_missing {
            true => self.warn(what.to_owned()),
            false => self.errors.push(format!("{what}; {remedy}, or give --allow-missing")),
        }
    }
}

pub fn judge(old_records: &[Record], new_records: &[Record], check: &Check) -> Result<Outcome> {
    let (old, new) = (gather(old_records, "the baseline")?, gather(new_records, "the new input")?);
    let partners = pairing::pair(&old, &new, &check.rename);
    let paired = old.iter().zip(&partners).filter(|(_, partner)| partner.is_some());
    let risk = Risk::among(paired.map(|(old, _)| measures(&old.readings).len()).sum());
    let taken: BTreeSet<usize> = partners.iter().flatten().copied().collect();
    let spare: Vec<_> =
        (0..new.len()).filter(|at| !taken.contains(at)).map(|at| &new[at]).collect();
    let spare_tasks: BTreeSet<_> = spare.iter().map(|new| &new.id.task).collect();
    let namesakes: BTreeMap<_, _> = new.iter().rev().map(|new| (new.id.name(), &new.id)).collect();
    let mut outcome = Outcome { unjudged: spare.len(), ..Outcome::default() };
    for (old, partner) in old.iter().zip(partners) {
        let name = old.id.name();
        let Some(new) = partner.map(|at| &new[at]) else {
            let remedy = match spare_tasks.contains(&old.id.task) {
                true => "say which model follows it with --rename OLD NEW",
                false => "run it again",
            };
            let aside =
                namesakes.get(&name).and_then(|new| unlikeness(&old.id, new)).unwrap_or_default();
            outcome.lack(&format!("{name} has no new result{aside}"), remedy, check);
            outcome.missing.push(old.id.clone());
            continue;
        };
        let (had, has) = (measures(&old.readings), measures(&new.readings));
        for measure in had.iter().filter(|measure| !has.contains(measure)) {
            outcome.lack(&format!("{name} no longer has its {measure}"), "run it again", check);
        }
        if had.is_empty() {
            outcome.errors.push(format!("{name} has no figures in the baseline; measure it again"));
        }
        if let Some(changes) = differences(&old.id.machine, &new.id.machine) {
            outcome.warn(format!("the device differs, so times may not be comparable: {changes}"));
        }
        if let Some(changes) = differences(&old.id.settings, &new.id.settings) {
            outcome.warn(format!("the settings of {name} differ: {changes}"));
        }
        let findings = findings(&old.readings, &new.readings, check, risk);
        if findings.iter().any(|finding| finding.status == Status::Untestable) {
            outcome.errors.push(format!(
                "{name} is worse by more than the tolerance, and too little was measured to tell \
                 that from chance; run more episodes on both sides"
            ));
        }
        outcome.pairs.push(Pair { old: old.id.clone(), new: new.id.clone(), findings });
    }
    for subject in spare {
        outcome.warn(format!("{} has no baseline, and was not judged", subject.id.name()));
    }
    account_for_failures(&mut outcome, old_records, new_records);
    if outcome.pairs.iter().all(|pair| pair.findings.is_empty()) {
        let remedy = "run the same benchmark, evaluate, zoo, compare, tune or verify for both";
        outcome.errors.push(format!("the files have no result in common; {remedy}"));
    }
    outcome.warnings = distinct(outcome.warnings);
    Ok(outcome)
}

/// Why a new result of the same name did not serve: it was another's partner, or one of several.
fn unlikeness(old: &Identity, new: &Identity) -> Option<String> {
    let changes = differences(&old.machine, &new.machine)
        .or_else(|| differences(&old.settings, &new.settings))?;
    Some(format!(" of its own ({changes})"))
}

fn measures(readings: &Readings<'_>) -> Vec<&'static str> {
    let Readings { latencies, deadlines, returns, verdicts, .. } = readings;
    let counts = [latencies.len(), latencies.len(), deadlines.len(), returns.len(), verdicts.len()];
    let names = ["median", "P99", "misses", "returns", "verdict"];
    names.into_iter().zip(counts).filter(|(_, count)| *count > 0).map(|(name, _)| name).collect()
}

fn findings(old: &Readings<'_>, new: &Readings<'_>, check: &Check, risk: Risk) -> Vec<Finding> {
    fn both<'a, T>(old: &'a [T], new: &'a [T]) -> Option<[&'a [T]; 2]> {
        (!old.is_empty() && !new.is_empty()).then_some([old, new])
    }
    let latencies = both(&old.latencies, &new.latencies);
    let findings = [
        latencies.map(|runs| latency::judge(Part::Median, runs, check.latency_tolerance, risk)),
        latencies.map(|runs| latency::judge(Part::Tail, runs, check.tail_tolerance, risk)),
        both(&old.deadlines, &new.deadlines).map(|r| misses::judge(r, check.miss_tolerance, risk)),
        both(&old.returns, &new.returns).map(|r| reward::judge(r, check.reward_tolerance, risk)),
        both(&old.verdicts, &new.verdicts).map(verdict),
        (new.non_finite_runs > 0).then(|| non_finite(old, new)),
    ];
    findings.into_iter().flatten().collect()
}

/// A verdict has allowed for its own tolerance and noise. `caution` is its word for too noisy.
fn verdict(sides: [&[Verdict]; 2]) -> Finding {
    let [old, new] = sides.map(|runs| runs.iter().copied().max().unwrap_or_default());
    let status = match new.cmp(&old) {
        std::cmp::Ordering::Less => Status::Better,
        std::cmp::Ordering::Equal => Status::Within,
        std::cmp::Ordering::Greater if new == Verdict::Fail => Status::Worse,
        std::cmp::Ordering::Greater => Status::TooNoisy,
    };
    let evidence = counts(sides[0].len() as u64, sides[1].len() as u64, "run");
    let [old, new] = [old, new].map(|verdict| verdict.name().to_owned());
    Finding { measure: "verdict", status, old, new, amounts: None, evidence }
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

fn differences(old: &Facts, new: &Facts) -> Option<String> {
    let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    let change = |key: &String| {
        let [old, new] = [old, new].map(|facts| facts.get(key).map_or("not given", String::as_str));
        (old != new).then(|| format!("{key} was {old} and is {new}"))
    };
    let changes: Vec<String> = keys.into_iter().filter_map(change).collect();
    (!changes.is_empty()).then(|| changes.join("; "))
}

/// What fails now and did not before is an error, which `--allow-missing` does not excuse.
fn account_for_failures(outcome: &mut Outcome, old: &[Record], new: &[Record]) {
    let known: BTreeSet<_> = failures::of(old).into_iter().map(|(attempt, _)| attempt).collect();
    for (attempt, message) in failures::of(new) {
        if known.contains(&attempt) {
            outcome.unjudged += 1;
            outcome.warn(format!("this failed in the baseline too: {message}"));
        } else {
            outcome.errors.push(format!("the new input holds an error: {message}"));
        }
    }
}
