//! Decides what a report says about each kind of record.

mod benchmark;
mod candidate;
mod comparison;
mod evaluation;
mod fleet;
pub mod labels;
mod model;
mod network;
mod platform;
mod quantization;
mod repeat;
mod sample;
mod sensors;
mod verification;
mod zoo;

use rldb_record::{Body, Record};

use self::labels::{Row, label};
use crate::document::{Block, Document};

const LISTED_NAMES: usize = 8;

/// `unread` says what was wrong with the input, for a reader who did not see it being read.
pub fn document(title: Option<String>, records: &[Record], unread: &[String]) -> Document {
    let mut document = Document { title, blocks: Vec::new() };
    let (mut benchmarks, mut verifications, mut errors, mut unknown) =
        (Vec::new(), Vec::new(), Vec::new(), 0);
    let (mut evaluations, mut agents, mut episodes, mut candidates) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut samples, mut networks, mut answers) = (Vec::new(), Vec::new(), Vec::new());
    fleet::add(&mut document, records);
    for record in records {
        fleet::introduce(&mut document, record);
        match &record.body {
            Body::Benchmark(benchmark) => benchmarks.push((record, &**benchmark)),
            Body::Verification(verification) => verifications.push((record, &**verification)),
            Body::Error(failure) => errors.push(fleet::on_device(record, &failure.message)),
            Body::Sample(sample) => samples.push((record, &**sample)),
            Body::Network(network) => networks.push((record, &**network)),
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
                answers.push(comparison::add(&mut document, record, compared))
            }
            Body::Listening(server) => document
                .paragraph(format!("A server listened on {}.", server.addresses.join(" and "))),
            _ => unknown += 1,
        }
    }
    answers.splice(..0, candidate::add(&mut document, candidates));
    zoo::add(&mut document, agents, errors.len());
    // `play` has given each score already, and its evaluation sums them up.
    episodes.retain(|(record, episode)| {
        let is_its = |own: &Record| !own.command.is_empty() && own.command == record.command;
        episode.video.is_some() || !evaluations.iter().any(|(own, _)| is_its(own))
    });
    evaluation::add(&mut document, label(evaluations));
    evaluation::add_episodes(&mut document, label(episodes));
    answers.extend(verification::add(&mut document, &label(verifications)));
    answers.extend(benchmark::add(&mut document, label(benchmarks), records));
    network::add(&mut document, label(networks));
    sample::add(&mut document, samples);
    let mut gaps = Vec::from_iter(unread.iter().map(|text| format!("Left out: {text}")));
    if !errors.is_empty() && !answers.is_empty() {
        gaps.push(without_result(errors.len()));
    }
    if !errors.is_empty() {
        document.heading("Errors");
        document.list(errors);
    }
    if unknown > 0 {
        document.paragraph(format!("Records of kinds that this version does not know: {unknown}."));
    }
    repeat::add(&mut document, records);
    // Bad news comes first.
    answers.sort_by_key(|answer| answer.tone);
    let gaps = (!gaps.is_empty()).then_some(Block::Warnings(gaps));
    document.blocks.splice(..0, answers.into_iter().map(Block::Answer).chain(gaps));
    document
}

fn without_result(errors: usize) -> String {
    format!("Runs that gave no result: {errors}. Their errors are listed below.")
}

fn add_warnings<T>(document: &mut Document, rows: &[Row<'_, T>]) {
    add_warnings_if(document, rows, &|_| true);
}

/// Each warning once, with the rows that it concerns unless that is all of them.
fn add_warnings_if<T>(document: &mut Document, rows: &[Row<'_, T>], wanted: &dyn Fn(&str) -> bool) {
    let warnings =
        rows.iter().flat_map(|row| row.record.warnings.iter().map(move |text| (text, row)));
    let groups = grouped(warnings.filter(|(text, _)| wanted(text)), |(text, _)| *text);
    document.warnings(groups.into_iter().map(|group| {
        let names = listed(group.iter().map(|(_, row)| row.name.clone()));
        let subject = names.filter(|_| group.len() != rows.len()).map(|it| format!(" ({it})"));
        format!("Warning{}: {}", subject.unwrap_or_default(), group[0].0)
    }));
}

/// For an answer: each warning's symptom. Its cause and its remedy are under the table.
fn brief_warnings<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<String> {
    let symptom = |text: &'a String| text.split("; ").flat_map(|part| part.split(". ")).next();
    let symptoms = records.flat_map(|record| &record.warnings).filter_map(symptom);
    grouped(symptoms, |text| *text).iter().map(|same| format!("Warning: {}.", same[0])).collect()
}

/// The first few names, each once, and how many follow.
fn listed(names: impl Iterator<Item = String>) -> Option<String> {
    let all = grouped(names, String::clone);
    let first: Vec<&str> = all.iter().take(LISTED_NAMES).map(|same| same[0].as_str()).collect();
    let joint = if first.iter().any(|name| name.contains(", ")) { "; " } else { ", " };
    match all.len() - first.len() {
        0 => (!first.is_empty()).then(|| first.join(joint)),
        more => Some(format!("{}{joint}and {more} more", first.join(joint))),
    }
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
