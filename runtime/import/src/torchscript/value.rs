//! The values of a TorchScript program, and the heap that holds its lists, objects and tensors.

use super::array::Array;
use super::strided::Strided;

/// Of a name or a text. It keeps each comparison cheap.
pub const MAX_TEXT_BYTES: usize = 2000;

/// A container is an index into the heap, so that it can be shared or circular at no cost.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    /// An operator, a function or a class.
    Path(&'a str),
    /// There is only one, as far as a graph is concerned.
    Device,
    Tensor(usize),
    /// A list or a tuple.
    List(usize),
    /// Its list has keys and values in turn.
    Dict(usize),
    /// The line of its class, and its attributes as a dict has them.
    Object(usize, usize),
}

impl Value<'_> {
    pub fn number(self) -> Option<f64> {
        match self {
            Value::Bool(flag) => Some(flag.into()),
            Value::Int(int) => Some(int as f64),
            Value::Float(float) => Some(float),
            _ => None,
        }
    }
}

/// A tensor as PyTorch has it: some elements of a storage, which other tensors may view too.
#[derive(Clone, PartialEq)]
pub struct View {
    pub storage: usize,
    pub at: Strided,
}

#[derive(Clone)]
pub struct Storage {
    /// Its elements in order. A write replaces them all.
    pub contents: Array,
    /// PyTorch may hold these elements in another order, as it does with the result of an
    /// operator on a transposed tensor.
    pub has_unknown_order: bool,
    /// The first of the storages that PyTorch may keep as one, which is usually this one alone.
    pub group: usize,
    /// The number of writes into its group when its contents were last known.
    pub writes_seen: usize,
    /// Only the first of a group counts them.
    pub writes: usize,
}

#[derive(Clone, Default)]
pub struct Heap<'a> {
    pub lists: Vec<Vec<Value<'a>>>,
    pub views: Vec<View>,
    pub storages: Vec<Storage>,
}

impl<'a> Heap<'a> {
    pub fn add_list(&mut self, items: Vec<Value<'a>>) -> usize {
        self.lists.push(items);
        self.lists.len() - 1
    }

    pub fn add_view(&mut self, view: View) -> Value<'a> {
        self.views.push(view);
        Value::Tensor(self.views.len() - 1)
    }

    /// Gives the view of all of it.
    pub fn add_storage(&mut self, contents: Array) -> View {
        let (storage, at) = (self.storages.len(), Strided::whole(&contents.shape));
        let (group, has_unknown_order) = (storage, false);
        self.storages.push(Storage {
            contents,
            has_unknown_order,
            group,
            writes_seen: 0,
            writes: 0,
        });
        View { storage, at }
    }

    /// Where a dict or an object has the value for `key`.
    pub fn place_of(&self, list: usize, key: Value<'a>) -> Option<usize> {
        let pairs: &[[Value; 2]] = self.lists[list].as_chunks().0;
        pairs.iter().rposition(|pair| pair[0] == key).map(|pair| 2 * pair + 1)
    }

    /// The number of writes into the memory that a view may be in.
    pub fn writes_into(&self, view: &View) -> usize {
        self.storages[self.storages[view.storage].group].writes
    }

    /// Roughly.
    pub fn size_bytes(&self) -> usize {
        let lists: usize = self.lists.iter().map(|list| list.len() + 1).sum();
        lists * size_of::<Value>() + (self.views.len() + self.storages.len()) * VIEW_BYTES
    }
}

/// What a view or a storage takes, with its shape.
pub const VIEW_BYTES: usize = 256;
