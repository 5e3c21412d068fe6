//! Walks over a graph, and the edits that put one in order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use rldb_tensor::Tensor;

use crate::proto::{Graph, Node, TensorProto};

/// Where each name is in a list. Of equal names, the last counts.
pub fn places<'a>(names: impl Iterator<Item = &'a str>) -> HashMap<&'a str, usize> {
    names.zip(0..).collect()
}

impl Graph {
    /// Every node, those of subgraphs included.
    pub fn all_nodes(&self) -> Vec<&Node> {
        let mut nodes = Vec::new();
        for node in &self.nodes {
            nodes.push(node);
            nodes.extend(node.subgraphs().flat_map(Graph::all_nodes));
        }
        nodes
    }

    /// The weights and the tensors of `Constant` nodes, those of subgraphs included, by name.
    pub(crate) fn stored_tensors(&self) -> Vec<(&str, &TensorProto)> {
        let mut stored: Vec<_> = self.initializers.iter().map(|t| (t.name.as_str(), t)).collect();
        for node in &self.nodes {
            if node.op_type == "Constant"
                && let Some(name) = node.outputs.first()
                && let Some(tensor) = node.attribute("value").and_then(|v| v.tensor.as_deref())
            {
                stored.push((name, tensor));
            }
            node.subgraphs().for_each(|graph| stored.append(&mut graph.stored_tensors()));
        }
        stored
    }

    /// The node that makes each value, and which of its outputs the value is.
    pub fn producers(&self) -> HashMap<&str, (&Node, usize)> {
        let mut producers = HashMap::new();
        for node in &self.nodes {
            let named = node.outputs.iter().enumerate().filter(|(_, name)| !name.is_empty());
            producers.extend(named.map(|(slot, name)| (name.as_str(), (node, slot))));
        }
        producers
    }

