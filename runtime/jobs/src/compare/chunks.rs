//! Lining up two policies' action chunks, so that they can be compared joint by joint.

use rldb_env::Space;
use rldb_measure::judge::{Acted, HARMLESS_ERROR, export_fault};
use rldb_policy::internal::Chunk;
use rldb_record::ActionError;

use super::PolicyUnderTest;
use crate::closed_loop::is_step_of;

/// In an environment, an action that only looks like a chunk may be one matrix.
pub fn chunk_of(side: &PolicyUnderTest, space: Option<&Space>) -> Option<Chunk> {
    Chunk::of(&side.runner, &side.model)
        .filter(|it| space.is_none_or(|space| is_step_of(it, space)))
}

/// If both give chunks of one shape, this puts each row's steps one after another, and returns the
/// width of a step.
pub fn order_steps(both: &mut [Acted; 2], chunks: &[Option<Chunk>; 2]) -> Option<usize> {
    let [Some(first), Some(second)] = chunks else { return None };
    // The rows of a file of whole calls may each hold a batch.
    let is_one_chunk = both[0].actions[0].len() == first.length * first.width();
    if !is_one_chunk || (first.length, first.width()) != (second.length, second.width()) {
        return None;
    }
    for (acted, chunk) in both.iter_mut().zip([first, second]) {
        for row in &mut acted.actions {
            chunk.put_in_order(&std::mem::take(row), chunk.length, row);
        }
    }
    Some(first.width())
}

/// Among all the steps, the good ones hide a scale or a clip in one of them. `both` have a row for
/// each step of each chunk.
pub fn fault_in_one_step(both: &[Acted; 2], error: &mut ActionError) -> Option<String> {
    let errors = error.per_step_error.clone()?;
    (0..errors.len()).filter(|&step| errors[step] > HARMLESS_ERROR).find_map(|step| {
        let [reference, candidate] = both.each_ref().map(|acted| {
            let actions = acted.actions.iter().skip(step).step_by(errors.len()).cloned().collect();
            Acted { actions, ..Acted::default() }
        });
        let fault = export_fault(&reference, &candidate, error)?;
        Some(format!("{fault}, at step {step} of the chunk"))
    })
}
