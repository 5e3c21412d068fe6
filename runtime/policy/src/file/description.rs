//! What an engine file or an address cannot show: its tensors' roles, its metadata and how it was
//! built.
//!
//! An engine stays a plain one that any program loads, and its export's record lies beside it. A
//! server sends the same fields.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rldb_onnx::signature::{Batch, InputRole, OutputRole, Overrides, Signature};
use rldb_onnx::{Dim, Model, Port, shape_text};
use rldb_record::{self as record, ModelId, Warning, WarningCode, fill};
use serde::Deserialize;
use serde_json::Value;

const MAX_BYTES: u64 = 8 << 20;

/// The parts of a `model` record that say how to run the model.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Description {
    inputs: Vec<record::Tensor>,
    outputs: Vec<record::Tensor>,
    pub(super) metadata: BTreeMap<String, String>,
    model: FileId,
    backend: record::Backend,
    warnings: Vec<String>,
    warning_codes: Vec<WarningCode>,
}

#[derive(Default, Deserialize)]
struct FileId {
    sha256: Option<String>,
}

/// Release 0.1 stored no codes. These are its sentences for the warnings that can be settled.
fn code_in_first_release(message: &str) -> WarningCode {
    match message {
        _ if message.starts_with("it was trained behind") => WarningCode::NeedsWrappers,
        _ if message.contains("--action-output") => WarningCode::GuessedAction,
        _ if message.contains("--state") => WarningCode::GuessedState,
        _ => WarningCode::Other,
    }
}

impl Description {
    pub fn path_for(engine: &Path) -> PathBuf {
        engine.with_added_extension("json")
    }

    /// Another program's file of that name is no description.
    pub(super) fn read(engine: &Path, id: &ModelId) -> Result<Option<Description>> {
        let path = Description::path_for(engine);
        if !path.is_file() {
            return Ok(None);
        }
        let shown = path.display();
        let is_small = path.metadata()?.len() <= MAX_BYTES;
        ensure!(
            is_small,
            "{shown} is over the limit of 8 MiB for a description; move or delete it"
        );
        let damaged = || {
            format!("{shown}, which describes it, is damaged; export it again, or delete that file")
        };
        let bytes = Model::read_bytes(&path).ok().with_context(damaged)?;
        let json: Value = serde_json::from_slice(&bytes).ok().with_context(damaged)?;
        if json["kind"] != "model" {
            return Ok(None);
        }
        let description = Description::deserialize(json).ok().with_context(damaged)?;
        ensure!(
            description.model.sha256 == id.sha256,
            "it is damaged or was replaced, for it is not the file that {shown} describes; export \
             it again, or delete that description"
        );
        Ok(Some(description))
    }

    pub(crate) fn setting(&self, key: &str) -> Option<&str> {
        self.backend.options.get(key).map(String::as_str)
    }

    /// The name of each input that has this role, and the shape of one row if that is fixed.
    pub fn inputs_with(&self, role: &InputRole) -> Vec<(String, Option<Vec<usize>>)> {
        let row = |input: &record::Tensor| {
            let lengths = input.shape.as_ref()?.iter().enumerate();
            lengths.filter(|&(axis, _)| input.batch_axis != Some(axis)).map(|(_, &it)| it).collect()
        };
        let inputs = with_role(&self.inputs, role.name()).into_iter();
        inputs.map(|input| (input.name.clone(), row(input))).collect()
    }

    /// The export's doubts about the tensors' roles end when the user gives them.
    pub(super) fn warnings(&self, overrides: &Overrides) -> Vec<Warning> {
        let is_open = |warning: &Warning| match warning.code {
            WarningCode::GuessedAction => overrides.action_outputs.is_empty(),
            WarningCode::GuessedState => {
                overrides.input_name.is_none() && overrides.states.is_empty()
            }
            _ => true,
        };
        let coded = self.warnings.iter().enumerate().map(|(at, message)| {
            let code = self.warning_codes.get(at).copied();
            code.unwrap_or_else(|| code_in_first_release(message)).with(message)
        });
        coded.filter(is_open).collect()
    }

    /// Adds the roles that the graph showed, where the user has not given others.
    pub(super) fn add_roles(&self, overrides: &mut Overrides) {
        let Description { inputs, outputs, .. } = self;
        let named = |tensors, role| {
            Vec::from_iter(with_role(tensors, role).iter().map(|it| it.name.clone()))
        };
        if overrides.action_outputs.is_empty() {
            overrides.action_outputs = named(outputs, OutputRole::Action.name());
            // Another action may read other inputs.
            overrides.unused_inputs = named(inputs, InputRole::Unused.name());
        }
        if overrides.scores_outputs.is_empty() {
            let in_place = outputs.iter().filter(|output| output.holds_scores == Some(true));
            overrides.scores_outputs = named(outputs, OutputRole::Scores.name());
            overrides.scores_outputs.extend(in_place.map(|output| output.name.clone()));
        }
        if overrides.episode_start_input.is_none() {
            let start = named(inputs, InputRole::EpisodeStart.name()).pop();
            overrides.episode_start_input =
                start.filter(|name| overrides.input_name.as_ref() != Some(name));
        }
        if overrides.states.is_empty() && overrides.input_name.is_none() {
            let state =
                |input: &record::Tensor| Some((input.name.clone(), input.fed_from.clone()?));
            overrides.states = inputs.iter().filter_map(state).collect();
        }
    }
}

/// An action's heads come in the order that joins them.
fn with_role<'a>(tensors: &'a [record::Tensor], role: &str) -> Vec<&'a record::Tensor> {
    let mut found = Vec::from_iter(tensors.iter().filter(|it| it.role.as_deref() == Some(role)));
    found.sort_by_cached_key(|tensor| tensor.action_part);
    found
}

/// Fills in a record's inputs, outputs and batch, which a [`Description`] reads back.
pub fn describe_tensors(model: &mut record::Model, signature: &Signature) {
    let inputs = signature.inputs.iter().map(|input| {
        let mut tensor = describe_port(&input.port, Some(input.role.name()));
        tensor.batch_axis = input.batch_axis;
        tensor.fed_from = input.role.fed_from().map(String::from);
        tensor
    });
    let outputs = signature.outputs.iter().map(|output| {
        let mut tensor = describe_port(&output.port, Some(output.role.name()));
        tensor.action_part = signature.action_part(output);
        tensor.holds_scores = output.is_scores_in_place_of_action().then_some(true);
        tensor
    });
    let batch = match signature.batch {
        Batch::Dynamic => "dynamic",
        Batch::Fixed(_) => "fixed",
        Batch::Absent => "absent",
    };
    model.inputs = inputs.collect();
    model.outputs = outputs.collect();
    model.batch = Some(batch.to_owned());
}

pub fn describe_port(port: &Port, role: Option<&str>) -> record::Tensor {
    fill!(record::Tensor {
        name: port.name.clone(),
        dtype: port.data_type.to_string(),
        shape: port.shape.as_ref().map(|dims| dims.iter().map(Dim::fixed).collect()),
        shape_text: port.shape.as_deref().map(shape_text),
        role: role.map(String::from),
    })
}
