//! What `rldb-net` measured, and what its trainers and agents had to say.

mod answer;

use rldb_record::{Episode, Latency, Network};

use super::labels::{Row, labelled, table_of};
use super::{distinct, grouped, warnings};
use crate::chart::{Axis, Chart, Scale, Series, Style, Unit, thinned};
use crate::document::{Answer, Document, TableOf};
use crate::units::{bytes, count, rate, time};

type Rows<'a> = [Row<'a, Network>];

/// Each latency's `what`, and its name in a report, in the order of an agent's life.
const WAITS: [(&str, &str); 6] = [
    ("connect", "connect to first action"),
    ("steady_step", "one local action"),
    ("swap_step", "one local action during a swap"),
    ("remote_action", "one remote action"),
    ("upload", "upload to acknowledgement"),
    ("update", "episode end to the next model's action"),
];
const MOST_COUNTS: usize = 32;
const MOST_POINTS: usize = 3000;

pub fn add(document: &mut Document, rows: Vec<Row<'_, Network>>) -> Option<Answer> {
    let (mut waits, rest): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|row| row.body.latency.is_some());
    let (mut rates, rest): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|row| row.body.steps_per_s.is_some());
    let (accounts, events): (Vec<_>, Vec<_>) =
        rest.into_iter().partition(|row| !row.body.counts.is_empty());
    waits.sort_by_key(|row| {
        (WAITS.iter().position(|wait| wait.0 == row.body.what), row.body.trajectory_steps)
    });
    let period = |row: &Row<'_, Network>| row.body.period_ms.unwrap_or(0.0);
    rates.sort_by(|a, b| period(b).total_cmp(&period(a)).then(a.body.agents.cmp(&b.body.agents)));
    add_waits(document, &waits);
    add_rates(document, &rates);
    add_accounts(document, &accounts, &events);
    answer::of(&waits, &rates)
}

fn wait_name(network: &Network) -> String {
    WAITS.iter().find(|wait| wait.0 == network.what).map_or(&*network.what, |wait| wait.1).into()
}

/// A model and a backend that every row shares are said once, above the table.
fn start_table<'a, 'b>(
    document: &mut Document,
    rows: &'a Rows<'b>,
) -> TableOf<'a, Row<'b, Network>> {
    let first = &rows[0];
    match (&first.model, &first.backend) {
        (Some(model), Some(backend)) if rows.iter().all(|row| row.place == first.place) => {
            document.paragraph(labelled(first.record, format!("Policy: {model} on {backend}.")));
            TableOf::new(rows)
        }
        _ => table_of(rows),
    }
}

/// Names a row's run: its transport, and whatever else tells it from the others.
fn run_names(rows: &Rows<'_>) -> impl Fn(&Row<'_, Network>) -> String + use<> {
    let is_alone = rows.windows(2).all(|pair| pair[0].place == pair[1].place);
    move |row| {
        let transport = row.body.transport.clone().unwrap_or_default();
        if is_alone { transport } else { format!("{transport}, {}", row.name) }
    }
}

fn add_waits(document: &mut Document, rows: &Rows<'_>) {
    if rows.is_empty() {
        return;
    }
    document.heading("Waits over the network");
    let figure = |part: fn(&Latency) -> f64| {
        move |row: &Row<'_, Network>| row.body.latency.as_ref().map(|all| time(part(all)))
    };
    let table = start_table(document, rows);
    document.table(
        table
            .text("wait", |row| wait_name(row.body))
            .number("steps", |row| row.body.trajectory_steps.map(count))
            .text("transport", |row| row.body.transport.clone())
            .number("samples", |row| row.body.latency.as_ref()?.runs.map(count))
            .number("median", figure(|all| all.p50_ms))
            .number("p90", figure(|all| all.p90_ms))
            .number("worst", figure(|all| all.max_ms)),
    );
    if rows.iter().any(|row| row.body.what == "update") {
        document.paragraph(
            "The next model is written as soon as the episode is stored. Add your learner's time.",
        );
    }
    warnings::add(document, rows);

    let run_name = run_names(rows);
    let (swept, single): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.body.trajectory_steps.is_some());
    let name = |row: &&Row<'_, Network>| format!("{}, {}", wait_name(row.body), run_name(row));
    let times = Axis::new("time", Unit::Time, Scale::Log);
    let mut overview = Chart::new("Median to worst", times, Axis::rows(single.iter().map(name)));
    let mut medians = Series::new("median", Style::Dots, []);
    for (place, all) in single.iter().filter_map(|row| row.body.latency.as_ref()).enumerate() {
        medians.points.push((all.p50_ms, place as f64));
        medians.intervals.push([all.p50_ms, all.max_ms]);
    }
    overview.series.push(medians);
    let by_length = grouped(swept, |row| &row.body.what).into_iter().map(|same| {
        let steps = Axis::new("steps in the trajectory", Unit::Count, Scale::FromZero);
        let median = Axis::new("median", Unit::Time, Scale::FromZero);
        let mut chart = Chart::new(capitalised(&wait_name(same[0].body)), steps, median);
        for run in grouped(same, |row| run_name(row)) {
            let points = run.iter().filter_map(|row| {
                Some((row.body.trajectory_steps? as f64, row.body.latency.as_ref()?.p50_ms))
            });
            chart.series.push(Series::new(run_name(run[0]), Style::LineWithDots, points));
        }
        chart
    });
    document.charts([overview].into_iter().chain(by_length));
}

fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

fn pace(network: &Network) -> String {
    network.period_ms.map_or("unpaced".to_owned(), |ms| format!("{ms} ms"))
}

fn add_rates(document: &mut Document, rows: &Rows<'_>) {
    if rows.is_empty() {
        return;
    }
    document.heading("Throughput to the trainer");
    let counted = |name: &'static str| {
        move |row: &Row<'_, Network>| row.body.counts.get(name).copied().map(count)
    };
    let offered = |own: &Network| Some(own.agents? as f64 * 1e3 / own.period_ms?);
    let table = start_table(document, rows);
    document.table(
        table
            .number("period", |row| pace(row.body))
            .number("agents", |row| row.body.agents.map(count))
            .text("transport", |row| row.body.transport.clone())
            .number("offered/s", |row| offered(row.body).map(rate))
            .number("steps/s", |row| row.body.steps_per_s.map(rate))
            .number("bytes/s", |row| row.body.bytes_per_s.map(|all| bytes(all.round() as u64)))
            .number("steps", counted("steps"))
            .number("uploads", counted("trajectories")),
    );
    let mut note = "A step counts once its trajectory is acknowledged.".to_owned();
    if rows.iter().any(|row| row.body.counts.get("side_by_side").is_some_and(|&runs| runs > 1)) {
        note += " The paced periods ran side by side, each with a trainer of its own.";
    }
    document.paragraph(note);
    warnings::add(document, rows);
    let run_name = run_names(rows);
    document.charts(grouped(rows, |row| run_name(row)).into_iter().map(|run| {
        let ticks = distinct(run.iter().filter_map(|row| row.body.agents));
        let place = |agents: u64| (agents.max(1) as f64).log2();
        let ticks = ticks.iter().map(|&agents| (place(agents), count(agents))).collect();
        let agents = Axis::new("agents", Unit::Plain, Scale::Ticks(ticks));
        let steps = Axis::new("steps a second", Unit::Plain, Scale::Log);
        let mut chart = Chart::new(format!("Steps stored: {}", run_name(run[0])), agents, steps);
        for same in grouped(run, |row| pace(row.body)).into_iter().rev() {
            let points = same
                .iter()
                .filter_map(|row| Some((place(row.body.agents?), row.body.steps_per_s?)));
            chart.series.push(Series::new(pace(same[0].body), Style::LineWithDots, points));
        }
        chart
    }));
}

fn add_accounts(document: &mut Document, accounts: &Rows<'_>, events: &Rows<'_>) {
    for same in grouped(accounts, |row| &row.body.what) {
        document.heading(format!("{} totals", capitalised(&same[0].body.what)));
        let mut table = TableOf::new(&same)
            .text("label", |row| row.label.clone())
            .text("host", |row| row.host.clone())
            .text("agent", |row| row.body.agent.clone())
            .text("transport", |row| row.body.transport.clone())
            .number("last model", |row| row.body.model_version.map(count));
        let names = same[0].body.counts.keys();
        let more = names.len().saturating_sub(MOST_COUNTS);
        for name in names.take(MOST_COUNTS) {
            let cell = |row: &&Row<'_, Network>| row.body.counts.get(name).copied().map(count);
            table = table.number(&name.replace('_', " "), cell);
        }
        document.table(table);
        if more > 0 {
            document.paragraph(format!("The record has {more} more."));
        }
    }
    if !events.is_empty() {
        document.heading("At the trainer");
        let published = events.iter().filter(|row| row.body.what == "published").count();
        document.paragraph(format!("Models published: {}.", count(published as u64)));
        document.warnings(events.iter().filter_map(|row| row.body.reason.clone()));
    }
}

/// An agent's returns as its models came. Other episodes give a chart with no points.
pub fn learning_curve(rows: &[Row<'_, Episode>]) -> Chart {
    let episodes = Axis::new("episode", Unit::Count, Scale::Linear);
    let mut chart = Chart::new("Return", episodes, Axis::new("return", Unit::Plain, Scale::Linear));
    let of_agents = rows.iter().filter(|row| row.body.model_version.is_some());
    let mut points: Vec<_> =
        of_agents.map(|row| (row.body.index as f64, row.body.reward)).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    chart.series.push(Series::new("return", Style::Dots, thinned(&points, MOST_POINTS)));
    chart
}
