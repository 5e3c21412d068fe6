//! Finds weights that hold NaN or infinity. A ReLU, a tanh or an argmax after them can still give
//! an action that looks sound.

use std::collections::HashMap;

use rldb_tensor::{DataType, Tensor, all_finite};

use crate::Model;
use crate::facts::Heads;
use crate::proto::{Node, TensorProto};

/// Infinity means something to these: no bound, or an action that is ruled out.
const BOUNDING: &str = "Clip Min Max Where Pad Equal Less LessOrEqual Greater GreaterOrEqual Shape";

/// These compute nothing, so an input matters only as far as their results do.
const PASSING_ON: &str = "Identity Cast CastLike Reshape Flatten Squeeze Unsqueeze Transpose Expand Tile Slice Split \
     Gather Concat Neg";

/// What all the nodes that compute with a value do with it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// They multiply a matrix by it, as attention does with the result of its softmax.
    Factor,
    /// It is a term of the scores that go into such a softmax.
    AttentionScores,
    Other,
}

/// A sentence that names the first such weight, if there is one.
pub fn broken_weights(model: &Model) -> Option<String> {
    let nodes = model.graph().all_nodes();
    let (mut purposes, mut broken) = (None, Vec::new());
    for (name, tensor) in model.graph().stored_tensors() {
        let Some(tensor) = not_finite(tensor).and_then(|tensor| tensor.to_tensor().ok()) else {
            continue;
        };
        let purposes = purposes.get_or_insert_with(|| purposes_of_values(&nodes));
        let is_meant = purposes.get(name).is_none_or(|&purpose| is_mask(&tensor, purpose));
        if tensor.iter_f64().any(f64::is_nan) || !is_meant {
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

/// Zeros and minus infinity rule out actions or keys wherever they are added. Beside other numbers,
/// as in ALiBi's mask, minus infinity is meant only in attention's scores. Even there it must span
/// two axes, since one row could be the bias of a layer that chooses among experts.
fn is_mask(tensor: &Tensor, purpose: Purpose) -> bool {
    let long_axes = tensor.shape().iter().filter(|&&length| length > 1).count();
    let may_hold_biases = purpose == Purpose::AttentionScores && long_axes >= 2;
    tensor.iter_f64().all(|value| {
        value == 0.0 || value == f64::NEG_INFINITY || (may_hold_biases && value.is_finite())
    })
}

/// The values that some node computes with. One that is only a bound is left out.
fn purposes_of_values<'a>(nodes: &[&'a Node]) -> HashMap<&'a str, Purpose> {
    let merge = |a: Purpose, b: Purpose| if a == b { a } else { Purpose::Other };
    let mut purposes: HashMap<&'a str, Purpose> = HashMap::new();
    for node in nodes.iter().rev() {
        let is_among = |list: &str| list.split(' ').any(|op| op == node.op_type);
        let results = node.outputs.iter().filter_map(|name| purposes.get(name.as_str()).copied());
        let (of_results, passes_on) = (results.reduce(merge), is_among(PASSING_ON));
        if is_among(BOUNDING) || (passes_on && of_results.is_none()) {
            continue;
        }
        for (index, input) in node.inputs.iter().enumerate() {
            let own = match (node.op_type.as_str(), index, of_results) {
                ("MatMul", 0, _) | ("Einsum", _, _) => Purpose::Factor,
                ("Softmax", _, Some(Purpose::Factor))
                | ("Add", _, Some(Purpose::AttentionScores))
                | ("Attention", Heads::MASK, _) => Purpose::AttentionScores,
                (op, _, Some(later)) if passes_on && op != "Neg" => later,
                _ => Purpose::Other,
            };
            let known = purposes.entry(input.as_str()).or_insert(own);
            *known = merge(*known, own);
        }
    }
    purposes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::build::{Builder, dims};

    const HIDDEN: f32 = f32::NEG_INFINITY;
    const ALIBI: [f32; 4] = [0.0, HIDDEN, -0.5, 0.0];
    const ATTENTION: &str = "s Add x w, p Softmax s, y MatMul p x";

    /// Each node is written as its result, its operator and its inputs. `w` has the `values`.
    fn is_broken(nodes: &str, shape: &[usize], values: [f32; 4]) -> bool {
        let mut builder = Builder::new(23);
        builder.input("x", DataType::F32, dims("2,2"));
        let weights = Tensor::from_values(shape, &values).unwrap();
        builder.proto.graph.initializers.push(TensorProto::from_tensor("w", &weights));
        for node in nodes.split(", ") {
            let words: Vec<&str> = node.split(' ').collect();
            builder.node(words[1], &words[2..], &words[..1], &[]);
        }
        builder.output("y", DataType::F32, dims("2,2"));
        broken_weights(&builder.finish().unwrap()).is_some()
    }

    #[test]
    fn an_attention_mask_may_hold_biases_beside_minus_infinity() {
        let moved = "m Transpose w, s Add m x, p Softmax s, d Identity p, y MatMul d x";
        for nodes in [ATTENTION, moved, "y Attention x x x w"] {
            assert!(!is_broken(nodes, &[2, 2], ALIBI), "{nodes}");
            for fault in [f32::NAN, f32::INFINITY] {
                assert!(is_broken(nodes, &[2, 2], [0.0, HIDDEN, -0.5, fault]), "{nodes}");
            }
        }
    }

    #[test]
    fn the_same_values_are_broken_anywhere_else() {
        assert!(is_broken(ATTENTION, &[1, 4], ALIBI));
        for nodes in [
            "s Add x w, y Softmax s",
            "s Add x w, p Relu s, y MatMul p x",
            "s MatMul w x, p Softmax s, y MatMul p x",
            "m Neg w, s Add x m, p Softmax s, y MatMul p x",
            "s Add x w, p Softmax s, y MatMul p w",
            "y Attention x w x",
        ] {
            assert!(is_broken(nodes, &[2, 2], ALIBI), "{nodes}");
        }
    }
}
