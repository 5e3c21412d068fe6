//! Writes control flow out as plain nodes, where constants and shapes decide its course.

mod flow;
mod sequences;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use prost::Message;
use rldb_tensor::{DataType, Tensor};

use crate::Model;
use crate::build::{self, Value};
use crate::facts::{Fact, Facts, infer};
use crate::proto::{Graph, Node, TensorProto};

/// Every turn of a loop counts, with each of its nodes and weights.
const MAX_NODES: usize = 200_000;

/// This limits the copies of names and attributes. Weights are not copied.
const MAX_COPIED_MIB: usize = 64;

/// Gives the names of a node's results from those of its inputs, and writes what computes them.
type Rule = fn(&mut Unroller, &Node, &[String]) -> Result<Vec<String>>;

fn rule(node: &Node) -> Option<Rule> {
    let op = node.standard_op()?;
    flow::rule(op).or(sequences::rule(op))
}

impl Model {
    /// A prepared model without `If`, `Loop`, `Scan` and sequences. What is the same in each turn
    /// of a loop, such as its weights, is there once. It fails if the data decide a condition or a
    /// trip count.
    pub fn unrolled(&self) -> Result<Cow<'_, Model>> {
        if self.graph().nodes.iter().all(|node| rule(node).is_none()) {
            return Ok(Cow::Borrowed(self));
        }
        let mut proto = self.proto().clone();
        let nodes = std::mem::take(&mut proto.graph.nodes);
        let mut unroller = Unroller {
            opset: self.opset(),
            facts: Facts::before_nodes(self),
            graph: proto.graph,
            scopes: vec![HashMap::new()],
            suffixes: HashMap::new(),
            sequences: HashMap::new(),
            visited: 0,
            copied_bytes: 0,
        };
        nodes.iter().try_for_each(|node| unroller.node(node))?;
        for output in self.outputs() {
            let source = unroller.resolve(&output.name);
            if source != output.name {
                unroller.write(build::node("Identity", &[&source], &[&output.name], &[]))?;
            }
        }
        proto.graph = unroller.graph;
        proto.graph.prune();
        Model::from_proto(proto, Path::new("")).map(Cow::Owned)
    }
}

struct Unroller {
    opset: i64,
    facts: Facts,
    /// The graph that is being written.
    graph: Graph,
    /// What the names of each open graph stand for, with the innermost graph last.
    scopes: Vec<HashMap<String, String>>,
    /// The suffix that makes the names of a written node or weight unique. Its key describes what
    /// was written, so a later turn that would write the same finds it here.
    suffixes: HashMap<String, String>,
    /// The values that each sequence holds.
    sequences: HashMap<String, Vec<String>>,
    visited: usize,
    copied_bytes: usize,
}

impl Unroller {
    /// Adds to the work that has been done, and fails once that is over the limits.
    fn count(&mut self, nodes: usize, bytes: usize) -> Result<()> {
        (self.visited, self.copied_bytes) = (self.visited + nodes, self.copied_bytes + bytes);
        ensure!(
            self.visited <= MAX_NODES && self.copied_bytes <= MAX_COPIED_MIB << 20,
            "unrolled, it is over the limit of {MAX_NODES} nodes or {MAX_COPIED_MIB} MiB; use \
             fewer turns, or another backend"
        );
        Ok(())
    }

    fn resolve(&self, name: &str) -> String {
        let known = self.scopes.iter().rev().find_map(|scope| scope.get(name));
        known.map_or(name, String::as_str).to_owned()
    }

    fn bind(&mut self, name: &str, value: String) -> Result<()> {
        self.count(0, name.len() + value.len() + size_of::<String>())?;
        if let Some(scope) = self.scopes.last_mut().filter(|_| !name.is_empty()) {
            scope.insert(name.to_owned(), value);
        }
        Ok(())
    }

    /// Also says whether the description is new, in which case the caller has to write the thing.
    fn suffix(&mut self, description: String) -> (String, bool) {
        if let Some(suffix) = self.suffixes.get(&description) {
            return (suffix.clone(), false);
        }
        let suffix = format!("#{}", self.suffixes.len());
        self.suffixes.insert(description, suffix.clone());
        (suffix, true)
    }

    fn fresh_name(&mut self, stem: &str) -> String {
        stem.to_owned() + &self.suffix(self.suffixes.len().to_string()).0
    }

    fn node(&mut self, node: &Node) -> Result<()> {
        self.count(1, 0)?;
        let mut inputs = Vec::new();
        for name in &node.inputs {
            let value = self.resolve(name);
            self.count(0, name.len() + value.len() + size_of::<String>())?;
            inputs.push(value);
        }
        let outputs = match rule(node) {
            Some(rule) => rule(self, node, &inputs).with_context(|| node.subject())?,
            // A weight that a loop carries along must keep its name.
            None if node.standard_op() == Some("Identity") => inputs,
            None => self.copy(node, inputs)?,
        };
        ensure!(outputs.len() >= node.outputs.len(), "{}: it has too many outputs", node.subject());
        node.outputs.iter().zip(outputs).try_for_each(|(name, value)| self.bind(name, value))
    }

