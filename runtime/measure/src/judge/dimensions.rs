//! Each action's error, measured against how much that action moves. One mean over all of them
//! would hide a dead joint among 28 good ones, and would know nothing of their scales.

use rldb_policy::internal::best_of;

use super::actions::{column, mean_square_error};
use crate::moments::{deviation, mean};

/// In a study of 92 damaged and quantized walking policies, none up to this error fell or lost
/// more than 1.3% of its return.
pub const HARMLESS_ERROR: f64 = 0.1;

/// An action is constant when its deviation is below this share of its own mean,
const CONSTANT_BESIDE_MEAN: f64 = 1e-3;
/// or below this share of the largest deviation, which is float32's rounding.
const CONSTANT_BESIDE_OTHERS: f64 = 1e-6;
/// The error of a constant action is measured against this share of its mean, which admits FP16's
/// rounding,
const FLOOR_OF_MEAN: f64 = 0.005;
/// or this share of the least deviation among the actions that move, whichever is more.
const FLOOR_OF_OTHERS: f64 = 0.1;
/// This keeps the error finite against a reference that gives only zeros.
const LEAST_FLOOR: f64 = 1e-9;

/// For each column, the RMS error of `actual` over the deviation of `expected`.
pub(super) fn dimension_errors(expected: &[Vec<f64>], actual: &[Vec<f64>]) -> Vec<f64> {
    let rms_error = |at| mean_square_error(&column(expected, at), &column(actual, at)).sqrt();
    scales(expected).iter().enumerate().map(|(at, scale)| rms_error(at) / scale).collect()
}

/// Each column's deviation, with a floor for one that is constant. The floor applies to no other,
/// so that a small action is never excused by a large one beside it.
fn scales(rows: &[Vec<f64>]) -> Vec<f64> {
    let columns = (0..rows[0].len()).map(|at| column(rows, at));
    let (sizes, deviations): (Vec<f64>, Vec<f64>) =
        columns.map(|values| (mean(&values).abs(), deviation(&values))).unzip();
    let widest = largest(&deviations);
    let moves = |at: &usize| {
        deviations[*at] > (CONSTANT_BESIDE_MEAN * sizes[*at]).max(CONSTANT_BESIDE_OTHERS * widest)
    };
    let stillest = (0..sizes.len()).filter(moves).map(|at| deviations[at]).reduce(f64::min);
    let shared_floor = match stillest {
        Some(deviation) => FLOOR_OF_OTHERS * deviation,
        None => FLOOR_OF_MEAN * largest(&sizes),
    };
    let scale = |at: usize| match moves(&at) {
        true => deviations[at],
        false => (FLOOR_OF_MEAN * sizes[at]).max(shared_floor).max(LEAST_FLOOR),
    };
    (0..sizes.len()).map(scale).collect()
}

pub(super) fn largest(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

/// What a comparison would show if the values were the scores of a discrete action.
#[derive(Debug, Clone, Copy)]
pub struct AsScores {
    /// The share of rows in which the same value is the largest.
    pub agreement: f64,
    /// Whether the values rise and fall together, as Q-values do, so that the error of each is
    /// small although the gaps between them are wrong.
    pub gaps_are_wrong: bool,
}

/// Both have rows of one width.
pub fn as_scores(expected: &[Vec<f64>], actual: &[Vec<f64>]) -> AsScores {
    let agreeing = expected.iter().zip(actual).filter(|(a, b)| best_of(a) == best_of(b)).count();
    let gaps = |rows: &[Vec<f64>]| -> Vec<Vec<f64>> {
        let centred = |row: &Vec<f64>| {
            let centre = mean(row);
            row.iter().map(|value| value - centre).collect()
        };
        rows.iter().map(centred).collect()
    };
    let plain_error = largest(&dimension_errors(expected, actual));
    let gap_error = largest(&dimension_errors(&gaps(expected), &gaps(actual)));
    AsScores {
        agreement: agreeing as f64 / expected.len() as f64,
        gaps_are_wrong: gap_error > HARMLESS_ERROR.max(2.0 * plain_error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reference's rows come from a wave that has a deviation of 1.
    fn errors<const N: usize>(
        reference: impl Fn(f64) -> [f64; N],
        change: impl Fn([f64; N]) -> [f64; N],
    ) -> Vec<f64> {
        let rows = (0..100).map(|row| reference(if row % 2 == 0 { 1.0 } else { -1.0 }));
        let (expected, actual): (Vec<_>, Vec<_>) =
            rows.map(|row| (row.to_vec(), change(row).to_vec())).unzip();
        dimension_errors(&expected, &actual)
    }

    #[test]
    fn an_error_is_a_share_of_that_actions_own_deviation() {
        assert_eq!(errors(|x| [x, 4.0 * x], |[a, b]| [a + 0.5, b + 0.5]), [0.5, 0.125]);
    }

    #[test]
    fn a_small_action_that_dies_among_large_ones_has_an_error_of_one() {
        let found = errors(|x| [500.0 * x, 500.0 * x, 0.01 * x], |[a, b, _]| [a, b, 0.0]);
        assert!((found[2] - 1.0).abs() < 1e-12, "{found:?}");
    }

    #[test]
    fn a_constant_action_may_be_rounded_but_not_moved() {
        for constant in [0.0, 0.7] {
            let off_by = |gap: f64| errors(|x| [x, constant], |[a, b]| [a, b + gap])[1];
            assert!(off_by(4e-4) < 0.005 && off_by(0.05) > 0.4, "{constant}");
        }
        assert_eq!(errors(|_| [0.0], |row| row), [0.0]);
        assert!(errors(|_| [0.0], |_| [1e-3])[0] > 0.4);
    }

    #[test]
    fn q_values_that_change_places_show_in_their_gaps() {
        let rows = |gap: f64| -> Vec<Vec<f64>> {
            (0..50).map(|at| vec![f64::from(at), f64::from(at) + gap]).collect()
        };
        let swapped = as_scores(&rows(0.05), &rows(-0.05));
        assert!(swapped.agreement == 0.0 && swapped.gaps_are_wrong);
        let kept = as_scores(&rows(0.05), &rows(0.05));
        assert!(kept.agreement == 1.0 && !kept.gaps_are_wrong);
    }
}
