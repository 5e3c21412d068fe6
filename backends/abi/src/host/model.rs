//! A model that a backend has loaded.

use std::ffi::{CString, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{Backend, Session};
use crate::raw::{self, slice_from, string_from};
use crate::{DataType, Error, Result, TensorInfo};

pub struct Model {
    pub(super) backend: Backend,
    pub(super) handle: *mut raw::Model,
    inputs: Vec<TensorInfo>,
    outputs: Vec<TensorInfo>,
}

// SAFETY: the header lets a model change threads. It is not `Sync`, so calls cannot overlap.
unsafe impl Send for Model {}

impl Model {
    /// # Safety
    /// `handle` came from a successful `load` of `backend`, and nothing else will unload it.
    pub(super) unsafe fn adopt(backend: Backend, handle: *mut raw::Model) -> Result<Model> {
        let mut model = Model { backend, handle, inputs: Vec::new(), outputs: Vec::new() };
        model.inputs = model.describe(raw::INPUT)?;
        model.outputs = model.describe(raw::OUTPUT)?;
        Ok(model)
    }

    fn describe(&self, side: i32) -> Result<Vec<TensorInfo>> {
        let describe_one = |index| {
            let (name, shape) = (std::ptr::null(), std::ptr::null());
            let mut info = raw::TensorInfo { name, shape, rank: 0, data_type: 0 };
            // SAFETY: the handle is live, and the name and shape stay valid as long as it does.
            let (name, shape) = unsafe {
                self.backend.check((self.backend.tensor_info)(
                    self.handle,
                    side,
                    index,
                    &mut info,
                ))?;
                (string_from(info.name), slice_from(info.shape, info.rank).to_vec())
            };
            let data_type = DataType::from_code(info.data_type).ok_or_else(|| {
                Error::new(format!("tensor '{name}' has the unknown type {}", info.data_type))
            })?;
            Ok(TensorInfo { name, data_type, shape })
        };
        // SAFETY: the handle is live.
        let count = unsafe { (self.backend.tensor_count)(self.handle, side) };
        (0..count).map(describe_one).collect()
    }

    pub fn inputs(&self) -> &[TensorInfo] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[TensorInfo] {
        &self.outputs
    }

    /// The settings in force, the backend's defaults included.
    pub fn settings(&self) -> Result<Vec<(String, String)>> {
        unsafe extern "C" fn collect(all: *mut c_void, key: *const c_char, value: *const c_char) {
            // SAFETY: the context is the vector below, and the strings end in NUL.
            unsafe {
                (*all.cast::<Vec<(String, String)>>()).push((string_from(key), string_from(value)));
            }
        }
        let mut all: Vec<(String, String)> = Vec::new();
        if let Some(settings) = self.backend.table.settings {
            // SAFETY: the handle is live, and `all` outlives the call.
            unsafe { self.backend.check(settings(self.handle, collect, (&raw mut all).cast())) }?;
        }
        Ok(all)
    }

    /// Writes the backend's compiled form of the model.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        let unable = || Error::new("this backend has no compiled form to save");
        let save = self.backend.table.save.ok_or_else(unable)?;
        let path = CString::new(path.as_os_str().as_bytes()).map_err(Error::new)?;
        // SAFETY: the handle is live, and `path` outlives the call.
        unsafe { self.backend.check(save(self.handle, path.as_ptr())) }
    }

    /// Allocates zeroed memory for every tensor and binds it.
    pub fn bind(self) -> Result<Session> {
        Session::new(self)
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and is not used again.
        unsafe { (self.backend.unload)(self.handle) }
    }
}
