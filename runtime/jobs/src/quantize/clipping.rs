//! How much of a `static` model's activations is clipped. Ranges cover what they were fitted to, so
//! only other observations can show it.

use anyhow::Result;
use rldb_record::WarningCode;

use super::rollouts::{SEED_BLOCK, met_in, usual_count};
use super::{Quantized, Quantizer, Settings};
use crate::closed_loop::Environment;
use crate::compare::PolicyUnderTest;
use crate::observations::ObservationFile;

/// A quarter of fewer calibration samples is too little to count on.
const MIN_SAMPLES: u64 = 100;

/// A warning is given where more than this share of the samples have a clipped value. One such
/// value is enough to change an action, so their share among all values says little.
const HIGH_SHARE: f64 = 0.02;

/// Counts on new episodes, or else on the file that is `apart` from the calibration, or else on the
/// end of the `calibration` file.
pub fn count(
    settings: &Settings,
    reference: Option<&PolicyUnderTest>,
    [apart, calibration]: [Option<&ObservationFile>; 2],
    quantizer: &mut Quantizer,
    quantized: &mut Quantized,
) -> Result<()> {
    let report = &mut quantized.report;
    let collected;
    let name = |file: &ObservationFile| file.path.display().to_string();
    let playing = reference.and_then(|policy| Some((policy, policy.environment.as_ref()?)));
    let (file, is_fitted, held_out) = match (playing, apart, calibration) {
        (Some((policy, environment)), ..) => {
            let harder = environment.under_harder_pushes();
            let speed = harder.as_ref().and_then(Environment::push_speed);
            let how = speed.map_or(String::new(), |it| format!(" with pushes of up to {it} m/s"));
            // These episodes lie halfway through the calibration's block, far from its own.
            let seed = settings.criteria.seed.wrapping_add(SEED_BLOCK * 3 / 2);
            let usual = usual_count(policy);
            let count = settings.calibration_samples.unwrap_or(usual).min(usual).div_ceil(4);
            collected = met_in(harder.as_ref().unwrap_or(environment), policy, count, seed)?;
            (&collected, false, format!("new episodes of {}{how}", name(&collected)))
        }
        (None, Some(file), _) => (file, false, name(file)),
        (None, None, Some(file)) if report.calibration_samples >= MIN_SAMPLES => {
            let what = format!("the last quarter of {}, with ranges from the rest", name(file));
            (file, true, what)
        }
        _ => return Ok(()),
    };
    let clipping = quantizer.clipping(report, settings.recipe.ranges, file, is_fitted)?;
    // Only recurrent layers were narrowed, which take their inputs as they are.
    let Some(share) = clipping.activations.share() else { return Ok(()) };
    for (layer, tally) in report.layers.iter_mut().zip(&clipping.layers) {
        layer.held_out_clipped_share = tally.share();
    }
    let samples = clipping.samples;
    let worst = report.layers.iter().zip(&clipping.layers).max_by_key(|(_, it)| it.clipped);
    if let Some((worst, _)) = worst.filter(|_| samples.share() > Some(HIGH_SHARE)) {
        quantized.warnings.push(WarningCode::ClippedActivations.with(format!(
            "activations are clipped in {} of {} samples from {held_out}, most of them at layer \
             '{}'; calibrate on more varied states, widen the ranges, or keep that layer in FP32",
            samples.clipped, samples.count, worst.name
        )));
    }
    report.held_out = Some(held_out);
    report.held_out_samples = Some(samples.count);
    report.held_out_clipped_share = Some(share);
    report.held_out_clipped_sample_share = samples.share();
    Ok(())
}
