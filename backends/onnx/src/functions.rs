//! Replaces calls of a model's local functions with their bodies.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::proto::{Function, Graph, ModelProto, Node};

const MAX_CALL_DEPTH: usize = 64;
const MAX_INLINED_NODES: usize = 200_000;

pub(crate) fn inline(model: &mut ModelProto) -> Result<()> {
    let functions = std::mem::take(&mut model.functions);
    for opset in functions.iter().flat_map(|function| &function.opset_import) {
        if !model.opset_import.iter().any(|known| known.domain == opset.domain) {
            model.opset_import.push(opset.clone());
        }
    }
    let by_name = functions.iter().map(|f| ((&*f.domain, &*f.name, &*f.overload), f)).collect();
    let mut inliner = Inliner { functions: by_name, inlined_nodes: 0 };
    model.graph.nodes = inliner.expand(std::mem::take(&mut model.graph.nodes), 0)?;
    Ok(())
}

struct Inliner<'a> {
    functions: HashMap<(&'a str, &'a str, &'a str), &'a Function>,
    inlined_nodes: usize,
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
                expanded.extend(self.expand(instantiate(function, &node, scope), depth + 1)?);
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
}

fn instantiate(function: &Function, caller: &Node, scope: String) -> Vec<Node> {
    let mut call = Call { function, caller, actual_names: HashMap::new(), scope };
    for (index, formal) in function.inputs.iter().enumerate() {
        call.actual_names.insert(formal, caller.input(index).unwrap_or(""));
    }
    let mut copies = Vec::new();
    for (formal, actual) in function.outputs.iter().zip(&caller.outputs) {
        match call.actual_names.get(formal.as_str()) {
            _ if actual.is_empty() => {}
            // The function returns one of its inputs, or the same value twice.
            Some(&source) => copies.push(Node {
                op_type: "Identity".to_owned(),
                inputs: vec![source.to_owned()],
                outputs: vec![actual.clone()],
                ..Node::default()
            }),
            None => drop(call.actual_names.insert(formal, actual)),
        }
    }
    let mut body = function.nodes.clone();
    body.iter_mut().for_each(|node| call.adapt_node(node));
    body.extend(copies);
    body
}

impl Call<'_> {
    fn rename(&self, name: &mut String) {
        match self.actual_names.get(name.as_str()) {
            Some(&actual) => *name = actual.to_owned(),
            None if name.is_empty() => {}
            None => name.insert_str(0, &self.scope),
        }
    }

    fn adapt_node(&self, node: &mut Node) {
        if !node.name.is_empty() {
            node.name.insert_str(0, &self.scope);
        }
        node.inputs.iter_mut().chain(&mut node.outputs).for_each(|name| self.rename(name));
        node.subgraphs_mut().for_each(|graph| self.adapt_graph(graph));
        node.attributes.retain_mut(|attribute| {
            if attribute.reference.is_empty() {
                return true;
            }
            let mut defaults = self.function.attribute_defaults.iter();
            let given = self.caller.attribute(&attribute.reference);
            let Some(value) = given.or_else(|| defaults.find(|d| d.name == attribute.reference))
            else {
                return false;
            };
            let name = std::mem::replace(attribute, value.clone()).name;
            attribute.name = name;
            true
        });
    }

    fn adapt_graph(&self, graph: &mut Graph) {
        graph.value_info.clear();
        graph.inputs.iter_mut().chain(&mut graph.outputs).for_each(|v| self.rename(&mut v.name));
        graph.initializers.iter_mut().for_each(|tensor| self.rename(&mut tensor.name));
        graph.nodes.iter_mut().for_each(|node| self.adapt_node(node));
    }
}
