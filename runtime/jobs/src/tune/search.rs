//! Finds, for each mode, the narrowest form that keeps the reward, and loads it on each backend.

use std::rc::Rc;

use anyhow::Result;
use rldb_record::{Backend, QuantizedLayer, Verdict};

use super::account::Account;
use super::entry::{Entry, Form};
use super::referee::{Judgement, Referee, Round};
use crate::compare::Contender;
use crate::model_file::ModelFile;
use crate::quantize::{Mode, Quantizer, Recipe};
use crate::selection::Attempt;
use crate::{Backends, Job};

const MODES: [Mode; 4] = [Mode::Fp16, Mode::Weights, Mode::Dynamic, Mode::Static];

/// A DQN whose INT8 form passed on noise has fallen from a return of 500 to 123.
const NOT_ON_NOISE: &str = "noise cannot show that INT8 is safe; add --env or --observations";

pub fn entries(
    job: &mut Job,
    source: &Rc<ModelFile>,
    whole: Form,
    backends: &Backends,
    referee: &mut Referee,
    account: &Account<'_>,
) -> Result<Vec<Entry>> {
    referee.prepare(job, Round::Search)?;
    let mut entries = on_each_backend(job, &whole.into(), backends, referee)?;
    let itself = referee.judge_itself(Round::Search);
    if !itself.is_safe {
        for entry in entries.iter_mut().filter(|entry| entry.is_standing()) {
            entry.result.stage = "search".to_owned();
            entry.note(&itself, false);
            entry.contender = None;
        }
        return Ok(entries);
    }
    note_search(&mut entries, &itself, referee);
    account.update(job, referee, &entries);
    let own = backends.same_as(&referee.reference().runner);
    let mut quantizer =
        Quantizer::new(job, source, &own, referee.calibration.as_ref(), None, referee.seed());
    for mode in MODES {
        let found = match &mut quantizer {
            _ if mode != Mode::Fp16 && referee.is_on_noise() => Err(anyhow::anyhow!(NOT_ON_NOISE)),
            Ok(quantizer) => narrowest(job, source, mode, quantizer, referee),
            Err(error) => Err(anyhow::anyhow!("{error:#}")),
        };
        match found {
            Ok((form, _, judgement)) if stays_in(&judgement, referee) => {
                let mut loaded = on_each_backend(job, &form.into(), backends, referee)?;
                note_search(&mut loaded, &judgement, referee);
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
                let mut backend = referee.reference().runner.backend.id.clone();
                backend.options.clear();
                let mut entry = Entry::new(&none.into(), Some(backend), "load");
                entry.lose(format!("{error:#}"));
                entries.push(entry);
            }
        }
        account.update(job, referee, &entries);
    }
    Ok(entries)
}

fn stays_in(judgement: &Judgement, referee: &Referee) -> bool {
    judgement.is_safe || (referee.allows_caution() && judgement.ruling.verdict != Verdict::Fail)
}

/// The other backends get a verdict only if they come to the final.
fn note_search(entries: &mut [Entry], judgement: &Judgement, referee: &Referee) {
    let actions = &judgement.evidence.actions;
    let disagreement = actions.action_agreement.map(|agreement| 1.0 - agreement);
    for entry in entries.iter_mut().filter(|entry| entry.is_standing()) {
        entry.action_error =
            actions.worst_dimension_error.or(disagreement).unwrap_or(f64::INFINITY);
        entry.is_doubtful = !judgement.is_safe;
        if entry.backend.as_ref().is_some_and(|own| own.name == referee.backend_name()) {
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
    referee: &mut Referee,
) -> Result<(Form, Backend, Judgement)> {
    let mut recipe = Recipe { mode, ..Recipe::default() };
    loop {
        job.console.progress(&format!("quantizing: {}", mode.name()));
        let quantized = quantizer.make(&recipe)?;
        let form = Form::new(source, mode.name(), quantized.bytes, recipe.keep.clone())?;
        let mut contender = referee.reference().alongside(job, &form.model)?;
        let judgement = referee.judge(job, &mut contender, Round::Search)?;
        let mut narrow = quantized.report.layers;
        narrow.retain(|layer| layer.precision != "fp32");
        if judgement.is_safe || narrow.len() < 2 {
            return Ok((form, contender.runner.backend.id, judgement));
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
    referee: &Referee,
) -> Result<Vec<Entry>> {
    let prepared = form.model.prepare(&referee.reference().runner.plan)?;
    let enter = |attempt| match attempt {
        Attempt::Running(runner) => {
            let mut entry = Entry::new(form, Some(runner.backend.id.clone()), "timing");
            entry.contender = Some(Contender::new(&form.model, *runner, referee.world().cloned()));
            entry
        }
        Attempt::PassedOver(backend, why) | Attempt::Failed(backend, why) => {
            let mut entry = Entry::new(form, Some(backend), "load");
            entry.lose(format!("{why:#}"));
            entry
        }
    };
    Ok(backends.attempt(job, &form.model, &prepared)?.into_iter().map(enter).collect())
}
