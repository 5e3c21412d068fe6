//! The RL Zoo's `benchmark.md`. Scripts parse this table, so its first seven columns are fixed.

use std::collections::BTreeMap;

use rldb_record::{Evaluation, Record};

use super::labels::{Row, given, label, labelled};
use super::{distinct, grouped, listed, platform, warnings, without_result};
use crate::chart::{Axis, Chart, Scale, Series, Style, Unit};
use crate::document::{Answer, Block, Document, MISSING, TableOf};
use crate::units::{reward, time};

const DRAWN_AGENTS: usize = 16;

pub fn add(document: &mut Document, all: Vec<(&Record, &Evaluation)>, errors: usize) {
    let mut latest = BTreeMap::new();
    for (record, body) in all {
        let key = (algo(body), &body.env_id, run(body), &record.device, given(record));
        let kept = latest.entry(key).or_insert((record, body));
        // RFC 3339 in UTC sorts as text. Of two in the same second, the later in the input wins.
        if record.time >= kept.0.time {
            *kept = (record, body);
        }
    }
    let mut rows = label(latest.into_values().collect());
    if rows.is_empty() {
        return;
    }
    rows.iter_mut().for_each(|row| row.name = run(row.body).to_owned());
    let mut runs = BTreeMap::<_, usize>::new();
    rows.iter().for_each(|row| *runs.entry((algo(row.body), &row.body.env_id)).or_default() += 1);
    let has_rivals = |own: &Evaluation| runs[&(algo(own), &own.env_id)] > 1;
    let environments = ranked(&rows);
    document.blocks.push(Block::Answer(Answer {
        headline: "Performance of trained agents".to_owned(),
        reason: format!("Agents: {}. Environments: {}.", rows.len(), environments.len()),
        facts: environments.iter().filter_map(|rows| leader(rows)).collect(),
        warnings: Vec::from_iter((errors > 0).then(|| without_result(errors))),
        ..Answer::default()
    }));
    document.table(
        TableOf::new(&rows)
            .text("algo", |row| algo(row.body).to_owned())
            .text("env_id", |row| row.body.env_id.clone())
            .number("mean_reward", |row| format!("{:.3}", row.body.mean_reward))
            .number("std_reward", |row| format!("{:.3}", row.body.std_reward))
            .text("n_timesteps", |row| row.body.n_timesteps.map_or(MISSING.to_owned(), timesteps))
            .number("eval_timesteps", |row| row.body.eval_timesteps.to_string())
            .number("eval_episodes", |row| row.body.eval_episodes.to_string())
            .number("latency_p50", |row| Some(time(row.body.latency.as_ref()?.p50_ms)))
            .number("latency_p99", |row| Some(time(row.body.latency.as_ref()?.p99_ms)))
            .text("run", |row| has_rivals(row.body).then(|| row.name.clone()))
            .text("host", |row| row.host.clone())
            .text("label", |row| row.label.clone()),
    );
    warnings::add(document, &rows);
    let origins = rows.iter().filter(|row| row.body.latency.is_some()).filter_map(|row| {
        Some(format!("{} on {}", row.record.backend.as_ref()?.name, platform::origin(row.record)?))
    });
    for origin in distinct(origins) {
        document.paragraph(format!("Latency is for one action, back to back, with {origin}."));
    }
    document.charts(environments.iter().filter(|rows| rows.len() > 1).map(|rows| chart(rows)));
}

/// The agents of each environment, the highest mean first.
fn ranked<'a, 'b>(rows: &'a [Row<'b, Evaluation>]) -> Vec<Vec<&'a Row<'b, Evaluation>>> {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by(|a, b| {
        a.body.env_id.cmp(&b.body.env_id).then(b.body.mean_reward.total_cmp(&a.body.mean_reward))
    });
    grouped(rows, |row| &row.body.env_id)
}

fn agent(row: &Row<'_, Evaluation>) -> String {
    let host = row.host.as_ref().map_or(String::new(), |host| format!(" on {host}"));
    let is_first_run = row.name.ends_with("_1");
    labelled(row.record, if is_first_run { algo(row.body) } else { &row.name }.to_owned() + &host)
}

fn leader(rows: &[&Row<'_, Evaluation>]) -> Option<String> {
    let (best, others) = rows.split_first().filter(|(_, others)| !others.is_empty())?;
    let is_behind = |row: &Row<'_, Evaluation>| {
        best.body
            .mean_interval
            .zip(row.body.mean_interval)
            .is_some_and(|(best, own)| own[1] < best[0])
    };
    let close = listed(others.iter().filter(|row| !is_behind(row)).map(|row| agent(row)));
    Some(format!(
        "{}: {} has the highest mean, {}{}.",
        best.body.env_id,
        agent(best),
        reward(best.body.mean_reward),
        close.map_or(String::new(), |names| format!(", but is not clearly ahead of {names}"))
    ))
}

fn chart(all: &[&Row<'_, Evaluation>]) -> Chart {
    let rows = &all[..all.len().min(DRAWN_AGENTS)];
    let x = Axis::new("mean return ± standard deviation", Unit::Plain, Scale::Linear);
    let mut chart =
        Chart::new(&rows[0].body.env_id, x, Axis::rows(rows.iter().map(|row| agent(row))));
    let spreads = || rows.iter().map(|row| (row.body.mean_reward, row.body.std_reward));
    let points = spreads().zip(0..).map(|((mean, _), at)| (mean, f64::from(at)));
    chart.series.push(Series {
        intervals: spreads().map(|(mean, std)| [mean - std, mean + std]).collect(),
        details: spreads()
            .map(|(mean, std)| format!("{} ± {}", reward(mean), reward(std)))
            .collect(),
        ..Series::new("", Style::Dots, points)
    });
    if all.len() > rows.len() {
        chart.note(format!("This shows the best {DRAWN_AGENTS} of {} agents.", all.len()));
    }
    chart
}

fn run(evaluation: &Evaluation) -> &str {
    evaluation.zoo_run.as_deref().unwrap_or_default()
}

fn algo(evaluation: &Evaluation) -> &str {
    evaluation.algo.as_deref().or(run(evaluation).split('/').next()).unwrap_or_default()
}

/// The zoo rounds down: 1,500,000 is `1M`.
fn timesteps(count: u64) -> String {
    match count {
        ..1_000_000 => format!("{}k", count / 1000),
        _ => format!("{}M", count / 1_000_000),
    }
}
