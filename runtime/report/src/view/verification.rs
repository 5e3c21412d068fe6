//! Verifications: a line for each backend, and one for each check that failed.

use rldb_record::Verification;

use super::labels::{Row, table_of};
use super::replay::diagnosis;
use super::{distinct, grouped, listed, warnings};
use crate::document::{Answer, Document, Tone};
use crate::units::count;

/// Returns an answer if any failed.
pub fn add(document: &mut Document, rows: &[Row<'_, Verification>]) -> Option<Answer> {
    if rows.is_empty() {
        return None;
    }
    let references = |row: &Row<'_, Verification>| {
        let names = row.body.checks.iter().filter_map(|check| check.against.rsplit('/').next());
        distinct(names).join(", ")
    };
    let total = |of: fn(&rldb_record::Check) -> usize| {
        move |row: &Row<'_, Verification>| {
            row.body.checks.iter().map(of).fold(0, usize::saturating_add) as u64
        }
    };
    document.heading("Verification");
    document.table(
        table_of(rows)
            .text("result", |row| if row.body.passed { "pass" } else { "FAIL" }.to_owned())
            .number("values", |row| count(total(|check| check.values)(row)))
            .number("wrong", |row| count(total(|check| check.mismatches)(row)))
            .number("ties", |row| {
                Some(total(|check| check.ties)(row)).filter(|&ties| ties > 0).map(count)
            })
            .number("largest difference", |row| {
                row.body.max_abs_diff.map(|diff| format!("{diff:.1e}"))
            })
            .text("against", references),
    );
    document.list(rows.iter().flat_map(|row| {
        row.body.checks.iter().filter(|check| !check.passed).map(|check| {
            let detail = check.detail.as_deref().unwrap_or("it differs");
            match check.basis.as_str() {
                "model" => format!("Fault ({}): {detail}", row.name),
                _ => format!(
                    "Mismatch ({}): '{}' against {}: {detail}",
                    row.name, check.output, check.against
                ),
            }
        })
    }));
    // Each backend that ran has the same diagnosis of one file.
    let blameless = rows.iter().filter(|row| row.body.disagreeing_backends.is_empty());
    let faults = blameless.flat_map(|row| row.body.diagnosis.iter().chain(&row.body.findings));
    let faults = grouped(faults, |fault| fault.summary.clone());
    faults.iter().for_each(|same| diagnosis::add_table(document, same[0]));
    warnings::add(document, rows);
    let failed = listed(rows.iter().filter(|row| !row.body.passed).map(|row| row.name.clone()))?;
    let mut checks = rows.iter().flat_map(|row| &row.body.checks);
    let breakage = checks.find(|check| check.basis == "model" && !check.passed);
    let models = rows.iter().filter(|row| !row.body.passed).filter_map(|row| row.model.clone());
    let subject = listed(models).map_or(String::new(), |names| format!(" for {names}"));
    Some(Answer {
        tone: Tone::Bad,
        headline: match faults.first().filter(|_| breakage.is_none()) {
            Some(same) => format!("Verification failed{subject}. {}", diagnosis::headline(same[0])),
            None => format!("Verification failed{subject}"),
        },
        reason: match breakage.and_then(|check| check.detail.as_ref()) {
            Some(fault) => format!("Do not deploy these: {failed}. The model is broken: {fault}."),
            None => mismatch(rows),
        },
        ..Answer::default()
    })
}

/// A mismatch with a golden file is a backend's fault only if another backend disagrees with it.
fn mismatch(rows: &[Row<'_, Verification>]) -> String {
    let is_at_fault = |row: &&Row<'_, Verification>| {
        let mut failed = row.body.checks.iter().filter(|check| !check.passed);
        !row.body.disagreeing_backends.is_empty() || failed.any(|check| check.basis != "golden")
    };
    let (at_fault, others): (Vec<_>, Vec<_>) =
        rows.iter().filter(|row| !row.body.passed).partition(is_at_fault);
    let mut sentences = Vec::new();
    if let Some(names) = listed(others.iter().map(|row| row.name.clone())) {
        let faults =
            others.iter().flat_map(|row| row.body.diagnosis.iter().chain(&row.body.findings));
        let faults = distinct(faults.map(|fault| fault.summary.as_str()));
        sentences.extend(faults.into_iter().map(String::from));
        let is_agreed = others.iter().all(|row| !row.body.agreeing_backends.is_empty());
        sentences.push(match is_agreed {
            true => format!(
                "The golden file does not match {names}. Another backend gives the same outputs, so \
                 the cause is in the file or the model."
            ),
            false => format!(
                "The golden file does not match {names}. No other backend ran to show whether the \
                 cause is in the file, the model or the backend."
            ),
        });
    }
    let names = listed(at_fault.iter().map(|row| row.name.clone()));
    sentences.extend(names.map(|names| {
        format!("Do not deploy these, whose outputs differ from their reference: {names}.")
    }));
    sentences.join(" ")
}
