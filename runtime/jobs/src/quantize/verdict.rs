//! The verdict that `quantize` ends with: by reward, or else on its calibration file.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use rldb_onnx::signature::OutputRole;

use super::{Quantizer, Settings};
use crate::Job;
use crate::compare::{Contender, Criteria, Difference, compare};
use crate::held_out::quarters;
use crate::model_file::ModelFile;
use crate::observations::ObservationFile;

/// A quarter of fewer samples is too little to judge on.
const MIN_SAMPLES: usize = 100;

/// Why there can be no verdict without an environment, and what to add.
pub fn obstacle(
    source: &ModelFile,
    file: Option<&ObservationFile>,
    samples: usize,
) -> Option<String> {
    let mut actions =
        source.graph().into_iter().flat_map(|it| it.signature.outputs_with(OutputRole::Action));
    match file {
        _ if actions.any(|action| action.is_sampled) => {
            Some("it samples its action, so only reward can judge it; add --env".to_owned())
        }
        None => Some("there is nothing to judge it by; add --env or --observations".to_owned()),
        Some(_) if samples < MIN_SAMPLES => Some(format!(
            "{samples} observations are too few; give {MIN_SAMPLES} or more, or --env"
        )),
        Some(_) => None,
    }
}

pub fn by_reward(
    job: &mut Job,
    reference: Contender,
    result: ModelFile,
    criteria: &Criteria,
) -> Result<()> {
    let candidate = reference.alongside(job, &result.into())?;
    compare(job, [reference, candidate], None, criteria, None)
}

/// The result was fitted to the whole file, and can match its source there while it clips or strays
/// on any other row. So the same recipe is also fitted to three quarters, and tried on the last.
pub fn by_actions(
    job: &mut Job,
    settings: &Settings,
    source: &Rc<ModelFile>,
    result: ModelFile,
    file: &ObservationFile,
) -> Result<()> {
    let Settings { backends, calibration_samples, criteria, recipe, .. } = settings;
    let Some(mut reference) = Contender::start(job, source, backends, None, Some(file))? else {
        return Ok(());
    };
    let (fitted, unseen) = (quarters(file, 0..3)?, quarters(file, 3..4)?);
    let mut quantizer =
        Quantizer::new(job, source, backends, Some(&fitted), *calibration_samples, criteria.seed)?;
    let twin = source.rewritten(Path::new(&result.id.path), quantizer.make(recipe)?.bytes)?;
    let mut twin = reference.alongside(job, &twin.into())?;
    let mut difference =
        Difference::of((&mut reference, &unseen), (&mut twin, &unseen), None, usize::MAX)?;
    difference.error.observations = Some(format!(
        "the last quarter of {}, for a copy that was calibrated on the rest",
        file.path.display()
    ));
    drop((quantizer, twin));

    let candidate = reference.alongside(job, &result.into())?;
    let held_out = difference.into_evidence(None, false);
    compare(job, [reference, candidate], Some(file), criteria, Some(held_out))
}
