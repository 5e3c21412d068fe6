//! Reading and writing single elements of any type.

use bytemuck::{Pod, bytes_of, pod_read_unaligned as read};
use half::f16;
use rldb_abi::DataType;

/// A Rust type that a tensor can hold.
pub trait Element: Pod {
    const DATA_TYPE: DataType;
}

macro_rules! elements {
    ($($rust:ty => $variant:ident),*) => {
        $(impl Element for $rust { const DATA_TYPE: DataType = DataType::$variant; })*
    };
}

#[cfg(feature = "f16-element")]
elements!(f16 => F16);
elements!(f32 => F32, f64 => F64, u8 => U8, i8 => I8, u16 => U16, i16 => I16);
elements!(u32 => U32, i32 => I32, u64 => U64, i64 => I64);

/// `bytes` are those of one element.
pub fn read_f64(data_type: DataType, bytes: &[u8]) -> f64 {
    match data_type {
        DataType::F16 => f16::from_bits(read(bytes)).into(),
        DataType::F32 => read::<f32>(bytes).into(),
        DataType::F64 => read(bytes),
        DataType::U64 => read::<u64>(bytes) as f64,
        _ => read_i64(data_type, bytes) as f64,
    }
}

pub(crate) fn read_i64(data_type: DataType, bytes: &[u8]) -> i64 {
    match data_type {
        DataType::F16 | DataType::F32 | DataType::F64 => read_f64(data_type, bytes) as i64,
        DataType::Bool => (bytes[0] != 0).into(),
        DataType::I8 => read::<i8>(bytes).into(),
        DataType::I16 => read::<i16>(bytes).into(),
        DataType::I32 => read::<i32>(bytes).into(),
        _ => bytes.iter().rev().fold(0, |value, &byte| value << 8 | i64::from(byte)),
    }
}

/// Appends one element.
pub fn push_f64(data_type: DataType, value: f64, bytes: &mut Vec<u8>) {
    match data_type {
        // `from_f64` rounds near-ties wrongly on processors with no half-precision arithmetic.
        DataType::F16 => bytes.extend(f16::from_f32(value as f32).to_le_bytes()),
        DataType::F32 => bytes.extend(bytes_of(&(value as f32))),
        DataType::F64 => bytes.extend(bytes_of(&value)),
        DataType::Bool => bytes.push((value != 0.0).into()),
        _ => push_i64(data_type, value as i64, bytes),
    }
}

pub(crate) fn push_i64(data_type: DataType, value: i64, bytes: &mut Vec<u8>) {
    match data_type {
        DataType::F16 | DataType::F32 | DataType::F64 | DataType::Bool => {
            push_f64(data_type, value as f64, bytes);
        }
        _ => bytes.extend(&value.to_le_bytes()[..data_type.size_bytes()]),
    }
}

/// Whether the elements in `bytes` are free of NaN and infinity. It does not allocate.
pub fn all_finite(data_type: DataType, bytes: &[u8]) -> bool {
    if data_type == DataType::F32 {
        return bytes.as_chunks().0.iter().all(|&element| f32::from_le_bytes(element).is_finite());
    }
    let mut elements = bytes.chunks_exact(data_type.size_bytes());
    !data_type.is_float() || elements.all(|element| read_f64(data_type, element).is_finite())
}
