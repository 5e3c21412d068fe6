//! How two policies' actions differ on the same observations.

use rldb_record::{ActionError, fill};

use super::diagnosis::{diagnose, diagnose_harm};
use super::dimensions::{dimension_errors, largest};
use crate::moments::{deviation, mean};

/// An action within this share of its range from a bound is saturated.
const SATURATED: f64 = 0.005;

/// One policy's answers: a row for each observation, and at least one.
#[derive(Debug, Clone, Default)]
pub struct Acted {
    pub actions: Vec<Vec<f64>>,
    /// For discrete actions, where the model has them.
    pub scores: Option<Vec<Vec<f64>>>,
    pub is_discrete: bool,
}

/// What is known of an action's values. Each list has an item for each value.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout<'a> {
    /// All of them finite.
    pub bounds: Option<&'a [(f64, f64)]>,
    pub joint_names: Option<&'a [String]>,
}

pub(super) fn dimension_name(joint_names: Option<&[String]>, at: usize) -> String {
    joint_names.and_then(|names| names.get(at)).cloned().unwrap_or(format!("action {at}"))
}

pub(super) fn column(rows: &[Vec<f64>], index: usize) -> Vec<f64> {
    rows.iter().map(|row| row[index]).collect()
}

pub(super) fn extent(values: &[f64]) -> (f64, f64) {
    let widest = (f64::INFINITY, f64::NEG_INFINITY);
    values.iter().fold(widest, |(low, high), &value| (low.min(value), high.max(value)))
}

pub(super) fn mean_square_error(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| (a - b).powi(2)).sum::<f64>() / a.len() as f64
}

/// The two have actions of one width.
pub fn action_error(reference: &Acted, candidate: &Acted, layout: Layout<'_>) -> ActionError {
    let scores = reference.scores.as_ref().zip(candidate.scores.as_ref());
    let scores = scores.filter(|(a, b)| a[0].len() == b[0].len());
    let (expected, actual) = scores.unwrap_or((&reference.actions, &candidate.actions));
    let pairs = || reference.actions.iter().zip(&candidate.actions);
    // An argmax hides a NaN among the scores. An infinite score is a masked action.
    let is_sound = |row: usize| {
        reference.actions[row].iter().chain(&candidate.actions[row]).all(|value| value.is_finite())
            && !expected[row].iter().chain(&actual[row]).any(|score| score.is_nan())
    };
    let (count, is_discrete) = (expected.len(), reference.is_discrete || candidate.is_discrete);
    let broken = (0..count).filter(|&row| !is_sound(row)).count() as u64;
    let mut error = fill!(ActionError {
        num_samples: Some(count as u64),
        errors_of: Some(if scores.is_some() { "scores" } else { "actions" }.to_owned()),
        action_agreement: is_discrete
            .then(|| pairs().filter(|(a, b)| a == b).count() as f64 / count as f64),
        non_finite_samples: Some(broken),
    });
    let (all_expected, all_actual) = (expected.concat(), actual.concat());
    let mse = mean_square_error(&all_expected, &all_actual);
    if broken > 0 || !mse.is_finite() {
        return error;
    }
    let gaps: Vec<f64> = all_expected.iter().zip(&all_actual).map(|(a, b)| (a - b).abs()).collect();
    let cosines: Vec<f64> = expected.iter().zip(actual).map(|(a, b)| cosine(a, b)).collect();
    let of_column = |at| mean_square_error(&column(expected, at), &column(actual, at));
    let per_dimension: Vec<f64> = (0..expected[0].len()).map(of_column).collect();
    let relative = if mse == 0.0 { 0.0 } else { mse / deviation(&all_expected).powi(2) };
    error.action_mse = Some(mse);
    error.action_mae = Some(mean(&gaps));
    error.action_max_error = Some(extent(&gaps).1);
    error.action_cosine_similarity = Some(mean(&cosines));
    error.action_relative_error = Some(relative).filter(|relative| relative.is_finite());
    // The distance between two indices means nothing.
    if !is_discrete || scores.is_some() {
        let errors = dimension_errors(expected, actual);
        let width = errors.len();
        let largest_gap = |at| gaps.iter().skip(at).step_by(width).copied().fold(0.0, f64::max);
        error.per_dimension_max_error = Some((0..width).map(largest_gap).collect());
        error.worst_dimension_error = Some(largest(&errors));
        error.per_dimension_error = Some(errors);
    }
    if !is_discrete {
        add_range_error(&mut error, &per_dimension, expected, layout.bounds);
        error.joint_names = layout.joint_names.map(<[_]>::to_vec);
    }
    error.per_dimension_mse = Some(per_dimension);
    error.diagnosis =
        diagnose(&reference.actions, &candidate.actions, is_discrete, layout.joint_names);
    error
}

