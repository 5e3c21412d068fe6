//! Writes the graph that tract is given. Each node's type and shape are worked out as it is added,
//! so a graph whose shapes do not fit is declined before tract can panic on it.

use std::cell::{Cell, RefCell};

use anyhow::{Result, ensure};
use rldb_onnx::Dim;
use rldb_onnx::build::{self, Builder, Value as Attribute};
use rldb_onnx::facts::{Fact, Operands, infer};
use rldb_onnx::proto::{Node, TensorProto};
use rldb_tensor::{DataType, Tensor};

use crate::guard;

const OPSET: i64 = 13;

/// tract names each axis by a letter, and has been tested with this many.
const MAX_RANK: usize = 8;

/// A value of the graph that is being written.
#[derive(Clone)]
pub struct Value {
    name: String,
    fact: Fact,
}

impl Value {
    pub fn data_type(&self) -> DataType {
        self.fact.data_type
    }

    pub fn shape(&self) -> &[usize] {
        &self.fact.shape
    }

    pub fn rank(&self) -> usize {
        self.fact.shape.len()
    }

    fn dims(&self) -> Vec<Dim> {
        self.shape().iter().copied().map(Dim::Fixed).collect()
    }
}

pub type Attributes<'a> = &'a [(&'a str, Attribute)];

pub fn int(value: usize) -> Attribute {
    Attribute::Int(value as i64)
}

pub fn ints(values: &[usize]) -> Attribute {
    Attribute::Ints(values.iter().map(|&value| value as i64).collect())
}

/// Its methods take `&self`, so that calls nest as a formula does.
pub struct Writer {
    builder: RefCell<Builder>,
    names_made: Cell<usize>,
    /// New names start with this, so that a profile leads back to the user's node.
    pub stem: String,
    /// How an error names that node.
    pub subject: String,
}

impl Writer {
    pub fn new() -> Writer {
        let (builder, names_made) = (Builder::new(OPSET).into(), Cell::new(0));
        Writer { builder, names_made, stem: "input".to_owned(), subject: String::new() }
    }

    pub fn encode(&self) -> Vec<u8> {
        self.builder.borrow().encode()
    }

    fn fresh(&self, fact: Fact) -> Result<Value> {
        ensure!(fact.shape.len() <= MAX_RANK, "more than {MAX_RANK} axes are not supported");
        self.names_made.update(|count| count + 1);
        Ok(Value { name: format!("{}/{}", self.stem, self.names_made.get()), fact })
    }

    pub fn input(&self, fact: &Fact) -> Result<Value> {
        let value = self.fresh(fact.clone())?;
        self.builder.borrow_mut().input(&value.name, value.data_type(), value.dims());
        Ok(value)
    }

    /// Each output has a node of its own, since tract forgets the shape of one that is an input.
    pub fn output(&self, value: &Value) -> Result<()> {
        let copy = self.op("Identity", &[value])?;
        self.builder.borrow_mut().output(&copy.name, copy.data_type(), copy.dims());
        Ok(())
    }

    /// What is computed from it is left to tract to fold, which is faster at that.
    pub fn constant(&self, tensor: &Tensor) -> Result<Value> {
        let value = self.fresh(Fact::variable(tensor.data_type(), tensor.shape().to_vec())?)?;
        let stored = TensorProto::from_tensor(&value.name, tensor);
        self.builder.borrow_mut().proto.graph.initializers.push(stored);
        Ok(value)
    }

    /// Axes, sizes or indices.
    pub fn list(&self, values: &[usize]) -> Result<Value> {
        let values = values.iter().map(|&value| value as i64);
        let tensor = Tensor::from_i64(DataType::I64, &[values.len()], values)?;
        Ok(Value { name: self.constant(&tensor)?.name, fact: tensor.into() })
    }

    pub fn scalar(&self, data_type: DataType, value: f64) -> Result<Value> {
        self.constant(&Tensor::filled(data_type, &[], value)?)
    }

    pub fn op(&self, op: &str, inputs: &[&Value]) -> Result<Value> {
        self.op_with(op, inputs, &[])
    }

    /// An operator on a value and a number of its type.
    pub fn by(&self, op: &str, x: &Value, number: f64) -> Result<Value> {
        self.op(op, &[x, &self.scalar(x.data_type(), number)?])
    }

    pub fn op_with(&self, op: &str, inputs: &[&Value], with: Attributes<'_>) -> Result<Value> {
        let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
        Ok(self.node(op, &inputs, with)?.swap_remove(0))
    }

    /// A node that has optional inputs or several outputs.
    pub fn node(
        &self,
        op: &str,
        inputs: &[Option<&Value>],
        with: Attributes<'_>,
    ) -> Result<Vec<Value>> {
        let names: Vec<_> = inputs.iter().map(|input| input.map_or("", |x| &x.name)).collect();
        let node = build::node(op, &names, &[], with);
        let known = inputs.iter().map(|input| input.map(|x| &x.fact)).collect();
        let mut facts = infer(&Operands::new(&node, known, OPSET))?;
        // Their shapes are worked out as an LSTM's, which also has a cell.
        facts.truncate(if matches!(op, "GRU" | "RNN") { 2 } else { 3 });
        self.push(node, facts)
    }

    fn push(&self, mut node: Node, facts: Vec<Fact>) -> Result<Vec<Value>> {
        let outputs: Vec<_> = facts.into_iter().map(|f| self.fresh(f)).collect::<Result<_>>()?;
        node.outputs = outputs.iter().map(|output| output.name.clone()).collect();
        node.name = outputs[0].name.clone();
        self.builder.borrow_mut().proto.graph.nodes.push(node);
        Ok(outputs)
    }

    /// tract's `Cast` to int64 gives symbolic integers, with arithmetic of their own. Its `CastLike`
    /// gives plain ones.
    pub fn cast(&self, x: &Value, to: DataType) -> Result<Value> {
        if x.data_type() == to {
            return Ok(x.clone());
        }
        self.op("CastLike", &[x, &self.scalar(to, 0.0)?])
    }

    pub fn reshape(&self, x: &Value, shape: &[usize]) -> Result<Value> {
        if x.shape() == shape {
            return Ok(x.clone());
        }
        self.op("Reshape", &[x, &self.list(shape)?])
    }

    pub fn expand(&self, x: &Value, shape: &[usize]) -> Result<Value> {
        if x.shape() == shape {
            return Ok(x.clone());
        }
        self.op("Expand", &[x, &self.list(shape)?])
    }

    pub fn concat(&self, parts: &[&Value], axis: usize) -> Result<Value> {
        match parts {
            [only] => Ok((*only).clone()),
            _ => self.op_with("Concat", parts, &[("axis", int(axis))]),
        }
    }

    /// The slices at `indices` along an axis. No `Slice` gets a step, since tract moves a step ahead
    /// of operators that need every value.
    pub fn take(&self, x: &Value, axis: usize, indices: &[usize]) -> Result<Value> {
        let first = indices.first().copied().unwrap_or(0);
        let end = first + indices.len();
        if !indices.iter().copied().eq(first..end) {
            self.op_with("Gather", &[x, &self.list(indices)?], &[("axis", int(axis))])
        } else if indices.len() == x.shape()[axis] {
            Ok(x.clone())
        } else {
            self.op("Slice", &[x, &self.list(&[first])?, &self.list(&[end])?, &self.list(&[axis])?])
        }
    }

    /// For an operator that would turn NaN or infinity into a plausible number.
    pub fn guard_finite(&self, x: &Value) -> Result<Value> {
        self.guard(x, "it is given NaN or infinity, which tract would hide", None)
    }

    pub fn guard_divisor(&self, x: &Value) -> Result<Value> {
        self.guard(x, "an integer is divided by zero", None)
    }

    pub fn guard_indices(&self, x: &Value, length: usize) -> Result<Value> {
        let fault = format!("an index is out of range for an axis of {length}");
        self.guard(&self.cast(x, DataType::I64)?, &fault, Some(length))
    }

    fn guard(&self, x: &Value, fault: &str, length: Option<usize>) -> Result<Value> {
        let mut with =
            vec![(guard::REASON, Attribute::String(format!("{}: {fault}", self.subject)))];
        with.extend(length.map(|length| (guard::LENGTH, int(length))));
        let node = build::node(guard::OPERATOR, &[&x.name], &[], &with);
        Ok(self.push(node, vec![x.fact.clone()])?.swap_remove(0))
    }
}
