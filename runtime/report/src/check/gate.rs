//! Judges every result of the baseline against its new one, and accounts for those without one.

use std::collections::BTreeSet;

use anyhow::Result;
use rldb_record::{Body, Record, Verdict};

use super::finding::{Finding, Status, counts};
use super::latency::Part;
use super::noise::Risk;
use super::subject::{Facts, Identity, Readings, Subject, gather};
use super::{Check, latency, misses, pairing, reward};

#[derive(Debug, Default)]
pub struct Outcome {
    pub pairs: Vec<Pair>,
    pub missing: Vec<Identity>,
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

    fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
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
    let mut outcome = Outcome::default();
    for (old, partner) in old.iter().zip(partners) {
        let name = old.id.name();
        let Some(new) = partner.map(|at| &new[at]) else {
            let remedy = match spare.iter().any(|new| new.id.task == old.id.task) {
                true => "say which model follows it with --rename OLD NEW",
                false => "run it again",
            };
            let aside = unlike_its_namesake(&old.id, &new);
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
    Ok(outcome)
}

/// Why a new result of the same name did not serve: it was another's partner, or one of several.
fn unlike_its_namesake(old: &Identity, new: &[Subject<'_>]) -> String {
    let changes = new.iter().filter(|new| new.id.name() == old.name()).find_map(|new| {
        differences(&old.machine, &new.id.machine)
            .or_else(|| differences(&old.settings, &new.id.settings))
    });
    changes.map(|changes| format!(" of its own ({changes})")).unwrap_or_default()
}

fn measures(readings: &Readings<'_>) -> Vec<&'static str> {
    let Readings { latencies, deadlines, returns, verdicts } = readings;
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
    let known = failures(old);
    for (attempt, message) in failures(new) {
        if known.iter().any(|(known, _)| *known == attempt) {
            outcome.warn(format!("this failed in the baseline too: {message}"));
        } else {
            outcome.errors.push(format!("the new input holds an error: {message}"));
        }
    }
}

/// What was tried, and why it failed.
fn failures(records: &[Record]) -> Vec<([Option<String>; 5], &str)> {
    let has_winner = |records: &[Record], of: &Record| {
        let is_chosen = |record: &&Record| matches!(&record.body, Body::Candidate(c) if c.chosen);
        let mut winners = records.iter().filter(is_chosen);
        winners.any(|winner| (&winner.command, &winner.device) == (&of.command, &of.device))
    };
    let mut failures = Vec::new();
    for record in records {
        let model = record.model.as_ref().map(|model| pairing::file_name(&model.path).to_owned());
        let device = record.device.clone();
        let failure = match &record.body {
            Body::Error(error) => {
                let backend = record.backend.as_ref().map(|backend| backend.name.clone());
                let batch = error.batch_size.map(|size| size.to_string());
                ([model, device, error.tried.clone(), backend, batch], error.message.as_str())
            }
            Body::Candidate(_) if !has_winner(records, record) => {
                ([model, device, None, None, None], "tune found no form of the model to deploy")
            }
            _ => continue,
        };
        if !failures.contains(&failure) {
            failures.push(failure);
        }
    }
    failures
}
