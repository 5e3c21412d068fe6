//! Replaces calls of a model's local functions with their bodies.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};
use prost::Message;

use crate::parts::{Part, Tally};
use crate::proto::{Attribute, Function, Graph, ModelProto, Node};

const MAX_CALL_DEPTH: usize = 64;
const MAX_INLINED_NODES: usize = 200_000;

/// What calls may copy beyond the size of the functions themselves.
const MAX_COPIED_MIB: usize = 16;

pub(crate) fn inline(model: &mut ModelProto) -> Result<()> {
    let functions = std::mem::take(&mut model.functions);
    if functions.is_empty() {
        return Ok(());
    }
    let mut domains: HashSet<String> =
        model.opset_import.iter().map(|o| o.domain.clone()).collect();
    for opset in functions.iter().flat_map(|function| &function.opset_import) {
        if domains.insert(opset.domain.clone()) {
            model.opset_import.push(opset.clone());
        }
    }
    let by_name = functions.iter().map(|f| ((&*f.domain, &*f.name, &*f.overload), f)).collect();
    let own_bytes: usize = functions.iter().map(Function::encoded_len).sum();
    let copies = Copies { bytes_left: own_bytes + (MAX_COPIED_MIB << 20), parts: Tally::default() };
    let mut inliner = Inliner { functions: by_name, inlined_nodes: 0, copies };
    model.graph.nodes = inliner.expand(std::mem::take(&mut model.graph.nodes), 0)?;
    Ok(())
}

struct Inliner<'a> {
    functions: HashMap<(&'a str, &'a str, &'a str), &'a Function>,
    inlined_nodes: usize,
    copies: Copies,
}

/// Counts each copy before it is made.
struct Copies {
    bytes_left: usize,
    parts: Tally,
}

impl Copies {
    fn add_bytes(&mut self, count: usize) -> Result<()> {
        ensure!(
            count <= self.bytes_left,
            "its functions expand by more than the limit of {MAX_COPIED_MIB} MiB"
        );
        self.bytes_left -= count;
        Ok(())
    }

    fn add(&mut self, part: Part, encoded: Vec<u8>) -> Result<()> {
        self.add_bytes(encoded.len())?;
        self.parts.add(part, encoded.into(), 0)
    }
}

impl Inliner<'_> {
    fn expand(&mut self, nodes: Vec<Node>, depth: usize) -> Result<Vec<Node>> {
        ensure!(
            depth <= MAX_CALL_DEPTH,
            "its functions call themselves, or nest deeper than {MAX_CALL_DEPTH}"
        );
        let mut expanded = Vec::with_capacity(nodes.len());
        for mut node in nodes {
            let key = (&*node.domain, &*node.op_type, &*node.overload);
            if let Some(function) = self.functions.get(&key).copied() {
                self.inlined_nodes += function.nodes.len().max(1);
                ensure!(
                    self.inlined_nodes <= MAX_INLINED_NODES,
                    "its functions expand to more than {MAX_INLINED_NODES} nodes"
                );
                let scope = format!("{}#{}/", function.name, self.inlined_nodes);
                let body = instantiate(function, &node, scope, &mut self.copies)?;
                expanded.extend(self.expand(body, depth + 1)?);
            } else {
                for graph in node.subgraphs_mut() {
                    graph.nodes = self.expand(std::mem::take(&mut graph.nodes), depth + 1)?;
                }
                expanded.push(node);
            }
        }
        Ok(expanded)
    }
}

/// One call of a function: what its formal names and attributes stand for.
struct Call<'a> {
    function: &'a Function,
    caller: &'a Node,
    actual_names: HashMap<&'a str, &'a str>,
    scope: String,
    copies: &'a mut Copies,
}

fn instantiate(
    function: &Function,
    caller: &Node,
    scope: String,
    copies: &mut Copies,
) -> Result<Vec<Node>> {
    copies.add(Part::Function, function.encode_to_vec())?;
    let mut call = Call { function, caller, actual_names: HashMap::new(), scope, copies };
    for (index, formal) in function.inputs.iter().enumerate() {
        call.actual_names.insert(formal, caller.input(index).unwrap_or(""));
    }
    let mut identities = Vec::new();
    for (formal, actual) in function.outputs.iter().zip(&caller.outputs) {
        match call.actual_names.get(formal.as_str()) {
            _ if actual.is_empty() => {}
            // The function returns one of its inputs, or the same value twice.
            Some(&source) => {
                call.copies.add_bytes(source.len() + size_of::<Node>())?;
                identities.push(crate::build::node("Identity", &[source], &[actual], &[]));
            }
            None => drop(call.actual_names.insert(formal, actual)),
        }
    }
    let mut body = function.nodes.clone();
    body.iter_mut().try_for_each(|node| call.adapt_node(node))?;
    body.extend(identities);
    Ok(body)
}

impl Call<'_> {
    fn rename(&mut self, name: &mut String) -> Result<()> {
        match self.actual_names.get(name.as_str()) {
            Some(&actual) => *name = actual.to_owned(),
            None if name.is_empty() => {}
            None => name.insert_str(0, &self.scope),
        }
        self.copies.add_bytes(name.len())
    }

    fn adapt_node(&mut self, node: &mut Node) -> Result<()> {
        if !node.name.is_empty() {
            self.copies.add_bytes(self.scope.len())?;
            node.name.insert_str(0, &self.scope);
        }
        for name in node.inputs.iter_mut().chain(&mut node.outputs) {
            self.rename(name)?;
        }
        for graph in node.subgraphs_mut() {
            self.adapt_graph(graph)?;
        }
        for attribute in std::mem::take(&mut node.attributes) {
            if attribute.reference.is_empty() {
                node.attributes.push(attribute);
                continue;
            }
            let mut known = self.caller.attributes.iter().chain(&self.function.attribute_defaults);
            if let Some(value) = known.find(|known| known.name == attribute.reference) {
                self.copies.add(Part::Attribute, value.encode_to_vec())?;
                node.attributes.push(Attribute { name: attribute.name, ..value.clone() });
            }
        }
        Ok(())
    }

    fn adapt_graph(&mut self, graph: &mut Graph) -> Result<()> {
        graph.value_info.clear();
        for value in graph.inputs.iter_mut().chain(&mut graph.outputs) {
            self.rename(&mut value.name)?;
        }
        graph.initializers.iter_mut().try_for_each(|tensor| self.rename(&mut tensor.name))?;
        graph.nodes.iter_mut().try_for_each(|node| self.adapt_node(node))
    }
}
