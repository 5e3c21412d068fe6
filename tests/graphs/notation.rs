//! A short way to write a small graph. `seeds.txt` explains it.

use rldb_onnx::build::{self, Builder, Value, dims};
use rldb_onnx::facts::Facts;
use rldb_onnx::proto::{ModelProto, Node, TensorProto};
use rldb_onnx::{Model, Port};
use rldb_tensor::{DataType, Tensor};

pub fn seeds() -> Vec<ModelProto> {
    let lines = include_str!("seeds.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(graph).collect()
}

pub fn graph(line: &str) -> ModelProto {
    let mut parts = line.split(';');
    let mut declared = parts.next().unwrap().split_whitespace();
    let mut builder = Builder::new(declared.next().unwrap().parse().unwrap());
    for word in declared {
        if let Some((name, value)) = word.split_once('=') {
            builder.proto.graph.initializers.push(TensorProto::from_tensor(name, &constant(value)));
        } else {
            let (name, kind) = word.split_once(':').unwrap();
            let (data_type, shape) = typed(kind);
            builder.input(name, data_type, dims(shape));
        }
    }
    builder.proto.graph.nodes = parts.map(node).collect();
    let facts = Facts::of(&pinned(&builder.clone().finish().unwrap()));
    let nodes = builder.proto.graph.nodes.clone();
    for name in nodes.iter().flat_map(|node| &node.outputs).filter(|name| !name.is_empty()) {
        if !nodes.iter().any(|node| node.inputs.contains(name)) {
            let data_type = facts.get(name).map_or(DataType::F32, |fact| fact.data_type);
            builder.output(name, data_type, Vec::new());
        }
    }
    for output in &mut builder.proto.graph.outputs {
        output.value_type.as_mut().unwrap().tensor.as_mut().unwrap().shape = None;
    }
    builder.proto
}

/// With 1 for each open axis, and all that the nodes make as outputs.
fn pinned(model: &Model) -> Model {
    let mut model = model.clone();
    let made: Vec<String> = model.graph().nodes.iter().flat_map(|n| n.outputs.clone()).collect();
    let made: Vec<&str> = made.iter().map(String::as_str).collect();
    model.add_outputs(&made, DataType::F32);
    let shape = |port: &Port| port.dims().iter().map(|dim| dim.fixed().unwrap_or(1)).collect();
    model.prepared(&Vec::from_iter(model.inputs().iter().map(shape)), &made).unwrap()
}

fn typed(text: &str) -> (DataType, &str) {
    let (code, shape) = text.trim_end_matches(']').split_once('[').unwrap();
    (DataType::from_numpy_code(code).unwrap_or(DataType::F32), shape)
}

fn numbers(text: &str) -> Vec<i64> {
    let items = text.trim_matches(['[', ']']).split(',').filter(|item| !item.is_empty());
    items.map(|item| item.parse().unwrap()).collect()
}

fn constant(text: &str) -> Tensor {
    if text.starts_with('[') {
        let list = numbers(text);
        return Tensor::from_values(&[list.len()], &list).unwrap();
    }
    let (data_type, shape) = typed(text);
    let shape: Vec<usize> = numbers(shape).iter().map(|&length| length as usize).collect();
    let step = if data_type.is_float() { 0.3 } else { 1.0 };
    let values = (0..shape.iter().product()).map(|at: usize| (at * 5 % 7 + 1) as f64 * step);
    Tensor::from_f64(data_type, &shape, values).unwrap()
}

fn node(text: &str) -> Node {
    let mut words = text.split_whitespace();
    let (outputs, call) = words.next().unwrap().split_once('=').unwrap();
    let (op, inputs) = call.trim_end_matches(')').split_once('(').unwrap();
    let attributes = words.map(|word| {
        let (name, text) = word.split_once('=').unwrap();
        let value = match (text.parse(), text.parse()) {
            (Ok(int), _) => Value::Int(int),
            (_, Ok(float)) => Value::Float(float),
            _ if text.starts_with('[') => Value::Ints(numbers(text)),
            _ if text.ends_with(']') => Value::Tensor(constant(text)),
            _ => Value::String(text.to_owned()),
        };
        (name, value)
    });
    let inputs = Vec::from_iter(inputs.split(',').filter(|_| !inputs.is_empty()));
    build::node(op, &inputs, &Vec::from_iter(outputs.split(',')), &Vec::from_iter(attributes))
}
