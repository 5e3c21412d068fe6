//! Rebuilding a graph node by node. What is added is named briefly and stored once, since a small
//! file is the goal.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hasher};

use anyhow::Result;
use rldb_onnx::build::{self, Value};
use rldb_onnx::proto::{Graph, Node, TensorProto};
use rldb_tensor::Tensor;

#[derive(Default)]
pub(crate) struct Editor {
    pub nodes: Vec<Node>,
    constants: Vec<TensorProto>,
    /// Where the constants are, by their type, shape and fingerprint.
    stored: HashMap<String, usize>,
    taken: HashSet<String>,
    count: usize,
    /// Where the nodes that [`Editor::shared`] made are.
    shared: HashMap<String, usize>,
}

impl Editor {
    pub fn new(graph: &Graph) -> Editor {
        let nodes = graph.all_nodes();
        let mut taken = HashSet::new();
        for graph in nodes.iter().flat_map(|node| node.subgraphs()).chain([graph]) {
            let ports = graph.inputs.iter().map(|input| &input.name);
            let stored = graph.initializers.iter().map(|tensor| &tensor.name);
            let computed = graph.nodes.iter().flat_map(|node| &node.outputs);
            taken.extend(ports.chain(stored).chain(computed).cloned());
        }
        Editor { taken, ..Editor::default() }
    }

    pub fn fresh_name(&mut self) -> String {
        loop {
            self.count += 1;
            let name = format!("q{}", self.count);
            if !self.taken.contains(&name) {
                return name;
            }
        }
    }

    pub fn constant(&mut self, tensor: &Tensor) -> String {
        let key = key_of(tensor);
        match self.stored.get(&key).map(|&at| &self.constants[at]) {
            Some(same) if same.raw_data.as_deref() == Some(tensor.bytes()) => same.name.clone(),
            _ => self.store(key, tensor),
        }
    }

    /// Stores a tensor even if an equal one is there.
    pub fn own_constant(&mut self, tensor: &Tensor) -> String {
        self.store(key_of(tensor), tensor)
    }

    fn store(&mut self, key: String, tensor: &Tensor) -> String {
        let name = self.fresh_name();
        self.stored.entry(key).or_insert(self.constants.len());
        self.constants.push(TensorProto::from_tensor(&name, tensor));
        name
    }

    pub fn floats(&mut self, shape: &[usize], values: &[f32]) -> Result<String> {
        Ok(self.constant(&Tensor::from_values(shape, values)?))
    }

    pub fn ints(&mut self, values: &[i64]) -> Result<String> {
        Ok(self.constant(&Tensor::from_values(&[values.len()], values)?))
    }

    /// Adds a node with one output, and returns the name of that.
    pub fn op(&mut self, op: &str, inputs: &[&str], with: &[(&str, Value)]) -> String {
        let name = self.fresh_name();
        self.nodes.push(build::node(op, inputs, &[&name], with));
        name
    }

    /// Adds a node, unless an earlier call added it. Its inputs must imply its attributes.
    pub fn shared(
        &mut self,
        op: &str,
        inputs: &[&str],
        outputs: usize,
        with: &[(&str, Value)],
    ) -> Vec<String> {
        let key = format!("{op}{inputs:?}");
        if let Some(&same) = self.shared.get(&key) {
            return self.nodes[same].outputs.clone();
        }
        let mut node = build::node(op, inputs, &[], with);
        node.outputs = (0..outputs).map(|_| self.fresh_name()).collect();
        self.shared.insert(key, self.nodes.len());
        self.nodes.push(node.clone());
        node.outputs
    }

    /// Makes the last node's result go by the name of `original`'s.
    pub fn stand_in_for(&mut self, original: &Node) {
        if let Some(last) = self.nodes.last_mut() {
            last.outputs.clone_from(&original.outputs);
        }
    }

    pub fn finish(self, graph: &mut Graph) {
        graph.nodes = self.nodes;
        graph.initializers.extend(self.constants);
        graph.value_info.clear();
        graph.prune();
    }
}

fn key_of(tensor: &Tensor) -> String {
    fingerprint(tensor.data_type().name(), tensor.shape(), tensor.bytes())
}

/// A key that is the same for equal tensors, and almost never the same for others.
pub(crate) fn fingerprint(kind: &str, sizes: &[usize], bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    format!("{kind}{sizes:?}{}", hasher.finish())
}

pub(crate) fn set_input(node: &mut Node, slot: usize, name: String) {
    if node.inputs.len() <= slot {
        node.inputs.resize(slot + 1, String::new());
    }
    node.inputs[slot] = name;
}

pub(crate) fn drop_attributes(node: &mut Node, names: &[&str]) {
    node.attributes.retain(|attribute| !names.contains(&attribute.name.as_str()));
}

pub(crate) fn set_int(node: &mut Node, name: &str, value: i64) {
    drop_attributes(node, &[name]);
    node.attributes.push(build::attribute(name, &Value::Int(value)));
}

/// Whether `word` is in a list that is separated by spaces.
pub(crate) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|other| other == word)
}
