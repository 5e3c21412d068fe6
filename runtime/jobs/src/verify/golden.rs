//! Verification against stored reference outputs.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_arrays::is_observed;
use rldb_measure::{Tolerance, argmax_rows, compare};
use rldb_onnx::signature::{OutputRole, same_but_for_ones};
use rldb_policy::internal::ModelFile;
use rldb_record::{Check, Warning, WarningCode};
use rldb_tensor::Tensor;

use super::{Settings, check_by_itself, emit, failed, labelled};
use crate::observations::{Computed, MASKS, ObservationFile, Results};
use crate::self_check::differs;
use crate::{Job, Runner};

/// A file of fewer whole calls may test any graph, such as one that gives only its input's shape.
const MIN_POLICY_CALLS: usize = 8;

pub fn run(
    job: &mut Job,
    settings: &Settings,
    model: &ModelFile,
    path: &Path,
    actions_key: Option<&str>,
) -> Result<()> {
    let file = ObservationFile::read(job, path, model)?;
    if !file.holds_calls() {
        model.check_roles()?;
    }
    let golden = Golden {
        expected: expected(&file, actions_key)?,
        is_whole: actions_key.is_none(),
        file,
        tolerance: settings.tolerance,
    };
    let plan = golden.file.plan(model, settings.batch_size)?;
    for mut runner in job.start(&settings.backends, model, &plan)? {
        let results = golden.file.run(&mut runner, model);
        let examine = |results: Results| {
            let mut checks = golden.check(&results, &mut runner)?;
            let rows = |result: &Computed| result.values.shape()[0];
            let is_any_graph = golden.file.holds_calls()
                && results.iter().all(|result| rows(result) < MIN_POLICY_CALLS);
            let has_varied = results.iter().any(|result| {
                is_action(&result.key, &runner) && differs(&result.values, rows(result))
            });
            checks.extend(check_by_itself(&mut runner, model, has_varied || is_any_graph)?);
            Ok(checks)
        };
        match results.and_then(examine) {
            Ok(checks) => emit(job, settings, &runner, checks, None)?,
            Err(error) => job.fail(&error, Some(&runner.backend.id), None)?,
        }
    }
    Ok(())
}

fn is_action(key: &str, runner: &Runner) -> bool {
    let mut actions = runner.signature.outputs_with(OutputRole::Action);
    match key.strip_prefix("out.") {
        Some(name) => actions.any(|action| action.port.name == name),
        None => stem(key) == "actions",
    }
}

fn stem(key: &str) -> &str {
    key.split('.').next().unwrap_or_default()
}

/// Pairs of a result's key and the key of its reference. Every reference in the file is among them.
fn expected(file: &ObservationFile, actions_key: Option<&str>) -> Result<Vec<(String, String)>> {
    let is_reference =
        |key: &&str| matches!(stem(key), "out" | "actions" | "masked_actions" | "stress_actions");
    let pairs: Vec<_> = match actions_key {
        Some(key) => Vec::from_iter(file.arrays.key_like(key).map(|key| ("actions", key))),
        None => file.arrays.keys().filter(is_reference).map(|key| (key, key)).collect(),
    };
    ensure!(
        !pairs.is_empty(),
        "{} has no array '{}' to compare with, only [{}]; name one with --actions-key",
        file.path.display(),
        actions_key.unwrap_or("actions' or 'out.<output>"),
        file.arrays.keys().collect::<Vec<_>>().join(", ")
    );
    Ok(pairs.into_iter().map(|(ours, theirs)| (ours.to_owned(), theirs.to_owned())).collect())
}

/// If this is the key of a model's inputs, how the keys of the outputs for them begin.
fn actions_for(key: &str) -> Option<&'static str> {
    match key {
        MASKS => Some("masked_actions"),
        _ if is_observed(key) => Some("actions"),
        _ if key.strip_prefix("stress_").is_some_and(is_observed) => Some("stress_actions"),
        _ => key.starts_with("in.").then_some("out"),
    }
}

