//! How two policies' action chunks differ, by joint and by step.

use rldb_record::ActionError;

use super::actions::{Acted, Layout, action_error};
use super::dimensions::largest;

/// Each row of both holds steps of `width` values, one after another, and `layout` is of one step.
/// They are left with a row for each step, so that whatever looks at them next sees joints too.
pub fn chunk_error(both: &mut [Acted; 2], width: usize, layout: Layout<'_>) -> ActionError {
    let mut error = action_error(&both[0], &both[1], Layout::default());
    for acted in &mut *both {
        let steps = acted.actions.iter().flat_map(|chunk| chunk.chunks(width));
        acted.actions = steps.map(<[f64]>::to_vec).collect();
    }
    let by_joint = action_error(&both[0], &both[1], layout);
    error.per_dimension_max_error = by_joint.per_dimension_max_error;
    error.per_dimension_mse = by_joint.per_dimension_mse;
    error.per_dimension_range_error = by_joint.per_dimension_range_error;
    error.range_basis = by_joint.range_basis;
    error.joint_names = by_joint.joint_names;
    error.diagnosis = by_joint.diagnosis;
    // The verdict rests on this one. A mean over 50 steps would hide a joint that is dead in one.
    if let Some(each) = error.per_dimension_error.take() {
        let of_joint = |at: usize| each[at..].iter().step_by(width).copied().fold(0.0, f64::max);
        error.per_dimension_error = Some((0..width).map(of_joint).collect());
        error.per_step_error = Some(each.chunks(width).map(largest).collect());
    }
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joint_that_is_dead_in_one_step_of_fifty_keeps_its_whole_error() {
        let chunks = |dead: Option<usize>| {
            let value = |sign: f64, at| if Some(at) == dead { 0.0 } else { sign };
            let chunk = |sign| (0..50 * 3).map(|at| value(sign, at)).collect();
            Acted { actions: [1.0, -1.0].map(chunk).into(), ..Acted::default() }
        };
        let error = chunk_error(&mut [chunks(None), chunks(Some(7 * 3 + 1))], 3, Layout::default());
        assert_eq!(error.per_dimension_error.unwrap(), [0.0, 1.0, 0.0]);
        assert_eq!(error.per_dimension_mse.unwrap(), [0.0, 0.02, 0.0]);
        assert_eq!((error.worst_dimension_error, error.num_samples), (Some(1.0), Some(2)));
        assert_eq!(error.per_step_error.unwrap()[6..9], [0.0, 1.0, 0.0]);
    }
}
