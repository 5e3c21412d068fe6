//! Verification against stored reference outputs.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_measure::{Tolerance, argmax_rows, compare};
use rldb_onnx::signature::same_but_for_ones;
use rldb_record::Check;
use rldb_tensor::Tensor;

use super::{Settings, emit, failed, labelled};
use crate::Job;
use crate::model_file::ModelFile;
use crate::observations::{ObservationFile, Results};
use crate::runner::Runner;

pub fn run(
    job: &mut Job,
    settings: &Settings,
    model: &ModelFile,
    path: &Path,
    actions_key: Option<&str>,
) -> Result<()> {
    let file = ObservationFile::read(job, path)?;
    let golden =
        Golden { expected: expected(&file, actions_key)?, file, tolerance: settings.tolerance };
    let plan = golden.file.plan(model, settings.batch_size)?;
    for mut runner in settings.backends.start(job, model, &plan)? {
        let results = golden.file.run(&mut runner, model);
        match results.and_then(|results| golden.check(&results, &mut runner)) {
            Ok(checks) => emit(job, settings, &runner, checks, None)?,
            Err(error) => job.fail(&error, Some(&runner.backend.id), None)?,
        }
    }
    Ok(())
}

/// Pairs of a result's key and the key of its reference. Every reference in the file is among them.
fn expected(file: &ObservationFile, actions_key: Option<&str>) -> Result<Vec<(String, String)>> {
    let is_reference = |key: &&str| {
        let stem = key.split('.').next().unwrap_or_default();
        matches!(stem, "out" | "actions" | "masked_actions" | "stress_actions")
    };
    let pairs: Vec<_> = match actions_key {
        Some(key) => {
            file.arrays.keys().filter(|stored| *stored == key).map(|key| ("actions", key)).collect()
        }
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

struct Golden {
    file: ObservationFile,
    expected: Vec<(String, String)>,
    tolerance: Tolerance,
}

impl Golden {
    fn check(&self, results: &Results, runner: &mut Runner) -> Result<Vec<Check>> {
        let path = self.file.path.display().to_string();
        let stored = |key| self.file.arrays.get(key).with_context(|| path.clone());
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
                runner.warnings.push(format!("'{ours}' is sampled at random, and was not checked"));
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
        warnings: &mut Vec<String>,
    ) -> Result<Check> {
        let rows = actual.shape()[0];
        // A CSV file's values are all floats.
        let gives_scores =
            actual.data_type().is_float() && expected.iter_f64().all(|value| value.fract() == 0.0);
        if same_but_for_ones(actual.shape(), expected.shape()) {
            let expected = expected.clone().reshaped(actual.shape())?;
            Ok(compare(actual, &expected, scores, self.tolerance))
        } else if gives_scores && expected.len() == rows {
            warnings.push("the model ends at its scores, so their argmax was compared".to_owned());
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
