//! Shows each of the records' warnings once.
//!
//! A view only notes which warnings concern its section or its answer. When the report is complete,
//! [`place`] chooses where each is shown.

use std::collections::HashMap;

use rldb_record::{Body, Record, Warning, WarningCode};

use super::labels::Row;
use super::listed;
use crate::document::{Answer, Block, Document, SectionWarning};
use crate::lists::{distinct, grouped};

/// A backend that was not built casts no doubt on any result, so "Measured on" tells of it instead.
pub fn is_about_the_build(warning: &Warning) -> bool {
    warning.code == WarningCode::BackendNotBuilt
}

fn of(record: &Record) -> impl Iterator<Item = Warning> {
    record.coded_warnings().filter(|warning| !is_about_the_build(warning))
}

/// The different warnings of these records, in the form that an [`Answer`] takes them.
pub fn messages<'a>(records: impl IntoIterator<Item = &'a Record>) -> Vec<String> {
    distinct(records.into_iter().flat_map(of).map(|warning| warning.message))
}

/// Notes the warnings of a section that is about these records alone, which are of one device.
pub fn add_for_section(document: &mut Document, records: &[&Record]) {
    let warnings = messages(records.iter().copied()).into_iter().map(|message| (message, None));
    note(document, records[0].device.as_deref(), warnings.collect());
}

