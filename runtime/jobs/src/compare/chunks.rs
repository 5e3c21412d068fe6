//! Lining up two policies' action chunks, so that they can be compared joint by joint.

use rldb_env::Space;
use rldb_measure::judge::Acted;
use rldb_policy::internal::Chunk;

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
