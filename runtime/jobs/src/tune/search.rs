//! Finds, for each mode, the narrowest form that keeps the reward, and loads it on each backend.

use std::rc::Rc;

use anyhow::Result;
use rldb_console::progress;
use rldb_policy::internal::{Attempt, ModelFile, code_of};
use rldb_record::{Backend, ErrorCode, QuantizedLayer, Verdict};

use super::entry::{Entry, Form};
use super::judge::{Judge, Judgement, Round};
use super::records::CandidateRecords;
use crate::compare::PolicyUnderTest;
use crate::quantize::{Mode, Quantizer, Recipe};
use crate::{Backends, Job};

const MODES: [Mode; 4] = [Mode::Fp16, Mode::Weights, Mode::Dynamic, Mode::Static];

/// A DQN whose INT8 form passed on noise has fallen from a return of 500 to 123.
const NOT_ON_NOISE: &str = "noise cannot show that INT8 is safe; add --env or --observations";

pub fn entries(
    job: &mut Job,
    source: &Rc<ModelFile>,
    whole: Form,
    backends: &Backends,
    judge: &mut Judge,
    candidate_records: &CandidateRecords<'_>,
) -> Result<Vec<Entry>> {
    judge.prepare(job, Round::Search)?;
    let mut entries = on_each_backend(job, &whole.into(), backends, judge)?;
    let itself = judge.judge_itself(Round::Search);
    if !itself.is_safe {
        for entry in entries.iter_mut().filter(|entry| entry.is_standing()) {
            entry.result.stage = "search".to_owned();
            entry.note(&itself, false);
            entry.subject = None;
        }
        return Ok(entries);
    }
    note_search(&mut entries, &itself, judge);
    candidate_records.update(job, judge, &entries);
    let own = backends.same_as(&judge.reference().runner);
    let mut quantizer =
        Quantizer::new(source, &own, judge.calibration.as_ref(), None, judge.seed());
    for mode in MODES {
        let found = match &mut quantizer {
            _ if mode != Mode::Fp16 && judge.is_on_noise() => Err(anyhow::anyhow!(NOT_ON_NOISE)),
            Ok(quantizer) => narrowest(job, source, mode, quantizer, judge),
            Err(error) => Err(rldb_worker::coded(error).into()),
        };
        match found {
            Ok((form, _, judgement)) if stays_in(&judgement, judge) => {
                let mut loaded = on_each_backend(job, &form.into(), backends, judge)?;
                note_search(&mut loaded, &judgement, judge);
                entries.extend(loaded);
            }
            Ok((form, backend, judgement)) => {
                let mut entry = Entry::new(&form.into(), Some(backend), "search");
                entry.note(&judgement, false);
                if judgement.ruling.verdict == Verdict::Pass {
                    entry.lose(format!(
                        "too narrow a pass to hold on other seeds: {}",
                        entry.result.reason
                    ));
                }
                entries.push(entry);
            }
            Err(error) => {
                let none = Form {
                    mode: mode.name(),
                    bytes: Vec::new(),
                    model: Rc::clone(source),
                    kept: Vec::new(),
                };
                // The reference's settings, such as its precision, are not this form's.
                let mut backend = judge.reference().runner.backend.id.clone();
                backend.options.clear();
                let mut entry = Entry::new(&none.into(), Some(backend), "load");
                entry.lose(job.explain(&error));
                entries.push(entry);
            }
        }
        candidate_records.update(job, judge, &entries);
    }
    Ok(entries)
}

fn stays_in(judgement: &Judgement, judge: &Judge) -> bool {
    judgement.is_safe || (judge.allows_caution() && judgement.ruling.verdict != Verdict::Fail)
}

/// The other backends get a verdict only if they come to the final.
fn note_search(entries: &mut [Entry], judgement: &Judgement, judge: &Judge) {
    let actions = &judgement.evidence.actions;
    let disagreement = actions.action_agreement.map(|agreement| 1.0 - agreement);
    for entry in entries.iter_mut().filter(|entry| entry.is_standing()) {
        entry.action_error =
            actions.worst_dimension_error.or(disagreement).unwrap_or(f64::INFINITY);
        entry.is_doubtful = !judgement.is_safe;
        if entry.backend.as_ref().is_some_and(|own| own.name == judge.backend_name()) {
            entry.note(judgement, false);
        }
    }
}

/// Keeps ever more layers in FP32, those that do the most harm for their size first, until the
/// form passes or only one layer is narrow.
fn narrowest(
    job: &mut Job,
    source: &ModelFile,
    mode: Mode,
    quantizer: &mut Quantizer,
    judge: &mut Judge,
) -> Result<(Form, Backend, Judgement)> {
    let mut recipe = Recipe { mode, ..Recipe::default() };
    loop {
        progress::step(&format!("quantizing: {}", mode.name()));
        let quantized = quantizer.make(&recipe)?;
        let form = Form::new(source, mode.name(), quantized.bytes, recipe.keep.clone())?;
        let mut subject = judge.reference().alongside(&form.model)?;
        let judgement = judge.judge(job, &mut subject, Round::Search)?;
        let mut narrow = quantized.report.layers;
        narrow.retain(|layer| layer.precision != "fp32");
        if judgement.is_safe || narrow.len() < 2 {
            return Ok((form, subject.runner.backend.id, judgement));
        }
        // Half as many again each time, so that a deep network takes few tries.
        for _ in 0..(recipe.keep.len() / 2).clamp(1, narrow.len() - 1) {
            let worst =
                (0..narrow.len()).max_by(|&a, &b| harm(&narrow[a]).total_cmp(&harm(&narrow[b])));
            recipe.keep.extend(worst.map(|at| narrow.remove(at).name));
        }
    }
}

fn harm(layer: &QuantizedLayer) -> f64 {
    let relative = layer.output_error.or(layer.weight_error).map(|error| error * error);
    layer.action_mse.or(relative).unwrap_or(f64::INFINITY) / layer.bytes_saved.max(1) as f64
}

fn on_each_backend(
    job: &mut Job,
    form: &Rc<Form>,
    backends: &Backends,
    judge: &Judge,
) -> Result<Vec<Entry>> {
    let prepared = form.model.prepare(&judge.reference().runner.plan)?;
    let enter = |attempt| match attempt {
        Attempt::Running(runner) => {
            let mut entry = Entry::new(form, Some(runner.backend.id.clone()), "timing");
            entry.subject =
                Some(PolicyUnderTest::new(&form.model, *runner, judge.environment().cloned()));
            entry
        }
        Attempt::PassedOver(backend, why) | Attempt::Failed(backend, why) => {
            let mut entry = Entry::new(form, Some(backend), "load");
            entry.lose(job.explain(&why));
            entry
        }
    };
    let mut attempts = job.attempt(backends, &form.model, &prepared)?;
    // The reference has one warning for all of these.
    attempts.retain(|attempt| {
        !matches!(attempt, Attempt::PassedOver(_, why) if code_of(why) == ErrorCode::BackendNotBuilt)
    });
    Ok(attempts.into_iter().map(enter).collect())
}