/// The user takes a pass to cover the whole file. So it is an error if an array looks like an output
/// and is compared with none, or if observations have nothing to compare their actions with. A
/// simulator's states and other notes are neither.
fn check_none_is_left(file: &ObservationFile, runner: &Runner, compared: &[&str]) -> Result<()> {
    let path = file.path.display();
    let keys: Vec<&str> = file.arrays.keys().collect();
    let looks_like_output = |key: &str| {
        let lower = key.to_lowercase();
        let mut words = lower.split(|c: char| !c.is_alphabetic());
        let mut outputs = runner.signature.outputs.iter();
        actions_for(key).is_none()
            && (words.any(|word| ["action", "actions", "out", "output", "outputs"].contains(&word))
                || outputs.any(|output| output.port.name == key))
    };
    let is_left = |key: &&&str| !compared.contains(key) && **key != "scores";
    if let Some(key) = keys.iter().filter(is_left).find(|key| looks_like_output(key)) {
        bail!(
            "{path} has '{key}', which would go unchecked; name it actions, stress_actions, \
             masked_actions or out.<output>, remove it, or choose one array with --actions-key"
        );
    }
    for key in keys {
        let Some(actions) = actions_for(key) else { continue };
        // The masked actions are for the same observations.
        let serves = |stem| stem == actions || (stem == "masked_actions" && is_observed(key));
        ensure!(
            compared.iter().any(|other| serves(stem(other))),
            "{path} has '{key}' and no '{actions}', so those rows would go unchecked; add the \
             actions, or remove the rows"
        );
    }
    Ok(())
}

struct Golden {
    file: ObservationFile,
    expected: Vec<(String, String)>,
    /// Otherwise the user has chosen one array.
    is_whole: bool,
    tolerance: Tolerance,
}

impl Golden {
    fn check(&self, results: &Results, runner: &mut Runner) -> Result<Vec<Check>> {
        let path = self.file.path.display().to_string();
        let stored = |key| self.file.arrays.get(key).with_context(|| path.clone());
        if self.is_whole {
            let compared: Vec<&str> = self.expected.iter().map(|(_, key)| key.as_str()).collect();
            check_none_is_left(&self.file, runner, &compared)?;
        }
        let mut checks = Vec::new();
        for (ours, theirs) in &self.expected {
            let Some(result) = results.iter().find(|result| result.key == *ours) else {
                let keys: Vec<&str> = results.iter().map(|result| result.key.as_str()).collect();
                bail!(
                    "{path} has '{theirs}', but the model gives only {}; use its own golden file",
                    keys.join(", ")
                );
            };
            if result.is_sampled {
                runner.warnings.push(
                    WarningCode::NotJudged
                        .with(format!("'{ours}' is sampled at random, and was not checked")),
                );
                continue;
            }
            let expected = stored(theirs)?.context("the array has gone")?;
            let scores = if ours == "actions" { stored("scores")? } else { None };
            let check = self.compare(&result.values, expected, scores, &mut runner.warnings)?;
            checks.push(labelled(check, "golden", &path, theirs));
        }
        ensure!(
            !checks.is_empty(),
            "every output to check is sampled at random; export the deterministic policy"
        );
        runner.warnings.extend(self.file.warnings());
        Ok(checks)
    }

    fn compare(
        &self,
        actual: &Tensor,
        expected: &Tensor,
        scores: Option<&Tensor>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Check> {
        let rows = actual.shape()[0];
        // A CSV file's values are all floats.
        let gives_scores =
            actual.data_type().is_float() && expected.iter_f64().all(|value| value.fract() == 0.0);
        if same_but_for_ones(actual.shape(), expected.shape()) {
            let expected = expected.clone().reshaped(actual.shape())?;
            Ok(compare(actual, &expected, scores, self.tolerance))
        } else if gives_scores && expected.len() == rows {
            warnings.push(
                WarningCode::GuessedScores
                    .with("the model ends at its scores, so their argmax was compared"),
            );
            let chosen = Tensor::from_values(&[rows], &argmax_rows(actual, rows))?;
            Ok(compare(&chosen, expected, scores, self.tolerance))
        } else {
            Ok(failed(format!(
                "its shape is {:?}, expected {:?}",
                actual.shape(),
                expected.shape()
            )))
        }
    }
}
