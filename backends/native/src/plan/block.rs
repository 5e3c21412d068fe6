//! The one allocation that holds a model's weights and its arena.

use std::ptr::NonNull;

use anyhow::{Context, Result};

const HUGE_PAGE: usize = 2 << 20;

/// From this size on a block asks for huge pages. They save a cold run its page walks, and spread
/// the weights evenly over the sets of a physically indexed cache, as scattered pages do not.
const MIN_HUGE_BYTES: usize = 64 << 10;

/// Zeroed pages that are all present, so that no run meets a page fault.
pub struct Block {
    mapping: NonNull<libc::c_void>,
    mapped_bytes: usize,
    start: *mut u8,
}

// SAFETY: a block owns its mapping.
unsafe impl Send for Block {}

impl Block {
    pub fn new(size_bytes: usize) -> Result<Block> {
        let alignment = if size_bytes >= MIN_HUGE_BYTES { HUGE_PAGE } else { 1 };
        let rounded = size_bytes.max(1).next_multiple_of(alignment);
        let mapped_bytes = rounded + alignment - 1;
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping touches no memory that is in use.
        let mapping =
            unsafe { libc::mmap(std::ptr::null_mut(), mapped_bytes, access, kind, -1, 0) };
        let mapping = NonNull::new(mapping).filter(|mapping| mapping.as_ptr() != libc::MAP_FAILED);
        let mapping =
            mapping.with_context(|| format!("there is no memory for {size_bytes} bytes"))?;
        let start = mapping.as_ptr().cast::<u8>().map_addr(|at| at.next_multiple_of(alignment));
        #[cfg(target_os = "linux")]
        if alignment == HUGE_PAGE {
            // SAFETY: the range is inside the mapping. A refusal leaves ordinary pages.
            unsafe { libc::madvise(start.cast(), rounded, libc::MADV_HUGEPAGE) };
        }
        for offset in (0..size_bytes).step_by(4096) {
            // SAFETY: the offset is inside the mapping.
            unsafe { start.add(offset).write_volatile(0) };
        }
        Ok(Block { mapping, mapped_bytes, start })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and nothing points into it any more.
        unsafe { libc::munmap(self.mapping.as_ptr(), self.mapped_bytes) };
    }
}
