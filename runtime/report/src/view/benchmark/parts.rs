//! Where a run's time goes: its phases, and its operators.

use rldb_record::{Benchmark, OperatorTime};

use super::{ChartRows, Row};
use crate::chart::{Axis, Chart, Scale, Series, Style, Unit};
use crate::document::{Document, TableOf};
use crate::units::{percent, time};
use crate::view::grouped;

const PROFILE_ROWS: usize = 12;
const NAMED_PARTS: usize = 7;

/// The name and the mean time of each part of a run, where they were recorded.
type Parts = fn(&Benchmark) -> Option<Vec<(&str, f64)>>;

pub fn phases(rows: &[Row<'_>]) -> Chart {
    stacked("Parts of a run", rows, |run| {
        Some(run.phases_ms.as_ref()?.iter().map(|(name, &ms)| (name.as_str(), ms)).collect())
    })
}

pub fn add_profiles(document: &mut Document, rows: &[Row<'_>]) {
    let mut chart = stacked("Time by operator", rows, |run| {
        Some(run.profile.as_ref()?.iter().map(|it| (it.op_type.as_str(), it.mean_ms)).collect())
    });
    chart.note("These runs are slower, since each operator is timed.");
    document.charts([chart]);
    let shown = ChartRows::of(rows.iter().filter(|row| row.body.profile.is_some()));
    shown.note.iter().for_each(|note| document.paragraph(format!("Profiles: {note}")));
    for (row, name) in shown.rows.iter().zip(&shown.names) {
        add_profile(document, name, row.body.profile.as_deref().unwrap_or_default());
    }
}

/// A bar for each row, of its parts summed by name.
fn stacked(title: &str, rows: &[Row<'_>], parts: Parts) -> Chart {
    let shown = ChartRows::of(rows.iter().filter(|row| parts(row.body).is_some()));
    let x = Axis::new("mean time in a run", Unit::Time, Scale::FromZero);
    let mut chart = Chart::new(title, x, Axis::rows(shown.names.clone()));
    let all = shown.rows.iter().enumerate().flat_map(|(at, row)| {
        parts(row.body).into_iter().flatten().map(move |(name, ms)| (name, at, ms))
    });
    let sum = |same: &[(&str, usize, f64)]| same.iter().map(|part| part.2).sum::<f64>();
    let mut kinds = grouped(all, |part| part.0);
    kinds.sort_by(|a, b| sum(b).total_cmp(&sum(a)));
    if kinds.len() > NAMED_PARTS + 1 {
        let rest = kinds.split_off(NAMED_PARTS).into_iter().flatten();
        kinds.push(rest.map(|(_, at, ms)| ("others", at, ms)).collect());
    }
    for kind in kinds {
        let name = kind[0].0;
        let by_row = grouped(kind, |part| part.1);
        let points = by_row.iter().map(|same| (sum(same), same[0].1 as f64));
        chart.series.push(Series::new(name, Style::Bars, points));
    }
    shown.noted(chart)
}

fn add_profile(document: &mut Document, name: &str, profile: &[OperatorTime]) {
    let total_ms: f64 = profile.iter().map(|operator| operator.mean_ms).sum();
    let (shown, rest) = profile.split_at(profile.len().min(PROFILE_ROWS));
    let rest = if rest.is_empty() {
        String::new()
    } else {
        format!(" The record has {} more.", rest.len())
    };
    document.paragraph(format!(
        "Time by operator for {name}: {} in all, back to back, with the cost of timing each.{rest}",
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
