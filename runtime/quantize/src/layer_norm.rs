//! `LayerNormalization` in plain operators, since TensorRT 8.5 lacks it.

use anyhow::Result;
use rldb_onnx::Model;
use rldb_onnx::build::{Value, to_type};
use rldb_onnx::facts::Facts;
use rldb_onnx::proto::Node;
use rldb_tensor::DataType;

use crate::edit::Editor;

/// From this opset on, `ReduceMean` takes its axes as an input.
const AXES_AS_INPUT: i64 = 18;

/// `pinned` has the same values with fixed shapes. Gives `None` if there is no such node. One that
/// cannot be expanded stays, and the backend names it.
pub fn with_layer_norm_expanded(model: &Model, pinned: &Model) -> Result<Option<Vec<u8>>> {
    let is_norm = |node: &Node| node.standard_op() == Some("LayerNormalization");
    if !model.graph().nodes.iter().any(is_norm) {
        return Ok(None);
    }
    let facts = Facts::of(pinned);
    let mut editor = Editor::new(model.graph());
    for node in &model.graph().nodes {
        let is_plain = is_norm(node) && node.outputs.iter().skip(1).all(String::is_empty);
        let input = node.input(0).filter(|_| is_plain).and_then(|name| facts.get(name));
        let Some((input, scale)) = input.zip(node.input(1)) else {
            editor.nodes.push(node.clone());
            continue;
        };
        let rank = input.shape.len() as i64;
        let axes = Vec::from_iter(node.int("axis").unwrap_or(-1).rem_euclid(rank.max(1))..rank);
        let listed = editor.ints(&axes)?;
        let mean = |editor: &mut Editor, value: &str| match model.opset() {
            AXES_AS_INPUT.. => editor.op("ReduceMean", &[value, &listed], &[]),
            _ => editor.op("ReduceMean", &[value], &[("axes", Value::Ints(axes.clone()))]),
        };
        // The operator keeps its statistics in FP32, where a square does not overflow.
        let cast = |editor: &mut Editor, value: &str, to: DataType| match input.data_type {
            DataType::F32 => value.to_owned(),
            _ => editor.op("Cast", &[value], &to_type(to)),
        };
        let values = cast(&mut editor, &node.inputs[0], DataType::F32);
        let centre = mean(&mut editor, &values);
        let centred = editor.op("Sub", &[&values, &centre], &[]);
        let squares = editor.op("Mul", &[&centred, &centred], &[]);
        let variance = mean(&mut editor, &squares);
        let epsilon = editor.floats(&[], &[node.float("epsilon").unwrap_or(1e-5)])?;
        let padded = editor.op("Add", &[&variance, &epsilon], &[]);
        let deviation = editor.op("Sqrt", &[&padded], &[]);
        let normal = editor.op("Div", &[&centred, &deviation], &[]);
        let normal = cast(&mut editor, &normal, input.data_type);
        let scaled = editor.op("Mul", &[&normal, scale], &[]);
        if let Some(bias) = node.input(2) {
            editor.op("Add", &[&scaled, bias], &[]);
        }
        editor.stand_in_for(node);
        editor.nodes.last_mut().into_iter().for_each(|last| last.outputs.truncate(1));
    }
    let mut proto = model.proto().clone();
    editor.finish(&mut proto.graph);
    Ok(Some(proto.to_bytes()))
}
