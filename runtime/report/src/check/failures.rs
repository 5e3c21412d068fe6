//! The runs that gave no result.

use std::collections::BTreeSet;

use rldb_record::{Body, Record};

use super::pairing::file_name;

/// What was tried, and why it failed.
pub fn of(records: &[Record]) -> Vec<([Option<String>; 5], &str)> {
    let (mut failures, mut seen) = (Vec::new(), BTreeSet::new());
    for record in records {
        let Body::Error(error) = &record.body else { continue };
        let model = record.model.as_ref().map(|model| file_name(&model.path).to_owned());
        let backend = record.backend.as_ref().map(|backend| backend.name.clone());
        let batch = error.batch_size.map(|size| size.to_string());
        let attempt = [model, record.device.clone(), error.tried.clone(), backend, batch];
        let failure = (attempt, error.message.as_str());
        if seen.insert(failure.clone()) {
            failures.push(failure);
        }
    }
    failures
}
