//! Whether a candidate can stand in for its reference: the verdict, then the evidence.

pub mod charts;

use rldb_record::{ActionError, Comparison, Record, RewardComparison, Side, Verdict};

use super::labels::{self, labelled};
use super::warnings;
use crate::document::{Answer, Document, TableOf, Tone};
use crate::units::{bytes, count, figure, interval, reward, share, significant, time};

const DIMENSION_ROWS: usize = 64;

pub fn add(document: &mut Document, record: &Record, comparison: &Comparison) -> Answer {
    let Comparison { reference, candidate, actions, .. } = comparison;
    let earned = comparison.reward.as_ref();
    let sides = [
        ("reference", reference, earned.map(|it| (it.reference_mean, it.reference_failures))),
        ("candidate", candidate, earned.map(|it| (it.candidate_mean, it.candidate_failures))),
    ];
    let file_name = |side: &Side| labels::file_name(&side.model.path).to_owned();
    let has_clash = file_name(reference) == file_name(candidate);
    let model = |side: &Side| if has_clash { side.model.path.clone() } else { file_name(side) };
    let [ours, theirs] =
        [("the candidate", candidate), ("the reference", reference)].map(|(role, side)| {
            let model = if side.model.path.is_empty() { role.to_owned() } else { model(side) };
            if side.backend.name.is_empty() {
                model
            } else {
                format!("{model} on {}", side.backend.name)
            }
        });
    let subject = labelled(record, format!("{ours} against {theirs}"));
    document.heading(&subject);
    document.table(
        TableOf::new(&sides)
            .text("side", |(name, ..)| (*name).to_owned())
            .text("model", |(_, side, _)| model(side))
            .text("backend", |(_, side, _)| side.backend.name.clone())
            .number("return", |(.., earned)| earned.map(|(mean, _)| reward(mean)))
            .number("failures", |(.., earned)| earned.and_then(|(_, failures)| failures.map(count)))
            .number("size", |(_, side, _)| side.size_bytes.map(bytes))
            .number("p50", |(_, side, _)| Some(time(side.latency.as_ref()?.p50_ms)))
            .number("p99", |(_, side, _)| Some(time(side.latency.as_ref()?.p99_ms)))
            .number("saturated", |(_, side, _)| side.saturation.map(share)),
    );
    document.charts(earned.into_iter().flat_map(charts::of_reward));
    add_action_errors(document, actions);
    document.charts([charts::by_dimension(actions)]);
    answer(record, comparison, &subject)
}

fn answer(record: &Record, comparison: &Comparison, subject: &str) -> Answer {
    let Comparison { actions, basis, candidate, recommendation, .. } = comparison;
    let earned = comparison.reward.as_ref();
    let device = record.device.as_ref().map_or(String::new(), |device| format!(", on {device}"));
    // A diagnosis that the recommendation quotes is not repeated.
    let diagnosis = actions.diagnosis.as_ref().filter(|text| !recommendation.contains(*text));
    // The recommendation of such a pass says itself that reward was not checked.
    let passed_on_actions = basis == "actions" && comparison.verdict == Verdict::Pass;
    let facts = [
        Some(format!("Compared: {subject}{device}.")),
        diagnosis.map(|text| format!("Diagnosis: {text}")),
        earned
            .map(reward_finding)
            .or_else(|| (!passed_on_actions).then(|| "Reward was not checked.".to_owned())),
        speed(comparison),
        comparison.size_ratio.map(size),
    ];
    let figures = [
        ("return change, 95% interval", earned.map(|earned| interval(earned.interval))),
        ("failures, and the reference's", earned.and_then(failures)),
        ("worst error / deviation", actions.worst_dimension_error.map(figure)),
        ("same action", actions.action_agreement.map(share)),
        ("largest error", actions.action_max_error.map(figure)),
        ("candidate's median", candidate.latency.as_ref().map(|latency| time(latency.p50_ms))),
        ("candidate's size", candidate.size_bytes.map(bytes)),
    ];
    Answer {
        tone: tone(comparison.verdict, earned),
        headline: format!("Verdict: {}, judged by {basis}", verdict(comparison.verdict)),
        reason: recommendation.clone(),
        figures: figures.into_iter().filter_map(|(name, it)| Some((name, it?))).collect(),
        facts: facts.into_iter().flatten().collect(),
        warnings: warnings::messages([record]),
    }
}

