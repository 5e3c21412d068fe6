//! What two models' metadata tell a controller. Equal actions still move other joints, or move them
//! further, where a controller reads its settings from the file.

use rldb_onnx::metadata::{self, ACTION_SCALE, DEFAULT_POSE, JOINT_NAMES};
use rldb_policy::internal::ModelFile;

/// Exporters round to three decimals.
const ROUNDING: f64 = 6e-4;
/// A small scale must also be within this share of the other, since it multiplies the action.
const ROUNDING_OF_SCALE: f64 = 0.05;

/// A clause for each list that both models have, and that differs.
pub fn faults(reference: &ModelFile, candidate: &ModelFile) -> Vec<String> {
    let fault = |key: &str| {
        let found = first_difference(
            reference.metadata(key)?,
            candidate.metadata(key)?,
            key == ACTION_SCALE,
        )?;
        Some(format!("its metadata's {key} has {found}"))
    };
    [JOINT_NAMES, ACTION_SCALE, DEFAULT_POSE].into_iter().filter_map(fault).collect()
}

/// A warning, if the candidate has lost any of them. Only ONNX files carry them.
pub fn losses(reference: &ModelFile, candidate: &ModelFile) -> Option<String> {
    candidate.graph()?;
    let is_lost =
        |key: &&str| reference.metadata(key).is_some() && candidate.metadata(key).is_none();
    let lost: Vec<&str> =
        [JOINT_NAMES, ACTION_SCALE, DEFAULT_POSE].into_iter().filter(is_lost).collect();
    (!lost.is_empty()).then(|| {
        let lost = lost.join(", ");
        format!("its metadata lacks the reference's {lost}, which a controller may read from it")
    })
}

fn first_difference(reference: &str, candidate: &str, is_scale: bool) -> Option<String> {
    let [mut expected, mut actual] = [reference, candidate].map(items);
    // One number stands for every joint.
    let is_one_number = |items: &[&str]| matches!(items, [only] if only.parse::<f64>().is_ok());
    if is_one_number(&expected) && !actual.is_empty() {
        expected = expected.repeat(actual.len());
    } else if is_one_number(&actual) && !expected.is_empty() {
        actual = actual.repeat(expected.len());
    }
    if expected.len() != actual.len() {
        return Some(format!(
            "a length of {}, and the reference's {}",
            actual.len(),
            expected.len()
        ));
    }
    let is_same = |a: &str, b: &str| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) => {
            let share = if is_scale { ROUNDING_OF_SCALE * x.abs() } else { f64::INFINITY };
            a == b || (x - y).abs() <= ROUNDING.min(share)
        }
        _ => a == b,
    };
    let at = (0..expected.len()).find(|&at| !is_same(expected[at], actual[at]))?;
    Some(format!("{} at place {at}, and the reference's {}", actual[at], expected[at]))
}

/// NumPy prints a list with spaces for commas.
fn items(list: &str) -> Vec<&str> {
    let words = metadata::items(list).into_iter().flat_map(str::split_whitespace);
    words.flat_map(metadata::items).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_list_in_other_spellings_is_the_same() {
        for other in ["0.25", "[0.25, 0.2504]", "[0.25 0.25]", "0.250,0.250"] {
            assert_eq!(first_difference("0.25,0.25", other, true), None, "{other}");
        }
        assert_eq!(first_difference("hip,knee", "['hip' 'knee']", false), None);
        assert_eq!(first_difference("0.0004", "0.000", false), None);
    }

    #[test]
    fn the_first_difference_is_named() {
        let found = |a, b| first_difference(a, b, true).unwrap();
        assert!(found("0.001", "0.0005").starts_with("0.0005 at"));
        assert_eq!(found("hip,knee", "knee,hip"), "knee at place 0, and the reference's hip");
        assert_eq!(found("0.25", "0.25,0.5"), "0.5 at place 1, and the reference's 0.25");
        assert_eq!(found("hip,knee", "hip"), "a length of 1, and the reference's 2");
    }
}
