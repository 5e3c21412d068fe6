//! Where a tensor's elements lie among those of its storage.

use anyhow::{Context, Result, ensure};
use rldb_tensor::{strided_offsets, strides};

const MAX_RANK: usize = 8;
const MAX_ELEMENTS: usize = 1 << 28;

#[inline(never)]
pub fn product(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// The number of elements, if it is within the limits. An empty axis does not excuse the others.
#[inline(never)]
pub fn checked_count(shape: &[usize]) -> Result<usize> {
    let bound = shape.iter().fold(1, |count: usize, &length| count.saturating_mul(length.max(1)));
    ensure!(
        shape.len() <= MAX_RANK && bound <= MAX_ELEMENTS,
        super::over_limit(MAX_ELEMENTS, "elements or 8 axes in a tensor")
    );
    Ok(product(shape))
}

/// A position among `count`, which counts from the end if it is negative.
#[inline(never)]
pub fn position(index: i64, count: usize) -> Result<usize> {
    let from_start = if index < 0 { index + count as i64 } else { index };
    let position = usize::try_from(from_start).ok().filter(|&position| position < count);
    position.with_context(|| format!("the index or axis {index} is out of range for {count}"))
}

#[derive(Clone, PartialEq)]
pub struct Strided {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
    pub offset: usize,
}

impl Strided {
    #[inline(never)]
    pub fn whole(shape: &[usize]) -> Strided {
        Strided { shape: shape.to_vec(), strides: strides(shape), offset: 0 }
    }

    pub fn len(&self) -> usize {
        product(&self.shape)
    }

    #[inline(never)]
    pub fn is_contiguous(&self) -> bool {
        let usual = strides(&self.shape);
        let is_usual = |axis: usize| self.shape[axis] == 1 || self.strides[axis] == usual[axis];
        self.len() == 0 || (0..usual.len()).all(is_usual)
    }

    /// Whether it has an element twice, as what `expand` gives does.
    pub fn repeats(&self) -> bool {
        self.shape.iter().zip(&self.strides).any(|(&length, &stride)| length > 1 && stride == 0)
    }

    /// The axes by falling stride, which is their order in memory.
    pub fn axes_in_memory(&self) -> Vec<usize> {
        let mut order = Vec::new();
        for (axis, &stride) in self.strides.iter().enumerate() {
            order.insert(order.partition_point(|&own: &usize| self.strides[own] >= stride), axis);
        }
        order
    }

    pub fn is_transposed(&self) -> bool {
        let steps = self.shape.iter().zip(&self.strides).filter(|(n, step)| **n > 1 && **step > 0);
        !steps.map(|(_, step)| step).is_sorted_by(|earlier, later| earlier >= later)
    }

    pub fn offsets(&self) -> Vec<usize> {
        let steps = Vec::from_iter(self.strides.iter().map(|&stride| stride as isize));
        strided_offsets(&self.shape, self.offset, &steps).collect()
    }

    /// It has only the axes in `order`, so any other must have a length of 1.
    #[inline(never)]
    pub fn with_axes(&self, order: &[usize]) -> Strided {
        let [shape, strides] =
            [&self.shape, &self.strides].map(|all| order.iter().map(|&axis| all[axis]).collect());
        Strided { shape, strides, offset: self.offset }
    }

    #[inline(never)]
    pub fn with_new_axis(mut self, axis: usize, length: usize) -> Strided {
        self.shape.insert(axis, length);
        self.strides.insert(axis, 0);
        self
    }

    pub fn swapped(mut self, first: usize, second: usize) -> Strided {
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        self
    }

    #[inline(never)]
    pub fn narrowed(mut self, axis: usize, start: usize, length: usize) -> Strided {
        self.offset += if length > 0 { start * self.strides[axis] } else { 0 };
        self.shape[axis] = length;
        self
    }

    #[inline(never)]
    pub fn selected(mut self, axis: usize, index: usize) -> Strided {
        self.shape.remove(axis);
        self.offset += index * self.strides.remove(axis);
        self
    }

    pub fn expanded(mut self, shape: &[usize]) -> Result<Strided> {
        checked_count(shape)?;
        while self.shape.len() < shape.len() {
            self = self.with_new_axis(0, 1);
        }
        let fits = self.shape.len() == shape.len()
            && self.shape.iter().zip(shape).all(|(own, wanted)| own == wanted || *own == 1);
        ensure!(fits, "{:?} does not broadcast to {shape:?}", self.shape);
        for (stride, _) in self.strides.iter_mut().zip(&self.shape).filter(|(_, own)| **own == 1) {
            *stride = 0;
        }
        Ok(Strided { shape: shape.to_vec(), ..self })
    }
}
