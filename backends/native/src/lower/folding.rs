//! Works out every value's facts. Quantized constants are folded too, so that they can be weights.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use rldb_onnx::Model;
use rldb_onnx::facts::{Fact, Operands, infer};
use rldb_onnx::proto::Node;

use super::{quantized, subject};

/// So that a small file cannot fill the memory.
const MAX_FOLDED_BYTES: usize = 1 << 29;

pub(super) fn facts(model: &Model) -> Result<HashMap<&str, Fact>> {
    let mut facts = HashMap::new();
    for port in model.inputs() {
        let shape = port.fixed_shape().context("an input's shape is not fixed")?;
        facts.insert(port.name.as_str(), Fact::variable(port.data_type, shape)?);
    }
    for weight in &model.graph().initializers {
        let tensor = weight.to_tensor().with_context(|| format!("tensor '{}'", weight.name))?;
        facts.insert(&weight.name, tensor.into());
    }
    let mut folded_bytes = 0;
    for node in &model.graph().nodes {
        let results = operands(&facts, node, model.opset())
            .and_then(|operands| quantized::fold(&operands, infer(&operands)?))
            .with_context(|| subject(node))?;
        let constants = results.iter().filter_map(|fact| fact.constant.as_ref());
        folded_bytes += constants.map(|tensor| tensor.bytes().len()).sum::<usize>();
        ensure!(folded_bytes <= MAX_FOLDED_BYTES, "its constants grow past the limit of 512 MiB");
        let named = node.outputs.iter().map(String::as_str).zip(results);
        facts.extend(named.filter(|(name, _)| !name.is_empty()));
    }
    Ok(facts)
}

pub(super) fn known<'a>(facts: &'a HashMap<&str, Fact>, name: &str) -> Result<&'a Fact> {
    facts.get(name).with_context(|| format!("'{name}' is an output that is not supported"))
}

pub(super) fn operands<'a>(
    facts: &'a HashMap<&str, Fact>,
    node: &'a Node,
    opset: i64,
) -> Result<Operands<'a>> {
    let fact = |index| node.input(index).map(|name| known(facts, name)).transpose();
    Ok(Operands::new(node, (0..node.inputs.len()).map(fact).collect::<Result<_>>()?, opset))
}
