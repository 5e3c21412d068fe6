//! One input's values, in the caller's memory.

use rldb_abi::DataType;

/// A type that a [`Tensor`] can hold.
pub trait Element: bytemuck::NoUninit {
    /// Its name among the element types.
    const DATA_TYPE: DataType;
}

macro_rules! elements {
    ($($rust:ty => $variant:ident),*) => {
        $(impl Element for $rust { const DATA_TYPE: DataType = DataType::$variant; })*
    };
}

elements!(f32 => F32, f64 => F64, bool => Bool, u8 => U8, i8 => I8, u16 => U16, i16 => I16);
elements!(u32 => U32, i32 => I32, u64 => U64, i64 => I64);

/// The values for one of a policy's inputs, dense and row-major, for
/// [`Policy::act_tensors`](crate::Policy::act_tensors).
///
/// They are converted if the input has another type. The name `""` makes a lone tensor the whole
/// observation, as [`Policy::act`](crate::Policy::act) takes it.
#[derive(Debug, Clone, Copy)]
pub struct Tensor<'a> {
    pub(super) name: &'a str,
    pub(super) data_type: DataType,
    pub(super) bytes: &'a [u8],
}

impl<'a> Tensor<'a> {
    /// Borrows the values for the input of this name.
    pub fn new<T: Element>(name: &'a str, values: &'a [T]) -> Tensor<'a> {
        Tensor::from_bytes(name, T::DATA_TYPE, bytemuck::cast_slice(values))
    }

    /// The same, for values whose type is known only when the program runs. They need no alignment.
    pub fn from_bytes(name: &'a str, data_type: DataType, bytes: &'a [u8]) -> Tensor<'a> {
        Tensor { name, data_type, bytes }
    }
}
