//! What each candidate loses, against what it costs.

use rldb_record::Candidate;

use crate::chart::{Axis, Chart, Scale, Series, Style, Unit};
use crate::units::{bytes, figure, interval, time};
use crate::view::comparison::charts::{change_axis, mark_tolerance};
use crate::view::comparison::verdict;
use crate::view::labels::Row;
use crate::view::listed;

type Cost = fn(&Candidate) -> Option<(f64, String)>;

pub fn of(rows: &[Row<'_, Candidate>]) -> [Chart; 2] {
    let latency: Cost = |it| it.latency.as_ref().map(|it| (it.p50_ms, time(it.p50_ms)));
    let size: Cost = |it| it.size_bytes.map(|size| (size as f64, bytes(size)));
    [
        against("latency", Axis::new("median latency", Unit::Time, Scale::FromZero), latency, rows),
        against("size", Axis::new("size", Unit::Bytes, Scale::FromZero), size, rows),
    ]
}

fn against(name: &str, x: Axis, cost: Cost, rows: &[Row<'_, Candidate>]) -> Chart {
    let earned = rows.iter().find_map(|row| row.body.reward.as_ref());
    let (title, y) = match earned {
        Some(_) => ("Reward", change_axis()),
        None => ("Action error", Axis::new("MSE", Unit::Plain, Scale::FromZero)),
    };
    let mut chart = Chart::new(format!("{title} against {name}"), x, y);
    let mut absent = Vec::new();
    for (at, row) in rows.iter().enumerate() {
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
        let verdict = row.body.verdict.map_or("no verdict", verdict);
        let standing = if row.body.chosen { "chosen" } else { verdict };
        chart.series.push(Series {
            colour: Some(at),
            details: vec![format!("{cost}; {loss}")],
            intervals,
            ..Series::new(format!("{} ({standing})", row.name), Style::Dots, [(x, y)])
        });
    }
    if let Some(earned) = earned {
        mark_tolerance(&mut chart, earned);
        chart.note("Lines are 95% intervals. Only the finalists played the final seeds.");
    }
    chart.notes.extend(listed(absent.into_iter()).map(|names| format!("Not measured: {names}.")));
    chart
}
