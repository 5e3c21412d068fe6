//! Decides what a report says about each kind of record.

mod benchmark;
mod candidate;
mod comparison;
mod evaluation;
mod fleet;
mod labels;
mod model;
mod platform;
mod quantization;
mod sample;
mod verification;
mod zoo;

use rldb_record::{Body, Record};

use self::labels::{Row, label};
use crate::document::Document;

pub fn document(title: Option<String>, records: &[Record]) -> Document {
    let mut document = Document { title, blocks: Vec::new() };
    let (mut benchmarks, mut verifications, mut errors, mut unknown) =
        (Vec::new(), Vec::new(), Vec::new(), 0);
    let (mut evaluations, mut agents, mut episodes, mut candidates) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut samples = Vec::new();
    fleet::add(&mut document, records);
    for record in records {
        fleet::introduce(&mut document, record);
        match &record.body {
            Body::Benchmark(benchmark) => benchmarks.push((record, &**benchmark)),
            Body::Verification(verification) => verifications.push((record, &**verification)),
            Body::Error(failure) => errors.push(fleet::on_device(record, &failure.message)),
            Body::Sample(sample) => samples.push((record, &**sample)),
            Body::Platform(info) => platform::add(&mut document, info, &record.warnings),
            Body::Installation(installation) => {
                platform::add_installation(&mut document, installation)
            }
            Body::Model(described) => model::add(&mut document, described, &record.warnings),
            Body::Inference(inference) => {
                model::add_inference(&mut document, inference, &record.warnings)
            }
            Body::Evaluation(agent) if agent.zoo_run.is_some() => agents.push((record, &**agent)),
            Body::Evaluation(evaluation) => evaluations.push((record, &**evaluation)),
            Body::Episode(episode) => episodes.push((record, &**episode)),
            Body::Candidate(candidate) => candidates.push((record, &**candidate)),
            Body::Calibration(calibration) => {
                evaluation::add_calibration(&mut document, calibration, &record.warnings)
            }
            Body::Comparison(compared) => {
                comparison::add(&mut document, compared, &record.warnings)
            }
            _ => unknown += 1,
        }
    }
    candidate::add(&mut document, candidates);
    zoo::add(&mut document, agents);
    // `play` has given each score already, and its evaluation sums them up.
    episodes.retain(|(record, episode)| {
        let is_its = |own: &Record| !own.command.is_empty() && own.command == record.command;
        episode.video.is_some() || !evaluations.iter().any(|(own, _)| is_its(own))
    });
    evaluation::add(&mut document, label(evaluations));
    evaluation::add_episodes(&mut document, label(episodes));
    verification::add(&mut document, &label(verifications));
    benchmark::add(&mut document, label(benchmarks));
    sample::add(&mut document, samples);
    if !errors.is_empty() {
        document.heading("Errors");
        document.list(errors);
    }
    if unknown > 0 {
        document.paragraph(format!("Records of kinds that this version does not know: {unknown}."));
    }
    document
}

/// Each warning once, with the rows that it concerns unless that is all of them.
fn add_warnings<T>(document: &mut Document, rows: &[Row<'_, T>]) {
    let warnings =
        rows.iter().flat_map(|row| row.record.warnings.iter().map(move |text| (text, row)));
    document.list(grouped(warnings, |(text, _)| *text).into_iter().map(|group| {
        let mut names: Vec<&str> = group.iter().map(|(_, row)| row.name.as_str()).collect();
        names.dedup();
        let subject = if group.len() == rows.len() {
            String::new()
        } else {
            format!(" ({})", names.join("; "))
        };
        format!("Warning{subject}: {}", group[0].0)
    }));
}

/// Items with equal keys together, in order of first appearance.
fn grouped<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut places) = (Vec::new(), std::collections::HashMap::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(item);
    }
    groups
}
