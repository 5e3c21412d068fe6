//! Operators that give another view of the same elements.

use anyhow::{Result, ensure};
use rldb_tensor::DataType;

use super::super::strided::{Strided, checked_count};
use super::super::value::{Value, View};
use super::python::slice_range;
use super::{Call, samples};

impl<'a> Call<'_, 'a> {
    pub fn view_of(&self, name: &str) -> Result<Option<View>> {
        let Some(&Value::Tensor(tensor)) = self.positional.first() else { return Ok(None) };
        let view = self.run.view(tensor);
        let (at, rank) = (view.at.clone(), view.at.shape.len());
        let at = match name {
            "detach" | "alias" | "data" | "cpu" | "cuda" => at,
            "dropout" | "alpha_dropout" | "feature_dropout" | "feature_alpha_dropout" => {
                let drops = self.number(1, 0.0)? > 0.0;
                ensure!(!(self.flag(2)? && drops), samples(self.path));
                at
            }
            "slice" => self.slice(&view)?,
            "select" => {
                let axis = self.axis(1, 0, rank)?;
                let index = self.axis(2, 0, at.shape[axis])?;
                at.selected(axis, index)
            }
            "narrow" => {
                let axis = self.axis(1, 0, rank)?;
                let (start, length) = (self.axis(2, 0, at.shape[axis])?, self.count(3, 0)?);
                self.graph.check_size(at.shape[axis].min(start + length), start + length)?;
                at.narrowed(axis, start, length)
            }
            "unsqueeze" => at.with_new_axis(self.axis(1, 0, rank + 1)?, 1),
            "squeeze" => {
                let named = self.axes(1, rank.max(1))?;
                let stays =
                    |axis: &usize| at.shape[*axis] != 1 || (self.has(1) && !named.contains(axis));
                at.with_axes(&Vec::from_iter((0..rank).filter(stays)))
            }
            "t" | "numpy_T" => at.with_axes(&Vec::from_iter((0..rank).rev())),
            "transpose" | "swapaxes" | "mT" => {
                at.swapped(self.axis(1, -2, rank)?, self.axis(2, -1, rank)?)
            }
            "permute" => {
                let order = self.axes(1, rank)?;
                ensure!(order.len() == rank, "{:?} does not have {} axes", at.shape, order.len());
                at.with_axes(&order)
            }
            "expand_as" => at.expanded(&self.view(1)?.at.shape)?,
            "expand" | "broadcast_to" => {
                let (sizes, mut shape) = (self.ints(1)?, Vec::new());
                self.keyword("implicit");
                for (axis, &size) in sizes.iter().enumerate() {
                    shape.push(match (axis + rank).checked_sub(sizes.len()) {
                        Some(own) if size == -1 => at.shape[own],
                        _ => self.as_count(size)?,
                    });
                }
                at.expanded(&shape)?
            }
            _ => return self.view_or_copy(name, &view),
        };
        self.value(0);
        Ok(Some(View { storage: view.storage, at }))
    }

    fn slice(&self, view: &View) -> Result<Strided> {
        let (axis, step) = (self.axis(1, 0, view.at.shape.len())?, self.int(4, 1)?);
        self.require(step > 0)?;
        let (ends, length) = (self.ends(2)?, view.at.shape[axis]);
        if axis == 0 && !matches!(ends, [None | Some(0 | -1), None | Some(1 | i64::MAX)]) {
            self.check_is_no_batch()?;
        }
        let (start, count) = slice_range(length, ends, step);
        let mut at = view.at.clone().narrowed(axis, start as usize, count);
        at.strides[axis] *= if count > 1 { step as usize } else { 1 };
        Ok(at)
    }

    /// The operators that copy only where they must.
    fn view_or_copy(&self, name: &str, view: &View) -> Result<Option<View>> {
        let own = &view.at.shape;
        let shape = match name {
            "to" | "type_as" => return self.converted(view).map(Some),
            "contiguous" => own.clone(),
            "view" | "reshape" => self.settled(1, view.at.len())?,
            "view_as" | "reshape_as" => self.view(1)?.at.shape,
            "flatten" if own.is_empty() => vec![1],
            "flatten" => {
                let (first, last) = (self.axis(1, 0, own.len())?, self.axis(2, -1, own.len())?);
                self.require(first <= last)?;
                [&own[..first], &[own[first..=last].iter().product()], &own[last + 1..]].concat()
            }
            "unflatten" => {
                let axis = self.axis(1, 0, own.len())?;
                [&own[..axis], &self.settled(2, own[axis])?, &own[axis + 1..]].concat()
            }
            _ => return Ok(None),
        };
        self.value(0);
        self.graph.check_size(view.at.len(), checked_count(&shape)?)?;
        if shape == *own && name != "contiguous" {
            return Ok(Some(view.clone()));
        }
        self.run.reshaped(view, &shape).map(Some)
    }

    /// A shape in which -1 stands for what is left of `count` elements.
    fn settled(&self, at: usize, count: usize) -> Result<Vec<usize>> {
        let (sizes, mut shape) = (self.ints(at)?, Vec::new());
        let open = sizes.iter().position(|&size| size == -1);
        for (axis, size) in sizes.into_iter().enumerate() {
            shape.push(if Some(axis) == open { 1 } else { self.as_count(size)? });
        }
        let known = checked_count(&shape)?;
        match open {
            Some(axis) if known > 0 && count.is_multiple_of(known) => shape[axis] = count / known,
            _ => self.graph.check_size(count, known)?,
        }
        Ok(shape)
    }

    /// `to` takes a device, a type, both or another tensor, and then whether to block and to copy.
    fn converted(&self, view: &View) -> Result<View> {
        let (own, mut flags) = (self.type_of(view), Vec::new());
        let mut to = self.as_type(self.keyword("dtype"), own)?;
        self.pass_over(0);
        for &value in &self.positional[1..] {
            match value {
                Value::Tensor(_) => to = self.type_of(&self.as_view(value)?),
                Value::Bool(flag) => flags.push(flag),
                Value::Device => {}
                _ => to = self.as_type(value, to)?,
            }
        }
        let is_same =
            to == own && flags.get(1) != Some(&true) && self.keyword("copy") != Value::Bool(true);
        // An int64 may stand in for an int32, and a float32 for a float64, which PyTorch copies.
        if is_same && own != DataType::I64 && !self.graph.is_narrowed.get() {
            return Ok(view.clone());
        }
        let array = self.run.read(view)?;
        let is_narrowed = to == DataType::F64 && array.constant().is_none();
        self.graph.is_narrowed.update(|so_far| so_far || is_narrowed);
        let copy = self.run.new_storage(self.graph.cast(&array, to)?)?;
        let has_unknown_order = !self.run.has_usual_order(view);
        let storages = &mut self.run.heap.borrow_mut().storages;
        storages[copy.storage].has_unknown_order = has_unknown_order;
        if is_same {
            storages[copy.storage].group = storages[view.storage].group;
            storages[copy.storage].writes_seen = storages[view.storage].writes_seen;
        }
        Ok(copy)
    }

    /// The operators that give a list of views.
    pub fn pieces(&self, name: &str) -> Result<Option<Value<'a>>> {
        if !matches!(name, "split" | "split_with_sizes" | "chunk" | "unsafe_chunk" | "unbind") {
            return Ok(None);
        }
        let View { storage, at } = self.view(0)?;
        let axis = self.axis(if name == "unbind" { 1 } else { 2 }, 0, at.shape.len())?;
        let length = at.shape[axis];
        let sizes = match (name, self.value(1)) {
            (_, Value::List(_)) => self.counts(1)?,
            _ => {
                let size = match name {
                    "unbind" => 1,
                    "split" => self.count(1, 0)?,
                    _ => length.div_ceil(self.count(1, 0)?.max(1)),
                };
                self.require(size > 0)?;
                self.graph.spend(length / size * size_of::<usize>())?;
                (0..length).step_by(size).map(|start| size.min(length - start)).collect()
            }
        };
        self.graph.check_size(length, sizes.iter().sum())?;
        let (mut pieces, mut start) = (Vec::new(), 0);
        for size in sizes {
            let at = match name {
                "unbind" => at.clone().selected(axis, start),
                _ => at.clone().narrowed(axis, start, size),
            };
            pieces.push(self.run.new_view(View { storage, at })?);
            start += size;
        }
        self.list_of(pieces).map(Some)
    }
}
