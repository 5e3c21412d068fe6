//! Writing a graph node by node.

use std::path::Path;

use anyhow::Result;
use prost::Message;
use rldb_tensor::{DataType, Tensor};

use crate::proto::{Attribute, Entry, Graph, ModelProto, Node, Opset, TensorProto, attribute_kind};
use crate::{Dim, Model, Port};

/// An attribute's value.
#[derive(Debug, Clone)]
pub enum Value {
    Int(i64),
    Float(f32),
    String(String),
    Ints(Vec<i64>),
    Strings(Vec<String>),
    Tensor(Tensor),
    Graph(Graph),
}

pub fn attribute(name: &str, value: &Value) -> Attribute {
    use attribute_kind::*;
    let of = |kind| Attribute { name: name.to_owned(), kind, ..Attribute::default() };
    match value.clone() {
        Value::Int(int) => Attribute { int: Some(int), ..of(INT) },
        Value::Float(float) => Attribute { float: Some(float), ..of(FLOAT) },
        Value::String(text) => Attribute { string: Some(text.into()), ..of(STRING) },
        Value::Ints(ints) => Attribute { ints, ..of(INTS) },
        Value::Strings(texts) => Attribute {
            strings: texts.into_iter().map(String::into_bytes).collect(),
            ..of(STRINGS)
        },
        Value::Tensor(tensor) => {
            Attribute { tensor: Some(TensorProto::from_tensor("", &tensor).into()), ..of(TENSOR) }
        }
        Value::Graph(graph) => Attribute { graph: Some(graph.into()), ..of(GRAPH) },
    }
}

/// The attributes of a `Cast` to this type.
pub fn to_type(data_type: DataType) -> [(&'static str, Value); 1] {
    [("to", Value::Int(data_type.code().into()))]
}

pub fn node(op: &str, inputs: &[&str], outputs: &[&str], attributes: &[(&str, Value)]) -> Node {
    Node {
        op_type: op.to_owned(),
        inputs: inputs.iter().map(|&name| name.to_owned()).collect(),
        outputs: outputs.iter().map(|&name| name.to_owned()).collect(),
        attributes: attributes.iter().map(|(name, value)| attribute(name, value)).collect(),
        ..Node::default()
    }
}

/// Reads a shape such as `batch,3,84,84`. Whatever is not a number is an open axis.
pub fn dims(shape: &str) -> Vec<Dim> {
    let axes = shape.split(',').map(str::trim).filter(|axis| !axis.is_empty());
    axes.map(|axis| axis.parse().map_or_else(|_| Dim::Open(axis.to_owned()), Dim::Fixed)).collect()
}

/// Methods that add a value return its name.
#[derive(Debug, Clone)]
pub struct Builder {
    pub proto: ModelProto,
}

impl Builder {
    pub fn new(opset: i64) -> Builder {
        let proto = ModelProto {
            // The first IR version that knows the opset, for the sake of older runtimes.
            ir_version: 6 + [12, 15, 19, 21].iter().filter(|&&first| opset >= first).count() as i64,
            producer_name: "rldb".to_owned(),
            opset_import: vec![Opset { domain: String::new(), version: opset }],
            graph: Graph { name: "policy".to_owned(), ..Graph::default() },
            ..ModelProto::default()
        };
        Builder { proto }
    }

    pub fn input(&mut self, name: &str, data_type: DataType, shape: Vec<Dim>) -> String {
        let port = Port { name: name.to_owned(), data_type, shape: Some(shape) };
        self.proto.graph.inputs.push(port.to_proto());
        port.name
    }

    /// Declares a value that exists already as an output.
    pub fn output(&mut self, name: &str, data_type: DataType, shape: Vec<Dim>) {
        let port = Port { name: name.to_owned(), data_type, shape: Some(shape) };
        self.proto.graph.outputs.push(port.to_proto());
    }

    pub fn weight(&mut self, tensor: &Tensor) -> String {
        let name = format!("weight/{}", self.proto.graph.initializers.len());
        self.proto.graph.initializers.push(TensorProto::from_tensor(&name, tensor));
        name
    }

    /// Adds a node with one output, and makes up a name for that.
    pub fn op(&mut self, op: &str, inputs: &[&str], attributes: &[(&str, Value)]) -> String {
        let name = format!("{}/{}", op.to_lowercase(), self.proto.graph.nodes.len());
        self.node(op, inputs, &[&name], attributes);
        name
    }

    pub fn node(&mut self, op: &str, inputs: &[&str], outputs: &[&str], with: &[(&str, Value)]) {
        self.proto.graph.nodes.push(node(op, inputs, outputs, with));
    }

    /// Renames a node's output, wherever it is used.
    pub fn rename(&mut self, from: &str, to: &str) {
        for node in &mut self.proto.graph.nodes {
            let names = node.inputs.iter_mut().chain(&mut node.outputs);
            names.filter(|name| *name == from).for_each(|name| to.clone_into(name));
        }
    }

    pub fn metadata(&mut self, key: &str, value: &str) {
        self.proto.metadata_props.push(Entry { key: key.to_owned(), value: value.to_owned() });
    }

    /// The file's bytes, unchecked.
    pub fn encode(&self) -> Vec<u8> {
        self.proto.encode_to_vec()
    }

    pub fn finish(self) -> Result<Model> {
        Model::from_proto(self.proto, Path::new(""))
    }
}
