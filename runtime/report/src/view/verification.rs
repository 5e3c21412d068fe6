//! Verifications: a line for each backend, and one for each check that failed.

use rldb_record::Verification;

use super::labels::{Row, table_of};
use super::{distinct, listed, warnings};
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
    warnings::add(document, rows);
    let failed = listed(rows.iter().filter(|row| !row.body.passed).map(|row| row.name.clone()))?;
    let mut checks = rows.iter().flat_map(|row| &row.body.checks);
    let fault = checks.find(|check| check.basis == "model" && !check.passed);
    Some(Answer {
        tone: Tone::Bad,
        headline: "Verification failed".to_owned(),
        reason: match fault.and_then(|check| check.detail.as_ref()) {
            Some(fault) => format!("Do not deploy these: {failed}. The model is broken: {fault}."),
            None => {
                format!("Do not deploy these, whose outputs differ from their reference: {failed}.")
            }
        },
        ..Answer::default()
    })
}
