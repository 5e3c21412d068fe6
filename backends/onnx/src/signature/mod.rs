//! What each input and output of a policy is for, and where its batch axis is.

mod batch;
mod names;
mod roles;
mod running;
mod traces;

use anyhow::Result;
pub use batch::{Batch, same_but_for_ones};

use crate::{Model, Port};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InputRole {
    Observation,
    /// All true unless it is given.
    Mask,
    /// Zero when an episode starts, and then the last step's `output`.
    State {
        output: String,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputRole {
    Action,
    Scores,
    State,
    Other,
}

#[derive(Debug, Clone)]
pub struct Input {
    pub port: Port,
    pub role: InputRole,
    pub batch_axis: Option<usize>,
    /// The graph looks something up with it, so that most values are out of range.
    pub is_index: bool,
    /// The export marked it as an image, whose rows may come with channels first or last.
    pub is_image: bool,
}

#[derive(Debug, Clone)]
pub struct Output {
    pub port: Port,
    pub role: OutputRole,
    /// It depends on random numbers.
    pub is_sampled: bool,
}

impl Output {
    pub fn is_named_as_scores(&self) -> bool {
        names::is_scores(&self.port.name)
    }
}

/// What the user says in place of what would be inferred.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub input_name: Option<String>,
    pub action_output: Option<String>,
    /// Pairs of an input and the output that feeds it.
    pub states: Vec<(String, String)>,
}

/// Inputs and outputs are in the graph's order.
#[derive(Debug, Clone)]
pub struct Signature {
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    /// The input that an unnamed observation, or an unnamed shape, refers to.
    pub main_input: usize,
    pub batch: Batch,
    /// Guesses that the user should check, each with the flag that overrides it.
    pub doubts: Vec<String>,
}

impl Signature {
    pub fn of(model: &Model, overrides: &Overrides) -> Result<Signature> {
        roles::infer(model.inputs(), model.outputs(), &traces::Traces::of(model), overrides)
    }

    /// For a model whose graph cannot be seen, such as an engine file.
    pub fn of_ports<'a>(
        inputs: &[Port],
        outputs: &[Port],
        metadata: &dyn Fn(&str) -> Option<&'a str>,
        overrides: &Overrides,
    ) -> Result<Signature> {
        roles::infer(inputs, outputs, &traces::Traces::of_metadata(metadata), overrides)
    }

    pub fn outputs_with(&self, role: OutputRole) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(move |output| output.role == role)
    }

    pub fn is_recurrent(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input.role, InputRole::State { .. }))
    }
}