/// Notes the warnings of a table's rows.
pub fn add<T>(document: &mut Document, rows: &[Row<'_, T>]) {
    add_if(document, rows, |_| true);
}

pub fn add_if<T>(document: &mut Document, rows: &[Row<'_, T>], wanted: fn(WarningCode) -> bool) {
    let all = rows.iter().flat_map(|row| of(row.record).map(move |warning| (warning, row)));
    let groups = grouped(all.filter(|(it, _)| wanted(it.code)), |(it, _)| it.message.clone());
    let warnings = groups.into_iter().map(|same| {
        let names = listed(same.iter().map(|(_, row)| row.name.clone()));
        (same[0].0.message.clone(), names.filter(|_| same.len() != rows.len()))
    });
    note(document, None, warnings.collect());
}

/// Keeps room at the end of the document for messages, each with the rows that it concerns.
fn note(document: &mut Document, device: Option<&str>, warnings: Vec<(String, Option<String>)>) {
    if warnings.is_empty() {
        return;
    }
    let heading = document.blocks.iter().rev().find_map(|block| match block {
        Block::Heading(headline) | Block::Answer(Answer { headline, .. }) => Some(&**headline),
        _ => None,
    });
    let section = Vec::from_iter(heading.into_iter().chain(device)).join(" on ");
    let block = document.blocks.len();
    document.blocks.push(Block::Warnings(Vec::new()));
    for (message, rows) in warnings {
        document.unplaced.push(SectionWarning { message, rows, section: section.clone(), block });
    }
}

/// Puts each warning in the answer that it concerns or, if there is none, in its section. Returns
/// those that have no single place, since they concern several answers or several sections.
pub fn place(document: &mut Document, answers: &mut [Answer], records: &[Record]) -> Vec<String> {
    let mut answers_with = HashMap::<String, Vec<usize>>::new();
    for (at, answer) in answers.iter_mut().enumerate() {
        for message in answer.warnings.drain(..) {
            answers_with.entry(message).or_default().push(at);
        }
    }
    let mut shared = Vec::new();
    for same in grouped(&document.unplaced, |warning| &warning.message) {
        let first = same[0];
        let subject = subject(&same, records).map(|names| format!(" ({names})"));
        let line = format!("Warning{}: {}", subject.unwrap_or_default(), first.message);
        let in_answers = answers_with.get(&first.message).map(Vec::as_slice);
        match (in_answers, &mut document.blocks[first.block]) {
            (Some(&[only]), _) => answers[only].warnings.push(line),
            (None, Block::Warnings(lines)) if same.len() == 1 => lines.push(line),
            _ => shared.push(line),
        }
    }
    shared
}

/// Names what one warning concerns, unless that is all of its only section or all of the report.
fn subject(same: &[&SectionWarning], records: &[Record]) -> Option<String> {
    if let [only] = same {
        return only.rows.clone();
    }
    let mut results = records.iter().filter(|record| !matches!(record.body, Body::Error(_)));
    if results.all(|record| record.warnings.contains(&same[0].message)) {
        return None;
    }
    listed(same.iter().map(|SectionWarning { rows, section, .. }| match rows {
        Some(rows) => format!("{rows} in {section}"),
        None => section.clone(),
    }))
}

#[cfg(test)]
mod tests {
    use rldb_record::WarningCode::*;
    use rldb_record::{
        Backend, Benchmark, Deadline, Energy, Failure, Latency, ModelId, Platform, System, fill,
    };

    use super::*;
    use crate::render::Format;

    /// Of the rows of one policy, the one with the lowest `p50_ms` is in the answer.
    fn benchmark(backend: &str, p50_ms: f64, warnings: &[(WarningCode, &str)]) -> Record {
        let mut record = Record::new(Body::Benchmark(Box::new(fill!(Benchmark {
            batch_size: 1,
            latency: fill!(Latency { p50_ms }),
            deadline: Some(fill!(Deadline { ticks: 10 })),
            system: Some(fill!(System { energy: Some(fill!(Energy { power_w: Some(5.0) })) })),
        }))));
        record.backend = Some(fill!(Backend { name: backend.to_owned() }));
        record.platform = Some(fill!(Platform { hostname: Some("orin".to_owned()) }));
        record.warn(warnings.iter().map(|&(code, message)| code.with(message)));
        record
    }

    fn with_warning(body: Body, code: WarningCode, message: &str) -> Record {
        let mut record = Record::new(body);
        record.warn([code.with(message)]);
        record
    }

    fn report(records: &[Record]) -> String {
        Format::Markdown.render(&crate::view::document(None, records, &[]))
    }

    /// Each part must occur exactly once in the report, and in this order.
    #[track_caller]
    fn check(records: &[Record], parts: &[&str]) {
        let text = report(records);
        assert!(parts.iter().all(|part| text.matches(part).count() == 1), "{text}");
        assert!(parts.iter().map(|part| text.find(part)).is_sorted(), "{text}");
    }

    #[test]
    fn the_code_and_not_the_wording_chooses_a_warnings_table() {
        let warnings =
            [(UnreliableEnergy, "one"), (MissedDeadlines, "two"), (Other, "energy deadline")];
        let records = [benchmark("quick", 1.0, &[]), benchmark("slow", 2.0, &warnings)];
        let parts =
            ["actions/s", "(slow): energy deadline", "missed |", "(slow): two", "power", "): one"];
        check(&records, &parts);
    }

    #[test]
    fn a_warning_about_the_answer_is_there_in_full_and_nowhere_else() {
        let warning = [(UnstableTiming, "symptom; remedy")];
        let records = [benchmark("quick", 1.0, &warning), benchmark("slow", 2.0, &[])];
        check(&records, &["Warning (quick): ", "symptom", "; remedy", "## Back to back"]);
    }

    #[test]
    fn a_warning_about_several_answers_or_sections_follows_the_answers() {
        let first = benchmark("quick", 1.0, &[(Sensor, "doubt")]);
        let mut second = first.clone();
        second.model = Some(fill!(ModelId { path: "other.onnx".to_owned() }));
        check(&[first, second], &["## Warnings", "Warning: ", "doubt", "## Back to back"]);

        let mut records = vec![
            with_warning(Body::Platform(Box::default()), Sensor, "doubt"),
            benchmark("slow", 2.0, &[(Sensor, "doubt")]),
        ];
        check(&records, &["Warning: ", "doubt", "## Platform"]);
        records.push(benchmark("quick", 1.0, &[]));
        let subject = "(Platform; slow in Back to back, batch 1): ";
        check(&records, &["## Warnings", subject, "doubt", "## Platform"]);
    }

    #[test]
    fn a_backend_that_was_not_built_is_one_line_under_measured_on() {
        let left_out = [(BackendNotBuilt, "tract was left out")];
        let verified =
            with_warning(Body::Verification(Box::default()), left_out[0].0, left_out[0].1);
        let timed = [benchmark("quick", 1.0, &left_out), benchmark("slow", 2.0, &left_out)];
        for records in [&timed[..], &[verified]] {
            check(records, &["## Measured on", "- tract was left out"]);
            assert!(!report(records).contains("Warning"));
        }
    }

    #[test]
    fn an_error_names_its_device_once() {
        let error = |device: &str, message: &str, version: Option<&str>| {
            let failure = fill!(Failure { message: message.to_owned() });
            let mut record = Record::new(Body::Error(Box::new(failure)));
            record.device = Some(device.to_owned());
            record.rldb_version = version.map(String::from);
            record
        };
        let records = [error("nano", "no file", Some("1")), error("orin", "orin: no route", None)];
        check(&records, &["- nano: no file", "- orin: no route"]);
    }

    #[test]
    fn records_from_before_the_codes_open_whole_with_their_warnings() {
        let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/0.1/records.jsonl");
        let mut records = Vec::new();
        let faults = crate::read::each(stored.as_ref(), &mut |record| records.push(record));
        assert_eq!(faults, [""; 0]);
        let warnings = messages(&records);
        assert_eq!(warnings.len(), 4);
        for warning in &warnings {
            check(&records, &[warning]);
        }
    }
}