    /// `sources`, and the outputs of each node for which `spreads` holds, given whether the node
    /// reads a value that has been reached. The nodes must be sorted.
    pub fn downstream<'a>(
        &'a self,
        sources: impl IntoIterator<Item = &'a str>,
        spreads: impl Fn(&Node, bool) -> bool,
    ) -> HashSet<&'a str> {
        let mut reached: HashSet<&str> = sources.into_iter().collect();
        for node in &self.nodes {
            if spreads(node, node.dependencies().iter().any(|name| reached.contains(name))) {
                reached.extend(node.outputs.iter().map(String::as_str));
            }
        }
        reached
    }

    /// The values that a subgraph reads from the graphs around it.
    pub(crate) fn captured(&self) -> Vec<&str> {
        let made = self.nodes.iter().flat_map(|node| &node.outputs).map(String::as_str);
        let defined: HashSet<&str> = self.given_names().chain(made).collect();
        let returned = self.outputs.iter().map(|output| output.name.as_str());
        let read = self.nodes.iter().flat_map(Node::dependencies).chain(returned);
        read.filter(|name| !defined.contains(name)).collect()
    }

    fn given_names(&self) -> impl Iterator<Item = &str> {
        let inputs = self.inputs.iter().map(|input| input.name.as_str());
        inputs.chain(self.initializers.iter().map(|tensor| tensor.name.as_str()))
    }

    pub(crate) fn for_each_tensor(
        &mut self,
        visit: &mut dyn FnMut(&mut TensorProto) -> Result<()>,
    ) -> Result<()> {
        self.initializers.iter_mut().try_for_each(&mut *visit)?;
        for attribute in self.nodes.iter_mut().flat_map(|node| &mut node.attributes) {
            attribute.tensor.as_deref_mut().map(&mut *visit).transpose()?;
            attribute.graph.as_mut().map(|graph| graph.for_each_tensor(visit)).transpose()?;
        }
        Ok(())
    }

    /// Old exporters list weights among the inputs, and some list an output twice.
    pub(crate) fn drop_false_ports(&mut self) {
        let mut seen: HashSet<String> = self.initializers.iter().map(|t| t.name.clone()).collect();
        self.inputs.retain(|input| seen.insert(input.name.clone()));
        let mut seen = HashSet::new();
        self.outputs.retain(|output| seen.insert(output.name.clone()));
    }

    /// Leaves a `training_mode` only on those `Dropout` nodes that may really drop values.
    pub(crate) fn drop_idle_training_modes(&mut self) {
        if !self.nodes.iter().any(|node| node.op_type == "Dropout") {
            return;
        }
        let flags = self.initializers.iter().filter(|tensor| tensor.dims.is_empty());
        let constants = self.nodes.iter().filter(|node| node.op_type == "Constant");
        let values = (flags.map(|tensor| (Some(&tensor.name), tensor.to_tensor())))
            .chain(constants.map(|node| (node.outputs.first(), node.constant_value())));
        let is_false =
            |value: &Result<Tensor>| value.as_ref().is_ok_and(|flag| flag.bytes() == [0]);
        let off: HashSet<String> = values
            .filter(|(_, value)| is_false(value))
            .filter_map(|(name, _)| name.cloned())
            .collect();
        for node in self.nodes.iter_mut().filter(|node| node.op_type == "Dropout") {
            if node.input(2).is_some_and(|mode| off.contains(mode)) {
                node.inputs.truncate(2);
            }
        }
    }

    /// Profiles and errors refer to nodes by name, which ONNX lets be empty or repeated.
    pub(crate) fn name_nodes_uniquely(&mut self) {
        let mut taken: HashSet<String> = self.given_names().map(String::from).collect();
        for (index, node) in self.nodes.iter_mut().enumerate() {
            if node.name.is_empty() {
                node.name = format!("{}_{index}", node.op_type);
            }
            while !taken.insert(node.name.clone()) {
                node.name = format!("{}_{index}", node.name);
            }
        }
    }

    /// Puts each node after those that it reads, keeping the file's order where that is free.
    /// Fails unless each value has exactly one source.
    pub(crate) fn sort(&mut self) -> Result<()> {
        // The given values come first, and then the nodes.
        let mut sources = places(self.given_names());
        let given = self.inputs.len() + self.initializers.len();
        for (index, node) in self.nodes.iter().enumerate() {
            for name in node.outputs.iter().filter(|name| !name.is_empty()) {
                ensure!(sources.insert(name, given + index).is_none(), "'{name}' has two sources");
            }
        }
        if let Some(output) = self.outputs.iter().find(|o| !sources.contains_key(o.name.as_str())) {
            bail!("nothing computes the output '{}'", output.name);
        }
        let mut waiting = vec![0usize; self.nodes.len()];
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            for name in node.dependencies() {
                let missing =
                    || format!("node '{}' reads '{name}', which nothing makes", node.name);
                if let Some(source) = sources.get(name).with_context(missing)?.checked_sub(given) {
                    waiting[index] += 1;
                    readers[source].push(index);
                }
            }
        }
        let mut ready: BinaryHeap<_> =
            (0..waiting.len()).filter(|&index| waiting[index] == 0).map(Reverse).collect();
        let mut sorted = Vec::with_capacity(waiting.len());
        while let Some(Reverse(index)) = ready.pop() {
            sorted.push(std::mem::take(&mut self.nodes[index]));
            for &reader in &readers[index] {
                waiting[reader] -= 1;
                if waiting[reader] == 0 {
                    ready.push(Reverse(reader));
                }
            }
        }
        ensure!(sorted.len() == self.nodes.len(), "its nodes form a cycle");
        self.nodes = sorted;
        Ok(())
    }

    /// Drops the nodes and weights that no output needs. The nodes must be sorted.
    pub fn prune(&mut self) {
        let mut needed: HashSet<String> = self.outputs.iter().map(|o| o.name.clone()).collect();
        self.nodes.reverse();
        self.nodes.retain(|node| {
            let is_needed = node.outputs.iter().any(|name| needed.contains(name));
            if is_needed {
                needed.extend(node.dependencies().into_iter().map(String::from));
            }
            is_needed
        });
        self.nodes.reverse();
        self.initializers.retain(|tensor| needed.contains(&tensor.name));
    }

    /// The notes describe the shapes at export, and mislead a backend once inputs are pinned.
    pub(crate) fn drop_shape_notes(&mut self) {
        self.value_info.clear();
        let outputs = self.outputs.iter_mut().filter_map(|output| output.value_type.as_mut());
        outputs.filter_map(|kind| kind.tensor.as_mut()).for_each(|tensor| tensor.shape = None);
        self.nodes.iter_mut().flat_map(Node::subgraphs_mut).for_each(Graph::drop_shape_notes);
    }
}
