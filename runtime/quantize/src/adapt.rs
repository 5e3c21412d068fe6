//! The edits that a backend asks for, because it cannot make them itself.

use anyhow::{Result, ensure};
use rldb_onnx::Model;
use rldb_tensor::DataType;

use crate::float_weights::with_float_weights;
use crate::{Network, Precision};

#[derive(Default)]
pub struct Adapted {
    /// Absent when the backend takes the graph as it is.
    pub bytes: Option<Vec<u8>>,
    pub is_made_fp16: bool,
    pub warnings: Vec<String>,
}

/// `edits` are the backend's `graph_edits`, and `options` what it is loaded with. `pinned` is the
/// same graph with a fixed batch.
pub fn adapt(
    graph: &Model,
    pinned: &Model,
    edits: &[String],
    options: &[(String, String)],
) -> Result<Adapted> {
    let needs = |edit: &str| edits.iter().any(|own| own == edit);
    let precision = options.iter().rfind(|(key, _)| key == "precision");
    if needs("fp16") && precision.is_some_and(|(_, value)| value == "fp16") && !has_fp16(graph) {
        return in_fp16(graph, pinned);
    }
    let bytes = needs("float_weights").then(|| with_float_weights(graph)).transpose()?;
    Ok(Adapted { bytes, ..Adapted::default() })
}

fn has_fp16(model: &Model) -> bool {
    model.graph().initializers.iter().any(|weight| weight.data_type == DataType::F16.code())
}

fn in_fp16(graph: &Model, pinned: &Model) -> Result<Adapted> {
    let network = Network::new(graph, pinned)?;
    let narrowed = network.in_fp16()?;
    ensure!(
        narrowed.precisions.contains(&Precision::Fp16),
        "none of its layers can be computed in FP16; leave the precision out"
    );
    let mut warnings = Vec::from_iter(network.warning());
    for (layer, &precision) in network.layers().iter().zip(&narrowed.precisions) {
        if precision != Precision::Fp16 {
            warnings
                .push(format!("layer '{}' does not fit FP16, and computes in FP32", layer.name));
        }
    }
    Ok(Adapted { bytes: Some(narrowed.bytes), is_made_fp16: true, warnings })
}
