//! The host's memory, as a backend sees it.

use crate::{Error, Result, TensorInfo, raw};

/// The bound tensors. Each has its exact size, is aligned for its type and overlaps no other.
pub struct Buffers {
    inputs: Vec<raw::Buffer>,
    outputs: Vec<raw::Buffer>,
}

impl Buffers {
    /// # Safety
    /// Each buffer is valid for its size, and untouched by others, whenever the result is used.
    pub(super) unsafe fn checked(
        inputs: (&[raw::Buffer], &[TensorInfo]),
        outputs: (&[raw::Buffer], &[TensorInfo]),
    ) -> Result<Buffers> {
        let buffers =
            Buffers { inputs: check("input", inputs)?, outputs: check("output", outputs)? };
        let mut spans: Vec<_> = (buffers.inputs.iter().chain(&buffers.outputs))
            .filter(|buffer| buffer.size_bytes > 0)
            .map(|buffer| (buffer.data.addr(), buffer.size_bytes))
            .collect();
        spans.sort_unstable();
        if spans.windows(2).any(|pair| pair[1].0 - pair[0].0 < pair[0].1) {
            return Err(Error::new("two buffers overlap; give each tensor its own memory"));
        }
        Ok(buffers)
    }

    #[inline]
    pub fn input(&self, index: usize) -> &[u8] {
        let buffer = self.inputs[index];
        // SAFETY: `checked` was promised valid memory, and replaced null pointers.
        unsafe { std::slice::from_raw_parts(buffer.data.cast(), buffer.size_bytes) }
    }

    #[inline]
    pub fn output(&mut self, index: usize) -> &mut [u8] {
        let buffer = self.outputs[index];
        // SAFETY: as in `input`; no buffer overlaps this one, and `&mut self` is unique.
        unsafe { std::slice::from_raw_parts_mut(buffer.data.cast(), buffer.size_bytes) }
    }

    /// The pointers, which stay valid until the next bind, to be used during `run` alone.
    #[inline]
    pub fn raw_inputs(&self) -> &[raw::Buffer] {
        &self.inputs
    }

    /// As [`Buffers::raw_inputs`].
    #[inline]
    pub fn raw_outputs(&self) -> &[raw::Buffer] {
        &self.outputs
    }
}

fn check(side: &str, (given, wanted): (&[raw::Buffer], &[TensorInfo])) -> Result<Vec<raw::Buffer>> {
    if given.len() != wanted.len() {
        let (given, wanted) = (given.len(), wanted.len());
        return Err(Error::new(format!("{given} {side} buffers were bound to {wanted} {side}s")));
    }
    let check_one = |(buffer, info): (&raw::Buffer, &TensorInfo)| {
        let (size, alignment) = (info.size_bytes(), info.data_type.size_bytes());
        if buffer.size_bytes == size && size == 0 {
            Ok(raw::Buffer { data: std::ptr::dangling_mut::<u64>().cast(), size_bytes: 0 })
        } else if buffer.size_bytes == size
            && !buffer.data.is_null()
            && buffer.data.addr().is_multiple_of(alignment)
        {
            Ok(*buffer)
        } else {
            Err(Error::new(format!(
                "{side} '{}' needs {size} bytes aligned to {alignment}, but got {} at {:p}",
                info.name, buffer.size_bytes, buffer.data
            )))
        }
    };
    given.iter().zip(wanted).map(check_one).collect()
}
