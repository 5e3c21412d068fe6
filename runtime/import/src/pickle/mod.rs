//! Reads a pickle as data. A call that it asks for stays a description of that call.

mod machine;
mod numpy;

use anyhow::{Context, Result};

/// An index into a pickle's nodes. Objects refer to each other by it, so that they can be shared
/// and circular, and no nesting is ever walked by recursion.
type Id = usize;

const MAX_RANK: usize = 32;
/// A lookup reads every entry, and a file can ask for many lookups in one shared dict.
const MAX_SEARCHED_ENTRIES: usize = 10_000;

#[derive(Debug)]
enum Node<'a> {
    None,
    Bool(bool),
    Int(i64),
    /// An integer of over 64 bits, such as a random generator's state.
    Huge,
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A tuple, list or set.
    Sequence(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    Global {
        module: &'a str,
        name: &'a str,
    },
    /// `items` are what was set on the result, as on an `OrderedDict`.
    Call {
        callee: Id,
        arguments: Id,
        state: Option<Id>,
        items: Vec<Id>,
    },
    Persistent(Id),
}

#[derive(Debug)]
pub struct Pickle<'a> {
    nodes: Vec<Node<'a>>,
    root: Id,
    /// What follows the pickle.
    pub rest: &'a [u8],
}

impl<'a> Pickle<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Pickle<'a>> {
        machine::run(bytes).context("its pickle is truncated or damaged; copy or save it again")
    }

    pub fn root(&self) -> Object<'_> {
        Object { nodes: &self.nodes, id: self.root }
    }
}

/// A view of one object. Each method gives `None` when the object is of another kind.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    nodes: &'a [Node<'a>],
    id: Id,
}

impl<'a> Object<'a> {
    fn node(self) -> &'a Node<'a> {
        &self.nodes[self.id]
    }

    fn at(self, id: Id) -> Object<'a> {
        Object { id, ..self }
    }

    pub fn is_none(self) -> bool {
        matches!(self.node(), Node::None)
    }

    /// The same for each reference to one object.
    pub fn identity(self) -> usize {
        self.id
    }

    pub fn flag(self) -> Option<bool> {
        if let Node::Bool(flag) = *self.node() { Some(flag) } else { None }
    }

    pub fn int(self) -> Option<i64> {
        if let Node::Int(int) = *self.node() { Some(int) } else { None }
    }

    /// The elements of a list or a tuple, or the keys and values of a dict in turn.
    pub fn contents(self) -> Option<impl Iterator<Item = Object<'a>>> {
        let (Node::Sequence(ids) | Node::Dict(ids)) = self.node() else { return None };
        Some(ids.iter().map(move |&id| self.at(id)))
    }

    /// Of a Python or NumPy number, or a bool.
    pub fn number(self) -> Option<f64> {
        match *self.node() {
            Node::Bool(flag) => Some(f64::from(flag)),
            Node::Int(int) => Some(int as f64),
            Node::Float(float) => Some(float),
            // Not any array, whose shape could lead back here without end.
            _ => self.scalar()?.iter_f64().next(),
        }
    }

    pub fn count(self) -> Option<usize> {
        self.number()
            .filter(|number| *number >= 0.0 && number.fract() == 0.0)
            .map(|number| number as usize)
    }

    /// A shape, or strides.
    pub fn counts(self) -> Option<Vec<usize>> {
        let counts: Vec<usize> =
            self.elements()?.take(MAX_RANK + 1).map(Object::count).collect::<Option<_>>()?;
        (counts.len() <= MAX_RANK).then_some(counts)
    }

    pub fn text(self) -> Option<&'a str> {
        match self.node() {
            Node::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn bytes(self) -> Option<&'a [u8]> {
        match self.node() {
            Node::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub fn elements(self) -> Option<impl Iterator<Item = Object<'a>>> {
        match self.node() {
            Node::Sequence(ids) => Some(ids.iter().map(move |&id| self.at(id))),
            _ => None,
        }
    }

    pub fn element(self, index: usize) -> Option<Object<'a>> {
        match self.node() {
            Node::Sequence(ids) => Some(self.at(*ids.get(index)?)),
            _ => None,
        }
    }

    fn items(self) -> Option<&'a [Id]> {
        let (Node::Dict(items) | Node::Call { items, .. }) = self.node() else { return None };
        Some(items)
    }

    /// The entries of a dict or an `OrderedDict` whose keys are text, in their stored order.
    pub fn entries(self) -> Option<impl Iterator<Item = (&'a str, Object<'a>)>> {
        let pairs = self.items()?.as_chunks().0.iter();
        Some(pairs.filter_map(move |&[key, value]| Some((self.at(key).text()?, self.at(value)))))
    }

    pub fn get(self, key: &str) -> Option<Object<'a>> {
        self.items().filter(|items| items.len() <= 2 * MAX_SEARCHED_ENTRIES)?;
        self.entries()?.filter(|(known, _)| *known == key).last().map(|(_, value)| value)
    }

    /// The module and name of a class or function.
    pub fn global(self) -> Option<(&'a str, &'a str)> {
        match self.node() {
            Node::Global { module, name } => Some((module, name)),
            _ => None,
        }
    }

    /// The module and name of what would be called to make this object.
    pub fn maker(self) -> Option<(&'a str, &'a str)> {
        match *self.node() {
            Node::Call { callee, .. } => self.at(callee).global(),
            _ => None,
        }
    }

    pub fn argument(self, index: usize) -> Option<Object<'a>> {
        match *self.node() {
            Node::Call { arguments, .. } => self.at(arguments).element(index),
            _ => None,
        }
    }

    /// What would go to `__setstate__`.
    pub fn state(self) -> Option<Object<'a>> {
        match *self.node() {
            Node::Call { state, .. } => Some(self.at(state?)),
            _ => None,
        }
    }

    pub fn attribute(self, name: &str) -> Option<Object<'a>> {
        self.state()?.get(name)
    }

    pub fn persistent_id(self) -> Option<Object<'a>> {
        match *self.node() {
            Node::Persistent(id) => Some(self.at(id)),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_described_and_not_made() {
        let pickle = Pickle::parse(b"\x80\x02cos\nsystem\nX\x04\0\0\0true\x85R.").unwrap();
        assert_eq!(pickle.root().maker(), Some(("os", "system")));
        assert_eq!(pickle.root().argument(0).unwrap().text(), Some("true"));
    }

    #[test]
    fn a_container_is_filled_after_it_is_memoised_and_may_hold_itself() {
        let pickle =
            Pickle::parse(b"\x80\x04}\x94(\x8c\x02meh\0\x8c\x01n\x8a\x02\0\xffu.rest").unwrap();
        assert_eq!(pickle.root().get("me").unwrap().get("n").unwrap().number(), Some(-256.0));
        assert_eq!(pickle.rest, b"rest");
    }

    #[test]
    fn deep_nesting_costs_no_stack_and_stops_at_the_limit() {
        let nested = |depth| [&b"\x80\x02N"[..], &vec![0x85; depth], b"."].concat();
        assert!(Pickle::parse(&nested(500_000)).unwrap().root().element(0).is_some());
        assert!(format!("{:#}", Pickle::parse(&nested(5_000_000)).unwrap_err()).contains("limit"));
    }

    #[test]
    fn a_huge_declared_size_is_refused_without_allocating() {
        assert!(Pickle::parse(b"\x80\x04\x8e\xff\xff\xff\xff\xff\xff\xff\x7fabc.").is_err());
        assert!(Pickle::parse(b"\x80\x04Nr\xff\xff\xff\xffj\xfe\xff\xff\xff.").is_err());
    }
}
