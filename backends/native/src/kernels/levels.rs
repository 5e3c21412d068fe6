//! Activations as bytes, between one integer layer and the next.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};

use anyhow::{Result, ensure};
use rldb_tensor::DataType;

use super::padding::pad;
use crate::plan::{Memory, Plan, Ports, ReadHandle, Split, Value, WriteHandle, element_count};
use crate::simd::math::clamp;
use crate::simd::{Kernel, LOWEST_BYTE, MAX_LANES, Vector};

/// A product reads four bytes at a time, and so up to this many past a row. Their weights are zero.
pub const SLACK: usize = 3;

/// An 8-bit tensor, whose lowest level is held as [`LOWEST_BYTE`] whatever its type.
#[derive(Clone)]
pub struct Levels {
    /// Flat, and followed by the [`SLACK`].
    pub bytes: Value,
    /// A byte cannot be NaN, so each line along the last axis has a mark that it had one.
    pub nans: Value,
    pub shape: Vec<usize>,
}

/// `QuantizeLinear` of `x - shift` to the 256 levels from `lowest` on.
#[derive(Debug, Clone, Copy)]
pub struct Rounding {
    pub shift: f32,
    pub scale: f32,
    pub zero: f32,
    pub lowest: f32,
}

impl Rounding {
    /// For floats that are levels already.
    pub fn exact(lowest: f32) -> Rounding {
        Rounding { shift: 0.0, scale: 1.0, zero: 0.0, lowest }
    }

    /// Returns whether any value was NaN.
    pub fn encode<V: Vector>(&self, from: &[f32], to: &mut [u8]) -> bool {
        V::enter(
            #[inline(always)]
            || {
                let mut total = V::splat(0.0);
                let (values, bytes) = (from.chunks_exact(V::LANES), to.chunks_exact_mut(V::LANES));
                for (values, bytes) in values.zip(bytes) {
                    total = total + self.encode_vector(V::load(values), bytes);
                }
                let whole = from.len() / V::LANES * V::LANES;
                if whole < from.len() {
                    let mut bytes = [0; MAX_LANES];
                    total = total + self.encode_vector(V::load_partial(&from[whole..]), &mut bytes);
                    to[whole..].copy_from_slice(&bytes[..from.len() - whole]);
                }
                total.sum().is_nan()
            },
        )
    }

    /// Returns something that is finite, or NaN where `x` is.
    #[inline(always)]
    fn encode_vector<V: Vector>(&self, x: V, bytes: &mut [u8]) -> V {
        // Adding 1.5 * 2^23 rounds to an integer, ties to even, and leaves it in the lowest bits.
        const ROUNDER: f32 = 12_582_912.0;
        let low = self.lowest - self.zero;
        let steps = clamp((x - V::splat(self.shift)) / V::splat(self.scale), low, low + 255.0);
        (steps + V::splat(ROUNDER) + V::splat(LOWEST_BYTE as f32 - low)).store_low_bytes(bytes);
        steps
    }
}

/// The number that a byte of [`Levels`] is multiplied as.
#[inline(always)]
pub fn byte_value(byte: u8) -> i32 {
    if LOWEST_BYTE == 0 { byte.into() } else { (byte as i8).into() }
}

/// What a step needs to write [`Levels`].
pub struct LevelsHandle {
    pub bytes: WriteHandle<u8>,
    pub nans: WriteHandle<u8>,
}

impl LevelsHandle {
    pub fn new(ports: &mut Ports<'_>, shape: &[usize]) -> Result<(Levels, LevelsHandle)> {
        let count = element_count(shape)?;
        ensure!(count > 0, "its input is empty");
        let bytes = ports.write(&[count + SLACK])?;
        let nans = ports.write(&[count / shape.last().unwrap_or(&1)])?;
        let levels = Levels { bytes: bytes.0, nans: nans.0, shape: shape.to_vec() };
        Ok((levels, LevelsHandle { bytes: bytes.1, nans: nans.1 }))
    }
}

/// Clears the marks, and lets any thread set any of them.
pub fn cleared(marks: &mut [u8]) -> &[AtomicU8] {
    marks.fill(0);
    // SAFETY: an `AtomicU8` is laid out as a `u8`, and the marks are borrowed exclusively.
    unsafe { &*(std::ptr::from_mut(marks) as *const [AtomicU8]) }
}

struct Encode {
    input: ReadHandle<f32>,
    output: LevelsHandle,
    rounding: Rounding,
    split: Split,
}

impl Kernel for Encode {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let (input, rounding, has_nan) =
            (memory.read(&self.input), self.rounding, AtomicBool::new(false));
        let bytes = &mut memory.write(&mut self.output.bytes)[..input.len()];
        memory.share_output(self.split, bytes, 4096, |start, bytes| {
            if rounding.encode::<V>(&input[start..][..bytes.len()], bytes) {
                has_nan.store(true, Relaxed);
            }
        });
        let nans = memory.write(&mut self.output.nans);
        if has_nan.into_inner() { mark_nans(input, rounding, nans) } else { nans.fill(0) }
    }
}

#[cold]
fn mark_nans(input: &[f32], rounding: Rounding, nans: &mut [u8]) {
    for (line, mark) in input.chunks(input.len() / nans.len()).zip(nans) {
        *mark = line.iter().any(|x| ((x - rounding.shift) / rounding.scale).is_nan()).into();
    }
}

impl Levels {
    pub fn encode(plan: &mut Plan, value: &Value, rounding: Rounding) -> Result<Levels> {
        let mut ports = plan.ports();
        let (input, split) = (ports.read(value)?, ports.split(value.count() / 2));
        let (levels, output) = LevelsHandle::new(&mut ports, value.shape())?;
        ports.finish_kernel(Encode { input, output, rounding, split })?;
        Ok(levels)
    }

    /// The levels as floats, for a step that is not a product.
    pub fn decode(&self, plan: &mut Plan, lowest: f32) -> Result<Value> {
        let mut ports = plan.ports();
        let (bytes, nans) = (ports.read::<u8>(&self.bytes)?, ports.read::<u8>(&self.nans)?);
        let (result, mut output) = ports.write::<f32>(&self.shape)?;
        let width = self.line_length();
        ports.finish(move |memory| {
            let lines = memory.read(&bytes).chunks(width).zip(memory.read(&nans));
            for (to, (from, &mark)) in memory.write(&mut output).chunks_mut(width).zip(lines) {
                let offset = if mark == 0 { lowest - LOWEST_BYTE as f32 } else { f32::NAN };
                to.iter_mut()
                    .zip(from)
                    .for_each(|(to, &byte)| *to = byte_value(byte) as f32 + offset);
            }
            Ok(())
        })?;
        Ok(result)
    }

    pub fn line_length(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// As [`pad`], with the byte `fill`.
    pub fn padded(&self, plan: &mut Plan, pads: [&[usize]; 2], fill: &Value) -> Result<Levels> {
        let images = self.bytes.view(0, &self.shape)?;
        let (bytes, shape) = pad(plan, &images, pads, fill, SLACK)?;
        let marks = self.nans.reshaped(&[&self.shape[..self.shape.len() - 1], &[1]].concat())?;
        let unmarked = plan.scalar(0u8)?;
        Ok(Levels { bytes, nans: pad(plan, &marks, pads, &unmarked, 0)?.0, shape })
    }
}

/// The lowest level of an 8-bit type.
pub fn lowest_level(data_type: DataType) -> Option<f32> {
    match data_type {
        DataType::U8 => Some(0.0),
        DataType::I8 => Some(-128.0),
        _ => None,
    }
}
