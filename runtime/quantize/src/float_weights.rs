//! The form of QDQ that TensorRT 8 takes: it has no INT8 constants, and rounds weights itself.

use anyhow::{Context, Result};
use rldb_onnx::build::Value;
use rldb_onnx::proto::Node;
use rldb_onnx::{Model, places};
use rldb_tensor::{DataType, Tensor};

use crate::edit::Editor;

/// Each weight becomes its level times its scale, which rounds to that same level again.
pub fn with_float_weights(model: &Model) -> Result<Vec<u8>> {
    let mut proto = model.proto().clone();
    let mut editor = Editor::new(&proto.graph);
    let weights = &model.graph().initializers;
    let places = places(weights.iter().map(|tensor| tensor.name.as_str()));
    let weight = |name: &str| weights[*places.get(name)?].to_tensor().ok();
    for node in &proto.graph.nodes {
        let mut node = node.clone();
        if let Some((levels, scales)) = stored_levels(weight, &node) {
            let axis = node.int("axis").unwrap_or(1);
            let from_front = axis.rem_euclid(levels.shape().len().max(1) as i64) as usize;
            let run: usize = levels.shape().iter().skip(from_front + 1).product();
            let scales = scales.to_f64();
            let mut values = Vec::with_capacity(levels.len());
            for (at, level) in levels.iter_f64().enumerate() {
                let scale =
                    scales.get(at / run % scales.len().max(1)).context("a scale is empty")?;
                values.push((level * scale) as f32);
            }
            let floats = editor.floats(levels.shape(), &values)?;
            let operands = [&*floats, &node.inputs[1], &node.inputs[2]];
            node.inputs[0] = editor.op("QuantizeLinear", &operands, &[("axis", Value::Int(axis))]);
        }
        editor.nodes.push(node);
    }
    editor.finish(&mut proto.graph);
    Ok(proto.to_bytes())
}

/// The levels and the scales of a symmetric `DequantizeLinear` of INT8 weights.
fn stored_levels(weight: impl Fn(&str) -> Option<Tensor>, node: &Node) -> Option<(Tensor, Tensor)> {
    let stored = |slot| weight(node.input(slot).filter(|_| node.op_type == "DequantizeLinear")?);
    let (levels, scales, zeros) = (stored(0)?, stored(1)?, stored(2)?);
    let is_plain = levels.data_type() == DataType::I8
        && scales.data_type() == DataType::F32
        && scales.shape().len() < 2
        && zeros.bytes().iter().all(|&zero| zero == 0);
    is_plain.then_some((levels, scales))
}
