//! A signature beside the tensors that a backend describes once it has loaded the model.

use anyhow::{Context, Result, ensure};

use super::{InputRole, OutputRole, Signature};
use crate::{Model, Port};

impl Signature {
    /// Less the outputs that `prepared` lacks, if the backend describes that graph's tensors. It may
    /// take another type than the graph's, as TensorRT 8 takes INT32 for INT64.
    pub fn agreed(&self, prepared: &Model, inputs: &[Port], outputs: &[Port]) -> Option<Signature> {
        let outline = |port: &Port| (port.name.clone(), port.fixed_shape());
        let name = |port: &Port| port.name.clone();
        let agrees = prepared.inputs().iter().map(outline).eq(inputs.iter().map(outline))
            && prepared.outputs().iter().map(name).eq(outputs.iter().map(name));
        let mut signature = agrees.then(|| self.clone())?;
        signature.outputs.retain(|own| outputs.iter().any(|port| port.name == own.port.name));
        Some(signature)
    }

    pub fn output_indices(&self, role: OutputRole) -> Vec<usize> {
        (0..self.outputs.len()).filter(|&index| self.outputs[index].role == role).collect()
    }

    pub fn action_indices(&self) -> Result<Vec<usize>> {
        let actions = self.output_indices(OutputRole::Action);
        ensure!(!actions.is_empty(), "no output is the action; name one with --action-output");
        Ok(actions)
    }

    /// For each state, the index of its output and of the input that it feeds.
    pub fn state_indices(&self) -> Result<Vec<(usize, usize)>> {
        let mut states = Vec::new();
        for (index, input) in self.inputs.iter().enumerate() {
            if let InputRole::State { output } = &input.role {
                let source = self.outputs.iter().position(|own| own.port.name == *output);
                let source = source.with_context(|| format!("there is no output '{output}'"))?;
                states.push((source, index));
            }
        }
        Ok(states)
    }
}
