//! What `tune` tried: the form that it chose, then every other and why it lost.

use rldb_record::{Candidate, Record};

use super::comparison::{reward_finding, verdict};
use super::labels::{Row, host, label};
use super::{add_warnings, grouped};
use crate::document::{Document, TableOf};
use crate::units::{bytes, count, energy, figure, interval, share, time};

pub fn add(document: &mut Document, all: Vec<(&Record, &Candidate)>) {
    let runs = grouped(all, |&(record, _)| {
        (&record.command, host(record), record.model.as_ref().map(|model| &model.path))
    });
    for mut run in runs {
        run.sort_by_key(|(_, candidate)| !candidate.chosen);
        let mut rows = label(run);
        for row in &mut rows {
            let backend = row.record.backend.as_ref().map(|own| format!(" on {}", own.name));
            row.name = form(row.body) + &backend.unwrap_or_default();
        }
        add_choice(document, &rows[0]);
        add_warnings(document, &rows);
        add_table(document, &rows);
        let others = grouped(&rows[usize::from(rows[0].body.chosen)..], |row| &row.body.reason);
        document.list(others.iter().map(|same| {
            let names: Vec<&str> = same.iter().map(|row| row.name.as_str()).collect();
            format!("{}: {}", names.join(", "), same[0].body.reason)
        }));
    }
}

fn form(candidate: &Candidate) -> String {
    match candidate.kept_layers.len() {
        0 => candidate.mode.clone(),
        kept => format!("{} ({kept} kept)", candidate.mode),
    }
}

fn add_choice(document: &mut Document, first: &Row<'_, Candidate>) {
    let model = first.record.model.as_ref().map(|model| format!(" for {}", model.path));
    let device = first.record.device.as_ref().map(|device| format!(" on {device}"));
    let (model, chosen) = (model.unwrap_or_default() + &device.unwrap_or_default(), first.body);
    if !chosen.chosen {
        return document.heading(format!("No candidate was chosen{model}"));
    }
    document.heading(format!("Chosen{model}: {}", first.name));
    let is_unchecked = chosen.basis.as_deref() == Some("actions");
    let facts = [
        Some(format!("Why: {}", chosen.reason)),
        chosen.output_model.as_ref().map(|path| format!("Written to {path}")),
        (!chosen.kept_layers.is_empty())
            .then(|| format!("Kept in FP32: {}", chosen.kept_layers.join(", "))),
        chosen.reward.as_ref().map(reward_finding),
        is_unchecked.then(|| "It was judged by its actions; reward was not checked.".to_owned()),
    ];
    document.list(facts.into_iter().flatten());
}

fn add_table(document: &mut Document, rows: &[Row<'_, Candidate>]) {
    let missed = |row: &Row<'_, Candidate>| {
        let deadline = row.body.deadline.as_ref()?;
        Some(format!("{}/{}", count(deadline.misses), count(deadline.ticks)))
    };
    // Where reward decides, action errors would only crowd the table.
    let by_actions = rows.iter().all(|row| row.body.reward.is_none());
    document.table(
        TableOf::new(rows)
            .text("candidate", |row| row.name.clone())
            .text("stage", |row| {
                if row.body.chosen { "chosen" } else { &row.body.stage }.to_owned()
            })
            .text("verdict", |row| row.body.verdict.map(|given| verdict(given).to_owned()))
            .number("return change", |row| Some(interval(row.body.reward.as_ref()?.interval)))
            .number("same action", |row| {
                row.body.action_agreement.filter(|_| by_actions).map(share)
            })
            .number("MSE", |row| row.body.action_mse.filter(|_| by_actions).map(figure))
            .number("size", |row| row.body.size_bytes.map(bytes))
            .number("p50", |row| Some(time(row.body.latency.as_ref()?.p50_ms)))
            .number("p99", |row| Some(time(row.body.latency.as_ref()?.p99_ms)))
            .number("energy", |row| row.body.energy_per_action_mj.map(energy))
            .number("missed", missed),
    );
}
