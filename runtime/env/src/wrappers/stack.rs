//! The last few observations as one, oldest first.

use anyhow::{Result, ensure};

use super::{Padding, StackAxis, Stacking};
use crate::{Part, Spec};

/// A stack of more values than this is a mistake, and would exhaust the memory.
const MAX_VALUES: usize = 1 << 24;

pub struct Stack {
    count: usize,
    /// For each part: its values in one frame, and how many of them stay together in the stack.
    parts: Vec<(usize, usize)>,
    /// The frame that stands for the time before a reset. Without one, the first frame does.
    padding: Option<Vec<f64>>,
}

impl Stack {
    pub fn new(spec: &mut Spec, stacking: &Stacking) -> Result<Stack> {
        let (count, length) = (stacking.count, spec.observation_len());
        ensure!(length.saturating_mul(count) <= MAX_VALUES, "it would hold over 2^24 values");
        let padding = match &stacking.padding {
            Padding::FirstFrame => None,
            Padding::Values(by_key) => {
                let mut frame = Vec::new();
                for part in &spec.observation {
                    let (given, size) =
                        (by_key.iter().find(|(key, _)| *key == part.key), part.element_count());
                    let values = given.map_or(vec![0.0; size], |(_, values)| values.clone());
                    let trained = values.len();
                    ensure!(trained == size, "it was for frames of {trained} values, not {size}");
                    frame.extend(values);
                }
                Some(frame)
            }
        };
        let mut parts = Vec::new();
        for part in &mut spec.observation {
            let size = part.element_count();
            if stacking.axis == StackAxis::New {
                part.shape.insert(0, 1);
            }
            ensure!(!part.shape.is_empty() && size > 0, "only Box observations can be stacked");
            let axis = if leads(stacking.axis, part) { 0 } else { part.shape.len() - 1 };
            parts.push((size, part.shape[axis..].iter().product()));
            part.shape[axis] *= count;
        }
        Ok(Stack { count, parts, padding })
    }

    pub fn push(&self, is_fresh: bool, frame: &[f64], stack: &mut Vec<f64>) {
        stack.resize(frame.len() * self.count, 0.0);
        if is_fresh {
            let padding = self.padding.as_deref().unwrap_or(frame);
            (0..self.count - 1).for_each(|place| self.write(padding, place, stack));
        }
        let mut start = 0;
        for &(size, run) in self.parts.iter().filter(|_| !is_fresh) {
            // What spills from one run into the one before is overwritten below.
            stack[start..][..size * self.count].copy_within(run.., 0);
            start += size * self.count;
        }
        self.write(frame, self.count - 1, stack);
    }

    fn write(&self, frame: &[f64], place: usize, stack: &mut [f64]) {
        let mut start = 0;
        for &(size, run) in &self.parts {
            let stacked = stack[start * self.count..].chunks_exact_mut(run * self.count);
            for (to, from) in stacked.zip(frame[start..][..size].chunks_exact(run)) {
                to[place * run..][..run].copy_from_slice(from);
            }
            start += size;
        }
    }
}

/// Stable Baselines3 takes an image's shortest axis for its channels.
fn leads(axis: StackAxis, part: &Part) -> bool {
    match (axis, &part.shape[..]) {
        (StackAxis::Channels, [first, second, third]) => {
            part.dtype == "uint8" && first <= second.min(third)
        }
        _ => matches!(axis, StackAxis::First | StackAxis::New),
    }
}
