//! Tensors and runs through ONNX Runtime's C API, because `ort`'s own `run` allocates.

use std::ffi::{CString, c_char};
use std::ptr::{NonNull, null, null_mut};

use anyhow::{Context, Result};
use ort::memory::MemoryInfo;
use ort::session::Session;
use ort::sys::{ONNXTensorElementDataType, OrtValue};
use ort::value::{DynValue, TensorElementType, ValueType};
use ort::{AsPointer, Error};
use rldb_abi::{DataType, TensorInfo, raw};

const TYPES: &[(DataType, TensorElementType)] = &[
    (DataType::F16, TensorElementType::Float16),
    (DataType::F32, TensorElementType::Float32),
    (DataType::F64, TensorElementType::Float64),
    (DataType::Bool, TensorElementType::Bool),
    (DataType::U8, TensorElementType::Uint8),
    (DataType::U16, TensorElementType::Uint16),
    (DataType::U32, TensorElementType::Uint32),
    (DataType::U64, TensorElementType::Uint64),
    (DataType::I8, TensorElementType::Int8),
    (DataType::I16, TensorElementType::Int16),
    (DataType::I32, TensorElementType::Int32),
    (DataType::I64, TensorElementType::Int64),
];

/// A tensor's description, unless it has an open axis or an unsupported type.
pub fn describe(name: &str, value_type: &ValueType) -> Option<TensorInfo> {
    let ValueType::Tensor { ty, shape, .. } = value_type else { return None };
    let (data_type, _) = *TYPES.iter().find(|(_, theirs)| theirs == ty)?;
    let shape = shape.iter().map(|&length| length.try_into().ok()).collect::<Option<_>>()?;
    Some(TensorInfo { name: name.to_owned(), data_type, shape })
}

/// One side of a run: names and values, as the two arrays that the C API takes.
#[derive(Default)]
pub struct Values {
    names: Vec<CString>,
    name_pointers: Vec<*const c_char>,
    values: Vec<*mut OrtValue>,
}

// SAFETY: the pointers are to memory that this owns, which ONNX Runtime does not tie to a thread.
unsafe impl Send for Values {}

impl Values {
    /// Adds an output that ONNX Runtime will allocate.
    pub fn push_unallocated(&mut self, name: &str) -> Result<()> {
        let name = CString::new(name)?;
        self.name_pointers.push(name.as_ptr());
        self.names.push(name);
        self.values.push(null_mut());
        Ok(())
    }

    /// # Safety
    /// `buffer` has the tensor's size, and is valid and unborrowed during each [`run`] with this.
    pub unsafe fn push_borrowed(&mut self, info: &TensorInfo, buffer: raw::Buffer) -> Result<()> {
        let theirs =
            TYPES.iter().find(|(ours, _)| *ours == info.data_type).context("unknown type")?;
        let shape: Vec<i64> = info.shape.iter().map(|&length| length as i64).collect();
        let memory = MemoryInfo::default();
        self.push_unallocated(&info.name)?;
        let slot = self.values.len() - 1;
        // SAFETY: the caller vouches for the buffer, and the rest is copied during the call.
        unsafe {
            Error::result_from_status((ort::api().CreateTensorWithDataAsOrtValue)(
                memory.ptr(),
                buffer.data,
                buffer.size_bytes,
                shape.as_ptr(),
                shape.len(),
                ONNXTensorElementDataType::from(theirs.1),
                &mut self.values[slot],
            ))?;
        }
        Ok(())
    }

    /// Describes the outputs that a run has allocated.
    pub fn into_descriptions(mut self, session: &Session) -> Result<Vec<TensorInfo>> {
        let describe_one = |(name, value): (&CString, &mut *mut OrtValue)| {
            let name = name.to_string_lossy();
            let value = NonNull::new(std::mem::take(value));
            // SAFETY: the value came from a run, and taking it leaves `DynValue` its only owner.
            let value =
                value.map(|value| unsafe { DynValue::from_ptr(value, Some(session.allocator())) });
            let info = value.and_then(|value| describe(&name, value.dtype()));
            info.with_context(|| format!("output '{name}' is not a tensor of a supported type"))
        };
        self.names.iter().zip(&mut self.values).map(describe_one).collect()
    }
}

impl Drop for Values {
    fn drop(&mut self) {
        for &value in self.values.iter().filter(|value| !value.is_null()) {
            // SAFETY: the value is ours, and is not used again.
            unsafe { (ort::api().ReleaseValue)(value) };
        }
    }
}

pub fn run(session: &mut Session, inputs: &Values, outputs: &mut Values) -> ort::Result<()> {
    // SAFETY: each side's arrays have one length, and `push_borrowed` was promised their memory.
    unsafe {
        Error::result_from_status((ort::api().Run)(
            session.ptr_mut(),
            null(),
            inputs.name_pointers.as_ptr(),
            inputs.values.as_ptr().cast(),
            inputs.values.len(),
            outputs.name_pointers.as_ptr(),
            outputs.values.len(),
            outputs.values.as_mut_ptr(),
        ))
    }
}
