//! What to call a value of an action chunk: by its step and its joint, and not by one large index.

use rldb_onnx::signature::OutputRole;

use crate::internal::{Chunk, ModelFile, Policy};

pub struct Joints {
    chunk: Option<Chunk>,
    /// The names of the action's outputs, in the order that joins them.
    outputs: Vec<String>,
    /// Empty unless the model has one for each value of a step.
    names: Vec<String>,
}

impl Joints {
    pub fn of<H>(policy: &Policy<H>, model: &ModelFile) -> Joints {
        let chunk = Chunk::of(policy, model);
        let actions = policy.signature.outputs_with(OutputRole::Action);
        let width = chunk.as_ref().map(Chunk::width);
        let names = model.joint_names().filter(|names| Some(names.len()) == width);
        let outputs = actions.map(|output| output.port.name.clone()).collect();
        Joints { chunk, outputs, names: names.unwrap_or_default() }
    }

    /// For a place in a row of the named output or, without a name, of the whole action.
    pub fn name(&self, output: Option<&str>, at: usize) -> Option<String> {
        let first = output.map_or(Some(0), |name| self.outputs.iter().position(|it| it == name))?;
        let (step, joint) = self.chunk.as_ref()?.locate(first, at)?;
        Some(match self.names.get(joint) {
            Some(name) => format!("step {step}, {name}"),
            None => format!("step {step}, joint {joint}"),
        })
    }
}
