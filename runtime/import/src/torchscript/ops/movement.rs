//! Operators that copy elements to other places.

use anyhow::{Result, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_tensor::DataType;

use super::super::arithmetic::promoted;
use super::super::array::{Array, Data};
use super::super::graph::batch_of;
use super::super::strided::{Strided, checked_count, position};
use super::super::value::Value;
use super::Call;

/// Which of a tensor's elements each element of a result is.
struct Picks {
    offsets: Vec<usize>,
    shape: Vec<usize>,
}

impl Call<'_, '_> {
    pub fn movement(&self, name: &str) -> Result<Option<Array>> {
        let graph = self.graph;
        Ok(Some(match name {
            "clone" => self.array(0)?,
            "copy" | "fill" | "zero" => {
                self.pass_over(2);
                let values = if name == "zero" { graph.scalar(0.0)? } else { self.array(1)? };
                graph.broadcast(&values, &self.view(0)?.at.shape)?
            }
            "cat" | "concat" | "concatenate" | "stack" | "hstack" => self.joined(name)?,
            "roll" | "flip" | "repeat" | "tile" | "repeat_interleave" => self.rearranged(name)?,
            "pad" | "constant_pad_nd" => self.padded(name)?,
            "embedding" => {
                // The rest is about gradients.
                self.pass_over(2);
                self.taken(&self.array(0)?, 0, &self.array(1)?)?
            }
            "index_select" => {
                let (source, index) = (self.array(0)?, self.array(2)?);
                self.taken(
                    &source,
                    self.axis(1, 0, source.shape.len())?,
                    &index.reshaped(&[index.len()]),
                )?
            }
            "index" | "index_put" => {
                let (source, indices) = (self.array(0)?, self.list(1)?);
                let axis = indices.iter().take_while(|index| **index == Value::None).count();
                let is_single = indices.iter().filter(|index| **index != Value::None).count() == 1;
                self.require(is_single && axis < source.shape.len())?;
                let index = self.as_array(indices[axis])?;
                if name == "index" {
                    self.taken(&source, axis, &index)?
                } else {
                    self.put(&source, axis, &index)?
                }
            }
            _ => return Ok(None),
        }))
    }

    fn joined(&self, name: &str) -> Result<Array> {
        let mut parts = self.arrays(0)?;
        let data_type = promoted(&Vec::from_iter(&parts));
        // PyTorch lets a flat empty tensor be joined to any other.
        parts.retain(|part| part.shape != [0]);
        self.require(!parts.is_empty())?;
        let rank = parts[0].shape.len() + usize::from(name == "stack");
        let axis = self.axis(1, (name == "hstack" && rank > 1).into(), rank)?;
        for part in &mut parts {
            *part = self.graph.cast(part, data_type)?;
            if name == "stack" && axis <= part.shape.len() {
                *part = part.unsqueezed(axis);
            }
        }
        self.graph.joined(&parts, axis)
    }

    /// Along `axis`, the result has `length` slices, and slice `i` is slice `from(i)` of `picks`.
    fn along(
        &self,
        picks: Picks,
        axis: usize,
        length: usize,
        from: &dyn Fn(usize) -> usize,
    ) -> Result<Picks> {
        let mut shape = picks.shape.clone();
        let own = std::mem::replace(&mut shape[axis], length);
        ensure!(own > 0 || length == 0, "a tensor of {:?} is empty", picks.shape);
        let mut offsets = self.graph.offsets(&Strided::whole(&[checked_count(&shape)?]))?;
        let inner: usize = shape[axis + 1..].iter().product();
        for offset in &mut offsets {
            let (block, slice) = (*offset / inner / length, *offset / inner % length);
            *offset = picks.offsets[(block * own + from(slice)) * inner + *offset % inner];
        }
        Ok(Picks { offsets, shape })
    }

    fn all_of(&self, shape: &[usize]) -> Result<Picks> {
        Ok(Picks {
            offsets: self.graph.offsets(&Strided::whole(&[checked_count(shape)?]))?,
            shape: shape.to_vec(),
        })
    }

    fn rearranged(&self, name: &str) -> Result<Array> {
        let (source, amounts) = (self.array(0)?, self.ints(1)?);
        let mut shape = source.shape.clone();
        let is_flat = matches!(name, "roll" | "repeat_interleave") && self.ints(2)?.is_empty();
        let axes = match name {
            "flip" => self.axes(1, shape.len())?,
            "repeat" | "tile" => {
                checked_count(&vec![1; amounts.len()])?;
                shape = [vec![1; amounts.len().saturating_sub(shape.len())], shape].concat();
                (shape.len() - amounts.len()..shape.len()).collect()
            }
            _ if is_flat => {
                shape = vec![source.len()];
                vec![0]
            }
            _ => self.axes(2, shape.len())?,
        };
        self.require(axes.len() == amounts.len())?;
        if matches!(name, "flip" | "roll") && !is_flat && axes == [0] {
            self.check_is_no_batch()?;
        }
        let mut picks = self.all_of(&shape)?;
        for (axis, amount) in axes.into_iter().zip(amounts) {
            let own = shape[axis];
            picks = match name {
                "flip" => self.along(picks, axis, own, &|at| own - 1 - at),
                "roll" => self.along(picks, axis, own, &|at| {
                    (at + own - amount.rem_euclid(own as i64) as usize) % own
                }),
                _ => {
                    let times = self.as_count(amount)?;
                    let from = |at| if name == "repeat_interleave" { at / times } else { at % own };
                    self.along(picks, axis, own * times, &from)
                }
            }?;
        }
        self.graph.picked(
            &source,
            &picks.offsets,
            if name == "roll" { &source.shape } else { &picks.shape },
        )
    }

    fn padded(&self, name: &str) -> Result<Array> {
        let (mut array, margins) = (self.array(0)?, self.counts(1)?);
        let has_mode = name == "pad";
        self.require(!has_mode || matches!(self.value(2), Value::None | Value::Text("constant")))?;
        self.require(margins.len() % 2 == 0 && margins.len() <= 2 * array.shape.len())?;
        let value = self.number(2 + usize::from(has_mode), 0.0)?;
        for (pair, axis) in margins.chunks(2).zip((0..array.shape.len()).rev()) {
            let margin = |length: usize| {
                let mut shape = array.shape.clone();
                shape[axis] = length;
                self.graph.filled(array.data_type, &shape, value)
            };
            array =
                self.graph.joined(&[margin(pair[0])?, array.clone(), margin(pair[1])?], axis)?;
        }
        Ok(array)
    }

    /// `index` must be constant: integers, or a mask of that one axis.
    fn indexed(&self, shape: &[usize], axis: usize, index: &Array) -> Result<Picks> {
        let tensor = index.constant().ok_or_else(|| self.unknown_form())?;
        self.graph.spend(2 * index.len() * size_of::<usize>())?;
        let (mut places, mut own) = (Vec::new(), index.shape.clone());
        for (at, number) in tensor.to_i64().into_iter().enumerate() {
            match index.data_type {
                DataType::Bool => places.extend((number != 0).then_some(at)),
                _ => places.push(position(number, shape[axis])?),
            }
        }
        if index.data_type == DataType::Bool {
            self.require(own.len() == 1)?;
            self.graph.check_size(shape[axis], index.len())?;
            own = vec![places.len()];
        }
        let picks = self.along(self.all_of(shape)?, axis, places.len(), &|at| places[at])?;
        Ok(Picks { shape: [&shape[..axis], &own, &shape[axis + 1..]].concat(), ..picks })
    }

    fn taken(&self, source: &Array, axis: usize, index: &Array) -> Result<Array> {
        let graph = self.graph;
        self.require(axis < source.shape.len() && !index.data_type.is_float())?;
        if let (Data::Constant(table), None, 0, DataType::I64) =
            (&source.data, index.constant(), axis, index.data_type)
        {
            let row: usize = source.shape[1..].iter().product();
            let table = graph.weight(table, &[source.shape[0], row])?;
            let name = graph.op(
                "Gather",
                &[&table, &graph.named(index, &[-1])?],
                &[("axis", Attribute::Int(0))],
            );
            let shape = [&index.shape, &source.shape[1..]].concat();
            return graph.computed(name, batch_of(&[row]), &shape, source.data_type);
        }
        let picks = self.indexed(&source.shape, axis, index)?;
        graph.picked(source, &picks.offsets, &picks.shape)
    }

    fn put(&self, source: &Array, axis: usize, index: &Array) -> Result<Array> {
        let graph = self.graph;
        let values = graph.cast(&self.array(2)?, source.data_type)?;
        self.require(!self.flag(3)? && !index.data_type.is_float())?;
        if index.data_type == DataType::Bool
            && values.len() == 1
            && source.shape[axis..].starts_with(&index.shape)
        {
            let mut shape = index.shape.clone();
            shape.resize(source.shape.len() - axis, 1);
            return graph.choice(&index.reshaped(&shape), &values.reshaped(&[]), source);
        }
        let picks = self.indexed(&source.shape, axis, index)?;
        graph.scattered(source, &picks.offsets, &graph.broadcast(&values, &picks.shape)?)
    }
}
