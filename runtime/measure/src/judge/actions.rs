//! How two policies' actions differ on the same observations.

use rldb_record::{ActionError, Verdict, fill};

use super::diagnosis::diagnose;
use crate::moments::{deviation, mean};

const MIN_COSINE: f64 = 0.99;
const PASSING_AGREEMENT: f64 = 0.99;
const FAILING_AGREEMENT: f64 = 0.95;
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

/// The two have actions of one width. `bounds` are those of each action, where they are known.
pub fn action_error(
    reference: &Acted,
    candidate: &Acted,
    bounds: Option<&[(f64, f64)]>,
) -> ActionError {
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
    (error.action_mae, error.action_max_error) = (Some(mean(&gaps)), Some(extent(&gaps).1));
    error.action_cosine_similarity = Some(mean(&cosines));
    error.action_relative_error = Some(relative).filter(|relative| relative.is_finite());
    if !is_discrete {
        add_range_error(&mut error, &per_dimension, expected, bounds);
    }
    error.per_dimension_mse = Some(per_dimension);
    error.diagnosis = diagnose(&reference.actions, &candidate.actions, is_discrete);
    error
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

pub fn action_verdict(error: &ActionError, mse_threshold: f64) -> Verdict {
    let is_near = error.action_mse.is_some_and(|mse| mse < mse_threshold || mse == 0.0);
    let is_aligned = error.action_cosine_similarity.is_some_and(|cosine| cosine > MIN_COSINE);
    match error.action_agreement {
        _ if error.non_finite_samples > Some(0) => Verdict::Fail,
        Some(PASSING_AGREEMENT..) => Verdict::Pass,
        Some(FAILING_AGREEMENT..) => Verdict::Caution,
        None if is_near && is_aligned => Verdict::Pass,
        None if is_near || is_aligned => Verdict::Caution,
        _ => Verdict::Fail,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn acted(rows: &[[f64; 2]]) -> Acted {
        Acted { actions: rows.iter().map(|row| row.to_vec()).collect(), ..Acted::default() }
    }

    fn verdict(reference: [f64; 2], candidate: [f64; 2]) -> Verdict {
        action_verdict(&action_error(&acted(&[reference]), &acted(&[candidate]), None), 0.01)
    }

    #[test]
    fn each_figure_follows_its_definition() {
        let (reference, candidate) =
            (acted(&[[1.0, 0.0], [0.0, 3.0]]), acted(&[[0.0, 1.0], [0.0, 1.0]]));
        let bounds = [(-5.0, 5.0), (0.0, 3.0)];
        let error = action_error(&reference, &candidate, Some(&bounds));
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
        assert_eq!(saturation(&reference, &bounds), Some(0.5));
    }

    #[test]
    fn continuous_actions_need_both_a_small_error_and_one_direction() {
        assert_eq!(verdict([1.0, 1.0], [1.0, 1.01]), Verdict::Pass);
        assert_eq!(verdict([0.0, 0.0], [0.0, 0.0]), Verdict::Pass);
        assert_eq!(verdict([1.0, 1.0], [2.0, 2.0]), Verdict::Caution);
        assert_eq!(verdict([0.01, 0.0], [0.0, 0.01]), Verdict::Caution);
        assert_eq!(verdict([1.0, 0.0], [0.0, 1.0]), Verdict::Fail);
        assert_eq!(verdict([1.0, 0.0], [1.0, f64::NAN]), Verdict::Fail);
    }

    #[test]
    fn discrete_actions_go_by_their_agreement() {
        let with = |wrong: usize| {
            let actions = (0..100).map(|row| vec![f64::from(row < wrong)]).collect();
            Acted { actions, scores: None, is_discrete: true }
        };
        let verdicts =
            [1, 2, 5, 6].map(|n| action_verdict(&action_error(&with(0), &with(n), None), 0.01));
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Caution, Verdict::Caution, Verdict::Fail]);
    }
}
