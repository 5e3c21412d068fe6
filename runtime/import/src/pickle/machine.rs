//! The pickle stack machine, for the binary protocols 2 to 5.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

use super::{Id, Node, Pickle};

/// A large policy with its optimiser takes a few tens of thousands.
const MAX_OPERATIONS: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 1000;

#[derive(Default)]
struct Machine<'a> {
    input: &'a [u8],
    nodes: Vec<Node<'a>>,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

pub(super) fn run(input: &[u8]) -> Result<Pickle<'_>> {
    let mut machine = Machine { input, ..Machine::default() };
    for _ in 0..MAX_OPERATIONS {
        match machine.take(1)?[0] {
            b'.' => {
                return Ok(Pickle {
                    root: machine.pop()?,
                    nodes: machine.nodes,
                    rest: machine.input,
                });
            }
            opcode => machine.step(opcode)?,
        }
    }
    bail!("it is over the limit of {MAX_OPERATIONS} operations")
}

impl<'a> Machine<'a> {
    fn step(&mut self, opcode: u8) -> Result<()> {
        let node = match opcode {
            b'N' => Node::None,
            0x88 | 0x89 => Node::Bool(opcode == 0x88),
            b'K' => Node::Int(self.unsigned(1)? as i64),
            b'M' => Node::Int(self.unsigned(2)? as i64),
            b'J' => signed(self.take(4)?),
            0x8a => signed(self.counted(1)?),
            0x8b => signed(self.counted(4)?),
            b'G' => Node::Float(f64::from_bits(self.unsigned(8)?.swap_bytes())),
            0x8c | b'U' => text(self.counted(1)?),
            b'X' | b'T' => text(self.counted(4)?),
            0x8d => text(self.counted(8)?),
            b'C' => Node::Bytes(self.counted(1)?),
            b'B' => Node::Bytes(self.counted(4)?),
            0x8e | 0x96 => Node::Bytes(self.counted(8)?),
            b')' | b']' | 0x8f => Node::Sequence(Vec::new()),
            0x85..=0x87 => Node::Sequence(self.pop_last(usize::from(opcode - 0x84))?),
            b't' | b'l' | 0x91 => Node::Sequence(self.pop_to_mark()?),
            b'}' => Node::Dict(Vec::new()),
            b'd' => Node::Dict(self.pop_to_mark()?),
            b'c' => global(&text(self.line()?), &text(self.line()?))?,
            0x93 => self.stack_global()?,
            b'R' | 0x81 => self.call()?,
            // NEWOBJ_EX, whose keywords nothing here needs.
            0x92 => self.pop().and_then(|_| self.call())?,
            b'Q' => Node::Persistent(self.pop()?),
            _ => return self.rearrange(opcode),
        };
        self.stack.push(self.nodes.len());
        self.nodes.push(node);
        Ok(())
    }

    /// The operations that make no new object.
    fn rearrange(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            // PROTO, FRAME and READONLY_BUFFER.
            0x80 => drop(self.take(1)?),
            0x95 => drop(self.take(8)?),
            0x98 => {}
            b'(' => self.marks.push(self.stack.len()),
            b'0' if self.marks.last() == Some(&self.stack.len()) => drop(self.marks.pop()),
            b'0' => drop(self.pop()?),
            b'1' => drop(self.pop_to_mark()?),
            b'2' => self.stack.push(self.top()?),
            0x94 => drop(self.memo.insert(self.memo.len() as u64, self.top()?)),
            b'q' | b'r' => {
                let key = self.unsigned(if opcode == b'q' { 1 } else { 4 })?;
                self.memo.insert(key, self.top()?);
            }
            b'h' | b'j' => {
                let key = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key).context("it refers to nothing")?);
            }
            b'a' => self.pop_last(1).and_then(|values| self.append(values))?,
            b'e' | 0x90 => self.pop_to_mark().and_then(|values| self.append(values))?,
            b's' => self.pop_last(2).and_then(|items| self.set_items(items))?,
            b'u' => self.pop_to_mark().and_then(|items| self.set_items(items))?,
            b'b' => {
                let built = self.pop()?;
                if let Node::Call { state, .. } = self.top_node()? {
                    *state = Some(built);
                }
            }
            _ => bail!("it has the unknown operation {opcode:#04x}"),
        }
        Ok(())
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.input.split_off(..count).context("it ends early")
    }

    fn unsigned(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn counted(&mut self, width: usize) -> Result<&'a [u8]> {
        let count = self.unsigned(width)?;
        self.take(usize::try_from(count)?)
    }

    fn line(&mut self) -> Result<&'a [u8]> {
        let length = self.input.iter().position(|&byte| byte == b'\n').context("it ends early")?;
        Ok(&self.take(length + 1)?[..length])
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().context("its stack is empty")
    }

    fn top_node(&mut self) -> Result<&mut Node<'a>> {
        let top = self.top()?;
        Ok(&mut self.nodes[top])
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().context("its stack is empty")
    }

    fn pop_last(&mut self, count: usize) -> Result<Vec<Id>> {
        let start = self.stack.len().checked_sub(count).context("its stack is empty")?;
        Ok(self.stack.split_off(start))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        let mark = self.marks.pop().filter(|&mark| mark <= self.stack.len());
        Ok(self.stack.split_off(mark.context("a mark is missing")?))
    }

    fn stack_global(&mut self) -> Result<Node<'a>> {
        let (name, module) = (self.pop()?, self.pop()?);
        global(&self.nodes[module], &self.nodes[name])
    }

    fn call(&mut self) -> Result<Node<'a>> {
        Ok(Node::Call {
            arguments: self.pop()?,
            callee: self.pop()?,
            state: None,
            items: Vec::new(),
        })
    }

    /// What is appended to an object of another class, such as a `deque`, is not needed.
    fn append(&mut self, values: Vec<Id>) -> Result<()> {
        if let Node::Sequence(elements) = self.top_node()? {
            elements.extend(values);
        }
        Ok(())
    }

    fn set_items(&mut self, added: Vec<Id>) -> Result<()> {
        ensure!(added.len().is_multiple_of(2), "a key has no value");
        if let Node::Dict(items) | Node::Call { items, .. } = self.top_node()? {
            items.extend(added);
        }
        Ok(())
    }
}

/// Checked here once, since the memo lets a file use one long text any number of times.
fn text(bytes: &[u8]) -> Node<'_> {
    str::from_utf8(bytes).map_or(Node::Bytes(bytes), Node::Text)
}

fn global<'a>(module: &Node<'a>, name: &Node<'a>) -> Result<Node<'a>> {
    let (&Node::Text(module), &Node::Text(name)) = (module, name) else {
        bail!("a name is not text")
    };
    let length = module.len() + name.len();
    ensure!(length <= MAX_NAME_BYTES, "a name is over the limit of {MAX_NAME_BYTES} bytes");
    Ok(Node::Global { module, name })
}

/// Two's complement, low byte first.
fn signed<'a>(bytes: &[u8]) -> Node<'a> {
    let sign = if bytes.last().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
    match bytes.len() {
        ..=8 => {
            Node::Int(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | i64::from(byte)))
        }
        _ => Node::Huge,
    }
}
