//! Where tract 0.23.10 would silently give another result than ONNX defines, the graph is rewritten
//! or refused.

use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto, TensorProto};
use tract_onnx::prelude::*;
use tract_onnx::tract_core::internal::ensure;
use tract_onnx::tract_core::ops::Downsample;
use tract_onnx::tract_core::ops::array::StridedSlice;
use tract_onnx::tract_core::ops::gru_seq::GruSeq;
use tract_onnx::tract_core::ops::logic::IfThenElse;
use tract_onnx::tract_core::ops::nn::Softmax;
use tract_onnx::tract_core::ops::scan::Scan;

pub fn graph(graph: &mut GraphProto, opset: i64) -> TractResult<()> {
    for mut node in std::mem::take(&mut graph.node) {
        refuse_what_is_ignored(&node)?;
        for inner in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
            self::graph(inner, opset)?;
        }
        let (Some(input), Some(output)) =
            (node.input.first().cloned(), node.output.first().cloned())
        else {
            graph.node.push(node);
            continue;
        };
        let mut steps = Steps { graph, output };
        match node.op_type.as_str() {
            "Softplus" => steps.softplus(&input),
            "ReduceLogSumExp" => steps.log_sum_exp(&input, node),
            "Mod" if node.input.len() == 2 && node.attribute.iter().all(|fmod| fmod.i == 0) => {
                steps.modulo(&input, &node.input[1]);
            }
            // Before opset 13 it means something else for any but the last axis.
            "LogSoftmax" if opset >= 13 => steps.log_softmax(&input, &node, opset),
            op => {
                // tract tells RandomNormalLike from RandomNormal by the end of the node's name.
                if op.starts_with("Random") {
                    node.name = format!("{}/{op}", node.name);
                }
                graph.node.push(node);
            }
        }
    }
    Ok(())
}

/// tract forgets the shape of an input that is also an output.
pub fn separate_outputs_from_inputs(graph: &mut GraphProto) {
    for output in graph.output.iter_mut().filter(|o| graph.input.iter().any(|i| i.name == o.name)) {
        let input = std::mem::take(&mut output.name);
        output.name = format!("{input}/passed through");
        graph.node.push(node("Identity", &[&input], &output.name));
    }
}

/// tract is made for streams, and carries a recurrent layer's state from one run to the next unless
/// the graph returns it. In ONNX every run starts from the state that it is given.
pub fn forget_state_between_runs(model: &mut TypedModel) {
    for node in model.nodes_mut() {
        if let Some(scan) = node.op_as_mut::<Scan>() {
            scan.reset_every_turn = true;
            forget_state_between_runs(&mut scan.body);
        } else if let Some(gru) = node.op_as_mut::<GruSeq>() {
            gru.reset_every_turn = true;
        } else if let Some(branches) = node.op_as_mut::<IfThenElse>() {
            forget_state_between_runs(&mut branches.then_body);
            forget_state_between_runs(&mut branches.else_body);
        }
    }
}

/// tract moves a stride ahead of a softmax, which then sums over too few values.
pub fn refuse_strides_after_softmax(model: &TypedModel) -> TractResult<()> {
    let mut follows_softmax = vec![false; model.nodes().len()];
    for id in model.eval_order()? {
        let node = model.node(id);
        follows_softmax[id] =
            node.op_is::<Softmax>() || node.inputs.iter().any(|input| follows_softmax[input.node]);
        let is_misplaced = follows_softmax[id] && takes_strides(model, node)?;
        ensure!(
            !is_misplaced,
            "tract miscomputes a Slice with steps after a Softmax (node '{}')",
            node.name
        );
    }
    Ok(())
}

fn takes_strides(model: &TypedModel, node: &TypedNode) -> TractResult<bool> {
    let Some(index) = node.op_as::<StridedSlice>().and_then(|slice| slice.optional_steps_input)
    else {
        return Ok(node.op_is::<Downsample>());
    };
    let Some(steps) = &model.outlet_fact(node.inputs[index])?.konst else { return Ok(true) };
    Ok(steps.cast_to::<i64>()?.as_bytes().chunks(8).any(|step| step != 1i64.to_le_bytes()))
}

