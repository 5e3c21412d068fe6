//! Judges the new records by their own verdicts, and each result of the baseline against its new
//! one. It accounts for the results that have no partner.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rldb_record::{Body, Record, Verdict};

use super::finding::{Finding, Status};
use super::measures::{VERDICT, findings, is_accepted, measures};
use super::noise::SignificanceLevel;
use super::subject::{Facts, Identity, Subject, gather, identity};
use super::verdicts::{self, StatedVerdict};
use super::{Check, pairing};
use crate::lists::distinct;

#[derive(Debug, Default)]
pub struct Outcome {
    pub verdicts: Vec<StatedVerdict>,
    pub allows_caution: bool,
    pub pairs: Vec<Pair>,
    pub missing: Vec<Identity>,
    /// New results without a baseline or a verdict, and errors that the baseline has too.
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

    pub fn count_verdicts(&self, verdict: Verdict) -> usize {
        self.verdicts.iter().filter(|stated| stated.verdict == verdict).count()
    }

    pub fn has_doubts(&self) -> bool {
        self.unjudged + self.count(Status::TooNoisy) > 0
    }

    pub fn has_failed(&self, is_strict: bool) -> bool {
        self.is_refused() || self.count(Status::Worse) > 0 || (is_strict && self.has_doubts())
    }

