//! From C's pointers to Rust's references. NULL is an error that names the argument.
//!
//! The pointer that each function here takes is NULL, or valid as the header says.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rldb_policy::{ErrorKind, Options};

use crate::error::{Failure, Result};

/// `rldb_option`.
#[repr(C)]
pub struct KeyValue {
    key: *const c_char,
    value: *const c_char,
}

#[cold]
pub fn null(name: &str) -> Failure {
    Failure::argument(format_args!("{name} is NULL"))
}

/// Fails unless `count` items at `start` could be an array.
#[inline]
pub fn check_array<T>(start: *const T, count: usize, name: &str) -> Result<()> {
    if start.is_null() {
        return Err(null(name));
    }
    if !start.is_aligned() || count > isize::MAX as usize / size_of::<T>() {
        return Err(no_array(name, count));
    }
    Ok(())
}

#[cold]
fn no_array(name: &str, count: usize) -> Failure {
    Failure::argument(format_args!("{name} is no aligned array of {count} items"))
}

/// An empty array may be NULL.
#[inline]
pub unsafe fn slice<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check_array(start, count, name)?;
    // SAFETY: the pointer is valid for its count.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// NULL gives nothing.
pub unsafe fn floats<const N: usize>(start: *const f32) -> Option<[f32; N]> {
    // SAFETY: the header says how many values such a pointer has.
    (!start.is_null()).then(|| unsafe { start.cast::<[f32; N]>().read_unaligned() })
}

unsafe fn bytes<'a>(start: *const c_char, name: &str) -> Result<&'a [u8]> {
    check_array(start, 1, name)?;
    // SAFETY: a string ends in NUL.
    Ok(unsafe { CStr::from_ptr(start) }.to_bytes())
}

pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    str::from_utf8(unsafe { bytes(start, name) }?)
        .map_err(|_| Failure::argument(format_args!("{name} is not UTF-8")))
}

pub unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: the caller's promise.
    Ok(Path::new(OsStr::from_bytes(unsafe { bytes(start, name) }?)))
}

pub unsafe fn options(start: *const KeyValue, count: usize) -> Result<Options> {
    let mut options = Options::default();
    // SAFETY: the caller's promise, which holds for the strings in the array too.
    unsafe {
        for option in slice(start, count, "options")? {
            let key = text(option.key, "an option's key")?;
            if option.value.is_null() {
                let message =
                    format_args!("the option {key} is NULL; give it a value, or leave it out");
                return Err(Failure::of(ErrorKind::Option, message));
            }
            options.set(key, text(option.value, "an option's value")?)?;
        }
    }
    Ok(options)
}

/// Sets `*place` to the handle that `open` makes, or to NULL if that fails.
pub unsafe fn hand_out<T>(place: *mut *mut T, open: impl FnOnce() -> Result<T>) -> Result<()> {
    check_array(place, 1, "the place for the handle")?;
    // SAFETY: the caller gave a place for a pointer.
    unsafe {
        place.write(std::ptr::null_mut());
        place.write(Box::into_raw(Box::new(open()?)));
    }
    Ok(())
}

/// `handle` is NULL or from [`hand_out`], and is not used again.
pub unsafe fn close<T>(handle: *mut T) {
    // SAFETY: the caller's promise.
    let owned = (!handle.is_null()).then(|| unsafe { Box::from_raw(handle) });
    // There is no way to report a panic here, and it must not get out.
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(owned)));
}

/// Fails unless the caller's array has room for just the `wanted` results.
#[inline]
pub fn check_room<T>(start: *mut T, count: usize, wanted: usize, name: &str) -> Result<()> {
    if count == wanted {
        check_array(start, count, name)
    } else {
        Err(no_room(name, count, wanted))
    }
}

#[cold]
fn no_room(name: &str, count: usize, wanted: usize) -> Failure {
    Failure::argument(format_args!("{name} has room for {count}, and must have {wanted}"))
}