/// A clause about a diagnosis that fails the candidate. It becomes `error`'s too, if that has none.
pub fn export_fault(
    reference: &Acted,
    candidate: &Acted,
    error: &mut ActionError,
) -> Option<String> {
    // NaN leaves nothing to diagnose, and any two discrete actions differ by more than rounding.
    error.action_mse?;
    if error.action_agreement.is_none() {
        let names = error.joint_names.as_deref();
        let harm = diagnose_harm(&reference.actions, &candidate.actions, names)?;
        error.diagnosis.get_or_insert(harm);
    }
    Some(format!("it is a broken export, as {}", error.diagnosis.as_ref()?))
}

fn add_range_error(
    error: &mut ActionError,
    per_dimension: &[f64],
    expected: &[Vec<f64>],
    bounds: Option<&[(f64, f64)]>,
) {
    let observed = (0..per_dimension.len()).map(|at| extent(&column(expected, at))).collect();
    let share = |(mse, (low, high)): (&f64, (f64, f64))| {
        Some(if *mse == 0.0 { 0.0 } else { mse.sqrt() / (high - low) }).filter(|s| s.is_finite())
    };
    let ranges = bounds.map_or(observed, <[_]>::to_vec);
    error.per_dimension_range_error = per_dimension.iter().zip(ranges).map(share).collect();
    let basis = if bounds.is_some() { "bounds" } else { "observed" };
    error.range_basis = error.per_dimension_range_error.as_ref().map(|_| basis.to_owned());
}

/// Two zero vectors are alike, and a zero vector is like no other.
fn cosine(a: &[f64], b: &[f64]) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    match (dot(a, a) * dot(b, b)).sqrt() {
        _ if a == b => 1.0,
        0.0 => 0.0,
        lengths => (dot(a, b) / lengths).clamp(-1.0, 1.0),
    }
}

/// The share of continuous actions that are at a bound, or beyond it.
pub fn saturation(acted: &Acted, bounds: &[(f64, f64)]) -> Option<f64> {
    let values = acted.actions.iter().flat_map(|row| row.iter().zip(bounds));
    let saturated = values.filter(|&(value, (low, high))| {
        (value - low).min(high - value) <= SATURATED * (high - low)
    });
    let count = acted.actions.len() * bounds.len();
    (!acted.is_discrete).then(|| saturated.count() as f64 / count as f64)
}

/// Whether every row is the first again, but for float32's rounding.
pub fn is_constant(rows: &[Vec<f64>]) -> bool {
    let is_same = |(a, b): (&f64, &f64)| a == b || (a - b).abs() <= 1e-6 * a.abs().min(b.abs());
    rows.iter().all(|row| row.iter().zip(&rows[0]).all(is_same))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn acted(rows: &[[f64; 2]]) -> Acted {
        Acted { actions: rows.iter().map(|row| row.to_vec()).collect(), ..Acted::default() }
    }

    #[test]
    fn each_figure_follows_its_definition() {
        let (reference, candidate) =
            (acted(&[[1.0, 0.0], [0.0, 3.0]]), acted(&[[0.0, 1.0], [0.0, 1.0]]));
        let bounds = [(-5.0, 5.0), (0.0, 3.0)];
        let layout = Layout { bounds: Some(&bounds), ..Layout::default() };
        let error = action_error(&reference, &candidate, layout);
        let figures = [
            error.action_mse,
            error.action_mae,
            error.action_max_error,
            error.action_cosine_similarity,
        ];
        assert_eq!(figures, [1.5, 1.0, 2.0, 0.5].map(Some));
        assert!((error.action_relative_error.unwrap() - 1.0).abs() < 1e-12);
        assert_eq!(error.per_dimension_mse.unwrap(), [0.5, 2.5]);
        assert_eq!(error.per_dimension_range_error.unwrap()[0], 0.5f64.sqrt() / 10.0);
        assert_eq!(error.per_dimension_max_error.unwrap(), [1.0, 2.0]);
        assert_eq!(error.per_dimension_error.unwrap(), [0.5f64.sqrt() / 0.5, 2.5f64.sqrt() / 1.5]);
        assert_eq!(error.worst_dimension_error, Some(0.5f64.sqrt() / 0.5));
        assert_eq!(saturation(&reference, &bounds), Some(0.5));
    }
}
