//! What the new records say of themselves. It needs no baseline, and no baseline excuses it.

use std::collections::{BTreeMap, BTreeSet};

use rldb_record::{Body, Candidate, Record, Verdict};

use super::subject::{identity, name_of};

/// The verdict of one run.
#[derive(Debug)]
pub struct StatedVerdict {
    pub name: String,
    pub verdict: Verdict,
    /// In the record's own words, where it has any.
    pub reason: String,
}

pub fn of(records: &[Record]) -> Vec<StatedVerdict> {
    records.iter().filter_map(stated).chain(tunings_without_a_choice(records)).collect()
}

/// The verdict of a record that can only pass or fail.
pub fn of_check(passed: bool) -> Verdict {
    if passed { Verdict::Pass } else { Verdict::Fail }
}

fn stated(record: &Record) -> Option<StatedVerdict> {
    let (verdict, reason) = match &record.body {
        Body::Comparison(comparison) => (comparison.verdict, comparison.recommendation.clone()),
        Body::Candidate(candidate) if candidate.chosen => {
            (candidate.verdict?, candidate.reason.clone())
        }
        Body::Verification(verification) => {
            let mut failed = verification.checks.iter().filter(|check| !check.passed);
            let detail = failed.find_map(|check| check.detail.clone());
            (of_check(verification.passed), detail.unwrap_or_default())
        }
        Body::Margin(margin) => (of_check(margin.passed), margin.summary.clone()),
        Body::Replay(replay) => (of_check(replay.passed), replay.summary.clone()),
        Body::Doctor(doctor) => (of_check(doctor.is_sound()), doctor.summary.clone()),
        Body::Model(model) => {
            return Some(StatedVerdict {
                name: name_of(record, "export"),
                verdict: of_check(model.passed?),
                reason: "it was held to PyTorch's actions".into(),
            });
        }
        _ => return None,
    };
    Some(StatedVerdict { name: identity(record)?.name(), verdict, reason })
}

/// A tuning writes no record of its own, so it is known by its command, its device and its model.
fn tunings_without_a_choice(records: &[Record]) -> Vec<StatedVerdict> {
    let mut tunings = BTreeMap::<_, Vec<(&Record, &Candidate)>>::new();
    for record in records {
        if let Body::Candidate(candidate) = &record.body {
            let model = record.model.as_ref().map(|model| &model.path);
            let key = (&record.command, &record.device, model);
            tunings.entry(key).or_default().push((record, candidate));
        }
    }
    let undecided = tunings.values().filter(|candidates| {
        let winners = candidates.iter().filter(|(_, candidate)| candidate.chosen).count();
        winners < repeats(candidates)
    });
    let stated = |candidates: &Vec<(&Record, _)>| StatedVerdict {
        name: name_of(candidates[0].0, "tune"),
        verdict: Verdict::Fail,
        reason: "it chose no form of the model to deploy".to_owned(),
    };
    undecided.map(stated).collect()
}

/// How often one command was run. Each run tries FP32 once on each backend.
fn repeats(candidates: &[(&Record, &Candidate)]) -> usize {
    let mut counts = BTreeMap::<_, usize>::new();
    for (record, _) in candidates.iter().filter(|(_, candidate)| candidate.mode == "fp32") {
        let backend = record.backend.as_ref().map(|backend| (&backend.name, &backend.path));
        *counts.entry(backend).or_default() += 1;
    }
    counts.into_values().max().unwrap_or(1)
}

/// A warning for each quantized model that got no verdict, from `quantize` or afterwards.
pub fn unjudged_models(records: &[Record]) -> Vec<String> {
    let is_comparison = |record: &&Record| matches!(record.body, Body::Comparison(_));
    let compared = records.iter().filter(is_comparison).filter_map(|it| it.model.as_ref());
    let compared: BTreeSet<_> = compared.map(|model| &model.sha256).collect();
    let warning = |record: &Record| {
        let Body::Model(described) = &record.body else { return None };
        let reason = described.quantization.as_ref()?.not_judged.as_ref()?;
        let model = record.model.as_ref().filter(|model| !compared.contains(&model.sha256))?;
        Some(format!("{} is not judged: {reason}", model.path))
    };
    records.iter().filter_map(warning).collect()
}

/// Fails a benchmark that gave NaN or infinite actions. It is for one that has no baseline to say
/// how many such runs are usual.
pub fn of_non_finite_runs(record: &Record) -> Option<StatedVerdict> {
    let Body::Benchmark(benchmark) = &record.body else { return None };
    let runs = benchmark.non_finite_runs.filter(|&runs| runs > 0)?;
    let reason = format!("{runs} of its runs gave NaN or infinite actions");
    Some(StatedVerdict { name: identity(record)?.name(), verdict: Verdict::Fail, reason })
}
