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

/// A record that gets a section of its own has no column to name its device in.
pub fn introduce(document: &mut Document, record: &Record) {
    let stands_alone = matches!(
        record.body,
        Body::Platform(_)
            | Body::Installation(_)
            | Body::Model(_)
            | Body::Inference(_)
            | Body::Calibration(_)
            | Body::Comparison(_)
    );
    if let Some(device) = record.device.as_ref().filter(|_| stands_alone) {
        document.heading(format!("On {device}"));
    }
}

pub fn on_device(record: &Record, message: &str) -> String {
    match &record.device {
        Some(device) if !message.starts_with(&format!("{device}: ")) => {
            format!("{device}: {message}")
        }
        _ => message.to_owned(),
    }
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
