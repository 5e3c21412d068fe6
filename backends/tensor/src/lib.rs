//! An owned, dense, row-major tensor, for weights and for arrays of observations.
//!
//! Internal to rldb. Nothing here is meant for timed code.

mod element;
pub mod pixels;

use anyhow::{Context, Result, ensure};
pub use element::{Element, all_finite, push_f64, read_f64};
pub use rldb_abi::DataType;

// Tensor bytes go between files, pipes and backends as they are.
const _: () = assert!(cfg!(target_endian = "little"));

/// No tensor that is built from a declared shape may be larger.
pub const MAX_TENSOR_BYTES: usize = 1 << 31;

/// As in NumPy.
pub const MAX_RANK: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct Tensor {
    data_type: DataType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

/// The error for a tensor that is over [`MAX_TENSOR_BYTES`].
#[derive(Debug)]
pub struct TooLarge(String);

impl std::fmt::Display for TooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is over the limit of 2 GiB", self.0)
    }
}

impl std::error::Error for TooLarge {}

/// The size of a tensor in bytes, if it is within [`MAX_TENSOR_BYTES`] and [`MAX_RANK`].
pub fn checked_size(data_type: DataType, shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_RANK, "{} axes are over the limit of {MAX_RANK}", shape.len());
    // An empty axis must not excuse the others, whose products are used as strides.
    let size = shape.iter().try_fold(data_type.size_bytes(), |size, &n| size.checked_mul(n.max(1)));
    let size = size.filter(|&size| size <= MAX_TENSOR_BYTES);
    let size = size.ok_or_else(|| TooLarge(format!("{data_type} {shape:?}")))?;
    Ok(if shape.contains(&0) { 0 } else { size })
}

impl Tensor {
    pub fn from_bytes(data_type: DataType, shape: Vec<usize>, bytes: Vec<u8>) -> Result<Tensor> {
        let size = checked_size(data_type, &shape)?;
        let given = bytes.len();
        ensure!(size == given, "{data_type} {shape:?} takes {size} bytes, but has {given}");
        Ok(Tensor { data_type, shape, bytes })
    }

    /// In Fortran order, the first axis runs fastest.
    pub fn from_ordered_bytes(
        data_type: DataType,
        mut shape: Vec<usize>,
        bytes: Vec<u8>,
        is_fortran: bool,
    ) -> Result<Tensor> {
        if !is_fortran {
            return Tensor::from_bytes(data_type, shape, bytes);
        }
        shape.reverse();
        let reversed: Vec<usize> = (0..shape.len()).rev().collect();
        Tensor::from_bytes(data_type, shape, bytes)?.transposed(&reversed)
    }

    pub fn from_values<T: Element>(shape: &[usize], values: &[T]) -> Result<Tensor> {
        Tensor::from_bytes(T::DATA_TYPE, shape.to_vec(), bytemuck::cast_slice(values).to_vec())
    }

    /// An integer type takes each value cut towards zero.
    pub fn from_f64(
        data_type: DataType,
        shape: &[usize],
        values: impl IntoIterator<Item = f64>,
    ) -> Result<Tensor> {
        let mut bytes = Vec::with_capacity(checked_size(data_type, shape)?);
        values.into_iter().for_each(|value| element::push_f64(data_type, value, &mut bytes));
        Tensor::from_bytes(data_type, shape.to_vec(), bytes)
    }

    /// Keeps all 64 bits, which a trip through `f64` would not. A narrower integer wraps.
    pub fn from_i64(
        data_type: DataType,
        shape: &[usize],
        values: impl IntoIterator<Item = i64>,
    ) -> Result<Tensor> {
        let mut bytes = Vec::with_capacity(checked_size(data_type, shape)?);
        values.into_iter().for_each(|value| element::push_i64(data_type, value, &mut bytes));
        Tensor::from_bytes(data_type, shape.to_vec(), bytes)
    }

    pub fn filled(data_type: DataType, shape: &[usize], value: f64) -> Result<Tensor> {
        let count = checked_size(data_type, shape)? / data_type.size_bytes();
        Tensor::from_f64(data_type, shape, std::iter::repeat_n(value, count))
    }

    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.data_type.size_bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The values, if the tensor holds `T`.
    pub fn values<T: Element>(&self) -> Option<Vec<T>> {
        let read = || self.elements().map(bytemuck::pod_read_unaligned).collect();
        (self.data_type == T::DATA_TYPE).then(read)
    }

