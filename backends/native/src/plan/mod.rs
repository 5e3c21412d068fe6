//! A list of steps and the buffers between them, while it is being put together.

mod block;
mod budget;
mod layout;
mod memory;
mod pool;
mod ports;
mod program;
mod split;

use anyhow::{Result, ensure};
use budget::Budget;
pub use memory::{Memory, ReadHandle, WriteHandle};
pub use ports::Ports;
pub use program::Program;
use rldb_tensor::{DataType, Element, Tensor, checked_size};
pub use split::{Grid, Split};

use crate::simd::Isa;

/// No tensor that a step reads or writes has more elements, so that `u32` can index a few joined.
pub const MAX_ELEMENTS: usize = 1 << 26;

/// Why a step cannot go on with the data that it was given.
pub type Fault = &'static str;

pub type Step = Box<dyn FnMut(&Memory) -> Result<(), Fault> + Send>;

/// A dense, row-major tensor somewhere in a buffer.
#[derive(Debug, Clone)]
pub struct Value {
    buffer: usize,
    offset_bytes: usize,
    data_type: DataType,
    shape: Vec<usize>,
}

impl Value {
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn size_bytes(&self) -> usize {
        self.count() * self.data_type.size_bytes()
    }

    /// The elements from `first` on, in a shape that they fill. Nothing is copied.
    pub fn view(&self, first: usize, shape: &[usize]) -> Result<Value> {
        let size = self.data_type.size_bytes();
        let end = first.saturating_add(checked_size(self.data_type, shape)? / size);
        ensure!(end <= self.count(), "{:?} has too few elements for {shape:?}", self.shape);
        let offset_bytes = self.offset_bytes + first * size;
        Ok(Value { offset_bytes, shape: shape.to_vec(), ..*self })
    }

    pub fn reshaped(&self, shape: &[usize]) -> Result<Value> {
        let value = self.view(0, shape)?;
        ensure!(value.count() == self.count(), "{:?} cannot become {shape:?}", self.shape);
        Ok(value)
    }

    pub fn require(&self, wanted: DataType) -> Result<()> {
        ensure!(self.data_type == wanted, "it is given {} where it takes {wanted}", self.data_type);
        Ok(())
    }

    /// The same bits, read as another type of the same size.
    pub fn reinterpreted(&self, data_type: DataType) -> Value {
        assert_eq!(data_type.size_bytes(), self.data_type.size_bytes());
        Value { data_type, ..self.clone() }
    }
}

/// The nodes that a step stands for, in errors and profiles.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Label {
    pub node: String,
    pub op_type: String,
}

enum Home {
    Input(usize),
    Output(usize),
    Constant(Vec<u8>),
    /// Written once at load, by a step that reads only constants.
    Settled,
    Arena,
}

struct Buffer {
    home: Home,
    size_bytes: usize,
}

struct PlannedStep {
    step: Step,
    label: Label,
    reads: Vec<usize>,
    writes: Vec<usize>,
    is_split: bool,
}

pub struct Plan {
    pub isa: Isa,
    /// The size of the model's own weights.
    pub stored_bytes: usize,
    /// Whether any step multiplies bytes.
    pub has_integer_products: bool,
    /// The most threads that a step may use.
    threads: usize,
    /// Given to each step that is added.
    pub label: Label,
    pub budget: Budget,
    buffers: Vec<Buffer>,
    steps: Vec<PlannedStep>,
}

impl Plan {
    pub fn new(isa: Isa, threads: usize, stored_bytes: usize) -> Plan {
        Plan {
            isa,
            stored_bytes,
            has_integer_products: false,
            threads,
            label: Label::default(),
            budget: Budget::new(stored_bytes),
            buffers: Vec::new(),
            steps: Vec::new(),
        }
    }

    fn buffer(&mut self, home: Home, data_type: DataType, shape: &[usize]) -> Result<Value> {
        let size_bytes = element_count(shape)? * data_type.size_bytes();
        match home {
            Home::Arena => self.budget.write(size_bytes)?,
            _ => self.budget.hold(size_bytes)?,
        }
        self.buffers.push(Buffer { home, size_bytes });
        let buffer = self.buffers.len() - 1;
        Ok(Value { buffer, offset_bytes: 0, data_type, shape: shape.to_vec() })
    }

    pub fn input(&mut self, index: usize, data_type: DataType, shape: &[usize]) -> Result<Value> {
        self.buffer(Home::Input(index), data_type, shape)
    }

    pub fn constant(&mut self, tensor: Tensor) -> Result<Value> {
        let (data_type, shape) = (tensor.data_type(), tensor.shape().to_vec());
        self.buffer(Home::Constant(tensor.into_bytes()), data_type, &shape)
    }

    pub fn list<T: Element>(&mut self, values: &[T]) -> Result<Value> {
        self.constant(Tensor::from_values(&[values.len()], values)?)
    }

    pub fn scalar<T: Element>(&mut self, value: T) -> Result<Value> {
        self.list(&[value])?.reshaped(&[])
    }

    /// Has the step that makes `value` write it straight into an output, or else copies it there.
    pub fn output(&mut self, index: usize, value: &Value) -> Result<()> {
        let buffer = &mut self.buffers[value.buffer];
        if matches!(buffer.home, Home::Arena) && buffer.size_bytes == value.size_bytes() {
            buffer.home = Home::Output(index);
            return self.budget.hold(value.size_bytes());
        }
        let copy = self.buffer(Home::Output(index), value.data_type, &value.shape)?;
        let mut ports = self.ports();
        let from = ports.read_bytes(value);
        let mut to = ports.write_handle(&copy);
        ports.finish(move |memory| {
            memory.write(&mut to).copy_from_slice(memory.read(&from));
            Ok(())
        })
    }

    /// The size of the block that a program of this plan holds its weights and its arena in.
    #[cfg(test)]
    pub fn block_bytes(mut self) -> usize {
        layout::drop_unneeded_steps(&mut self.steps, &self.buffers);
        layout::place(&self.steps, &self.buffers).size_bytes
    }

    /// Starts a step.
    pub fn ports(&mut self) -> Ports<'_> {
        Ports::new(self)
    }
}

/// The number of elements in a shape, if it is within [`MAX_ELEMENTS`].
pub fn element_count(shape: &[usize]) -> Result<usize> {
    let count = checked_size(DataType::U8, shape)?;
    ensure!(
        count <= MAX_ELEMENTS,
        "{shape:?} is over the limit of {MAX_ELEMENTS} elements; {}",
        budget::REMEDY
    );
    Ok(count)
}
