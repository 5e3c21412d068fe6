//! Whether a candidate can stand in for its reference: the verdict, then the evidence.

use rldb_record::{ActionError, Comparison, RewardComparison, Side, Verdict};

use super::model::add_warnings;
use crate::document::{Document, TableOf};
use crate::units::{bytes, count, figure, interval, reward, share, significant, time};

const DIMENSION_ROWS: usize = 32;

pub fn add(document: &mut Document, comparison: &Comparison, warnings: &[String]) {
    let Comparison { reference, candidate, actions, .. } = comparison;
    let basis = &comparison.basis;
    document.heading(format!("Verdict: {}, judged by {basis}", verdict(comparison.verdict)));
    document.paragraph(&comparison.recommendation);
    let diagnosis = actions.diagnosis.iter();
    let diagnosis = diagnosis.filter(|text| !comparison.recommendation.contains(text.as_str()));
    document.list(diagnosis.map(|text| format!("Diagnosis: {text}")));
    add_warnings(document, warnings);

    let earned = comparison.reward.as_ref();
    let sides: [(&str, &Side, Option<f64>); 2] = [
        ("reference", reference, earned.map(|earned| earned.reference_mean)),
        ("candidate", candidate, earned.map(|earned| earned.candidate_mean)),
    ];
    let file_name = |side: &Side| side.model.path.rsplit('/').next().unwrap_or("").to_owned();
    let has_clash = file_name(reference) == file_name(candidate);
    document.table(
        TableOf::new(&sides)
            .text("side", |(name, ..)| (*name).to_owned())
            .text(
                "model",
                |(_, side, _)| {
                    if has_clash { side.model.path.clone() } else { file_name(side) }
                },
            )
            .text("backend", |(_, side, _)| side.backend.name.clone())
            .number("return", |(.., mean)| mean.map(reward))
            .number("size", |(_, side, _)| side.size_bytes.map(bytes))
            .number("p50", |(_, side, _)| Some(time(side.latency.as_ref()?.p50_ms)))
            .number("p99", |(_, side, _)| Some(time(side.latency.as_ref()?.p99_ms)))
            .number("saturated", |(_, side, _)| side.saturation.map(share)),
    );
    let findings = [earned.map(reward_finding), speed(comparison), comparison.size_ratio.map(size)];
    document.list(findings.into_iter().flatten());
    add_action_errors(document, actions);
}

/// A failure stands out in a column of verdicts.
pub fn verdict(verdict: Verdict) -> &'static str {
    if verdict == Verdict::Fail { "FAIL" } else { verdict.name() }
}

pub fn reward_finding(earned: &RewardComparison) -> String {
    let mut text = format!(
        "Reward: the return changes by {} (95% interval {}) over {} paired episodes of {} from \
         seed {}; a loss of {} is accepted.",
        reward(earned.mean_difference),
        interval(earned.interval),
        count(earned.episodes),
        earned.env_id,
        earned.first_seed,
        reward(earned.tolerance)
    );
    if earned.candidate_collapses > 0 || earned.reference_collapses > 0 {
        text += &format!(
            " The candidate collapses in {} of them and the reference in {} (p = {}).",
            earned.candidate_collapses,
            earned.reference_collapses,
            figure(earned.collapse_p_value)
        );
    }
    text
}

fn speed(comparison: &Comparison) -> Option<String> {
    let speedup = comparison.speedup?;
    let is_slower = speedup < 1.0;
    let times = |ratio: f64| significant(if is_slower { ratio.recip() } else { ratio });
    let finding = format!("{}× {}", times(speedup), if is_slower { "slower" } else { "faster" });
    Some(match comparison.speedup_interval {
        Some([low, high]) if low <= 1.0 && 1.0 <= high => format!(
            "Speed: a tie; the candidate runs at {}–{} times the reference's speed (95% interval).",
            significant(low),
            significant(high)
        ),
        Some([low, high]) => {
            let (least, most) = if is_slower { (high, low) } else { (low, high) };
            let (least, most) = (times(least), times(most));
            format!("Speed: the candidate is {finding} (95% interval {least}–{most}).")
        }
        None => format!("Speed: the candidate is {finding} (no interval)."),
    })
}

fn size(ratio: f64) -> String {
    match ratio {
        ..0.995 => format!("Size: the candidate is {}× larger.", significant(ratio.recip())),
        1.005.. => format!("Size: the candidate is {}× smaller.", significant(ratio)),
        _ => "Size: the same.".to_owned(),
    }
}

fn add_action_errors(document: &mut Document, errors: &ActionError) {
    let Some(samples) = errors.num_samples else { return };
    document.paragraph(format!(
        "How the {} differ on {} observations{}:",
        errors.errors_of.as_deref().unwrap_or("actions"),
        count(samples),
        errors.observations.as_ref().map_or(String::new(), |source| format!(" ({source})"))
    ));
    document.table(
        TableOf::new(std::slice::from_ref(errors))
            .number("same action", |all| all.action_agreement.map(share))
            .number("MSE", |all| all.action_mse.map(figure))
            .number("MAE", |all| all.action_mae.map(figure))
            .number("largest", |all| all.action_max_error.map(figure))
            .number("cosine", |all| {
                all.action_cosine_similarity.map(|cosine| format!("{cosine:.6}"))
            })
            .number("MSE / variance", |all| all.action_relative_error.map(figure))
            .number("not finite", |all| all.non_finite_samples.filter(|&n| n > 0).map(count)),
    );
    let Some(shares) = &errors.per_dimension_range_error else { return };
    let mut worst: Vec<(usize, f64)> = shares.iter().copied().enumerate().collect();
    if worst.len() > DIMENSION_ROWS {
        document.paragraph(format!("The worst {DIMENSION_ROWS} of {} actions:", worst.len()));
        worst.sort_by(|a, b| b.1.total_cmp(&a.1));
        worst.truncate(DIMENSION_ROWS);
    }
    let range = match errors.range_basis.as_deref() {
        Some("observed") => "RMS error / observed range",
        _ => "RMS error / range",
    };
    document.table(
        TableOf::new(&worst)
            .number("action", |(at, _)| at.to_string())
            .number("MSE", |(at, _)| {
                errors.per_dimension_mse.as_ref()?.get(*at).copied().map(figure)
            })
            .number(range, |(_, error)| share(*error)),
    );
}
