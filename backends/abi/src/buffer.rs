//! Memory that a host lends to a backend.

use std::alloc::{self, Layout};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::{Error, Result, raw};

const CACHE_LINE: usize = 64;

/// Zeroed bytes on a cache line, which never move.
///
/// It holds a raw pointer, not a `Box`, so that the copy of the pointer that a backend keeps
/// stays valid while the host borrows the bytes between runs.
pub struct Buffer {
    data: NonNull<u8>,
    length: usize,
    layout: Layout,
}

// SAFETY: a buffer owns its allocation, as a `Vec<u8>` does.
unsafe impl Send for Buffer {}
// SAFETY: a shared reference gives only shared bytes.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn zeroed(length: usize) -> Result<Buffer> {
        let too_large = || Error::new(format!("there is no memory for {length} bytes"));
        let layout = Layout::from_size_align(length.max(1), CACHE_LINE).map_err(|_| too_large())?;
        // SAFETY: the layout's size is not zero.
        let data = NonNull::new(unsafe { alloc::alloc_zeroed(layout) }).ok_or_else(too_large)?;
        Ok(Buffer { data, length, layout })
    }

    pub(crate) fn as_raw(&self) -> raw::Buffer {
        raw::Buffer { data: self.data.as_ptr().cast(), size_bytes: self.length }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the allocation holds `length` initialised bytes.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.length) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `&mut self` makes the borrow unique.
        unsafe { std::slice::from_raw_parts_mut(self.data.as_ptr(), self.length) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `zeroed` allocated this pointer with this layout.
        unsafe { alloc::dealloc(self.data.as_ptr(), self.layout) }
    }
}
