//! What the tract plugin accepts, and the graph that it gives to tract.
//!
//! tract reads most of ONNX, but ignores some attributes, gets some formulas wrong and panics on
//! some values. So it never sees a user's graph. Each node is either declined, or written again in
//! a few plain operators with fixed shapes, which `scripts/test-operators` checks.
//!
//! Nothing here depends on tract, which takes long to compile.

mod elementwise;
mod layers;
mod movement;
mod normalization;
mod operators;
mod quantized;
mod reductions;
mod sampling;
mod walk;
mod writer;

use anyhow::{Context, Result, ensure};
use rldb_abi::TensorInfo;
use rldb_onnx::{Model, Port};

/// The one operator of an amended graph that is not ONNX's. It passes its input on, or ends the
/// run if a value is one that the next operator would mishandle.
pub mod guard {
    pub const OPERATOR: &str = "Guard";
    /// A string attribute: the error's message.
    pub const REASON: &str = "reason";
    /// An integer attribute of a guard on indices: the length of their axis. Without it, an integer
    /// must not be zero. A float must always be finite.
    pub const LENGTH: &str = "length";
}

pub struct Amended {
    /// An ONNX file, whose inputs and outputs have the order of the original's.
    pub graph: Vec<u8>,
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
}

/// The model's inputs must have fixed shapes. An error is the reason to decline it.
pub fn amend(model: &Model) -> Result<Amended> {
    operators::check_accepted(model)?;
    let mut walk = walk::Walk::new(model)?;
    let inputs = model.inputs().iter().map(|port| describe(&walk, port)).collect::<Result<_>>()?;
    model.graph().nodes.iter().try_for_each(|node| walk.node(node))?;
    let outputs =
        model.outputs().iter().map(|port| describe(&walk, port)).collect::<Result<_>>()?;
    for port in model.outputs() {
        walk.output(&port.name).with_context(|| format!("output '{}'", port.name))?;
    }
    Ok(Amended { graph: walk.encode(), inputs, outputs })
}

fn describe(walk: &walk::Walk, port: &Port) -> Result<TensorInfo> {
    let (name, declared) = (port.name.clone(), port.data_type);
    let fact = walk.fact(&name)?;
    let data_type = fact.data_type;
    ensure!(data_type == declared, "'{name}' is declared as {declared}, but is {data_type}");
    Ok(TensorInfo { name, data_type, shape: fact.shape.clone() })
}