    /// A node that has run on the same inputs before is not written again, unless it draws noise.
    fn copy(&mut self, node: &Node, inputs: Vec<String>) -> Result<Vec<String>> {
        let (suffix, is_new) = match self.scopes.len() {
            1 => (String::new(), true),
            _ if node.samples() => (self.fresh_name(""), true),
            _ => self.suffix(format!("{node:p} {inputs:?}")),
        };
        let renamed =
            |name: &String| if name.is_empty() { String::new() } else { name.clone() + &suffix };
        let outputs: Vec<String> = node.outputs.iter().map(renamed).collect();
        if is_new {
            let name = renamed(&node.name);
            self.write(Node { inputs, outputs: outputs.clone(), name, ..node.clone() })?;
        }
        Ok(outputs)
    }

    fn write(&mut self, node: Node) -> Result<()> {
        self.count(0, if node.op_type == "Constant" { 0 } else { node.encoded_len() })?;
        self.facts.add_node(&node, self.opset, infer);
        self.graph.nodes.push(node);
        Ok(())
    }

    fn store(&mut self, weight: TensorProto) -> Result<()> {
        ensure!(self.facts.get(&weight.name).is_none(), "'{}' has two sources", weight.name);
        self.facts.add_weights(std::slice::from_ref(&weight));
        self.graph.initializers.push(weight);
        Ok(())
    }

    /// Writes a subgraph's nodes, and returns the values that it gives.
    fn call(&mut self, graph: &Graph, arguments: &[String]) -> Result<Vec<String>> {
        ensure!(graph.inputs.len() == arguments.len(), "its subgraph does not take its inputs");
        self.count(1 + graph.initializers.len() + graph.outputs.len(), 0)?;
        self.scopes.push(HashMap::new());
        for weight in &graph.initializers {
            let (suffix, is_new) = self.suffix(format!("{weight:p}"));
            let name = weight.name.clone() + &suffix;
            if is_new {
                self.store(TensorProto { name: name.clone(), ..weight.clone() })?;
            }
            self.bind(&weight.name, name)?;
        }
        for (input, argument) in graph.inputs.iter().zip(arguments) {
            self.bind(&input.name, argument.clone())?;
        }
        graph.nodes.iter().try_for_each(|node| self.node(node))?;
        let mut results = Vec::new();
        for output in &graph.outputs {
            let value = self.resolve(&output.name);
            self.count(0, value.len())?;
            results.push(value);
        }
        self.scopes.pop();
        Ok(results)
    }

    fn fact(&self, name: &str) -> Result<&Fact> {
        match &self.facts.first_gap {
            Some(gap) if self.facts.get(name).is_none() => bail!("{gap}"),
            _ => self.facts.known(name),
        }
    }

    /// The one whole number that a value holds, which is the node's `role`.
    fn number(&self, name: &str, role: &str) -> Result<i64> {
        let known = self.fact(name)?.constant.as_deref();
        let known = known.with_context(|| format!("its {role} must be a constant"))?;
        ensure!(known.len() == 1, "its {role} is not one value");
        Ok(known.to_i64()[0])
    }

    fn constant(&mut self, data_type: DataType, shape: &[usize], values: &[i64]) -> Result<String> {
        let (suffix, is_new) = self.suffix(format!("{data_type} {shape:?} {values:?}"));
        let name = format!("constant{suffix}");
        if is_new {
            let tensor = Tensor::from_i64(data_type, shape, values.iter().copied())?;
            self.store(TensorProto::from_tensor(&name, &tensor))?;
        }
        Ok(name)
    }

    /// Writes a node that works along an axis, and returns the name of its one output.
    fn along(&mut self, op: &str, inputs: &[String], axis: i64) -> Result<String> {
        let mut node = build::node(op, &[], &[], &[("axis", Value::Int(axis))]);
        let name = self.fresh_name(op);
        (node.inputs, node.outputs) = (inputs.to_vec(), vec![name.clone()]);
        self.write(node).map(|()| name)
    }

    /// Writes a node with a list that is an attribute before opset 13, and an input from there on.
    fn write_with_list(&mut self, mut node: Node, attribute: &str, list: &[i64]) -> Result<()> {
        if self.opset < 13 {
            node.attributes.push(build::attribute(attribute, &Value::Ints(list.to_vec())));
        } else {
            node.inputs.push(self.constant(DataType::I64, &[list.len()], list)?);
        }
        self.count(node.outputs.len(), 0)?;
        self.write(node)
    }

    /// `op` is `Squeeze` or `Unsqueeze`.
    fn change_rank(&mut self, op: &str, value: &str, axis: i64) -> Result<String> {
        let name = self.fresh_name(op);
        self.write_with_list(build::node(op, &[value], &[&name], &[]), "axes", &[axis])?;
        Ok(name)
    }

    /// Joins values along a new axis.
    fn stack(&mut self, parts: &[String], axis: i64) -> Result<String> {
        ensure!(!parts.is_empty(), "it gathers no values, so their shape is unknown");
        let mut rows = Vec::new();
        for part in parts {
            rows.push(self.change_rank("Unsqueeze", part, axis)?);
        }
        self.along("Concat", &rows, axis)
    }
}
