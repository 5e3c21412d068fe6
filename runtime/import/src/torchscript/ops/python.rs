//! Operators on what is not a tensor, and questions about a tensor's shape. All are folded.

use anyhow::{Context, Result, bail};
use rldb_tensor::DataType;

use super::super::strided::position;
use super::super::unsupported;
use super::super::value::Value::{self, Bool, Dict, Int, List, Object, Tensor, Text};
use super::Call;

/// The first index and the number of them, for Python's `start:end:step` among `length`.
pub fn slice_range(length: usize, ends: [Option<i64>; 2], step: i64) -> (i64, usize) {
    let length = length as i64;
    let (first, last) = if step > 0 { (0, length) } else { (length - 1, -1) };
    let settle = |end: Option<i64>, default: i64| {
        let from_start = end.map_or(default, |end| if end < 0 { end + length } else { end });
        from_start.clamp(first.min(last), first.max(last))
    };
    let (start, end) = (settle(ends[0], first), settle(ends[1], last));
    (start, range_length(start, end, step) as usize)
}

fn range_length(start: i64, end: i64, step: i64) -> i64 {
    let span = end.saturating_sub(start).saturating_mul(step.signum()).max(0);
    (span as u64).div_ceil(step.unsigned_abs().max(1)) as i64
}

impl<'a> Call<'_, 'a> {
    /// Those of a slice, from the argument `first` on.
    pub fn ends(&self, first: usize) -> Result<[Option<i64>; 2]> {
        let end = |at| self.has(at).then(|| self.int(at, 0)).transpose();
        Ok([end(first)?, end(first + 1)?])
    }

    pub fn python(&self, name: &str) -> Result<Option<Value<'a>>> {
        let run = self.run;
        Ok(Some(match (name, self.positional.first().copied().unwrap_or(Value::None)) {
            ("__is__" | "__isnot__", _) => {
                Bool((self.value(0) == self.value(1)) == (name == "__is__"))
            }
            ("__not__", _) => Bool(!self.flag(0)?),
            ("eq" | "ne", Text(_) | List(_) | Int(_) | Value::Device) if !self.is_tensor(1) => {
                Bool(self.are_equal(self.value(0), self.value(1), true)? == (name == "eq"))
            }
            ("__range_length", _) => {
                Int(range_length(self.int(0, 0)?, self.int(1, 0)?, self.int(2, 1)?))
            }
            ("__derive_index", _) => {
                Int(self.int(0, 0)?.wrapping_mul(self.int(2, 1)?).wrapping_add(self.int(1, 0)?))
            }
            ("int" | "float" | "bool" | "item", _) => {
                let array = self.array(0)?;
                let to = match name {
                    "int" => DataType::I64,
                    "float" => DataType::F64,
                    "bool" => DataType::Bool,
                    _ => array.data_type,
                };
                self.item(&self.graph.cast(&array, to)?)?
            }
            ("RaiseException", message) => {
                bail!(
                    "it raises \"{:.200}\"",
                    if let Text(text) = message { text } else { "an error" }
                )
            }
            ("warn" | "print" | "set_grad_enabled" | "format", first) => {
                self.pass_over(0);
                self.keyword("stacklevel");
                // A message keeps its gaps, so it must never be compared.
                if let ("format", Text(_)) = (name, first) { first } else { Value::None }
            }
            ("is_grad_enabled" | "is_autocast_enabled", _) => Bool(false),
            ("device" | "layout", _) => {
                self.pass_over(0);
                if name == "device" { Value::Device } else { Int(0) }
            }
            ("getattr", Object(_, attributes)) => {
                self.value(0);
                run.entry(attributes, self.value(1))?.ok_or_else(|| self.unknown_form())?
            }
            ("dim" | "len" | "numel" | "size" | "dtype" | "is_floating_point", Tensor(_)) => {
                let view = self.view(0)?;
                let shape = &view.at.shape;
                match name {
                    "dim" => Int(shape.len() as i64),
                    "numel" => Int(view.at.len() as i64),
                    "is_floating_point" => Bool(self.type_of(&view).is_float()),
                    "dtype" => Int(match self.type_of(&view) {
                        DataType::I64 => 4,
                        DataType::F32 => 6,
                        DataType::F64 => 7,
                        _ => 11,
                    }),
                    "size" if !self.has(1) => {
                        self.list_of(shape.iter().map(|&length| Int(length as i64)).collect())?
                    }
                    _ => Int(shape[self.axis(1, 0, shape.len())?] as i64),
                }
            }
            (_, List(list)) => return self.on_list(name, list),
            (_, Dict(dict)) => return self.on_dict(name, dict),
            _ => return Ok(None),
        }))
    }

    fn are_equal(&self, a: Value<'a>, b: Value<'a>, opens_lists: bool) -> Result<bool> {
        match (a, b) {
            (Int(a), Int(b)) => Ok(self.graph.note_sizes(a as usize, b as usize)),
            (List(a), List(b)) if opens_lists => {
                let (a, b) = (self.run.items(a)?, self.run.items(b)?);
                let mut are_equal = a.len() == b.len();
                for (a, b) in a.into_iter().zip(b) {
                    are_equal &= self.are_equal(a, b, false)?;
                }
                Ok(are_equal)
            }
            (Text(a), Text(b)) if ![a, b].iter().any(|text| text.contains(['\\', '{'])) => {
                Ok(a == b)
            }
            (Value::Device, Value::Device) => Ok(true),
            _ => a.number().zip(b.number()).map(|(a, b)| a == b).ok_or_else(|| self.unknown_form()),
        }
    }

    fn on_list(&self, name: &str, list: usize) -> Result<Option<Value<'a>>> {
        let length = self.run.heap.borrow().lists[list].len();
        // Replaces `count` items from `at` on, and gives the first item that was there.
        let splice = |at: usize, count: usize, new: &[Value<'a>]| {
            self.graph.spend(2 * size_of_val(new))?;
            self.graph.take_steps((length - at) / 8)?;
            let items = &mut self.run.heap.borrow_mut().lists[list];
            let rest = items.split_off(at);
            items.extend_from_slice(new);
            items.extend_from_slice(&rest[count..]);
            anyhow::Ok(if name == "pop" { rest[0] } else { List(list) })
        };
        let result = match name {
            "len" => Int(length as i64),
            "__getitem__" => self.run.heap.borrow().lists[list][self.axis(1, 0, length)?],
            "_set_item" => splice(self.axis(1, 0, length)?, 1, &[self.value(2)])?,
            "append" => splice(length, 0, &[self.value(1)])?,
            "extend" | "add_" => splice(length, 0, &self.list(1)?)?,
            "insert" => splice(
                slice_range(length, [Some(self.int(1, 0)?), None], 1).0 as usize,
                0,
                &[self.value(2)],
            )?,
            "pop" => splice(self.axis(1, -1, length)?, 1, &[])?,
            "list" | "copy" => self.list_of(self.list(0)?)?,
            "add" => self.list_of([self.list(0)?, self.list(1)?].concat())?,
            "__contains__" => {
                let mut contains = false;
                for item in self.list(0)? {
                    contains |= self.are_equal(item, self.value(1), false)?;
                }
                Bool(contains)
            }
            "slice" => {
                let (items, step) = (self.list(0)?, self.int(3, 1)?);
                let (start, count) = slice_range(length, self.ends(1)?, step);
                let mut taken = Vec::new();
                for turn in 0..count as i64 {
                    taken.push(items[position(start + turn * step, length)?]);
                }
                self.list_of(taken)?
            }
            _ => return Ok(None),
        };
        self.value(0);
        Ok(Some(result))
    }

    fn on_dict(&self, name: &str, dict: usize) -> Result<Option<Value<'a>>> {
        let (whole, key) = (self.value(0), self.value(1));
        if !matches!(key, Value::None | Int(_)) {
            self.are_equal(key, key, false)?;
        }
        let (items, found) = (self.run.items(dict)?, self.run.entry(dict, key)?);
        Ok(Some(match name {
            "len" => Int(items.len() as i64 / 2),
            "__contains__" => Bool(found.is_some()),
            "__getitem__" => found.with_context(|| {
                format!("it has no key '{}'", if let Text(key) = key { key } else { "" })
            })?,
            "get" => found.unwrap_or(self.value(2)),
            "_set_item" => self.run.set_entry(dict, key, self.value(2)).map(|()| whole)?,
            "keys" | "values" => self.list_of(
                items.into_iter().skip(usize::from(name == "values")).step_by(2).collect(),
            )?,
            _ => bail!(unsupported(format_args!("calls {} on a dict", self.path))),
        }))
    }
}