fn refuse_what_is_ignored(node: &NodeProto) -> TractResult<()> {
    let usual: &[&str] = match node.op_type.as_str() {
        "LSTM" => &["Sigmoid", "Tanh", "Tanh"],
        "GRU" => &["Sigmoid", "Tanh"],
        "RNN" => &["Tanh"],
        "Celu" => &[],
        _ => return Ok(()),
    };
    for attribute in &node.attribute {
        let is_honoured = match attribute.name.as_str() {
            "alpha" => attribute.f == 1.0,
            "direction" => attribute.s != b"reverse",
            "activations" => {
                attribute.strings.iter().zip(usual.iter().cycle()).all(|(a, b)| a == b.as_bytes())
            }
            "input_forget" => attribute.i == 0,
            "clip" => false,
            _ => true,
        };
        ensure!(
            is_honoured,
            "tract ignores the {} of {} (node '{}')",
            attribute.name,
            node.op_type,
            node.name
        );
    }
    Ok(())
}

fn node(op: &str, inputs: &[&str], output: &str) -> NodeProto {
    let input = inputs.iter().map(|&name| name.to_owned()).collect();
    NodeProto {
        op_type: op.to_owned(),
        input,
        output: vec![output.to_owned()],
        ..NodeProto::default()
    }
}

/// The nodes that stand in for one.
struct Steps<'a> {
    graph: &'a mut GraphProto,
    output: String,
}

impl Steps<'_> {
    /// Returns the name of the node's output.
    fn add(&mut self, mut node: NodeProto) -> String {
        node.name = format!("{}/{}", self.output, self.graph.node.len());
        node.output = vec![node.name.clone()];
        self.graph.node.push(node);
        format!("{}/{}", self.output, self.graph.node.len() - 1)
    }

    fn op(&mut self, op: &str, inputs: &[&str]) -> String {
        self.add(node(op, inputs, ""))
    }

    fn finish(&mut self, op: &str, inputs: &[&str]) {
        self.graph.node.push(node(op, inputs, &self.output));
    }

    /// A reduction over the same axes as `like`.
    fn reduce(&mut self, op: &str, input: &str, like: &NodeProto) -> String {
        let mut node = NodeProto { op_type: op.to_owned(), ..like.clone() };
        node.input[0] = input.to_owned();
        self.add(node)
    }

    /// `x` less its maximum over the axes of `like`, since tract's exponentials overflow past 88.
    fn lowered(&mut self, x: &str, like: &NodeProto) -> String {
        let mut keeping_axes = like.clone();
        keeping_axes.attribute.retain(|attribute| attribute.name != "keepdims");
        let maximum = self.reduce("ReduceMax", x, &keeping_axes);
        self.op("Sub", &[x, &maximum])
    }

    /// tract gives the sign of the dividend, and ONNX that of the divisor.
    fn modulo(&mut self, x: &str, divisor: &str) {
        let remainder = self.op("Mod", &[x, divisor]);
        let raised = self.op("Add", &[&remainder, divisor]);
        self.finish("Mod", &[&raised, divisor]);
    }

    fn softplus(&mut self, x: &str) {
        let size = self.op("Abs", &[x]);
        let negative = self.op("Neg", &[&size]);
        let (line, curve) = (self.op("Relu", &[x]), self.op("Softplus", &[&negative]));
        self.finish("Add", &[&line, &curve]);
    }

    fn log_sum_exp(&mut self, x: &str, original: NodeProto) {
        let lowered = self.lowered(x, &original);
        let (rest, maximum) = (
            self.reduce("ReduceLogSumExp", &lowered, &original),
            self.reduce("ReduceMax", x, &original),
        );
        self.finish("Add", &[&rest, &maximum]);
    }

    fn log_softmax(&mut self, x: &str, original: &NodeProto, opset: i64) {
        let axis = original
            .attribute
            .iter()
            .find(|attribute| attribute.name == "axis")
            .map_or(-1, |axis| axis.i);
        let mut along_axis = node("", &[x], "");
        if opset < 18 {
            let (name, r#type) = ("axes".to_owned(), AttributeType::Ints.into());
            along_axis.attribute.push(AttributeProto {
                name,
                r#type,
                ints: vec![axis],
                ..Default::default()
            });
        } else {
            let (name, data_type) = (format!("{}/axes", self.output), DataType::Int64.into());
            along_axis.input.push(name.clone());
            let axes = TensorProto {
                name,
                data_type,
                dims: vec![1],
                int64_data: vec![axis],
                ..Default::default()
            };
            self.graph.initializer.push(axes);
        }
        let lowered = self.lowered(x, &along_axis);
        let total = self.reduce("ReduceLogSumExp", &lowered, &along_axis);
        self.finish("Sub", &[&lowered, &total]);
    }
}
