//! The gate's outcome as a document: a table for each result, then the answer.

use std::collections::BTreeMap;

use rldb_record::Verdict;

use super::finding::{Finding, Status};
use super::gate::{Outcome, Pair};
use super::subject::Identity;
use super::verdicts::StatedVerdict;
use crate::document::{Document, TableOf};
use crate::lists::distinct;

pub fn document(outcome: &Outcome, has_failed: bool, errors: usize) -> Document {
    let mut document = Document::default();
    let fact_counts = fact_counts(outcome);
    for pair in outcome.pairs.iter().filter(|pair| !pair.findings.is_empty()) {
        document.heading(heading(pair, &fact_counts));
        let amount = |at: usize| move |row: &Finding| Some(row.amounts.as_ref()?[at].clone());
        document.table(
            TableOf::new(&pair.findings)
                .text("measure", |row| row.measure.to_owned())
                .number("baseline", |row| row.old.clone())
                .number("new", |row| row.new.clone())
                .number("change", amount(0))
                .number("tolerance", amount(1))
                .number("noise", amount(2))
                .text("from", |row| row.evidence.clone())
                .text("result", |row| word(row.status).to_owned()),
        );
    }
    if !outcome.missing.is_empty() {
        document.heading("Only in the baseline");
        document.list(outcome.missing.iter().map(Identity::name));
    }
    document.paragraph(answer(outcome, has_failed, errors));
    let regressions = outcome.pairs.iter().filter_map(|pair| {
        let worse = pair.findings.iter().filter(|row| {
            row.status == Status::Worse || (row.status == Status::NotPassed && row.old != row.new)
        });
        let worse: Vec<String> =
            worse.map(|row| format!("{} from {} to {}", row.measure, row.old, row.new)).collect();
        (!worse.is_empty()).then(|| format!("{}: {}", pair.new.name(), worse.join(", ")))
    });
    let complaints = outcome.verdicts.iter().filter(|stated| stated.verdict != Verdict::Pass);
    document.list(distinct(complaints.map(complaint)).into_iter().chain(regressions));
    document
}

fn complaint(StatedVerdict { name, verdict, reason }: &StatedVerdict) -> String {
    let joint = if reason.is_empty() { "" } else { ": " };
    format!("{name} got {}{joint}{reason}", verdict.name())
}

/// How many results have a name, and how many of those have each fact.
type FactCounts<'a> = BTreeMap<(String, Option<(&'a String, &'a String)>), usize>;

fn fact_counts(outcome: &Outcome) -> FactCounts<'_> {
    let mut fact_counts = FactCounts::new();
    for Pair { new, .. } in &outcome.pairs {
        let name = new.name();
        for fact in new.machine.iter().chain(&new.settings).map(Some).chain([None]) {
            *fact_counts.entry((name.clone(), fact)).or_default() += 1;
        }
    }
    fact_counts
}

/// The result's name, with whatever tells it from the other results of the same name.
fn heading(pair: &Pair, fact_counts: &FactCounts<'_>) -> String {
    let Pair { old, new, .. } = pair;
    let name = new.name();
    let mut heading = name.clone();
    let namesakes = fact_counts[&(name.clone(), None)];
    for fact @ (key, value) in new.machine.iter().chain(&new.settings) {
        if fact_counts[&(name.clone(), Some(fact))] < namesakes {
            heading += &format!(", {key} {value}");
        }
    }
    if old.model == new.model { heading } else { format!("{} → {heading}", old.model) }
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Better => "better",
        Status::Within => "ok",
        Status::TooNoisy => "too noisy",
        Status::Untestable => "too few",
        Status::Worse => "WORSE",
        Status::NotPassed => "NOT PASSED",
        Status::Allowed => "allowed",
    }
}

fn answer(outcome: &Outcome, has_failed: bool, errors: usize) -> String {
    let cautions = outcome.count_verdicts(Verdict::Caution);
    let verdict = match (errors, has_failed) {
        (0, false) if outcome.has_doubts() || cautions > 0 => "Passed, with doubts",
        (0, false) => "Passed",
        (0, true) => "Failed",
        _ => "Incomplete, for the errors that follow",
    };
    let tally = [
        (Status::Worse, "worse by more than both the tolerance and the noise"),
        (Status::TooNoisy, "too noisy to judge"),
        (Status::Untestable, "with too few episodes to judge"),
        (Status::Within, "within the tolerance"),
        (Status::Better, "better"),
    ];
    let tally = tally.map(|(status, words)| (outcome.count(status), words));
    let unjudged = (outcome.unjudged, "without a result in the baseline, or a verdict");
    let verdicts = [
        (outcome.count_verdicts(Verdict::Fail), "with the verdict fail"),
        (cautions, "with the verdict caution"),
        // Beside a baseline, a pass is counted by its row.
        (
            if outcome.pairs.is_empty() { outcome.count_verdicts(Verdict::Pass) } else { 0 },
            "with the verdict pass",
        ),
    ];
    let tally = verdicts.iter().chain(&tally).chain([&unjudged]).filter(|(count, _)| *count > 0);
    let tally: Vec<String> = tally.map(|(count, words)| format!("{count} {words}")).collect();
    let tally = if tally.is_empty() { "nothing was compared".to_owned() } else { tally.join(", ") };
    let advice = match outcome.count(Status::TooNoisy) {
        0 => "",
        _ => {
            " Noise can hide a regression: append repeats to both files, run more episodes, or \
              quieten the machine."
        }
    };
    let way_out = match cautions > 0 && !outcome.allows_caution {
        true => " Settle each caution as it says, or accept them with --allow-caution.",
        false => "",
    };
    format!("{verdict}: {tally}.{advice}{way_out}")
}