    pub fn iter_f64(&self) -> impl ExactSizeIterator<Item = f64> + '_ {
        self.elements().map(|bytes| element::read_f64(self.data_type, bytes))
    }

    pub fn to_f64(&self) -> Vec<f64> {
        self.iter_f64().collect()
    }

    /// Floats are cut towards zero.
    pub fn iter_i64(&self) -> impl ExactSizeIterator<Item = i64> + '_ {
        self.elements().map(|bytes| element::read_i64(self.data_type, bytes))
    }

    pub fn to_i64(&self) -> Vec<i64> {
        self.iter_i64().collect()
    }

    fn elements(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.data_type.size_bytes())
    }

    /// Converts as ONNX's `Cast` does.
    pub fn cast(&self, to: DataType) -> Result<Tensor> {
        if to == self.data_type {
            Ok(self.clone())
        } else if self.data_type.is_float() {
            Tensor::from_f64(to, &self.shape, self.iter_f64())
        } else {
            Tensor::from_i64(to, &self.shape, self.iter_i64())
        }
    }

    pub fn reshaped(self, shape: &[usize]) -> Result<Tensor> {
        Tensor::from_bytes(self.data_type, shape.to_vec(), self.bytes)
    }

    /// A tensor of `shape` whose elements are those at the flat `offsets`, which are in range.
    pub fn pick(
        &self,
        shape: &[usize],
        offsets: impl IntoIterator<Item = usize>,
    ) -> Result<Tensor> {
        let size = self.data_type.size_bytes();
        let mut bytes = Vec::with_capacity(checked_size(self.data_type, shape)?);
        for offset in offsets {
            bytes.extend_from_slice(&self.bytes[offset * size..][..size]);
        }
        Tensor::from_bytes(self.data_type, shape.to_vec(), bytes)
    }

    /// Axis `i` of the result is axis `order[i]` of this tensor. `order` is a permutation.
    pub fn transposed(&self, order: &[usize]) -> Result<Tensor> {
        let own_strides = strides(&self.shape);
        let shape: Vec<usize> = order.iter().map(|&axis| self.shape[axis]).collect();
        let steps: Vec<isize> = order.iter().map(|&axis| own_strides[axis] as isize).collect();
        self.pick(&shape, strided_offsets(&shape, 0, &steps))
    }

    /// The slices at `indices` along `axis`, as NumPy's `take`.
    pub fn take(&self, axis: usize, indices: &[usize]) -> Result<Tensor> {
        let length = *self.shape.get(axis).context("the axis is out of range")?;
        ensure!(indices.iter().all(|&index| index < length), "an index is not below {length}");
        let mut shape = self.shape.clone();
        shape[axis] = indices.len();
        let mut bytes = Vec::with_capacity(checked_size(self.data_type, &shape)?);
        let slice = shape[axis + 1..].iter().product::<usize>() * self.data_type.size_bytes();
        for block in self.bytes.chunks_exact((length * slice).max(1)) {
            indices.iter().for_each(|index| bytes.extend(&block[index * slice..][..slice]));
        }
        Tensor::from_bytes(self.data_type, shape, bytes)
    }

    pub fn concat(parts: &[&Tensor], axis: usize) -> Result<Tensor> {
        let first = parts.first().context("there is nothing to join")?;
        ensure!(axis < first.shape.len(), "the axis is out of range");
        let mut shape = first.shape.clone();
        shape[axis] = 0;
        for part in parts {
            let agrees = part.data_type == first.data_type
                && part.shape.len() == shape.len()
                && (0..shape.len()).all(|i| i == axis || part.shape[i] == shape[i]);
            ensure!(agrees, "{:?} and {:?} cannot be joined", first.shape, part.shape);
            shape[axis] += part.shape[axis];
        }
        let mut bytes = Vec::with_capacity(checked_size(first.data_type, &shape)?);
        let parts: Vec<&&Tensor> = parts.iter().filter(|part| !part.is_empty()).collect();
        let blocks = if parts.is_empty() { 0 } else { shape[..axis].iter().product() };
        for block in 0..blocks {
            for part in &parts {
                let size = part.bytes.len() / blocks;
                bytes.extend_from_slice(&part.bytes[block * size..][..size]);
            }
        }
        Tensor::from_bytes(first.data_type, shape, bytes)
    }
}

/// Row-major strides, in elements.
pub fn strides(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

/// The flat offsets met on a row-major walk over `shape`, moving `steps[axis]` along each axis.
pub fn strided_offsets(
    shape: &[usize],
    start: usize,
    steps: &[isize],
) -> impl Iterator<Item = usize> + use<> {
    let (shape, steps, mut position) = (shape.to_vec(), steps.to_vec(), vec![0; shape.len()]);
    let mut offset = start as isize;
    (0..shape.iter().product()).map(move |_: usize| {
        let current = offset as usize;
        for axis in (0..shape.len()).rev() {
            position[axis] += 1;
            if position[axis] < shape[axis] {
                offset += steps[axis];
                break;
            }
            offset -= steps[axis] * (shape[axis] - 1) as isize;
            position[axis] = 0;
        }
        current
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counting(shape: &[usize]) -> Tensor {
        Tensor::from_i64(DataType::I32, shape, 0..shape.iter().product::<usize>() as i64).unwrap()
    }

    #[test]
    fn slices_taken_along_an_inner_axis_join_back_into_the_whole() {
        let whole = counting(&[2, 3, 2]);
        let (head, tail) = (whole.take(1, &[0]).unwrap(), whole.take(1, &[1, 2]).unwrap());
        assert_eq!(head.to_i64(), [0, 1, 6, 7]);
        assert_eq!(Tensor::concat(&[&head, &tail], 1).unwrap(), whole);
    }

    #[test]
    fn transposing_moves_the_elements() {
        assert_eq!(counting(&[2, 3]).transposed(&[1, 0]).unwrap().to_i64(), [0, 3, 1, 4, 2, 5]);
    }

    #[test]
    fn casts_follow_onnx() {
        let floats = Tensor::from_values(&[3], &[-1.9f32, 0.0, 0.5]).unwrap();
        assert_eq!(floats.cast(DataType::I64).unwrap().to_i64(), [-1, 0, 0]);
        assert_eq!(floats.cast(DataType::Bool).unwrap().bytes(), [1, 0, 1]);
        let large = Tensor::from_values(&[1], &[i64::MAX - 1]).unwrap();
        assert_eq!(large.cast(DataType::U64).unwrap().to_i64(), [i64::MAX - 1]);
    }

    #[test]
    fn a_huge_shape_is_refused_before_anything_is_allocated() {
        assert!(Tensor::filled(DataType::F32, &[1 << 40, 1 << 40], 0.0).is_err());
        assert!(Tensor::filled(DataType::F32, &[0, 1 << 40, 1 << 40], 0.0).is_err());
    }
}
