//! `rldb_backend.h`, field for field. The header documents each one.

use std::ffi::{CStr, c_char, c_void};
use std::mem::{MaybeUninit, offset_of};

pub const ABI_VERSION: u32 = 1;
pub const ENTRY_SYMBOL: &CStr = c"rldb_get_backend";
pub const INPUT: i32 = 0;
pub const OUTPUT: i32 = 1;
pub const LOAD_PROFILE: u32 = 1;

/// Null for success, or an error that goes back through `free_message`.
pub type Message = *mut c_char;
pub type EntryFn = unsafe extern "C" fn() -> *const Table;
pub type ProgressFn = unsafe extern "C" fn(*mut c_void, *const c_char, f64);
pub type SettingFn = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char);
pub type OperatorTimeFn = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char, f64);
pub type PhaseTimeFn = unsafe extern "C" fn(*mut c_void, *const c_char, u64);
pub type FileFn = unsafe extern "C" fn(*mut c_void, *const u8, usize);
pub type CompileFn =
    unsafe extern "C" fn(*const LoadRequest, usize, FileFn, SettingFn, *mut c_void) -> Message;
pub type BindFn =
    unsafe extern "C" fn(*mut Model, *const Buffer, usize, *const Buffer, usize) -> Message;

#[repr(C)]
pub struct Model {
    _opaque: [u8; 0],
}

#[repr(C)]
pub struct KeyValue {
    pub key: *const c_char,
    pub value: *const c_char,
}

#[repr(C)]
#[non_exhaustive]
pub struct LoadRequest {
    pub struct_size: u32,
    pub flags: u32,
    pub location: *const c_char,
    pub graph: *const u8,
    pub graph_size: usize,
    pub batch_size: usize,
    pub threads: usize,
    pub options: *const KeyValue,
    pub option_count: usize,
    pub progress: Option<ProgressFn>,
    pub progress_context: *mut c_void,
    pub failure_cause: *mut i32,
}

#[repr(C)]
pub struct TensorInfo {
    pub name: *const c_char,
    pub shape: *const usize,
    pub rank: usize,
    pub data_type: i32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Buffer {
    pub data: *mut c_void,
    pub size_bytes: usize,
}

/// Every entry is an `Option`, because C can leave even a required one null.
#[repr(C)]
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Table {
    pub abi_version: u32,
    pub struct_size: u32,
    pub name: *const c_char,
    pub file_suffixes: *const c_char,
    pub url_schemes: *const c_char,
    pub precisions: *const c_char,
    pub option_keys: *const c_char,
    pub free_message: Option<unsafe extern "C" fn(Message)>,
    pub probe: Option<unsafe extern "C" fn(*mut c_char, usize) -> Message>,
    pub load: Option<unsafe extern "C" fn(*const LoadRequest, *mut *mut Model) -> Message>,
    pub unload: Option<unsafe extern "C" fn(*mut Model)>,
    pub tensor_count: Option<unsafe extern "C" fn(*const Model, i32) -> usize>,
    pub tensor_info:
        Option<unsafe extern "C" fn(*const Model, i32, usize, *mut TensorInfo) -> Message>,
    pub bind: Option<BindFn>,
    pub run: Option<unsafe extern "C" fn(*mut Model) -> Message>,
    pub settings: Option<unsafe extern "C" fn(*const Model, SettingFn, *mut c_void) -> Message>,
    pub reset: Option<unsafe extern "C" fn(*mut Model) -> Message>,
    pub save: Option<unsafe extern "C" fn(*mut Model, *const c_char) -> Message>,
    pub profile: Option<unsafe extern "C" fn(*mut Model, OperatorTimeFn, *mut c_void) -> Message>,
    pub split_time: Option<unsafe extern "C" fn(*const Model, PhaseTimeFn, *mut c_void) -> Message>,
    pub compile: Option<CompileFn>,
    pub graph_edits: *const c_char,
}

/// A table may stop here: the entries that follow are optional.
pub const REQUIRED_TABLE_SIZE: usize = offset_of!(Table, settings);

// SAFETY: a table is immutable and points only at static strings and functions.
unsafe impl Sync for Table {}
// SAFETY: as for `Sync`.
unsafe impl Send for Table {}

/// Reads a structure that the other side may have compiled shorter or longer.
///
/// # Safety
/// `source` is readable for `size` bytes, and all zeros is a valid value of each field of `T`.
pub(crate) unsafe fn read_sized<T>(source: *const T, size: u32) -> T {
    let mut value = MaybeUninit::<T>::zeroed();
    // Whole words only: half a pointer is worse than none.
    let length = (size as usize).min(size_of::<T>()) / size_of::<usize>() * size_of::<usize>();
    // SAFETY: `length` is within both sides, and the caller vouches for the zeroed rest.
    unsafe {
        source.cast::<u8>().copy_to_nonoverlapping(value.as_mut_ptr().cast(), length);
        value.assume_init()
    }
}

/// # Safety
/// `text` is null or ends in NUL.
pub(crate) unsafe fn string_from(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// `data` is null, or readable for `count` items during `'a`.
pub(crate) unsafe fn slice_from<'a, T>(data: *const T, count: usize) -> &'a [T] {
    if data.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(data, count) }
}

pub(crate) fn c_string(text: &str) -> std::ffi::CString {
    std::ffi::CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}
