//! Finds weights that hold NaN or infinity. A ReLU, a tanh or an argmax after them can still give
//! an action that looks sound.

use std::collections::HashSet;

use rldb_tensor::{DataType, all_finite};

use crate::Model;
use crate::proto::{Node, TensorProto};

/// Infinity means something to these: no bound, or an action that is ruled out.
const BOUNDING: &str = "Clip Min Max Where Pad Equal Less LessOrEqual Greater GreaterOrEqual Shape";

const PASSING_ON: &str = "Identity Cast CastLike Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Split \
     Gather Concat Neg";

/// A sentence that names the first such weight, if there is one.
pub fn broken_weights(model: &Model) -> Option<String> {
    let nodes = model.graph().all_nodes();
    let (mut computed_with, mut broken) = (None, Vec::new());
    for (name, tensor) in model.graph().stored_tensors() {
        let Some(tensor) = not_finite(tensor).and_then(|tensor| tensor.to_tensor().ok()) else {
            continue;
        };
        // As is added to attention's scores, or to the logits of actions that are ruled out.
        let is_mask = tensor.iter_f64().all(|value| value == 0.0 || value == f64::NEG_INFINITY);
        let computed_with = computed_with.get_or_insert_with(|| values_computed_with(&nodes));
        if tensor.iter_f64().any(f64::is_nan) || (computed_with.contains(name) && !is_mask) {
            broken.push(name);
        }
    }
    let first = broken.first()?;
    let others =
        if broken.len() > 1 { format!(" and {} more", broken.len() - 1) } else { "".into() };
    Some(format!(
        "there is NaN or infinity in its weights '{first}'{others}, so its actions cannot be \
         trusted; use a checkpoint from before the training diverged"
    ))
}

fn not_finite(tensor: &TensorProto) -> Option<&TensorProto> {
    let data_type = DataType::from_code(tensor.data_type).filter(|own| own.is_float())?;
    let is_finite = match &tensor.raw_data {
        Some(raw) if !raw.is_empty() => all_finite(data_type, raw),
        _ => all_finite(data_type, tensor.to_tensor().ok()?.bytes()),
    };
    (!is_finite).then_some(tensor)
}

fn values_computed_with<'a>(nodes: &[&'a Node]) -> HashSet<&'a str> {
    let mut values = HashSet::new();
    for node in nodes.iter().rev() {
        let is_among = |list: &str| list.split(' ').any(|op| op == node.op_type);
        let is_idle = is_among(PASSING_ON) && !node.outputs.iter().any(|v| values.contains(&**v));
        if !is_idle && !is_among(BOUNDING) {
            values.extend(node.inputs.iter().map(String::as_str));
        }
    }
    values
}
