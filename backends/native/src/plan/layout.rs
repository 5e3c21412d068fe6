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

pub(super) struct Layout {
    /// For each buffer that is in the block.
    pub offsets: Vec<Option<usize>>,
    pub size_bytes: usize,
    pub arena_bytes: usize,
}

/// The arena comes first, and then the constants in the order that they are read.
pub(super) fn place(steps: &[PlannedStep], buffers: &[Buffer]) -> Layout {
    let size = |buffer: usize| buffers[buffer].size_bytes.next_multiple_of(CACHE_LINE);
    let mut last_use = vec![0; buffers.len()];
    for (index, step) in steps.iter().enumerate() {
        step.reads.iter().chain(&step.writes).for_each(|&buffer| last_use[buffer] = index);
    }
    let mut layout = Layout { offsets: vec![None; buffers.len()], size_bytes: 0, arena_bytes: 0 };
    let mut live: Vec<(Range<usize>, usize)> = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        live.retain(|&(_, buffer)| last_use[buffer] >= index);
        for &buffer in step.writes.iter().filter(|&&at| matches!(buffers[at].home, Home::Arena)) {
            let (position, start) = first_gap(&live, size(buffer));
            live.insert(position, (start..start + size(buffer), buffer));
            layout.offsets[buffer] = Some(start);
            layout.size_bytes = layout.size_bytes.max(start + size(buffer));
        }
    }
    layout.arena_bytes = layout.size_bytes;
    for &buffer in steps.iter().flat_map(|step| &step.reads) {
        if matches!(buffers[buffer].home, Home::Constant(_)) && layout.offsets[buffer].is_none() {
            layout.offsets[buffer] = Some(layout.size_bytes);
            layout.size_bytes += size(buffer);
        }
    }
    layout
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

#[cfg(test)]
mod tests {
    use rldb_onnx::build::{Builder, Value, dims};
    use rldb_tensor::DataType::{self, F16, F32, I8};
    use rldb_tensor::Tensor;

    use super::*;
    use crate::lower::lower;
    use crate::simd::Isa;

    const WIDTH: usize = 256;

    /// The block of a chain of `layers` square layers is the weights, and less than 5% more.
    #[track_caller]
    fn check(stored: DataType, layers: usize, activation: &str) {
        let mut builder = Builder::new(17);
        let mut x = builder.input("x", F32, dims("1,256"));
        for _ in 0..layers {
            let values = (0..WIDTH * WIDTH).map(|at| (at % 200) as f64 * 0.37);
            let weights = builder.weight(&Tensor::from_f64(stored, &[WIDTH; 2], values).unwrap());
            let scales = builder.weight(&Tensor::filled(F32, &[WIDTH], 0.01).unwrap());
            let weights = match stored {
                I8 => builder.op("DequantizeLinear", &[&weights, &scales], &[]),
                _ => builder.op("Cast", &[&weights], &[("to", Value::Int(1))]),
            };
            x = builder.op(activation, &[&x], &[]);
            x = builder.op("MatMul", &[&x, &weights], &[]);
        }
        builder.output(&x, F32, dims("1,256"));
        let mut plan = lower(&builder.finish().unwrap(), Isa::named("auto").unwrap()).unwrap().plan;
        drop_unneeded_steps(&mut plan.steps, &plan.buffers);
        let size = place(&plan.steps, &plan.buffers).size_bytes;
        let weights = layers * WIDTH * WIDTH * stored.size_bytes();
        assert!((weights..weights + weights / 20).contains(&size), "{size} bytes for {weights}");
    }

    #[test]
    fn weights_take_no_more_memory_than_in_the_file() {
        for stored in [F32, F16, I8] {
            check(stored, 4, "Tanh");
            check(stored, 4, "Relu");
        }
    }
}