    fn is_refused(&self) -> bool {
        self.verdicts.iter().any(|stated| !is_accepted(stated.verdict, self.allows_caution))
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// A run that fails often leaves a result out, as a tuning does its winner. The answer is then
    /// known, so the gap does not make the check incomplete.
    fn note_missing(&mut self, what: &str, remedy: &str, check: &Check) {
        match check.allow_missing || self.is_refused() {
            true => self.warn(what.to_owned()),
            false => self.errors.push(format!("{what}; {remedy}, or give --allow-missing")),
        }
    }

    fn leave_unjudged(&mut self, id: &Identity) {
        self.unjudged += 1;
        self.warn(format!("{} has no baseline, so its figures were not judged", id.name()));
    }
}

/// `old` is empty where there is no baseline.
pub fn judge(old: &[Record], new: &[Record], check: &Check) -> Outcome {
    let allows_caution = check.allow_caution;
    let mut outcome = Outcome { verdicts: verdicts::of(new), allows_caution, ..Outcome::default() };
    if old.is_empty() {
        judge_alone(&mut outcome, new, check);
    } else if let Err(error) = judge_against(&mut outcome, old, new, check) {
        outcome.errors.push(format!("{error:#}"));
    }
    account_for_failures(&mut outcome, old, new);
    for warning in verdicts::unjudged_models(new) {
        outcome.unjudged += 1;
        outcome.warn(warning);
    }
    outcome.warnings = distinct(outcome.warnings);
    outcome
}

fn judge_alone(outcome: &mut Outcome, records: &[Record], check: &Check) {
    outcome.verdicts.extend(records.iter().filter_map(verdicts::of_non_finite_runs));
    // A baseline that could not be read has an error of its own.
    if !check.baseline.is_empty() {
        return;
    }
    if outcome.verdicts.is_empty() {
        let remedy = "name the records to compare with: --baseline old.jsonl";
        let fault =
            format!("the new input has no verdict of compare, tune, margin or verify; {remedy}");
        return outcome.errors.push(fault);
    }
    let is_measure = |it: &&Record| matches!(it.body, Body::Benchmark(_) | Body::Evaluation(_));
    let measured: BTreeSet<_> = records.iter().filter(is_measure).filter_map(identity).collect();
    measured.iter().for_each(|id| outcome.leave_unjudged(id));
}

fn judge_against(
    outcome: &mut Outcome,
    old_records: &[Record],
    new_records: &[Record],
    check: &Check,
) -> Result<()> {
    let old = gather(old_records, "the baseline")?;
    let new = gather(new_records, "the new input")?;
    let partners = pairing::pair(&old, &new, &check.rename);
    let paired = old.iter().zip(&partners).filter(|(_, partner)| partner.is_some());
    let alpha =
        SignificanceLevel::among(paired.map(|(old, _)| measures(&old.readings).len()).sum());
    let taken: BTreeSet<usize> = partners.iter().flatten().copied().collect();
    let spare: Vec<_> =
        (0..new.len()).filter(|at| !taken.contains(at)).map(|at| &new[at]).collect();
    let spare_ids: BTreeSet<_> = spare.iter().map(|new| &new.id).collect();
    let is_spare = |record: &&Record| identity(record).is_some_and(|id| spare_ids.contains(&id));
    outcome
        .verdicts
        .extend(new_records.iter().filter(is_spare).filter_map(verdicts::of_non_finite_runs));
    let spare_tasks: BTreeSet<_> = spare.iter().map(|new| &new.id.task).collect();
    let namesakes: BTreeMap<_, _> = new.iter().rev().map(|new| (new.id.name(), &new.id)).collect();
    for (old, partner) in old.iter().zip(partners) {
        if let Some(at) = partner {
            judge_pair(outcome, old, &new[at], check, alpha);
            continue;
        }
        let name = old.id.name();
        let remedy = match spare_tasks.contains(&old.id.task) {
            true => "say which model follows it with --rename OLD NEW",
            false => "run it again",
        };
        let aside =
            namesakes.get(&name).and_then(|new| why_unpaired(&old.id, new)).unwrap_or_default();
        outcome.note_missing(&format!("{name} has no new result{aside}"), remedy, check);
        outcome.missing.push(old.id.clone());
    }
    for subject in spare.iter().filter(|subject| measures(&subject.readings) != [VERDICT]) {
        outcome.leave_unjudged(&subject.id);
    }
    if taken.is_empty() && !outcome.is_refused() {
        let remedy =
            "run the same benchmark, evaluate, zoo, compare, tune, margin or verify for both";
        outcome.errors.push(format!("the files have no result in common; {remedy}"));
    }
    Ok(())
}

fn judge_pair(
    outcome: &mut Outcome,
    old: &Subject<'_>,
    new: &Subject<'_>,
    check: &Check,
    alpha: SignificanceLevel,
) {
    let name = old.id.name();
    let [(old_env, old_rest), (new_env, new_rest)] = [old, new].map(|it| it.id.split_settings());
    if let Some(changes) = differences(&old_env, &new_env) {
        return outcome.errors.push(format!(
            "the returns of {name} cannot be compared, as the time limit or the environment \
             differs: {changes}; run both sides alike"
        ));
    }
    let (had, has) = (measures(&old.readings), measures(&new.readings));
    if had.is_empty() {
        outcome.errors.push(format!("{name} has no figures in the baseline; measure it again"));
    } else if !had.iter().any(|measure| has.contains(measure)) {
        outcome.errors.push(format!("{name} has none of the baseline's figures; run it again"));
    } else {
        for measure in had.iter().filter(|measure| !has.contains(measure)) {
            outcome.note_missing(
                &format!("{name} no longer has its {measure}"),
                "run it again",
                check,
            );
        }
    }
    if let Some(changes) = differences(&old.id.machine, &new.id.machine) {
        outcome.warn(format!("the device differs, so times may not be comparable: {changes}"));
    }
    if let Some(changes) = differences(&old_rest, &new_rest) {
        outcome.warn(format!("the settings of {name} differ: {changes}"));
    }
    let findings = findings(&old.readings, &new.readings, check, alpha);
    if findings.iter().any(|finding| finding.status == Status::Untestable) {
        outcome.errors.push(format!(
            "{name} is worse by more than the tolerance, and too little was measured to tell that \
             from chance; run more episodes on both sides"
        ));
    }
    outcome.pairs.push(Pair { old: old.id.clone(), new: new.id.clone(), findings });
}

/// Says how a new result of the same name differs, since that is why it was not paired with `old`.
fn why_unpaired(old: &Identity, new: &Identity) -> Option<String> {
    let changes = differences(&old.machine, &new.machine)
        .or_else(|| differences(&old.settings, &new.settings))?;
    Some(format!(" of its own ({changes})"))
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
    let known: BTreeSet<_> = failures(old).into_iter().map(|(attempt, _)| attempt).collect();
    for (attempt, message) in failures(new) {
        if known.contains(&attempt) {
            outcome.unjudged += 1;
            outcome.warn(format!("this failed in the baseline too: {message}"));
        } else {
            outcome.errors.push(format!("the new input holds an error: {message}"));
        }
    }
}

/// The different errors among the records, each after what was being tried when it occurred.
fn failures(records: &[Record]) -> Vec<([Option<String>; 5], &str)> {
    distinct(records.iter().filter_map(|record| {
        let Body::Error(error) = &record.body else { return None };
        let model = record.model.as_ref().map(|model| pairing::file_name(&model.path).to_owned());
        let backend = record.backend.as_ref().map(|backend| backend.name.clone());
        let batch = error.batch_size.map(|size| size.to_string());
        let attempt = [model, record.device.clone(), error.tried.clone(), backend, batch];
        Some((attempt, error.message.as_str()))
    }))
}
