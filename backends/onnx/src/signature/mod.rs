//! What each input and output of a policy is for, and where its batch axis is.

mod batch;
mod names;
mod roles;
mod running;
mod traces;

use anyhow::{Result, ensure};
pub use batch::{Batch, same_but_for_ones};
use rldb_tensor::MAX_RANK;

use crate::{Model, Port, broken_weights};

// Each input is held against each output, by name and by shape.
const MAX_INPUTS: usize = 256;
const MAX_OUTPUTS: usize = 1024;
const MAX_NAME_BYTES: usize = 1024;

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

impl InputRole {
    pub fn name(&self) -> &'static str {
        match self {
            InputRole::Observation => "observation",
            InputRole::Mask => "mask",
            InputRole::State { .. } => "state",
        }
    }

    /// The output that a state comes from.
    pub fn fed_from(&self) -> Option<&str> {
        if let InputRole::State { output } = self { Some(output) } else { None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OutputRole {
    Action,
    Scores,
    State,
    Other,
}

impl OutputRole {
    pub fn name(self) -> &'static str {
        match self {
            OutputRole::Action => "action",
            OutputRole::Scores => "scores",
            OutputRole::State => "state",
            OutputRole::Other => "other",
        }
    }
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

impl Input {
    /// One row of a whole tensor of this shape.
    pub fn row_of(&self, shape: &[usize]) -> Vec<usize> {
        let mut row = shape.to_vec();
        self.batch_axis.map(|axis| row.remove(axis));
        row
    }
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
    /// What the user should check, each with its remedy: guessed roles, and broken weights.
    pub doubts: Vec<String>,
}

impl Signature {
    pub fn of(model: &Model, overrides: &Overrides) -> Result<Signature> {
        let (inputs, outputs) = (model.inputs(), model.outputs());
        check_limits(inputs, outputs)?;
        let mut signature = roles::infer(inputs, outputs, &traces::Traces::of(model), overrides)?;
        signature.doubts.extend(broken_weights(model));
        Ok(signature)
    }

    /// For a model whose graph cannot be seen, such as an engine file.
    pub fn of_ports<'a>(
        inputs: &[Port],
        outputs: &[Port],
        metadata: &dyn Fn(&str) -> Option<&'a str>,
        overrides: &Overrides,
    ) -> Result<Signature> {
        check_limits(inputs, outputs)?;
        roles::infer(inputs, outputs, &traces::Traces::of_metadata(metadata), overrides)
    }

    pub fn outputs_with(&self, role: OutputRole) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(move |output| output.role == role)
    }

    pub fn is_recurrent(&self) -> bool {
        self.inputs.iter().any(|input| matches!(input.role, InputRole::State { .. }))
    }
}

fn check_limits(inputs: &[Port], outputs: &[Port]) -> Result<()> {
    let is_modest =
        |port: &Port| port.name.len() <= MAX_NAME_BYTES && port.dims().len() <= MAX_RANK;
    ensure!(
        inputs.len() <= MAX_INPUTS
            && outputs.len() <= MAX_OUTPUTS
            && inputs.iter().chain(outputs).all(is_modest),
        "it is over the limit of {MAX_INPUTS} inputs and {MAX_OUTPUTS} outputs, each with \
         {MAX_RANK} axes and a name of {MAX_NAME_BYTES} bytes; export the policy alone"
    );
    Ok(())
}
