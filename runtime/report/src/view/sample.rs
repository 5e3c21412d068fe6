//! Samples from `monitor`: the range of each reading, for each machine or log.

use std::collections::BTreeMap;

use rldb_record::{Record, System};

use super::labels::{given, labelled};
use super::{grouped, platform, sensors, warnings};
use crate::chart::{Series, Style};
use crate::document::{Document, TableOf};
use crate::units::{count, figure, time};

/// A reading's name, its unit, and its value.
type Reading = (String, &'static str, f64);

pub fn add(document: &mut Document, all: Vec<(&Record, &System)>) {
    let origin = |record: &Record| {
        record.options.get("tegrastats_log").cloned().or_else(|| platform::origin(record))
    };
    for run in grouped(all, |&(record, _)| {
        (&record.command, &record.device, given(record), origin(record))
    }) {
        let (first, last) = (run[0].1, run[run.len() - 1].1);
        let period = match (&first.logged_time, &last.logged_time, last.elapsed_s) {
            (Some(from), Some(to), _) => format!(", from {from} to {to}"),
            (_, _, Some(seconds)) => format!(" in {}", time(seconds * 1e3)),
            _ => String::new(),
        };
        document
            .heading(labelled(run[0].0, format!("Samples: {}{period}", count(run.len() as u64))));
        document.list(origin(run[0].0));
        let readings = run.iter().flat_map(|(_, sample)| readings(sample));
        add_ranges(document, &grouped(readings, |reading| reading.0.clone()));
        let causes = run.iter().flat_map(|(_, sample)| sample.throttling.iter().flatten());
        let throttled = grouped(causes, |cause| *cause).into_iter().map(|same| {
            format!("Throttled in {} of {} samples: {}", same.len(), run.len(), same[0])
        });
        document.warnings(throttled);
        warnings::add_for_section(document, &Vec::from_iter(run.iter().map(|(record, _)| *record)));
        let samples = run.iter().map(|(_, sample)| *sample).collect();
        document.charts(sensors::charts(&[(Series::new("", Style::Line, []), samples)]));
    }
}

fn add_ranges(document: &mut Document, rows: &[Vec<Reading>]) {
    let fold = |row: &[Reading], pick: fn(f64, f64) -> f64| {
        row.iter().map(|reading| reading.2).reduce(pick)
    };
    document.table(
        TableOf::new(rows)
            .text("reading", |row| row[0].0.clone())
            .text("unit", |row| row[0].1.to_owned())
            .number("min", |row| fold(row, f64::min).map(figure))
            .number("mean", |row| Some(figure(fold(row, |a, b| a + b)? / row.len() as f64)))
            .number("max", |row| fold(row, f64::max).map(figure))
            .number("samples", |row| count(row.len() as u64)),
    );
}

fn readings(sample: &System) -> Vec<Reading> {
    let single = [
        ("CPU load", "%", sample.cpu_utilization),
        ("memory used", "MB", sample.cpu_memory_used_mb),
        ("GPU load", "%", sample.gpu_utilization),
        ("GPU memory used", "MB", sample.gpu_memory_used_mb),
        ("board power", "W", sample.board_power_w),
        ("CPU power", "W", sample.cpu_power_w),
        ("GPU power", "W", sample.gpu_power_w),
    ];
    let named = [
        ("rail", "W", &sample.rails_w),
        ("clock", "MHz", &sample.clocks_mhz),
        ("temperature", "°C", &sample.temperatures_c),
    ];
    let single = single.into_iter().filter_map(|(name, unit, it)| Some((name.into(), unit, it?)));
    let named = named.into_iter().flat_map(|(kind, unit, values)| {
        let values = values.iter().flat_map(BTreeMap::iter);
        values.map(move |(name, &value)| (format!("{name} {kind}"), unit, value))
    });
    single.chain(named).collect()
}
