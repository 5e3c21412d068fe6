//! Building a model into a backend's own kind of file, without loading it.

use std::ffi::{c_char, c_void};

use super::{Backend, with_raw};
use crate::raw::{slice_from, string_from};
use crate::{Error, LoadRequest, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compiled {
    /// The contents of a file that the backend loads.
    pub bytes: Vec<u8>,
    pub settings: Vec<(String, String)>,
}

impl Backend {
    /// It may work where [`Backend::probe`] fails. With a `max_batch_size`, the request's graph
    /// leaves its batch axis open.
    pub fn compile(
        &self,
        request: &LoadRequest<'_>,
        max_batch_size: Option<usize>,
    ) -> Result<Compiled> {
        unsafe extern "C" fn deliver(compiled: *mut c_void, bytes: *const u8, size: usize) {
            // SAFETY: the context is the value below, and `bytes` holds `size` of them.
            unsafe { (*compiled.cast::<Compiled>()).bytes = slice_from(bytes, size).to_vec() }
        }
        unsafe extern "C" fn report(
            compiled: *mut c_void,
            key: *const c_char,
            value: *const c_char,
        ) {
            // SAFETY: the context is the value below, and the strings end in NUL.
            unsafe {
                (*compiled.cast::<Compiled>()).settings.push((string_from(key), string_from(value)))
            }
        }
        let unable = || Error::new("this backend has no compiled form to write");
        let compile = self.table.compile.ok_or_else(unable)?;
        let mut compiled = Compiled::default();
        let (most, context) = (max_batch_size.unwrap_or(0), (&raw mut compiled).cast());
        // SAFETY: the request and `compiled` outlive the call.
        unsafe {
            self.check(with_raw(request, &mut 0, |request| {
                compile(request, most, deliver, report, context)
            }))?;
        }
        Ok(compiled)
    }
}
