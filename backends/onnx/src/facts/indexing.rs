//! Gathering and scattering by element, and by tuples of indices.

use anyhow::{Context, Result, ensure};
use rldb_tensor::{DataType, Tensor, strided_offsets, strides};

use super::{Fact, Operands};

/// How indices point into data that is seen as a list of equal slices. Each tuple of indices
/// names one slice.
#[derive(Clone)]
pub struct Addressing {
    /// The shape in which the tuples are arranged.
    pub tuples: Vec<usize>,
    /// How many slices further a tuple points for each step along an axis of that shape, whatever
    /// its indices are. It is zero unless the data have that axis too.
    steps: Vec<isize>,
    /// For each index of a tuple, the length of its axis and the slices that one step passes.
    axes: Vec<(usize, usize)>,
    /// The shape of one slice.
    pub slice: Vec<usize>,
}

impl Addressing {
    pub fn of(operands: &Operands<'_>) -> Result<Addressing> {
        let (data, indices) = (&operands.required(0)?.shape, operands.required(1)?);
        let is_whole = matches!(indices.data_type, DataType::I32 | DataType::I64);
        ensure!(is_whole, "its indices are not integers");
        let (indices, misfit) =
            (&indices.shape, || format!("its indices {:?} do not fit {data:?}", indices.shape));
        if !operands.node.op_type.ends_with("ND") {
            let axis = operands.axis(0)?;
            let fits = |other: usize| other == axis || indices[other] <= data[other];
            ensure!(indices.len() == data.len() && (0..data.len()).all(fits), misfit());
            return Ok(Addressing::along(data, indices, axis));
        }
        let (&depth, tuples) = indices.split_last().with_context(misfit)?;
        let batch = usize::try_from(operands.node.int("batch_dims").unwrap_or(0))?;
        let (outer, slice) = data.split_at_checked(batch + depth).with_context(misfit)?;
        ensure!(depth > 0 && tuples.starts_with(&outer[..batch]), misfit());
        let passed = strides(outer);
        let step = |axis| if axis < batch { passed[axis] as isize } else { 0 };
        Ok(Addressing {
            tuples: tuples.to_vec(),
            steps: (0..tuples.len()).map(step).collect(),
            axes: (batch..outer.len()).map(|axis| (outer[axis], passed[axis])).collect(),
            slice: slice.to_vec(),
        })
    }

    /// Each index names an element along `axis`, at its own position on the other axes.
    pub fn along(data: &[usize], indices: &[usize], axis: usize) -> Addressing {
        let mut steps = Vec::from_iter(strides(data).iter().map(|&stride| stride as isize));
        let axes = vec![(data[axis], std::mem::take(&mut steps[axis]) as usize)];
        Addressing { tuples: indices.to_vec(), steps, axes, slice: Vec::new() }
    }

    /// The number of indices in a tuple.
    pub fn depth(&self) -> usize {
        self.axes.len()
    }

    /// For each tuple, the slice that it names if it holds only zeros.
    pub fn starts(&self) -> Vec<usize> {
        strided_offsets(&self.tuples, 0, &self.steps).collect()
    }

    /// How many slices past its start a tuple points, unless it is out of range.
    #[inline]
    pub fn distance(&self, tuple: &[i64]) -> Option<usize> {
        let mut distance = 0;
        for (&index, &(length, passed)) in tuple.iter().zip(&self.axes) {
            let index = if index < 0 { index + length as i64 } else { index };
            distance += usize::try_from(index).ok().filter(|&index| index < length)? * passed;
        }
        Some(distance)
    }

    fn places(&self, indices: &Tensor) -> Result<Vec<usize>> {
        let mut places = self.starts();
        for (place, tuple) in places.iter_mut().zip(indices.to_i64().chunks(self.depth())) {
            *place += self.distance(tuple).context("an index is out of range")?;
        }
        Ok(places)
    }

    fn gathered_shape(&self) -> Vec<usize> {
        [&self.tuples[..], &self.slice].concat()
    }
}

pub(super) fn gather(operands: &Operands<'_>) -> Result<Fact> {
    let (data, addressing) = (operands.required(0)?, Addressing::of(operands)?);
    operands.folded(data.data_type, addressing.gathered_shape(), |shape| {
        let slice: usize = addressing.slice.iter().product();
        let slices =
            operands.constant(0)?.clone().reshaped(&[data.element_count() / slice, slice])?;
        slices.take(0, &addressing.places(operands.constant(1)?)?)?.reshaped(shape)
    })
}

pub(super) fn scatter(operands: &Operands<'_>) -> Result<Fact> {
    let (data, updates) = (operands.required(0)?, operands.required(2)?);
    let addressing = Addressing::of(operands)?;
    let shape = addressing.gathered_shape();
    let fits = updates.data_type == data.data_type && updates.shape == shape;
    ensure!(fits, "its updates must be {} {shape:?}", data.data_type);
    if operands.node.string("reduction").unwrap_or("none") != "none" || !operands.may_fold(updates)
    {
        return Fact::variable(data.data_type, data.shape.clone());
    }
    operands.folded(data.data_type, data.shape.clone(), |shape| {
        let size = addressing.slice.iter().product::<usize>() * data.data_type.size_bytes();
        let mut bytes = operands.constant(0)?.bytes().to_vec();
        let places = addressing.places(operands.constant(1)?)?;
        for (place, update) in places.iter().zip(operands.constant(2)?.bytes().chunks(size)) {
            bytes[place * size..][..size].copy_from_slice(update);
        }
        Tensor::from_bytes(data.data_type, shape.to_vec(), bytes)
    })
}

/// Its shape depends on its input's values, so those must be known.
pub(super) fn nonzero(operands: &Operands<'_>) -> Result<Fact> {
    let input = operands.constant(0)?;
    ensure!(operands.may_fold(operands.required(0)?), "its input is too large");
    let values = input.iter_f64().enumerate();
    let found = Vec::from_iter(values.filter_map(|(at, value)| (value != 0.0).then_some(at)));
    operands.folded(DataType::I64, vec![input.shape().len(), found.len()], |shape| {
        let mut indices = Vec::new();
        for (length, stride) in input.shape().iter().zip(strides(input.shape())) {
            indices.extend(found.iter().map(|at| (at / stride % length) as i64));
        }
        Tensor::from_values(shape, &indices)
    })
}
