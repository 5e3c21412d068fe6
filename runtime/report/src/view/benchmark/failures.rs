//! Which benchmarks are of a backend that was found to act wrongly.

use std::collections::HashMap;

use rldb_record::{Body, Record, Verdict};

use super::Row;
use crate::settings::is_narrowed;
use crate::view::labels::host;

/// For each policy, host and backend that failed a check: whether it did so only below FP32.
pub struct Failures<'a>(HashMap<[Option<&'a str>; 3], bool>);

impl<'a> Failures<'a> {
    pub fn among(records: &'a [Record]) -> Failures<'a> {
        let mut all = HashMap::new();
        for record in records.iter().filter(|record| has_failed(record)) {
            *all.entry(subject(record)).or_insert(true) &= is_narrowed(record) == Some(true);
        }
        Failures(all)
    }

    /// A failure in FP16 says nothing of FP32, but one in FP32 holds for every precision.
    pub fn rule_out(&self, row: &Row<'a>) -> bool {
        let is_fp32 = is_narrowed(row.record) == Some(false);
        let failure = self.0.get(&subject(row.record));
        failure.is_some_and(|&only_narrowed| !(only_narrowed && is_fp32))
            || row.body.non_finite_runs > Some(0)
    }
}

fn subject(record: &Record) -> [Option<&str>; 3] {
    [policy(record), host(record), record.backend.as_ref().map(|it| it.name.as_str())]
}

fn has_failed(record: &Record) -> bool {
    match &record.body {
        Body::Verification(verification) => !verification.passed,
        Body::Comparison(comparison) => comparison.verdict == Verdict::Fail,
        _ => false,
    }
}

pub fn policy(record: &Record) -> Option<&str> {
    record.model.as_ref().map(|model| model.sha256.as_deref().unwrap_or(&model.path))
}
