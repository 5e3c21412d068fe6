//! How a running step reaches its buffers.

use std::marker::PhantomData;

use bytemuck::Pod;

use super::Value;

/// Elements that one step reads.
pub struct Source<T> {
    buffer: u32,
    offset_bytes: u32,
    count: u32,
    element: PhantomData<fn() -> T>,
}

impl<T: Pod> Source<T> {
    /// `T` is the value's element type, or a byte.
    pub(super) fn of(value: &Value) -> Source<T> {
        Source {
            buffer: value.buffer as u32,
            offset_bytes: value.offset_bytes as u32,
            count: (value.size_bytes() / size_of::<T>()) as u32,
            element: PhantomData,
        }
    }
}

/// Elements that one step writes. A buffer has one sink, which cannot be cloned.
pub struct Sink<T>(Source<T>);

impl<T: Pod> Sink<T> {
    pub(super) fn of(value: &Value) -> Sink<T> {
        Sink(Source::of(value))
    }
}

/// Where each buffer of a plan starts. Steps are given one only while their program runs, and
/// then each address is valid for its buffer's size and aligned for its elements.
pub struct Memory {
    pub(super) starts: Vec<*mut u8>,
}

// SAFETY: the addresses are the program's own block, and buffers that the ABI lets a model use
// from whichever thread runs it.
unsafe impl Send for Memory {}

impl Memory {
    #[inline(always)]
    fn address<T>(&self, source: &Source<T>) -> *mut T {
        self.starts[source.buffer as usize].wrapping_add(source.offset_bytes as usize).cast()
    }

    #[inline(always)]
    pub fn read<T: Pod>(&self, source: &Source<T>) -> &[T] {
        // SAFETY: a value lies within its buffer, whose bytes are initialised. The running step
        // has no sink for this buffer, and the layout keeps its sinks clear of its sources.
        unsafe { std::slice::from_raw_parts(self.address(source), source.count as usize) }
    }

    #[inline(always)]
    pub fn write<'a, T: Pod>(&'a self, sink: &'a mut Sink<T>) -> &'a mut [T] {
        // SAFETY: as in `read`; and the buffer's only sink stays borrowed as long as the slice.
        unsafe { std::slice::from_raw_parts_mut(self.address(&sink.0), sink.0.count as usize) }
    }
}
