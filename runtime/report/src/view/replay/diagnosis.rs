//! One fault in a log, whether `replay` or `verify` found it.

use rldb_record::{Diagnosis, DiagnosisCode};

use crate::document::{Document, TableOf};
use crate::units::{amount, count};

/// A headline names so many joints, and counts any more.
const NAMED_JOINTS: usize = 3;

/// The fault in a few words. Its own `summary` says the rest.
pub fn headline(fault: &Diagnosis) -> String {
    let shift = match fault.shift_rows {
        Some(1) => "1 row ".to_owned(),
        Some(rows) => format!("{} rows ", count(rows)),
        None => String::new(),
    };
    let what = match fault.code {
        DiagnosisCode::Early => format!("The logged actions are {shift}early"),
        DiagnosisCode::Late => format!("The logged actions are {shift}late"),
        DiagnosisCode::Order => "The logged actions are in another order".to_owned(),
        DiagnosisCode::Scale => "The logged actions are scaled or offset".to_owned(),
        DiagnosisCode::Clip => "The logged actions are clipped".to_owned(),
        DiagnosisCode::State => "The controller does not keep the policy's state right".to_owned(),
        DiagnosisCode::Term => match &fault.term {
            Some(term) => format!("The observation's term {term} differs"),
            None => "The observation differs".to_owned(),
        },
        _ => "The log differs from the policy in no known way".to_owned(),
    };
    match fault.joints.len() {
        0 => what,
        1..=NAMED_JOINTS => format!("{what}: {}", fault.joints.join(", ")),
        _ if fault.code == DiagnosisCode::Term => what,
        joints => format!("{what}: {joints} joints"),
    }
}

/// What the fault is for each joint, unless there is nothing to give but the joints' names.
pub fn add_table(document: &mut Document, fault: &Diagnosis) {
    let Diagnosis { joints, holds, scale, offset, low, high, .. } = fault;
    let lengths = [holds.len(), scale.len(), offset.len(), low.len(), high.len()];
    if joints.is_empty() || lengths == [0; 5] {
        return;
    }
    let subject =
        fault.term.as_ref().map_or("the actions".to_owned(), |it| format!("the term {it}"));
    // A term that is in another order has scales too, since its values may also change sign.
    let (is_reordered, is_scaled) = (!holds.is_empty(), !scale.is_empty() || !offset.is_empty());
    let meaning = match (is_reordered, is_scaled) {
        (true, true) => {
            "In each one's place, the log has another's value times the scale, plus the offset."
        }
        (true, false) => "In each one's place, the log has another's value.",
        (false, true) => "The log has the right value times the scale, plus the offset.",
        (false, false) => "The log never goes beyond these bounds, where the policy does.",
    };
    document.paragraph(format!("What is wrong with {subject}. {meaning}"));
    let places = Vec::from_iter(0..joints.len());
    document.table(
        TableOf::new(&places)
            .text(if fault.term.is_some() { "value" } else { "joint" }, |&at| joints[at].clone())
            .text("has the value of", |&at| holds.get(at).cloned())
            .number("scale", |&at| scale.get(at).copied().map(fitted))
            .number("offset", |&at| offset.get(at).copied().map(fitted))
            .number("cut off below", |&at| low.get(at).copied().flatten().map(amount))
            .number("cut off above", |&at| high.get(at).copied().flatten().map(amount)),
    );
}

/// A fit leaves a little noise where the truth is zero.
fn fitted(value: f64) -> String {
    amount(if value.abs() < 1e-6 { 0.0 } else { value })
}
