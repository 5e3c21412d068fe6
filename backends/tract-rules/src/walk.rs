//! Goes through the user's graph, and hands each node that is not constant to its rule.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::facts::{Fact, Facts, Operands, infer};
use rldb_onnx::proto::{Graph, Node};
use rldb_onnx::{Model, build};
use rldb_tensor::{DataType, Tensor};

use crate::operators::{self, Rule};
use crate::writer::{Value, Writer};

pub struct Walk {
    opset: i64,
    facts: Facts,
    writer: Writer,
    /// What each of the user's values has become. A constant is written when it is first read.
    values: RefCell<HashMap<String, Value>>,
}

/// One node, as its rule sees it.
pub struct Call<'a> {
    operands: Operands<'a>,
    /// Of its first output.
    pub result: &'a Fact,
    walk: &'a Walk,
}

impl<'a> Deref for Call<'a> {
    type Target = Operands<'a>;

    fn deref(&self) -> &Operands<'a> {
        &self.operands
    }
}

impl Call<'_> {
    /// An input in its own type.
    pub fn input(&self, index: usize) -> Result<Value> {
        ensure!(self.required(index)?.element_count() > 0, "an empty input is not supported");
        self.walk.value(&self.node.inputs[index])
    }

    /// An input of the same type as the first.
    pub fn alike(&self, index: usize) -> Result<Value> {
        let agrees = self.required(index)?.data_type == self.required(0)?.data_type;
        ensure!(agrees, "its inputs differ in type");
        self.input(index)
    }

    /// As [`Call::alike`], in a type that every plain operator takes: float32, float64 or int64.
    /// The walk narrows the result again.
    pub fn number(&self, index: usize) -> Result<Value> {
        let value = self.alike(index)?;
        let working = match value.data_type() {
            DataType::U64 => bail!("it is not supported on uint64"),
            DataType::F16 | DataType::F32 => DataType::F32,
            DataType::F64 => DataType::F64,
            _ => DataType::I64,
        };
        self.walk.writer.cast(&value, working)
    }

    /// As [`Call::number`], for an operator of floats.
    pub fn float(&self, index: usize) -> Result<Value> {
        let declared = self.required(index)?.data_type;
        ensure!(declared.is_float(), "it is not supported on {declared}");
        self.number(index)
    }

    /// As [`Call::float`], for a kernel that has been tested in float32 alone.
    pub fn float32(&self, index: usize) -> Result<Value> {
        ensure!(self.required(index)?.data_type != DataType::F64, "it is not supported on float64");
        self.float(index)
    }

    pub fn attribute(&self, name: &str, default: f64) -> f64 {
        self.node.float(name).map_or(default, f64::from)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.node.int(name).is_some_and(|value| value != 0)
    }

    /// Declines an integer attribute that has any but the one value that is supported.
    pub fn require(&self, name: &str, supported: i64) -> Result<()> {
        let value = self.node.int(name).unwrap_or(supported);
        ensure!(value == supported, "{name}={value} is not supported");
        Ok(())
    }
}

impl Walk {
    pub fn new(model: &Model) -> Result<Walk> {
        let (opset, facts) = (model.opset(), Facts::before_nodes(model));
        let mut walk = Walk { opset, facts, writer: Writer::new(), values: RefCell::default() };
        walk.check_facts()?;
        for port in model.inputs() {
            let value = walk.writer.input(walk.fact(&port.name)?)?;
            walk.values.get_mut().insert(port.name.clone(), value);
        }
        Ok(walk)
    }

    pub fn fact(&self, name: &str) -> Result<&Fact> {
        self.facts.known(name)
    }

    pub fn output(&mut self, name: &str) -> Result<()> {
        name.clone_into(&mut self.writer.stem);
        self.writer.output(&self.value(name)?)
    }

    pub fn encode(&self) -> Vec<u8> {
        self.writer.encode()
    }

    fn check_facts(&mut self) -> Result<()> {
        self.facts.first_gap.take().map_or(Ok(()), |gap| bail!(gap))
    }

    fn value(&self, name: &str) -> Result<Value> {
        if let Some(value) = self.values.borrow().get(name) {
            return Ok(value.clone());
        }
        let fact = self.fact(name)?;
        let value = match &fact.constant {
            Some(tensor) => self.writer.constant(tensor)?,
            None if fact.element_count() == 0 => {
                self.writer.constant(&Tensor::filled(fact.data_type, &fact.shape, 0.0)?)?
            }
            None => bail!("'{name}' is an output that is not supported"),
        };
        self.values.borrow_mut().insert(name.to_owned(), value.clone());
        Ok(value)
    }

