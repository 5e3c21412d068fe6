//! Writing a backend in Rust: implement [`Backend`] and [`Model`], then [`export_backend!`].
//!
//! The generated table checks what the host passes and turns panics into errors.
//!
//! [`export_backend!`]: crate::export_backend

mod buffers;
mod table;

use std::ffi::CStr;
use std::path::Path;

pub use buffers::Buffers;
pub use table::table;

use crate::{Error, LoadRequest, OperatorTime, Result, TensorInfo};

/// An inference engine. The lists are separated by commas, as in `rldb_backend`.
pub trait Backend {
    type Model: Model;

    const NAME: &'static CStr;
    const FILE_SUFFIXES: &'static CStr = c"onnx";
    const URL_SCHEMES: &'static CStr = c"";
    const PRECISIONS: &'static CStr = c"fp32";
    /// `load` is never given a key that is not listed here.
    const OPTION_KEYS: &'static CStr = c"";

    /// Returns the engine's version, or why it cannot work on this machine.
    fn probe() -> Result<String>;

    fn load(request: &LoadRequest<'_>) -> Result<Self::Model>;
}

/// A loaded model. An optional entry is in the table only if its constant is true.
pub trait Model: Send + 'static {
    const CAN_RESET: bool = false;
    const CAN_SAVE: bool = false;
    const CAN_PROFILE: bool = false;
    const CAN_SPLIT_TIME: bool = false;

    /// Read once, straight after the load.
    fn inputs(&self) -> Vec<TensorInfo>;

    /// Read once, straight after the load.
    fn outputs(&self) -> Vec<TensorInfo>;

    /// For an engine that keeps pointers to the buffers. They have been checked already.
    fn bind(&mut self, _buffers: &mut Buffers) -> Result<()> {
        Ok(())
    }

    /// Must not allocate.
    fn run(&mut self, buffers: &mut Buffers) -> Result<()>;

    fn settings(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    fn save(&mut self, _path: &Path) -> Result<()> {
        Err(Error::new("this backend has no compiled form to save"))
    }

    fn profile(&mut self) -> Result<Vec<OperatorTime>> {
        Err(Error::new("this backend cannot time its operators"))
    }

    /// Reports each phase of the last run, in nanoseconds.
    fn split_time(&self, _report: &mut dyn FnMut(&CStr, u64)) {}
}

/// Exports `rldb_get_backend` from a `cdylib`, for a type that implements [`Backend`].
#[macro_export]
macro_rules! export_backend {
    ($backend:ty) => {
        #[unsafe(no_mangle)]
        pub extern "C" fn rldb_get_backend() -> *const $crate::raw::Table {
            static TABLE: $crate::raw::Table = $crate::plugin::table::<$backend>();
            &TABLE
        }
    };
}
