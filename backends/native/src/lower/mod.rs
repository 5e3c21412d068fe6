//! Turns a prepared ONNX graph into a plan, node by node.
//!
//! A value may be held wider than the graph declares it: `float16` values and quantized levels
//! are held as `f32`, and are narrowed only where they leave the graph. Its axes may be held in another
//! order too: see `layout`.

mod activation_patterns;
mod attention_operator;
mod attention_pattern;
mod composite;
mod constants;
mod einsum;
mod elementwise;
mod folding;
mod fusion;
mod indexing;
mod layout;
mod levels;
mod movement;
mod normalization;
mod operators;
mod pools;
mod products;
mod quantized;
mod recurrent;
mod reductions;
mod resize;
mod rotary;
#[cfg(test)]
mod tests;
mod weights;
mod windows;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use rldb_abi::TensorInfo;
use rldb_onnx::Model;
use rldb_onnx::facts::{Fact, Facts, Operands};
use rldb_onnx::proto::Node;
use rldb_tensor::{DataType, Tensor};

use self::fusion::Epilogue;
use self::layout::Layout;
use self::weights::PackedWeights;
use crate::kernels::activation::activate;
use crate::kernels::cast::cast;
use crate::kernels::levels::Levels;
use crate::plan::{Label, Plan, Value, element_count};
use crate::simd::Isa;

pub struct Lowered {
    pub plan: Plan,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
}

pub fn lower(model: &Model, isa: Isa, threads: usize) -> Result<Lowered> {
    let model = &*model.unrolled()?;
    operators::check_supported(model)?;
    let graph = Graph::new(model, folding::facts(model)?);
    let mut lowering = Lowering {
        graph: &graph,
        plan: Plan::new(isa, threads, graph.facts.stored_bytes),
        values: HashMap::new(),
        layout: Layout::Plain,
        converted: HashMap::new(),
        encoded: HashMap::new(),
        packed: PackedWeights::default(),
        fused: HashSet::new(),
    };
    let describe = |port: &rldb_onnx::Port| {
        let Fact { data_type, shape, .. } = graph.fact(&port.name)?.clone();
        let (name, declared) = (port.name.clone(), port.data_type);
        ensure!(data_type == declared, "'{name}' is declared as {declared}, but is {data_type}");
        Ok(TensorInfo { name, data_type, shape })
    };
    let inputs: Vec<_> = model.inputs().iter().map(describe).collect::<Result<_>>()?;
    let outputs: Vec<_> = model.outputs().iter().map(describe).collect::<Result<_>>()?;
    for (index, (port, info)) in model.inputs().iter().zip(&inputs).enumerate() {
        let value = lowering.plan.input(index, info.data_type, &info.shape)?;
        lowering.values.insert(&port.name, (value, Layout::Plain));
    }
    for node in &model.graph().nodes {
        lowering.node(node).with_context(|| node.subject())?;
    }
    lowering.layout = Layout::Plain;
    for (index, port) in model.outputs().iter().enumerate() {
        lowering.plan.label = Label { node: port.name.clone(), op_type: "Output".to_owned() };
        let value = lowering.value_as(&port.name, port.data_type)?;
        // The host's buffer has the size that was described, and kernels write it unchecked.
        lowering.plan.output(index, &value.reshaped(&outputs[index].shape)?)?;
    }
    Ok(Lowered { plan: lowering.plan, inputs, outputs })
}

/// What is known of the graph before any step is made.
struct Graph<'a> {
    opset: i64,
    facts: Facts,
    producers: HashMap<&'a str, (&'a Node, usize)>,
    /// `None` stands for the graph's caller.
    readers: HashMap<&'a str, Vec<Option<&'a Node>>>,
}

impl<'a> Graph<'a> {
    fn new(model: &'a Model, facts: Facts) -> Graph<'a> {
        let mut readers: HashMap<&str, Vec<_>> = HashMap::new();
        // A node that reads only a value's shape does not keep that value from being fused away.
        for node in model.graph().nodes.iter().filter(|node| !is_folded(&facts, node)) {
            node.inputs.iter().for_each(|name| readers.entry(name).or_default().push(Some(node)));
        }
        model.outputs().iter().for_each(|port| readers.entry(&port.name).or_default().push(None));
        Graph { opset: model.opset(), facts, producers: model.graph().producers(), readers }
    }

    fn fact(&self, name: &str) -> Result<&Fact> {
        self.facts.known(name)
    }

    fn constant(&self, name: &str) -> Option<&Tensor> {
        self.facts.get(name)?.constant.as_deref()
    }

    fn operands(&'a self, node: &'a Node) -> Result<Operands<'a>> {
        self.facts.operands(node, self.opset)
    }

    /// The facts of a node's first output.
    fn result(&self, node: &Node) -> Result<&Fact> {
        self.fact(node.outputs.first().context("it has no output")?)
    }

    fn producer(&self, name: &str, op: &str) -> Option<&'a Node> {
        self.producers.get(name).map(|&(node, _)| node).filter(|node| node.op_type == op)
    }
}

