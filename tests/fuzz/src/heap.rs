//! The allocator of every test that uses this crate. It counts for each thread on its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use crate::case;

#[derive(Clone, Copy)]
struct Ledger {
    allocations: usize,
    /// Below zero when the thread has freed more than it took.
    bytes: isize,
    peak_bytes: isize,
    cap_bytes: isize,
}

thread_local! {
    static LEDGER: Cell<Ledger> = const {
        Cell::new(Ledger { allocations: 0, bytes: 0, peak_bytes: 0, cap_bytes: isize::MAX })
    };
}

/// How often this thread has allocated.
pub fn allocations() -> usize {
    LEDGER.get().allocations
}

/// Also gives the most bytes that `work` held at once. Passing the cap ends the process.
pub fn capped<T>(cap_bytes: usize, work: impl FnOnce() -> T) -> (T, usize) {
    LEDGER.set(Ledger { bytes: 0, peak_bytes: 0, cap_bytes: cap_bytes as isize, ..LEDGER.get() });
    let result = work();
    (result, lift_cap().peak_bytes as usize)
}

fn lift_cap() -> Ledger {
    LEDGER.replace(Ledger { cap_bytes: isize::MAX, ..LEDGER.get() })
}

fn take(bytes: isize) {
    let mut ledger = LEDGER.get();
    ledger.allocations += 1;
    ledger.bytes = ledger.bytes.saturating_add(bytes);
    ledger.peak_bytes = ledger.peak_bytes.max(ledger.bytes);
    LEDGER.set(ledger);
    if ledger.bytes > ledger.cap_bytes {
        lift_cap();
        // An allocator must not unwind.
        case::abort(case::current(), &format!("asked for {} MB", ledger.bytes >> 20));
    }
}

struct Watched;

// SAFETY: every request goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        take(layout.size() as isize);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        take(layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        take(size as isize - layout.size() as isize);
        // SAFETY: as in `alloc`.
        unsafe { System.realloc(memory, layout, size) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        let ledger = LEDGER.get();
        LEDGER.set(Ledger { bytes: ledger.bytes - layout.size() as isize, ..ledger });
        // SAFETY: as in `alloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watched = Watched;
