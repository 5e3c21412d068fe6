//! Small changes to a decoded graph, which changes to its bytes would rarely leave readable.

use rand::Rng;
use rand::seq::{IndexedMutRandom, IndexedRandom};
use rldb_fuzz::Random;
use rldb_onnx::proto::{Dimension, Graph, ModelProto, Node, TensorProto, TensorType, ValueInfo};
use rldb_tensor::{DataType, Tensor};

/// Sizes just within the limits would be taken, and be slow: `limits_of_graphs` tries the limits.
fn int(random: &mut Random) -> i64 {
    const HUGE: &[i64] = &[1 << 28, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 40, i64::MAX];
    match random.random_range(0..16) {
        0..2 => *HUGE.choose(random).unwrap(),
        2 => -1 - HUGE.choose(random).unwrap(),
        3 => random.random_range(5..40),
        4..6 => random.random_range(-3..0),
        _ => random.random_range(0..5),
    }
}

fn float(random: &mut Random) -> f32 {
    *[0.0, -1.0, 2.0, 1e-40, 1e-7, 3e38, f32::INFINITY, f32::NAN].choose(random).unwrap()
}

fn change_list(list: &mut Vec<i64>, random: &mut Random) {
    match (random.random_range(0..5), list.choose_mut(random)) {
        (0, _) => drop(list.pop()),
        (1, _) | (_, None) => list.insert(random.random_range(0..=list.len()), int(random)),
        (_, Some(item)) => *item = int(random),
    }
}

fn tensor_type(port: &mut ValueInfo) -> &mut TensorType {
    port.value_type.as_mut().unwrap().tensor.as_mut().unwrap()
}

/// One to three changes. `donors` lend their operators and attributes.
pub fn mutated(seeds: &[ModelProto], donors: &[ModelProto], random: &mut Random) -> ModelProto {
    let mut model = seeds.choose(random).unwrap().clone();
    for _ in 0..random.random_range(1..4) {
        let donor = donors.choose(random).unwrap().graph.nodes.choose(random).unwrap();
        let graph = &mut model.graph;
        match random.random_range(0..20) {
            0 => model.opset_import[0].version = random.random_range(5..24),
            1..5 => drop(change_weight(graph, random)),
            5..8 => drop(change_input(graph, random)),
            8 => change_size_everywhere(graph, random),
            9 => change_type_everywhere(graph, random),
            10 => drop(change_outputs(graph, random)),
            _ => {
                let names = names(graph);
                let function = model.functions.choose_mut(random).filter(|_| random.random());
                let nodes = function.map_or(&mut graph.nodes, |function| &mut function.nodes);
                change_node(nodes.choose_mut(random).unwrap(), donor, &names, random);
            }
        }
    }
    model
}

fn names(graph: &Graph) -> Vec<String> {
    let values = graph.nodes.iter().flat_map(|node| node.inputs.iter().chain(&node.outputs));
    values.cloned().chain([String::new()]).collect()
}

fn change_node(node: &mut Node, donor: &Node, names: &[String], random: &mut Random) -> Option<()> {
    let name = names.choose(random)?.clone();
    match random.random_range(0..16) {
        0..2 => node.op_type.clone_from(&donor.op_type),
        2..4 => (node.op_type, node.attributes) = (donor.op_type.clone(), donor.attributes.clone()),
        4..7 => *node.inputs.choose_mut(random)? = name,
        7 => drop(node.inputs.pop()),
        8 => node.inputs.push(name),
        9 => match random.random_range(0..3) {
            0 => drop(node.outputs.pop()),
            1 => node.outputs.push("further".to_owned()),
            _ => node.outputs.insert(0, String::new()),
        },
        10 => node.attributes.insert(0, donor.attributes.choose(random)?.clone()),
        11 => drop(node.attributes.pop()),
        _ => {
            let attribute = node.attributes.choose_mut(random)?;
            if let Some(graph) = &mut attribute.graph {
                return change_node(graph.nodes.choose_mut(random)?, donor, names, random);
            }
            let texts = ["edge", "wrap", "reverse", "VALID", "SAME_LOWER", "tanh", ""];
            attribute.string = Some(texts.choose(random)?.as_bytes().to_vec());
            (attribute.int, attribute.float) = (Some(int(random)), Some(float(random)));
            change_list(&mut attribute.ints, random);
        }
    }
    Some(())
}

