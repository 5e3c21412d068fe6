//! The devices that the records came from, so that one that gave no results is not overlooked.

use rldb_record::{Body, Failure, Platform, Record};

use super::grouped;
use crate::document::{Document, TableOf};

pub fn add(document: &mut Document, records: &[Record]) {
    let named = records.iter().filter(|record| record.device.is_some());
    let devices = grouped(named, |record| &record.device);
    if devices.len() < 2 {
        return;
    }
    document.heading("Devices");
    document.table(
        TableOf::new(&devices)
            .text("device", |records| records[0].device.clone())
            .text("status", |records| status(records).to_owned())
            .text("hostname", |records| platform(records)?.hostname.clone())
            .text("hardware", |records| {
                let platform = platform(records)?;
                platform.board.clone().or_else(|| platform.cpu_name.clone())
            })
            .text("arch", |records| Some(platform(records)?.arch.clone())),
    );
}

/// An error's message, after the name of its device. The errors of `cross/deploy.sh`, which have no
/// version of rldb, begin with that name already.
pub fn on_device(record: &Record, message: &str) -> String {
    let device = record.device.as_ref().filter(|_| record.rldb_version.is_some());
    device.map_or(message.to_owned(), |device| format!("{device}: {message}"))
}

fn platform<'a>(records: &[&'a Record]) -> Option<&'a Platform> {
    records.iter().find_map(|record| record.platform.as_ref())
}

fn status(records: &[&Record]) -> &'static str {
    let failures: Vec<&Failure> = records
        .iter()
        .filter_map(|record| match &record.body {
            Body::Error(failure) => Some(&**failure),
            _ => None,
        })
        .collect();
    if failures.is_empty() {
        "ran"
    } else if failures.len() < records.len() {
        "ran, with errors"
    } else if failures.iter().all(|failure| failure.unreachable == Some(true)) {
        "unreachable"
    } else {
        "failed"
    }
}
