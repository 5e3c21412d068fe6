//! Drops the steps that no output needs, and places the buffers of the others in one block.

use std::ops::Range;

use super::{Buffer, Home, PlannedStep};

const CACHE_LINE: usize = 64;

pub(super) fn drop_unneeded_steps(steps: &mut Vec<PlannedStep>, buffers: &[Buffer]) {
    let mut is_needed: Vec<bool> =
        buffers.iter().map(|buffer| matches!(buffer.home, Home::Output(_))).collect();
    steps.reverse();
    steps.retain(|step| {
        let keep = step.writes.iter().any(|&buffer| is_needed[buffer]);
        step.reads.iter().for_each(|&buffer| is_needed[buffer] |= keep);
        keep
    });
    steps.reverse();
}

/// Moves the steps that depend on no input to the front, and returns how many there are. They
/// need to run only once, as the embedding of a diffusion policy's fixed times does.
pub(super) fn settle_constant_steps(steps: &mut Vec<PlannedStep>, buffers: &mut [Buffer]) -> usize {
    let mut is_fixed: Vec<bool> =
        buffers.iter().map(|buffer| matches!(buffer.home, Home::Constant(_))).collect();
    let mut others = Vec::new();
    for step in std::mem::take(steps) {
        let is_constant = !step.reads.is_empty()
            && step.reads.iter().all(|&buffer| is_fixed[buffer])
            && step.writes.iter().all(|&buffer| matches!(buffers[buffer].home, Home::Arena));
        step.writes.iter().for_each(|&buffer| is_fixed[buffer] = is_constant);
        if is_constant { steps.push(step) } else { others.push(step) }
    }
    for &buffer in others.iter().flat_map(|step| &step.reads) {
        if is_fixed[buffer] && matches!(buffers[buffer].home, Home::Arena) {
            buffers[buffer].home = Home::Settled;
        }
    }
    let count = steps.len();
    steps.append(&mut others);
    count
}

pub(super) struct Placement {
    /// For each buffer that is in the block.
    pub offsets: Vec<Option<usize>>,
    pub size_bytes: usize,
    /// Of the arena and the settled buffers, which the budget has not yet counted.
    pub computed_bytes: usize,
}

/// The arena comes first, and then the constants in the order that they are read.
pub(super) fn place(steps: &[PlannedStep], buffers: &[Buffer]) -> Placement {
    let size = |buffer: usize| buffers[buffer].size_bytes.next_multiple_of(CACHE_LINE);
    let mut last_use = vec![0; buffers.len()];
    for (index, step) in steps.iter().enumerate() {
        step.reads.iter().chain(&step.writes).for_each(|&buffer| last_use[buffer] = index);
    }
    let mut placement =
        Placement { offsets: vec![None; buffers.len()], size_bytes: 0, computed_bytes: 0 };
    let mut live: Vec<(Range<usize>, usize)> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        live.retain(|&(_, buffer)| last_use[buffer] >= index);
        for &buffer in step.writes.iter().filter(|&&at| matches!(buffers[at].home, Home::Arena)) {
            let (position, start) = first_gap(&live, size(buffer));
            live.insert(position, (start..start + size(buffer), buffer));
            placement.offsets[buffer] = Some(start);
            placement.size_bytes = placement.size_bytes.max(start + size(buffer));
        }
    }
    placement.computed_bytes = placement.size_bytes;
    for &buffer in steps.iter().flat_map(|step| &step.reads) {
        let is_settled = matches!(buffers[buffer].home, Home::Settled);
        let is_constant = is_settled || matches!(buffers[buffer].home, Home::Constant(_));
        if is_constant && placement.offsets[buffer].is_none() {
            placement.computed_bytes += if is_settled { size(buffer) } else { 0 };
            placement.offsets[buffer] = Some(placement.size_bytes);
            placement.size_bytes += size(buffer);
        }
    }
    placement
}

/// The place in the sorted list, and the offset, of the first gap that holds `size` bytes.
fn first_gap(live: &[(Range<usize>, usize)], size: usize) -> (usize, usize) {
    let mut start = 0;
    for (position, (taken, _)) in live.iter().enumerate() {
        if start + size <= taken.start {
            return (position, start);
        }
        start = taken.end;
    }
    (live.len(), start)
}