struct Lowering<'a> {
    graph: &'a Graph<'a>,
    plan: Plan,
    values: HashMap<&'a str, (Value, Layout)>,
    /// The layout in which the present node gets its inputs and defines its first output.
    layout: Layout,
    /// Values that have been cast or laid out for a reader, by name, type code and layout.
    converted: HashMap<(&'a str, i32, Layout), Value>,
    /// The bytes that integer products read, by the name of their quantized value.
    encoded: HashMap<(&'a str, Layout), Levels>,
    packed: PackedWeights<'a>,
    /// The nodes whose work an earlier node's step does.
    fused: HashSet<&'a str>,
}

/// The type that an operator which only moves elements holds them in.
fn held_type(declared: DataType) -> DataType {
    if declared == DataType::F16 { DataType::F32 } else { declared }
}

fn is_folded(facts: &Facts, node: &Node) -> bool {
    node.outputs.iter().filter_map(|name| facts.get(name)).all(|fact| fact.constant.is_some())
}

fn input_name(node: &Node, index: usize) -> Result<&str> {
    node.input(index).with_context(|| format!("input {index} is missing"))
}

impl<'a> Lowering<'a> {
    fn node(&mut self, node: &'a Node) -> Result<()> {
        let graph = self.graph;

        if self.fused.contains(node.name.as_str()) || is_folded(&graph.facts, node) {
            return Ok(());
        }
        for fact in node.outputs.iter().filter_map(|name| graph.facts.get(name)) {
            element_count(&fact.shape)?;
        }
        self.plan.label = Label { node: node.name.clone(), op_type: node.op_type.clone() };
        let operands = graph.operands(node)?;
        self.layout = self.layout_for(&operands)?;
        if self.move_in_layout(&operands)? {
            return Ok(());
        }
        match node.input(0).and_then(|input| graph.activation_pattern(node, input)) {
            Some((nodes, activation)) => {
                let mut epilogue = Epilogue::plain(node, Vec::new());
                nodes[1..].iter().for_each(|node| epilogue.absorb(self, node));
                let input = self.floats(node, 0)?;
                let result = activate(&mut self.plan, &input, activation)?;
                self.define(epilogue.last, 0, &result)
            }
            None => operators::rule(node)?(self, &operands),
        }
    }

    /// The value as it is held.
    fn value(&mut self, name: &'a str) -> Result<Value> {
        match self.values.get(name) {
            Some((value, _)) => self.value_as(name, value.data_type()),
            None => self.value_as(name, held_type(self.graph.fact(name)?.data_type)),
        }
    }

    fn value_as(&mut self, name: &'a str, data_type: DataType) -> Result<Value> {
        if let Some(value) = self.converted.get(&(name, data_type.code(), self.layout)) {
            return Ok(value.clone());
        }
        let (value, layout) = match (self.graph.constant(name), self.values.get(name)) {
            (Some(tensor), _) => (self.plan.constant(tensor.cast(data_type)?)?, Layout::Plain),
            (None, Some((value, layout))) => (cast(&mut self.plan, value, data_type)?, *layout),
            (None, None) => bail!("'{name}' is an output that is not supported"),
        };
        let value = layout.convert(&mut self.plan, &value, self.layout)?;
        self.converted.insert((name, data_type.code(), self.layout), value.clone());
        Ok(value)
    }

    fn input(&mut self, node: &'a Node, index: usize) -> Result<Value> {
        self.value(input_name(node, index)?)
    }

    fn input_as(&mut self, node: &'a Node, index: usize, data_type: DataType) -> Result<Value> {
        self.value_as(input_name(node, index)?, data_type)
    }

    /// An input of an operator that runs in `f32` alone.
    fn floats(&mut self, node: &'a Node, index: usize) -> Result<Value> {
        let declared = self.graph.fact(input_name(node, index)?)?.data_type;
        ensure!(held_type(declared) == DataType::F32, "it is not supported on {declared}");
        self.input_as(node, index, DataType::F32)
    }

    /// Gives one of a node's outputs its value, in the shape that the graph expects.
    fn define(&mut self, node: &'a Node, index: usize, value: &Value) -> Result<()> {
        let Some(name) = node.outputs.get(index).filter(|name| !name.is_empty()) else {
            return Ok(());
        };
        let fact = self.graph.fact(name)?;
        // Only a node's first output is an image.
        let layout = if index == 0 { self.layout } else { Layout::Plain };
        let mut value = value.reshaped(&layout.shape(&fact.shape))?;
        if value.data_type() != DataType::F32 {
            value = cast(&mut self.plan, &value, held_type(fact.data_type))?;
        }
        self.values.insert(name, (value, layout));
        Ok(())
    }
}

fn to_f32(tensor: &Tensor) -> Vec<f32> {
    tensor.values().unwrap_or_else(|| tensor.iter_f64().map(|value| value as f32).collect())
}
