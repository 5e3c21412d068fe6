//! The RL Zoo's `benchmark.md`. Scripts parse this table, so its first seven columns are fixed.

use std::collections::BTreeMap;

use rldb_record::{Evaluation, Record};

use super::labels::label;
use super::{add_warnings, grouped, platform};
use crate::document::{Document, MISSING, TableOf};
use crate::units::time;

pub fn add(document: &mut Document, all: Vec<(&Record, &Evaluation)>) {
    let mut latest = BTreeMap::new();
    for (record, body) in all {
        let kept = latest.entry((algo(body), &body.env_id, run(body))).or_insert((record, body));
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
    let has_rivals = |own: &Evaluation| {
        let is_alike =
            |other: &Evaluation| (algo(other), &other.env_id) == (algo(own), &own.env_id);
        rows.iter().filter(|row| is_alike(row.body)).count() > 1
    };
    document.heading("Performance of trained agents");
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
            .text("run", |row| has_rivals(row.body).then(|| row.name.clone())),
    );
    add_warnings(document, &rows);
    let origins = rows.iter().filter(|row| row.body.latency.is_some()).filter_map(|row| {
        Some(format!("{} on {}", row.record.backend.as_ref()?.name, platform::origin(row.record)?))
    });
    for same in grouped(origins, String::clone) {
        document.paragraph(format!("Latency is for one action, back to back, with {}.", same[0]));
    }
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
