//! What each candidate loses, against what it costs.

use rldb_record::Candidate;

use crate::chart::{Axis, Chart, Scale, Series, Style, Unit};
use crate::document::Document;
use crate::units::{bytes, figure, interval, time};
use crate::view::comparison::charts::{change_axis, mark_tolerance};
use crate::view::comparison::verdict;
use crate::view::labels::Row;
use crate::view::listed;

type Cost = fn(&Candidate) -> Option<(f64, String)>;

const LATENCY: Cost = |it| it.latency.as_ref().map(|it| (it.p50_ms, time(it.p50_ms)));
const SIZE: Cost = |it| it.size_bytes.map(|size| (size as f64, bytes(size)));

pub fn add(document: &mut Document, rows: &[Row<'_, Candidate>]) {
    let latency = || Axis::new("median latency", Unit::Time, Scale::FromZero);
    let size = || Axis::new("size", Unit::Bytes, Scale::FromZero);
    document.charts([
        against("latency", latency(), LATENCY, rows),
        against("size", size(), SIZE, rows),
    ]);
    // Most candidates lose before their reward is measured, and show only here.
    document.charts([bars("Latency", latency(), LATENCY, rows), bars("Size", size(), SIZE, rows)]);
}

fn bars(title: &str, x: Axis, cost: Cost, rows: &[Row<'_, Candidate>]) -> Chart {
    let name = |row: &Row<'_, Candidate>| match cost(row.body) {
        Some((_, text)) => format!("{}: {text}", standing(row)),
        None => format!("{}: not measured", standing(row)),
    };
    let mut chart =
        Chart::new(format!("{title} of each candidate"), x, Axis::rows(rows.iter().map(name)));
    let points =
        rows.iter().zip(0..).filter_map(|(row, at)| Some((cost(row.body)?.0, f64::from(at))));
    chart.series.push(Series::new("", Style::Bars, points));
    chart
}

fn standing(row: &Row<'_, Candidate>) -> String {
    let standing = if row.body.chosen { Some("chosen") } else { row.body.verdict.map(verdict) };
    let is_late = row.body.deadline.as_ref().is_some_and(|deadline| deadline.misses > 0);
    match Vec::from_iter(standing.into_iter().chain(is_late.then_some("missed deadlines"))) {
        words if words.is_empty() => row.name.clone(),
        words => format!("{} ({})", row.name, words.join(", ")),
    }
}

fn against(name: &str, x: Axis, cost: Cost, rows: &[Row<'_, Candidate>]) -> Chart {
    let earned = rows.iter().find_map(|row| row.body.reward.as_ref());
    let (title, y) = match earned {
        Some(_) => ("Reward", change_axis()),
        None => ("Action error", Axis::new("MSE", Unit::Plain, Scale::FromZero)),
    };
    let mut chart = Chart::new(format!("{title} against {name}"), x, y);
    let mut absent = Vec::new();
    for row in rows {
        let loss = match &row.body.reward {
            Some(it) => Some((it.mean_difference, interval(it.interval), vec![it.interval])),
            None => row
                .body
                .action_mse
                .filter(|_| earned.is_none())
                .map(|it| (it, figure(it), Vec::new())),
        };
        let Some(((x, cost), (y, loss, intervals))) = cost(row.body).zip(loss) else {
            absent.push(row.name.clone());
            continue;
        };
        chart.series.push(Series {
            details: vec![format!("{cost}; {loss}")],
            intervals,
            ..Series::new(standing(row), Style::Dots, [(x, y)])
        });
    }
    if let Some(earned) = earned {
        mark_tolerance(&mut chart, earned);
        chart.note("Lines are 95% intervals. Only the finalists played the final seeds.");
    }
    chart.notes.extend(
        listed(absent.into_iter()).map(|names| format!("A measurement is lacking for {names}.")),
    );
    chart
}
