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

impl Source<u8> {
    pub(super) fn of(value: &Value) -> Source<u8> {
        let (buffer, offset_bytes) = (value.buffer as u32, value.offset_bytes as u32);
        Source { buffer, offset_bytes, count: value.size_bytes() as u32, element: PhantomData }
    }

    /// `T` is the element type of the value.
    pub(super) fn typed<T>(self) -> Source<T> {
        let Source { buffer, offset_bytes, count, .. } = self;
        Source { buffer, offset_bytes, count: count / size_of::<T>() as u32, element: PhantomData }
    }
}

/// Elements that one step writes. A buffer has one sink, which cannot be cloned.
pub struct Sink<T>(Source<T>);

impl Sink<u8> {
    pub(super) fn of(value: &Value) -> Sink<u8> {
        Sink(Source::of(value))
    }

    /// `T` is the element type of the value.
    pub(super) fn typed<T>(self) -> Sink<T> {
        Sink(self.0.typed())
    }
}

/// Where each buffer of a plan starts. Steps are given one only while their program runs, and
/// then each address is valid for its buffer's size and aligned for its elements.
pub struct Memory {
    pub(super) starts: Vec<*mut u8>,
    #[cfg(debug_assertions)]
    pub(super) sizes: Vec<usize>,
}

// SAFETY: the addresses are the program's own block, and buffers that the ABI lets a model use
// from whichever thread runs it.
unsafe impl Send for Memory {}

impl Memory {
    #[inline(always)]
    fn address<T>(&self, source: &Source<T>) -> *mut T {
        #[cfg(debug_assertions)]
        assert!(
            source.offset_bytes as usize + source.count as usize * size_of::<T>()
                <= self.sizes[source.buffer as usize]
        );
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
