//! TensorRT allows UINT8 only as an input that is cast to floats at once.
//!
//! Other exporters transpose an image before they cast it, and so did rldb 0.1, whose raw frames
//! also became bytes again in mid-graph.

use std::collections::HashSet;

use rldb_onnx::Model;
use rldb_onnx::build::to_type;
use rldb_onnx::metadata::RAW_FRAMES_PREFIX;
use rldb_tensor::DataType;

use crate::edit::{Editor, is_among, set_int};

/// These only move or pick the values of their first input, so they do the same to floats.
const MOVERS: &str = "Identity Transpose Reshape Flatten Squeeze Unsqueeze Slice Gather";

/// Gives `None` if there is nothing to change, or if the graph computes with its bytes, which
/// floats would do differently. The backend then names the node that it cannot take.
pub fn with_uint8_at_edges(model: &Model) -> Option<Vec<u8>> {
    let ports = model.inputs().iter().filter(|port| port.data_type == DataType::U8);
    let inputs: HashSet<&str> = ports.map(|port| port.name.as_str()).collect();
    if inputs.is_empty() {
        return None;
    }
    let mut editor = Editor::new(model.graph());
    // The values that were bytes, and are floats from now on.
    let mut widened: HashSet<&str> = HashSet::new();
    let mut is_changed = false;
    for original in &model.graph().nodes {
        let mut node = original.clone();
        let op = original.standard_op().unwrap_or_default();
        let cast_to = original.int("to").filter(|_| op == "Cast");
        let cast_to = cast_to.and_then(|code| DataType::from_code(code as i32));
        let result = original.outputs.first().map_or("", String::as_str);
        let is_bytes = |name: &&str| inputs.contains(name) || widened.contains(name);
        if original.dependencies().iter().any(is_bytes) {
            let source = original.input(0).filter(is_bytes)?;
            match cast_to {
                Some(DataType::I8 | DataType::U8) => return None,
                Some(_) => {}
                None if is_among(op, MOVERS) => drop(widened.insert(result)),
                None => return None,
            }
            if inputs.contains(source) && !matches!(cast_to, Some(DataType::F32 | DataType::F16)) {
                let with = to_type(DataType::F32);
                node.inputs[0] = editor.shared("Cast", &[source], 1, &with).remove(0);
                is_changed = true;
            }
        } else if cast_to == Some(DataType::U8) && result.starts_with(RAW_FRAMES_PREFIX) {
            // What it casts are whole numbers from 0 to 255 already.
            set_int(&mut node, "to", DataType::F32.code().into());
            widened.insert(result);
            is_changed = true;
        }
        editor.nodes.push(node);
    }
    if !is_changed || model.outputs().iter().any(|port| widened.contains(port.name.as_str())) {
        return None;
    }
    let mut proto = model.proto().clone();
    editor.finish(&mut proto.graph);
    Some(proto.to_bytes())
}
