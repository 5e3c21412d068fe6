//! The arguments of a call to an operator. It keeps track of those that were looked at, so that
//! one which would change the result is never passed over.

use std::cell::Cell;

use anyhow::{Error, Result, bail, ensure};
use rldb_tensor::DataType;

use super::super::array::Array;
use super::super::graph::Graph;
use super::super::interpreter::{Keywords, Run};
use super::super::strided::{checked_count, position};
use super::super::unsupported;
use super::super::value::{Value, View};

/// These say where a tensor is kept, and not what it holds.
const IDLE_KEYWORDS: &[&str] = &["device", "pin_memory", "requires_grad", "non_blocking"];

pub struct Call<'r, 'a> {
    pub run: &'r Run<'a>,
    pub graph: &'r Graph<'a>,
    /// As the code has it, such as `torch.relu_`.
    pub path: &'r str,
    pub positional: Vec<Value<'a>>,
    pub keywords: Keywords<'a>,
    /// A bit for each positional argument from the bottom, and for each keyword from the top.
    pub seen: Cell<u64>,
}

impl<'a> Call<'_, 'a> {
    #[inline(never)]
    pub fn unknown_form(&self) -> Error {
        unsupported(format_args!("calls {} with unusual arguments", self.path))
    }

    #[inline(never)]
    pub fn require(&self, holds: bool) -> Result<()> {
        if holds { Ok(()) } else { Err(self.unknown_form()) }
    }

    /// Those from `first` on cannot change the result.
    pub fn pass_over(&self, first: usize) {
        self.seen.update(|seen| seen | u64::from(u32::MAX << first));
    }

    pub fn check_all_were_seen(&self) -> Result<()> {
        let is_seen = |bit: usize| self.seen.get() >> bit & 1 == 1;
        for (at, value) in self.positional.iter().enumerate() {
            self.require(is_seen(at.min(31)) || *value == Value::None)?;
        }
        for (at, (name, value)) in self.keywords.iter().enumerate() {
            let is_idle = matches!(
                (*name, value),
                (_, Value::None) | ("layout" | "memory_format", Value::Int(0 | 1))
            );
            self.require(is_seen(63 - at.min(31)) || is_idle || IDLE_KEYWORDS.contains(name))?;
        }
        Ok(())
    }

    /// One that is left out is `None`.
    #[inline(never)]
    pub fn value(&self, at: usize) -> Value<'a> {
        self.seen.update(|seen| seen | 1 << at);
        self.positional.get(at).copied().unwrap_or(Value::None)
    }

    #[inline(never)]
    pub fn has(&self, at: usize) -> bool {
        self.positional.get(at).is_some_and(|value| *value != Value::None)
    }

    pub fn is_tensor(&self, at: usize) -> bool {
        matches!(self.positional.get(at), Some(Value::Tensor(_)))
    }

    #[inline(never)]
    pub fn keyword(&self, name: &str) -> Value<'a> {
        let at = self.keywords.iter().take(31).position(|(own, _)| *own == name);
        at.map_or(Value::None, |at| {
            self.seen.update(|seen| seen | 1 << (63 - at));
            self.keywords[at].1
        })
    }

    #[inline(never)]
    pub fn as_view(&self, value: Value<'a>) -> Result<View> {
        let Value::Tensor(tensor) = value else { return Err(self.unknown_form()) };
        Ok(self.run.view(tensor))
    }

    #[inline(never)]
    pub fn view(&self, at: usize) -> Result<View> {
        self.as_view(self.value(at))
    }

    /// A number counts as a tensor with no axes.
    pub fn as_array(&self, value: Value<'a>) -> Result<Array> {
        let data_type = match value {
            Value::Bool(_) => DataType::Bool,
            Value::Int(_) => DataType::I64,
            Value::Float(_) => DataType::F64,
            _ => return self.run.read(&self.as_view(value)?),
        };
        self.graph.filled(data_type, &[], value.number().unwrap_or_default())
    }

    #[inline(never)]
    pub fn array(&self, at: usize) -> Result<Array> {
        self.as_array(self.value(at))
    }

    #[inline(never)]
    pub fn floats(&self, at: usize) -> Result<Array> {
        self.graph.floats(&self.array(at)?)
    }

    #[inline(never)]
    pub fn list(&self, at: usize) -> Result<Vec<Value<'a>>> {
        let Value::List(list) = self.value(at) else { return Err(self.unknown_form()) };
        self.run.items(list)
    }

    pub fn arrays(&self, at: usize) -> Result<Vec<Array>> {
        let mut arrays = Vec::new();
        for value in self.list(at)? {
            arrays.push(self.as_array(value)?);
        }
        Ok(arrays)
    }

    /// The one element of a constant, as Python would have it.
    pub fn item(&self, array: &Array) -> Result<Value<'a>> {
        ensure!(
            array.constant().is_some(),
            unsupported(format_args!("branches on a tensor's value, or makes a number of it"))
        );
        let Some(number) = array.number() else { bail!("{:?} is not one value", array.shape) };
        Ok(match array.data_type {
            DataType::Bool => Value::Bool(number != 0.0),
            DataType::I64 => Value::Int(number as i64),
            _ => Value::Float(number),
        })
    }

    #[inline(never)]
    pub fn as_number(&self, value: Value<'a>, default: f64) -> Result<f64> {
        let given = if value == Value::None { Some(default) } else { value.number() };
        given.ok_or_else(|| self.unknown_form())
    }

    #[inline(never)]
    pub fn number(&self, at: usize, default: f64) -> Result<f64> {
        self.as_number(self.value(at), default)
    }

    #[inline(never)]
    pub fn flag(&self, at: usize) -> Result<bool> {
        Ok(self.number(at, 0.0)? != 0.0)
    }

    #[inline(never)]
    pub fn int(&self, at: usize, default: i64) -> Result<i64> {
        match self.value(at) {
            Value::Int(int) => Ok(int),
            value => self.require(value == Value::None).map(|()| default),
        }
    }

    #[inline(never)]
    pub fn as_count(&self, int: i64) -> Result<usize> {
        let Ok(count) = usize::try_from(int) else { bail!("the size {int} is negative") };
        checked_count(&[count])
    }

    #[inline(never)]
    pub fn count(&self, at: usize, default: i64) -> Result<usize> {
        self.as_count(self.int(at, default)?)
    }

    /// A list of them, or one alone, or none.
    pub fn ints(&self, at: usize) -> Result<Vec<i64>> {
        let values = match self.value(at) {
            Value::List(_) => self.list(at)?,
            Value::None => Vec::new(),
            value => vec![value],
        };
        let mut ints = Vec::new();
        for value in values {
            let Value::Int(int) = value else { return Err(self.unknown_form()) };
            ints.push(int);
        }
        Ok(ints)
    }

    pub fn counts(&self, at: usize) -> Result<Vec<usize>> {
        let mut counts = Vec::new();
        for int in self.ints(at)? {
            counts.push(self.as_count(int)?);
        }
        Ok(counts)
    }

    #[inline(never)]
    pub fn axis(&self, at: usize, default: i64, rank: usize) -> Result<usize> {
        position(self.int(at, default)?, rank)
    }

    /// For an operator that works along the first axis of its first argument. Code for one
    /// observation, such as `x[3:6] *= 2` or `softmax(x, 0)`, runs on a batch of one too, but gives
    /// another action there.
    #[inline(never)]
    pub fn check_is_no_batch(&self) -> Result<()> {
        let View { storage, at } = self.view(0)?;
        let is_batch = at.shape.first() == Some(&1)
            && at.shape.len() == self.graph.batched_rank.get()
            && self.run.heap.borrow().storages[storage].contents.constant().is_none();
        ensure!(!is_batch, "it works along the batch axis");
        Ok(())
    }

    /// None is there twice.
    pub fn axes(&self, at: usize, rank: usize) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for int in self.ints(at)? {
            let axis = position(int, rank)?;
            self.require(!axes.contains(&axis))?;
            axes.push(axis);
        }
        Ok(axes)
    }

    /// From PyTorch's number for it. Int32 is widened, and the narrow types are refused.
    pub fn as_type(&self, value: Value<'a>, default: DataType) -> Result<DataType> {
        Ok(match value {
            Value::None => default,
            Value::Int(3 | 4) => DataType::I64,
            Value::Int(6) => DataType::F32,
            Value::Int(7) => DataType::F64,
            Value::Int(11) => DataType::Bool,
            _ => {
                bail!(unsupported(format_args!("asks {} for a narrow or complex type", self.path)))
            }
        })
    }

    #[inline(never)]
    pub fn type_of(&self, view: &View) -> DataType {
        self.run.heap.borrow().storages[view.storage].contents.data_type
    }

    #[inline(never)]
    pub fn list_of(&self, items: Vec<Value<'a>>) -> Result<Value<'a>> {
        self.run.new_list(items).map(Value::List)
    }
}
