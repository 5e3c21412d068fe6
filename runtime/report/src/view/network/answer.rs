//! What the network costs. The records have no intervals, so no transport is called the better.

use rldb_record::Network;

use super::{Rows, capitalised, run_names, wait_name};
use crate::document::Answer;
use crate::units::{count, rate, time};
use crate::view::labels::Row;
use crate::view::{grouped, listed, warnings};

/// The waits that may lead, the one that a control loop feels most first, and their short names.
const LEADS: [(&str, &str); 4] = [
    ("remote_action", "remote action"),
    ("upload", "upload"),
    ("update", "next model"),
    ("connect", "first action"),
];

type Same<'a> = [&'a Row<'a, Network>];

/// `waits` have a latency and are in order of their steps, and `rates` have a rate.
pub fn of(waits: &Rows<'_>, rates: &Rows<'_>) -> Option<Answer> {
    let mut kinds = grouped(waits, |row| &row.body.what);
    for same in &mut kinds {
        let longest = same[same.len() - 1].body.trajectory_steps;
        same.retain(|row| row.body.trajectory_steps == longest);
    }
    let leads = LEADS.iter().filter_map(|&(what, name)| {
        Some((name, kinds.iter().find(|same| same[0].body.what == what)?))
    });
    let mut figures = Vec::from_iter(leads.clone().map(|(name, same)| (name, medians(same))));
    let peaks = peaks(rates);
    let stored = span(peaks.iter().filter_map(|row| row.body.steps_per_s), rate);
    figures.extend(stored.clone().map(|steps| ("most steps stored a second", steps)));
    let headline = match leads.map(|(_, same)| same).chain(&kinds).next() {
        Some(same) => format!("{} takes {}", capitalised(&wait(same[0].body)), medians(same)),
        None => format!("The trainer stores up to {} steps a second", stored?),
    };
    let (wait_run, rate_run) = (run_names(waits), run_names(rates));
    let of_wait = |same: &Vec<&Row<'_, Network>>| {
        let times = same.iter().filter_map(|row| {
            let it = row.body.latency.as_ref()?;
            Some(format!("{} {} (worst {})", wait_run(row), time(it.p50_ms), time(it.max_ms)))
        });
        Some(format!("{}: {}.", capitalised(&wait(same[0].body)), listed(times)?))
    };
    let of_rates = listed(peaks.iter().filter_map(|row| {
        let agents = row.body.agents.map(|agents| format!(" (agents: {})", count(agents)));
        let steps = rate(row.body.steps_per_s?);
        Some(format!("{} {steps}{}", rate_run(row), agents.unwrap_or_default()))
    }));
    let of_rates = of_rates.map(|all| format!("Most steps stored a second: {all}."));
    Some(Answer {
        headline,
        reason: "Times are medians, and a range spans the transports and runs.".to_owned(),
        figures,
        facts: kinds.iter().filter_map(of_wait).chain(of_rates).collect(),
        warnings: warnings::messages(waits.iter().chain(rates).map(|row| row.record)),
        ..Answer::default()
    })
}

fn wait(network: &Network) -> String {
    let steps = network.trajectory_steps.map(|steps| format!(" ({} steps)", count(steps)));
    wait_name(network) + &steps.unwrap_or_default()
}

fn medians(same: &Same<'_>) -> String {
    span(same.iter().filter_map(|row| Some(row.body.latency.as_ref()?.p50_ms)), time)
        .unwrap_or_default()
}

/// Each run's highest rate.
fn peaks<'a, 'b>(rates: &'a Rows<'b>) -> Vec<&'a Row<'b, Network>> {
    let steps = |row: &Row<'_, Network>| row.body.steps_per_s.unwrap_or(0.0);
    let run_name = run_names(rates);
    let runs = grouped(rates, |row| run_name(row)).into_iter();
    runs.filter_map(|run| run.into_iter().max_by(|a, b| steps(a).total_cmp(&steps(b)))).collect()
}

fn span(values: impl Iterator<Item = f64>, show: fn(f64) -> String) -> Option<String> {
    let (low, high) = values.map(|it| (it, it)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
    let [low, high] = [low, high].map(show);
    Some(if low == high { low } else { format!("{low} to {high}") })
}