    pub fn node(&mut self, node: &Node) -> Result<()> {
        if node.op_type == "If" {
            return self.conditional(node).with_context(|| node.subject());
        }
        self.claim(&node.outputs).with_context(|| node.subject())?;
        self.facts.add_node(node, self.opset, infer);
        self.check_facts()?;
        let mut results = node.outputs.iter().filter_map(|name| self.facts.get(name));
        if results.all(|fact| fact.constant.is_some() || fact.element_count() == 0) {
            return Ok(());
        }
        self.writer.stem = node.name.clone();
        self.writer.subject = node.subject();
        self.write(node).with_context(|| node.subject())
    }

    /// Reading a model checks this of the main graph alone.
    fn claim<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Result<()> {
        match names.into_iter().find(|name| self.facts.get(name).is_some()) {
            Some(name) => bail!("'{name}' has two sources"),
            None => Ok(()),
        }
    }

    fn write(&self, node: &Node) -> Result<()> {
        let result = node.outputs.iter().find_map(|name| self.facts.get(name));
        let (operands, writer) = (self.facts.operands(node, self.opset)?, &self.writer);
        let call = Call { operands, result: result.context("it has no output")?, walk: self };
        let results = match operators::rule(node)? {
            Rule::One(rule) => vec![rule(writer, &call)?],
            Rule::Many(rule) => rule(writer, &call)?,
        };
        for (name, value) in node.outputs.iter().zip(results) {
            // A rule may leave its result wider than is declared, and with further axes of length 1.
            if let Some(fact) = self.facts.get(name).filter(|fact| fact.element_count() > 0) {
                let value = writer.reshape(&writer.cast(&value, fact.data_type)?, &fact.shape)?;
                self.values.borrow_mut().insert(name.clone(), value);
            }
        }
        Ok(())
    }

    /// Exporters mostly ask about a shape, which is known by now, and then only one branch is kept.
    /// Otherwise both are computed, and a `Where` chooses.
    fn conditional(&mut self, node: &Node) -> Result<()> {
        let condition = node.input(0).context("it has no condition")?;
        let fact = self.fact(condition)?;
        ensure!(fact.element_count() == 1, "its condition is not one value");
        if let Some(known) = &fact.constant {
            let side = if known.iter_i64().eq([0]) { "else_branch" } else { "then_branch" };
            return self.branch(node, side, &node.outputs);
        }
        let [then, otherwise] = ["then_branch", "else_branch"].map(|side| {
            Vec::from_iter(node.outputs.iter().map(|output| format!("{output}/{side}")))
        });
        self.branch(node, "then_branch", &then)?;
        self.branch(node, "else_branch", &otherwise)?;
        for ((output, then), otherwise) in node.outputs.iter().zip(&then).zip(&otherwise) {
            let agrees = self.fact(then)?.shape == self.fact(otherwise)?.shape;
            ensure!(agrees, "the shape of '{output}' depends on the data");
            let flag = format!("{output}/condition");
            let scalar = [("shape", build::Value::Ints(Vec::new()))];
            self.node(&build::node("Reshape", &[condition], &[&flag], &scalar))?;
            self.node(&build::node("Where", &[&flag, then, otherwise], &[output], &[]))?;
        }
        Ok(())
    }

    /// Writes a branch's nodes, and gives its outputs the names in `results`.
    fn branch(&mut self, node: &Node, side: &str, results: &[String]) -> Result<()> {
        let graph: Option<&Graph> = node.attribute(side).and_then(|side| side.graph.as_deref());
        let graph = graph.filter(|graph| graph.outputs.len() == results.len());
        let graph = graph.with_context(|| format!("its {side} does not give its outputs"))?;
        let weights = graph.initializers.iter().map(|weight| &weight.name);
        self.claim(weights.clone())?;
        self.facts.add_weights(&graph.initializers);
        self.check_facts()?;
        graph.nodes.iter().try_for_each(|inner| self.node(inner))?;
        for (output, result) in graph.outputs.iter().zip(results) {
            self.node(&build::node("Identity", &[&output.name], &[result], &[]))?;
        }
        // Another branch may use the same names.
        for name in weights.chain(graph.nodes.iter().flat_map(|inner| &inner.outputs)) {
            self.facts.forget(name);
            self.values.get_mut().remove(name);
        }
        Ok(())
    }
}