/// A pass is shown as good news only if it rests on reward.
pub fn tone(verdict: Verdict, earned: Option<&RewardComparison>) -> Tone {
    match verdict {
        Verdict::Pass if earned.is_some() => Tone::Good,
        Verdict::Pass => Tone::Neutral,
        Verdict::Fail => Tone::Bad,
        _ => Tone::Doubtful,
    }
}

/// A failure stands out in a column of verdicts.
pub fn verdict(verdict: Verdict) -> &'static str {
    if verdict == Verdict::Fail { "FAIL" } else { verdict.name() }
}

/// The candidate's, and then the reference's.
pub fn failures(earned: &RewardComparison) -> Option<String> {
    Some(format!("{} / {}", count(earned.candidate_failures?), count(earned.reference_failures?)))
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
    if let (Some(candidate), Some(reference), Some(p_value)) =
        (earned.candidate_failures, earned.reference_failures, earned.failure_p_value)
        && (candidate > 0 || reference > 0)
    {
        text += &format!(
            " The candidate fails in {candidate} of them and the reference in {reference} (p = {}).",
            figure(p_value)
        );
    }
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
    if errors.num_samples.is_none() && errors.action_mse.or(errors.action_agreement).is_none() {
        return;
    }
    document.paragraph(format!(
        "How the {} differ{}{}:",
        errors.errors_of.as_deref().unwrap_or("actions"),
        errors.num_samples.map_or(String::new(), |n| format!(" on {} observations", count(n))),
        errors.observations.as_ref().map_or(String::new(), |source| format!(" ({source})"))
    ));
    document.table(
        TableOf::new(std::slice::from_ref(errors))
            .number("same action", |all| all.action_agreement.map(share))
            .number("worst / deviation", |all| all.worst_dimension_error.map(figure))
            .number("MSE", |all| all.action_mse.map(figure))
            .number("MAE", |all| all.action_mae.map(figure))
            .number("largest", |all| all.action_max_error.map(figure))
            .number("cosine", |all| {
                all.action_cosine_similarity.map(|cosine| format!("{cosine:.6}"))
            })
            .number("MSE / variance", |all| all.action_relative_error.map(figure))
            .number("not finite", |all| all.non_finite_samples.filter(|&n| n > 0).map(count)),
    );
    add_dimensions(document, errors);
}

fn add_dimensions(document: &mut Document, errors: &ActionError) {
    let ranked_by =
        errors.per_dimension_error.as_ref().or(errors.per_dimension_range_error.as_ref());
    let Some(ranked_by) = ranked_by else { return };
    let kind = charts::dimension_kind(errors);
    let mut shown: Vec<usize> = (0..ranked_by.len()).collect();
    if shown.len() > DIMENSION_ROWS {
        document.paragraph(format!("The worst {DIMENSION_ROWS} of {} {kind}s:", shown.len()));
        shown.sort_by(|&a, &b| ranked_by[b].total_cmp(&ranked_by[a]));
        shown.truncate(DIMENSION_ROWS);
    }
    let nth = |values: &Option<Vec<f64>>, at: &usize| values.as_ref()?.get(*at).copied();
    document.table(
        TableOf::new(&shown)
            .number(kind, |at| at.to_string())
            .text("joint", |at| errors.joint_names.as_ref()?.get(*at).cloned())
            .number(charts::DEVIATION_TITLE, |at| nth(&errors.per_dimension_error, at).map(figure))
            .number("largest", |at| nth(&errors.per_dimension_max_error, at).map(figure))
            .number("MSE", |at| nth(&errors.per_dimension_mse, at).map(figure))
            .number(charts::range_title(errors), |at| {
                nth(&errors.per_dimension_range_error, at).map(share)
            }),
    );
}
