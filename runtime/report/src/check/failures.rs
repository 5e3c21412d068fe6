//! The runs that gave no result.

use std::collections::BTreeSet;

use rldb_record::{Body, Record};

use super::pairing::file_name;

/// What was tried, and why it failed.
pub fn of(records: &[Record]) -> Vec<([Option<String>; 5], &str)> {
    let is_chosen = |record: &&Record| matches!(&record.body, Body::Candidate(it) if it.chosen);
    let winners = records.iter().filter(is_chosen);
    let winners: BTreeSet<_> = winners.map(|record| (&record.command, &record.device)).collect();
    let (mut failures, mut seen) = (Vec::new(), BTreeSet::new());
    for record in records {
        let model = record.model.as_ref().map(|model| file_name(&model.path).to_owned());
        let device = record.device.clone();
        let failure = match &record.body {
            Body::Error(error) => {
                let backend = record.backend.as_ref().map(|backend| backend.name.clone());
                let batch = error.batch_size.map(|size| size.to_string());
                ([model, device, error.tried.clone(), backend, batch], error.message.as_str())
            }
            Body::Candidate(_) if !winners.contains(&(&record.command, &record.device)) => {
                ([model, device, None, None, None], "tune found no form of the model to deploy")
            }
            _ => continue,
        };
        if seen.insert(failure.clone()) {
            failures.push(failure);
        }
    }
    failures
}
