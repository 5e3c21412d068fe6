//! Errors as C takes them, and the wall that no panic crosses.
//!
//! An error is its kind in one byte and then its text, and C is given a pointer to the text. A
//! control loop must not allocate even to refuse a value, so short errors lie in static slots.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ffi::c_char;
use std::fmt;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use rldb_policy::ErrorKind;

/// `RLDB_ERROR_INTERNAL`. The other kinds have the numbers of [`ErrorKind`].
const INTERNAL: u8 = 8;
const SLOT_BYTES: usize = 1024;
static NO_MEMORY: &[u8] = b"\x08there is no memory for an error's message\0";

struct Slot {
    is_taken: AtomicBool,
    bytes: UnsafeCell<[u8; SLOT_BYTES]>,
}

// SAFETY: only the thread that has set `is_taken` writes the bytes, before it hands them out.
unsafe impl Sync for Slot {}

static SLOTS: [Slot; 32] =
    [const { Slot { is_taken: AtomicBool::new(false), bytes: UnsafeCell::new([0; SLOT_BYTES]) } };
        32];

/// An error on its way to the caller, who frees it.
pub struct Failure(*mut u8);

pub type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    #[cold]
    fn new(kind: u8, message: fmt::Arguments<'_>) -> Failure {
        let mut short = [0; SLOT_BYTES];
        short[0] = kind;
        if (&mut short[1..SLOT_BYTES - 1]).write_fmt(message).is_ok()
            && let Some(slot) = SLOTS.iter().find(|it| !it.is_taken.swap(true, Ordering::Acquire))
        {
            // SAFETY: this thread has just taken the slot.
            unsafe { slot.bytes.get().write(short) };
            return Failure(slot.bytes.get().cast());
        }
        let long = format!("{}{message}\0", char::from(kind));
        // SAFETY: the string ends in NUL.
        let copy = unsafe { libc::strdup(long.as_ptr().cast()) };
        Failure(if copy.is_null() { NO_MEMORY.as_ptr().cast_mut() } else { copy.cast() })
    }

    pub fn of(kind: ErrorKind, message: fmt::Arguments<'_>) -> Failure {
        Failure::new(kind as u8, message)
    }

    pub fn argument(message: fmt::Arguments<'_>) -> Failure {
        Failure::of(ErrorKind::Argument, message)
    }

    #[cold]
    fn of_panic(panic: Box<dyn Any + Send>) -> Failure {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Failure::new(INTERNAL, format_args!("rldb has a bug ({text}); please report it"))
    }
}

impl From<rldb_policy::Error> for Failure {
    #[cold]
    fn from(error: rldb_policy::Error) -> Failure {
        Failure::of(error.kind(), format_args!("{error}"))
    }
}

/// What a function of the header returns for this work.
#[inline(always)]
pub fn guarded(work: impl FnOnce() -> Result<()>) -> *mut c_char {
    match catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|it| Err(Failure::of_panic(it))) {
        Ok(()) => std::ptr::null_mut(),
        Err(Failure(start)) => start.wrapping_add(1).cast(),
    }
}

/// Stays lit if a panic ends the work, which may have left half of a step's state behind.
#[derive(Default)]
pub struct Fuse {
    is_lit: bool,
}

impl Fuse {
    #[inline(always)]
    pub fn around(&mut self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if std::mem::replace(&mut self.is_lit, true) {
            return Err(Failure::new(
                INTERNAL,
                format_args!("an earlier call met a bug; close it"),
            ));
        }
        let result = work();
        self.is_lit = false;
        result
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rldb_error_kind(error: *const c_char) -> i32 {
    // SAFETY: an error's kind is the byte before its text.
    if error.is_null() { 0 } else { unsafe { error.cast::<u8>().sub(1).read() }.into() }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rldb_free_error(error: *mut c_char) {
    let start = error.cast::<u8>().wrapping_sub(1);
    if error.is_null() || start.cast_const() == NO_MEMORY.as_ptr() {
        return;
    }
    match SLOTS.iter().find(|slot| slot.bytes.get().cast() == start) {
        Some(slot) => slot.is_taken.store(false, Ordering::Release),
        // SAFETY: any other error came from `strdup`, and the caller gives it up.
        None => unsafe { libc::free(start.cast()) },
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    fn taken(error: *mut c_char) -> (i32, String) {
        // SAFETY: the error is live until it is freed here.
        unsafe {
            let read = (rldb_error_kind(error), CStr::from_ptr(error).to_str().unwrap().to_owned());
            rldb_free_error(error);
            read
        }
    }

    #[test]
    fn errors_of_any_length_and_number_keep_their_text() {
        let texts = Vec::from_iter((0..SLOT_BYTES + 9).map(|length| "x".repeat(length)).rev());
        let refuse = |text| guarded(|| Err(Failure::argument(format_args!("{text}"))));
        let errors = Vec::from_iter(texts.iter().map(refuse));
        for (error, text) in errors.into_iter().zip(texts.clone()) {
            assert_eq!(taken(error), (1, text));
        }
    }

    #[test]
    fn a_panic_is_an_error_and_so_is_each_later_call() {
        let mut fuse = Fuse::default();
        assert!(guarded(|| fuse.around(|| Ok(()))).is_null());
        let (kind, text) = taken(guarded(|| fuse.around(|| panic!("oh dear"))));
        assert!(kind == 8 && text.contains("oh dear"), "{text}");
        assert_eq!(taken(guarded(|| fuse.around(|| Ok(())))).0, 8);
    }
}
