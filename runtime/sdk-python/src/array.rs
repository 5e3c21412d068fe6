//! Whatever NumPy can make an array of, to values that no other thread can change.

use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rldb_policy::DataType;

use crate::ArgumentError;

/// An array that is dense, row-major, and of a type that a policy takes.
pub struct Array<'py> {
    array: Bound<'py, PyUntypedArray>,
    pub data_type: DataType,
}

impl<'py> Array<'py> {
    /// `what` names it in an error.
    pub fn new(object: &Bound<'py, PyAny>, what: &str) -> PyResult<Array<'py>> {
        if let Some(array) = object.cast().ok().and_then(Array::if_usable) {
            return Ok(array);
        }
        static MAKE_USABLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let make_usable = MAKE_USABLE.import(object.py(), "rldb._arrays", "numbers")?;
        Array::if_usable(make_usable.call1((object, what))?.cast()?)
            .ok_or_else(|| ArgumentError::new_err(format!("{what} is not an array of numbers")))
    }

    fn if_usable(array: &Bound<'py, PyUntypedArray>) -> Option<Array<'py>> {
        let data_type = data_type_of(&array.dtype())?;
        array.is_c_contiguous().then(|| Array { array: array.clone(), data_type })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let size = self.array.len() * self.data_type.size_bytes();
        if size == 0 {
            return Vec::new();
        }
        // SAFETY: a contiguous array has this many bytes at its data pointer, and we hold both a
        // reference to it and the GIL until they are copied.
        unsafe { std::slice::from_raw_parts((*self.array.as_array_ptr()).data.cast(), size) }
            .to_vec()
    }

    /// Refuses axes other than `expected`, such as an image with its channels at the wrong end. A
    /// flat array passes, and the policy checks its length. Says whether it has a batch axis of 1.
    pub fn check_shape(&self, expected: &[usize], what: &str) -> PyResult<bool> {
        let shape = self.array.shape();
        let is_batch = shape.split_first() == Some((&1, expected));
        let long = |size: &&usize| **size != 1;
        if shape.len() <= 1 || shape.iter().filter(long).eq(expected.iter().filter(long)) {
            return Ok(is_batch);
        }
        Err(ArgumentError::new_err(format!(
            "{what} has the shape {shape:?}, and the policy takes one observation of the shape \
             {expected:?}, or its values in a flat array"
        )))
    }
}

fn data_type_of(dtype: &Bound<'_, PyArrayDescr>) -> Option<DataType> {
    if dtype.is_native_byteorder() == Some(false) {
        return None;
    }
    Some(match (dtype.kind(), dtype.itemsize()) {
        (b'f', 2) => DataType::F16,
        (b'f', 4) => DataType::F32,
        (b'f', 8) => DataType::F64,
        (b'i', 1) => DataType::I8,
        (b'i', 2) => DataType::I16,
        (b'i', 4) => DataType::I32,
        (b'i', 8) => DataType::I64,
        (b'u', 1) => DataType::U8,
        (b'u', 2) => DataType::U16,
        (b'u', 4) => DataType::U32,
        (b'u', 8) => DataType::U64,
        (b'b', 1) => DataType::Bool,
        _ => return None,
    })
}

/// A mask's flags.
pub fn flags(mask: &Bound<'_, PyAny>) -> PyResult<Vec<bool>> {
    let mut array = Array::new(mask, "the mask")?;
    if array.data_type != DataType::Bool {
        static TO_FLAGS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let flags = TO_FLAGS.import(mask.py(), "rldb._arrays", "flags")?.call1((array.array,))?;
        array = Array::new(&flags, "the mask")?;
    }
    let flags = Vec::from_iter(array.to_bytes().into_iter().map(|byte| byte != 0));
    // To the library no flags mean no mask, and an empty list more likely means that none is allowed.
    Ok(if flags.is_empty() { vec![false] } else { flags })
}
