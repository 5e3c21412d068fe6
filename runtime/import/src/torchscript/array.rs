//! The value of a tensor: numbers that are known, or something that the graph computes.
//!
//! The program is followed for one observation, so every size is a plain number. The graph does
//! the same for each row of a batch: what it computes holds the elements for the first row, then
//! those for the second, and so on. A reshape therefore costs nothing until an operator needs it.

use std::rc::Rc;

use anyhow::{Result, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_tensor::{DataType, Tensor};

use super::graph::{Graph, batch_of};
use super::strided::{Strided, checked_count, product};

/// One pointer, since moving and dropping arrays is most of the operators' machine code.
#[derive(Clone)]
pub struct Array(Rc<Elements>);

impl std::ops::Deref for Array {
    type Target = Elements;

    fn deref(&self) -> &Elements {
        &self.0
    }
}

pub struct Elements {
    pub shape: Vec<usize>,
    /// Float32, int64 or bool. Only a constant can be float64.
    pub data_type: DataType,
    pub data: Data,
}

#[derive(Clone)]
pub enum Data {
    /// Its own shape is of no account.
    Constant(Rc<Tensor>),
    /// Its name, and its shape in the graph, with -1 for the axis that grows with the batch.
    Computed(Rc<(String, Vec<i64>)>),
}

impl From<Tensor> for Array {
    fn from(tensor: Tensor) -> Array {
        let tensor = Rc::new(tensor);
        Array::new(tensor.shape(), tensor.data_type(), Data::Constant(tensor.clone()))
    }
}

impl Array {
    #[inline(never)]
    pub fn new(shape: &[usize], data_type: DataType, data: Data) -> Array {
        Array(Rc::new(Elements { shape: shape.to_vec(), data_type, data }))
    }

    pub fn unsqueezed(&self, axis: usize) -> Array {
        self.reshaped(&[&self.shape[..axis], &[1], &self.shape[axis..]].concat())
    }

    pub fn len(&self) -> usize {
        product(&self.shape)
    }

    pub fn constant(&self) -> Option<&Tensor> {
        if let Data::Constant(tensor) = &self.data { Some(tensor) } else { None }
    }

    /// Of a constant with one element.
    #[inline(never)]
    pub fn number(&self) -> Option<f64> {
        self.constant().filter(|tensor| tensor.len() == 1)?.iter_f64().next()
    }

    /// `shape` has as many elements.
    #[inline(never)]
    pub fn reshaped(&self, shape: &[usize]) -> Array {
        Array::new(shape, self.data_type, self.data.clone())
    }

    /// The shape that it has in the graph, or would have.
    #[inline(never)]
    pub fn layout(&self) -> Vec<i64> {
        match &self.data {
            Data::Computed(computed) => computed.1.clone(),
            Data::Constant(_) => batch_of(&[self.len()]),
        }
    }
}

/// Moving elements.
impl Graph<'_> {
    /// The elements that `at` picks from those of `source`.
    pub fn viewed(&self, source: &Array, at: &Strided) -> Result<Array> {
        let count = checked_count(&at.shape)?;
        if at.is_contiguous() {
            return Ok(self.range(source, at.offset, count)?.reshaped(&at.shape));
        }
        let long = Vec::from_iter((0..at.shape.len()).filter(|&axis| at.shape[axis] > 1));
        let squeezed = at.with_axes(&long);
        let order = squeezed.axes_in_memory();
        let stored = squeezed.with_axes(&order);
        if source.constant().is_some() || !stored.is_contiguous() {
            return self.picked(source, &self.offsets(at)?, &at.shape);
        }
        let mut axes = vec![0; order.len() + 1];
        order.iter().zip(1..).for_each(|(&axis, stored_at)| axes[axis + 1] = stored_at);
        let block = self.named(&self.range(source, at.offset, count)?, &batch_of(&stored.shape))?;
        let name = self.op("Transpose", &[&block], &[("perm", Attribute::Ints(axes))]);
        self.computed(name, batch_of(&squeezed.shape), &at.shape, source.data_type)
    }

    pub fn offsets(&self, at: &Strided) -> Result<Vec<usize>> {
        self.spend(checked_count(&at.shape)? * size_of::<usize>())?;
        Ok(at.offsets())
    }

    fn range(&self, source: &Array, start: usize, count: usize) -> Result<Array> {
        if count == source.len() || count == 0 {
            let is_whole = count > 0;
            return if is_whole {
                Ok(source.reshaped(&[count]))
            } else {
                self.filled(source.data_type, &[0], 0.0)
            };
        }
        if let Some(tensor) = source.constant() {
            let size = source.data_type.size_bytes();
            self.spend(count * size)?;
            let bytes = tensor.bytes()[start * size..][..count * size].to_vec();
            return Ok(Tensor::from_bytes(source.data_type, vec![count], bytes)?.into());
        }
        let flat = self.named(source, &batch_of(&[source.len()]))?;
        let name = self.slice(&flat, 1, start, count)?;
        self.computed(name, batch_of(&[count]), &[count], source.data_type)
    }

    /// `offsets` are those of `source`'s elements, one for each element of `shape`.
    pub fn picked(&self, source: &Array, offsets: &[usize], shape: &[usize]) -> Result<Array> {
        if offsets.windows(2).all(|pair| pair[1] == pair[0] + 1) {
            let start = offsets.first().copied().unwrap_or(0);
            return Ok(self.range(source, start, offsets.len())?.reshaped(shape));
        }
        self.spend(size_of_val(offsets))?;
        if let Some(tensor) = source.constant() {
            return Ok(tensor.pick(shape, offsets.iter().copied())?.into());
        }
        let flat = self.named(source, &batch_of(&[source.len()]))?;
        let indices = self.ints(&Vec::from_iter(offsets.iter().map(|&offset| offset as i64)))?;
        let name = self.op("Gather", &[&flat, &indices], &[("axis", Attribute::Int(1))]);
        self.computed(name, batch_of(&[offsets.len()]), shape, source.data_type)
    }

    pub fn broadcast(&self, source: &Array, shape: &[usize]) -> Result<Array> {
        if let (Some(&own), Some(&wanted)) = (source.shape.last(), shape.last()) {
            self.note_sizes(own, wanted);
        }
        // An assignment may have further leading axes of length 1.
        let extra = source.shape.len().saturating_sub(shape.len());
        let extra = source.shape[..extra].iter().take_while(|&&length| length == 1).count();
        self.viewed(source, &Strided::whole(&source.shape[extra..]).expanded(shape)?)
    }

    /// Its axes in another order.
    #[inline(never)]
    pub fn permuted(&self, source: &Array, order: &[usize]) -> Result<Array> {
        self.viewed(source, &Strided::whole(&source.shape).with_axes(order))
    }

    /// `whole` with the elements at `offsets` replaced by those of `part`, which has its type.
    pub fn scattered(&self, whole: &Array, offsets: &[usize], part: &Array) -> Result<Array> {
        let count = whole.len();
        let mut sources = self.offsets(&Strided::whole(&[count]))?;
        offsets.iter().zip(count..).for_each(|(&offset, source)| sources[offset] = source);
        let both = self.joined(&[whole.reshaped(&[count]), part.reshaped(&[part.len()])], 0)?;
        self.picked(&both, &sources, &whole.shape)
    }

    /// The same, for elements that follow each other from `start` on.
    pub fn spliced(&self, whole: &Array, start: usize, part: &Array) -> Result<Array> {
        let end = start + part.len();
        let (before, after) =
            (self.range(whole, 0, start)?, self.range(whole, end, whole.len() - end)?);
        Ok(self.joined(&[before, part.reshaped(&[part.len()]), after], 0)?.reshaped(&whole.shape))
    }

    /// There is at least one part, they have one type, and the first has this axis.
    pub fn joined(&self, parts: &[Array], axis: usize) -> Result<Array> {
        let (mut shape, data_type) = (parts[0].shape.clone(), parts[0].data_type);
        shape[axis] = 0;
        for part in parts {
            let mut others =
                shape.iter().zip(&part.shape).enumerate().filter(|(at, _)| *at != axis);
            let agrees = others.all(|(_, (&own, &other))| self.note_sizes(other, own));
            ensure!(
                agrees && part.shape.len() == shape.len(),
                "{:?} and {:?} cannot be joined",
                parts[0].shape,
                part.shape
            );
            shape[axis] += part.shape[axis];
        }
        let count = checked_count(&shape)?;
        let parts = Vec::from_iter(parts.iter().filter(|part| part.len() > 0));
        let blocks = product(&shape[..axis]);
        let layout = |count: usize| match blocks {
            1 => batch_of(&[count]),
            _ => batch_of(&[blocks, count / blocks]),
        };
        if let [only] = parts[..] {
            return Ok(only.reshaped(&shape));
        }
        if parts.iter().all(|part| part.constant().is_some()) {
            self.spend(count * data_type.size_bytes())?;
            let mut bytes = Vec::new();
            for block in 0..blocks.min(count) {
                for tensor in parts.iter().filter_map(|part| part.constant()) {
                    let size = tensor.bytes().len() / blocks;
                    bytes.extend_from_slice(&tensor.bytes()[block * size..][..size]);
                }
            }
            return Ok(Tensor::from_bytes(data_type, shape, bytes)?.into());
        }
        let mut names = Vec::new();
        for part in parts {
            names.push(self.named(part, &layout(part.len()))?);
        }
        let along = [("axis", Attribute::Int(if blocks == 1 { 1 } else { 2 }))];
        let name = self.op("Concat", &Vec::from_iter(names.iter().map(String::as_str)), &along);
        self.computed(name, layout(count), &shape, data_type)
    }
}