/// Gives a weight its new shape or type with as many values as that takes, unless they are many.
fn refill(weight: &mut TensorProto, old: &Tensor) -> Option<()> {
    let (shape, data_type) = (weight.shape().ok()?, DataType::from_code(weight.data_type)?);
    let count = shape.iter().try_fold(1usize, |count, &length| count.checked_mul(length));
    let values = old.to_f64().into_iter().chain([1.0]).cycle().take(count.filter(|&n| n < 4096)?);
    weight.raw_data = Some(Tensor::from_f64(data_type, &shape, values).ok()?.into_bytes().into());
    Some(())
}

fn change_weight(graph: &mut Graph, random: &mut Random) -> Option<()> {
    let weight = graph.initializers.choose_mut(random)?;
    let old = weight.to_tensor().ok()?;
    match random.random_range(0..6) {
        0 => weight.data_type = random.random_range(0..15),
        1..3 => change_list(&mut weight.dims, random),
        _ => {
            let (data_type, shape) = (old.data_type(), old.shape());
            let new = if data_type.is_float() {
                let mut values = old.to_f64();
                *values.choose_mut(random)? = float(random).into();
                Tensor::from_f64(data_type, shape, values)
            } else {
                let mut values = old.to_i64();
                *values.choose_mut(random)? = int(random);
                Tensor::from_i64(data_type, shape, values)
            };
            *weight = TensorProto::from_tensor(&weight.name, &new.unwrap());
            return Some(());
        }
    }
    refill(weight, &old)
}

fn change_input(graph: &mut Graph, random: &mut Random) -> Option<()> {
    let at = (!graph.inputs.is_empty()).then(|| random.random_range(0..graph.inputs.len()))?;
    let name = graph.inputs[at].name.clone();
    let input = tensor_type(&mut graph.inputs[at]);
    let mut dims: Vec<i64> =
        input.shape.as_ref()?.dims.iter().map(|d| d.value.unwrap_or(-1)).collect();
    match random.random_range(0..8) {
        0 => input.data_type = random.random_range(0..15),
        // What reads it is then folded.
        1..3 => {
            dims.iter_mut().for_each(|length| *length = length.saturating_abs());
            let mut weight =
                TensorProto { name, dims, data_type: input.data_type, ..Default::default() };
            refill(&mut weight, &Tensor::from_values(&[3], &[2.0, 0.0, -1.0]).unwrap());
            graph.initializers.push(weight);
        }
        _ => {
            change_list(&mut dims, random);
            let dim = |length| Dimension { value: Some(length), symbol: None };
            input.shape.as_mut()?.dims = dims.into_iter().map(dim).collect();
        }
    }
    Some(())
}

/// The tensors then still fit each other, and reach the kernels with odd sizes.
fn change_size_everywhere(graph: &mut Graph, random: &mut Random) {
    let (from, to) = (random.random_range(1..6), random.random_range(0..20));
    let shapes = graph.inputs.iter_mut().filter_map(|input| tensor_type(input).shape.as_mut());
    let dims = shapes.flat_map(|shape| &mut shape.dims);
    dims.filter(|dim| dim.value == Some(from)).for_each(|dim| dim.value = Some(to));
    for weight in graph.initializers.iter_mut().filter(|weight| weight.dims.contains(&from)) {
        let Ok(old) = weight.to_tensor() else { continue };
        weight.dims.iter_mut().filter(|length| **length == from).for_each(|length| *length = to);
        refill(weight, &old);
    }
}

fn change_type_everywhere(graph: &mut Graph, random: &mut Random) {
    let (from, to) = (DataType::F32.code(), DataType::ALL.choose(random).unwrap().code());
    let ports = graph.inputs.iter_mut().chain(&mut graph.outputs).map(tensor_type);
    ports.filter(|port| port.data_type == from).for_each(|port| port.data_type = to);
    for weight in graph.initializers.iter_mut().filter(|weight| weight.data_type == from) {
        let Ok(old) = weight.to_tensor() else { continue };
        weight.data_type = to;
        refill(weight, &old);
    }
}

fn change_outputs(graph: &mut Graph, random: &mut Random) -> Option<()> {
    let mut output = graph.outputs.choose(random)?.clone();
    output.name = names(graph).choose(random)?.clone();
    graph.outputs.push(output);
    Some(())
}
