//! Benchmarks: a section for each way of running, since only like can be compared with like.

use rldb_record::{Benchmark, Deadline, OperatorTime, System};

use super::labels::{self, table_of};
use super::{add_warnings, grouped, platform};
use crate::document::{Document, TableOf};
use crate::ratio::Ratio;
use crate::units::{count, energy, megabytes, percent, rate, significant, time};

type Row<'a> = labels::Row<'a, Benchmark>;

const PROFILE_ROWS: usize = 12;

pub fn add(document: &mut Document, rows: Vec<Row<'_>>) {
    let rate_hz = |row: &Row<'_>| row.body.deadline.as_ref().and_then(|deadline| deadline.rate_hz);
    let machines =
        grouped(rows.iter().filter_map(|row| platform::origin(row.record)), String::clone);
    let sections = grouped(rows, |row| (rate_hz(row).map(f64::to_bits), row.body.batch_size));
    let has_ratios = sections.iter().any(|rows| rows.len() > 1);
    for rows in &sections {
        let pace = rate_hz(&rows[0])
            .map_or("Back to back".to_owned(), |hz| format!("Control loop at {hz} Hz"));
        document.heading(format!("{pace}, batch {}", rows[0].body.batch_size));
        add_latency(document, rows);
        add_deadlines(document, rows);
        add_costs(document, rows);
        add_power(document, rows);
        add_warnings(document, rows);
        rows.iter().for_each(|row| add_profile(document, row));
    }
    if !machines.is_empty() {
        document.heading("Measured on");
        document.list(machines.into_iter().map(|mut same| same.swap_remove(0)));
    }
    if has_ratios {
        document.paragraph(
            "Ratios compare medians, with a 95% interval from the spread between rounds.",
        );
    }
}

fn add_latency(document: &mut Document, rows: &[Row<'_>]) {
    let fastest =
        rows.iter().min_by(|a, b| a.body.latency.p50_ms.total_cmp(&b.body.latency.p50_ms));
    let ratio = |row: &Row<'_>| match fastest.filter(|_| rows.len() > 1)? {
        fastest if std::ptr::eq(row.body, fastest.body) => Some("fastest".to_owned()),
        fastest => Some(Ratio::of(&row.body.latency, &fastest.body.latency)?.to_string()),
    };
    document.table(
        table_of(rows)
            .number("runs", |row| row.body.latency.runs.map(count))
            .number("p50", |row| time(row.body.latency.p50_ms))
            .number("mean", |row| time(row.body.latency.mean_ms))
            .number("p99", |row| time(row.body.latency.p99_ms))
            .number("max", |row| time(row.body.latency.max_ms))
            .number("actions/s", |row| rate(row.body.latency.throughput_fps))
            .text("p50 ratio", ratio),
    );
}

fn add_deadlines(document: &mut Document, rows: &[Row<'_>]) {
    let of = |cell: fn(&Deadline) -> Option<String>| {
        move |row: &Row<'_>| row.body.deadline.as_ref().and_then(cell)
    };
    if rows.iter().any(|row| row.body.deadline.is_some()) {
        document.table(
            table_of(rows)
                .number("deadline", of(|deadline| deadline.deadline_ms.map(time)))
                .number(
                    "missed",
                    of(|deadline| {
                        Some(format!("{} of {}", count(deadline.misses), count(deadline.ticks)))
                    }),
                )
                .number("worst response", of(|deadline| deadline.worst_response_ms.map(time)))
                .number(
                    "late by, p50",
                    of(|deadline| Some(time(deadline.lateness.as_ref()?.p50_ms))),
                )
                .number(
                    "late by, max",
                    of(|deadline| Some(time(deadline.lateness.as_ref()?.max_ms))),
                ),
        );
    }
}

fn add_costs(document: &mut Document, rows: &[Row<'_>]) {
    let phases = |row: &Row<'_>| {
        let phases =
            row.body.phases_ms.as_ref()?.iter().map(|(phase, &ms)| format!("{phase} {}", time(ms)));
        Some(phases.collect::<Vec<_>>().join(", "))
    };
    document.table(
        table_of(rows)
            .number("load", |row| row.body.load_ms.map(time))
            .number("first action", |row| row.body.first_action_ms.map(time))
            .number("peak memory", |row| row.body.peak_rss_mb.map(megabytes))
            .number("own CPU", |row| row.body.system.as_ref()?.process_cpu_utilization.map(percent))
            .number("machine CPU", |row| row.body.system.as_ref()?.cpu_utilization.map(percent))
            .number("GPU", |row| row.body.system.as_ref()?.gpu_utilization.map(percent))
            .number("hottest", |row| {
                let zones = row.body.system.as_ref()?.temperatures_c.as_ref()?;
                Some(format!("{:.0} °C", zones.values().copied().reduce(f64::max)?))
            })
            .text("parts of a run", phases),
    );
}

fn add_power(document: &mut Document, rows: &[Row<'_>]) {
    let of = |cell: fn(&System) -> Option<String>| {
        move |row: &Row<'_>| row.body.system.as_ref().and_then(cell)
    };
    fn watts(watts: f64) -> String {
        format!("{} W", significant(watts))
    }
    if rows.iter().filter_map(|row| row.body.system.as_ref()).any(|it| it.energy.is_some()) {
        document.table(
            table_of(rows)
                .number("energy/action", of(|it| it.energy_per_action_mj.map(energy)))
                .number("above idle", of(|it| it.energy_per_action_above_idle_mj.map(energy)))
                .number("power", of(|it| it.energy.as_ref()?.power_w.map(watts)))
                .number("idle", of(|it| it.energy.as_ref()?.idle_power_w.map(watts)))
                .text(
                    "sensor",
                    of(|it| {
                        let energy = it.energy.as_ref()?;
                        let doubt = if energy.reliable { "" } else { " (unreliable)" };
                        Some(format!("{}{doubt}", energy.sensor))
                    }),
                ),
        );
    }
}

fn add_profile(document: &mut Document, row: &Row<'_>) {
    let Some(profile) = &row.body.profile else { return };
    let total_ms: f64 = profile.iter().map(|operator| operator.mean_ms).sum();
    let (shown, rest) = profile.split_at(profile.len().min(PROFILE_ROWS));
    let rest = if rest.is_empty() {
        String::new()
    } else {
        format!(" The record has {} more.", rest.len())
    };
    document.paragraph(format!(
        "Time by operator for {}: {} in all, back to back, with the cost of timing each.{rest}",
        row.name,
        time(total_ms)
    ));
    let share = |operator: &OperatorTime| {
        (total_ms > 0.0).then(|| percent(100.0 * operator.mean_ms / total_ms))
    };
    document.table(
        TableOf::new(shown)
            .text("node", |operator| operator.node.clone())
            .text("operator", |operator| operator.op_type.clone())
            .number("mean", |operator| time(operator.mean_ms))
            .number("share", share),
    );
}
