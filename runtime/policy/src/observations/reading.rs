//! Reads a file of observations for a model, whose names say which columns and arrays are meant.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use rldb_arrays::{
    ArrayFile, Arrays, MASKS, NamedInput, Names, OBSERVATIONS, Request, STARTS, Series,
    key_of_input,
};
use rldb_onnx::metadata;
use rldb_onnx::signature::InputRole;

use super::{ObservationFile, checks};
use crate::internal::{Host, ModelFile, Policy};

/// The keys that name no tensor of the model.
const PLAIN_KEYS: [&str; 8] = [
    OBSERVATIONS,
    STARTS,
    MASKS,
    "actions",
    "masked_actions",
    "scores",
    "stress_observations",
    "stress_actions",
];

/// An open file, for a command that reads it for several models, or wants only its first rows.
pub struct ObservationLog {
    file: ArrayFile,
    choice: Option<String>,
    /// What to look for in a table, beside the observations.
    pub series: Vec<Series>,
}

impl ObservationLog {
    /// `typed` may end in a choice of columns, as `log.csv:obs_*` does. `converted` is what was made
    /// of that file and that choice, and is read in their place.
    pub fn open(typed: &Path, converted: Option<File>) -> Result<ObservationLog> {
        let (path, choice) = rldb_arrays::split_choice(typed);
        let choice = choice.filter(|_| converted.is_none());
        Ok(ObservationLog {
            file: ArrayFile::open_from(path, converted)?,
            choice: choice.map(String::from),
            series: Vec::new(),
        })
    }

    /// The columns that are left open are found by the names of the model's inputs and joints.
    pub fn read(&mut self, model: &ModelFile, max_rows: Option<usize>) -> Result<ObservationFile> {
        let names = Names { series: self.series.clone(), ..names_of(model) };
        let request = Request { choice: self.choice.as_deref(), names: &names, max_rows };
        let arrays = self.file.read(&request)?;
        let mut file = Keys::of(model, &names).settle(self.file.path(), arrays)?;
        file.arrays.notes.extend(checks::first_unsound_row(&file.arrays));
        file.arrays.notes.extend(file.far_from_training(model).unwrap_or_default());
        Ok(file)
    }

    /// The first rows, of which there may be fewer.
    pub fn read_rows(
        &mut self,
        model: &ModelFile,
        runner: &Policy<impl Host>,
        count: usize,
    ) -> Result<ObservationFile> {
        let file = self.read(model, Some(count))?;
        // A NumPy array may be a single observation, whose first axis must not be cut.
        let is_table = file.arrays.columns.as_ref().is_some_and(|columns| columns.are_text());
        if file.arrays.is_cut && !is_table && file.rows(runner, "").is_err() {
            return self.read(model, None);
        }
        Ok(file)
    }
}

/// The keys that mean something for a model.
pub(super) struct Keys {
    spelled: Vec<String>,
    main_input: Option<String>,
}

impl Keys {
    pub fn of(model: &ModelFile, names: &Names) -> Keys {
        let main = names.inputs.iter().find(|input| input.key == OBSERVATIONS);
        Keys { spelled: keys_of(model, names), main_input: main.map(|input| input.name.clone()) }
    }

    /// The main input has two keys. What the user chose for one of them wins over the other.
    pub fn settle(&self, path: &Path, mut arrays: Arrays) -> Result<ObservationFile> {
        arrays.respell(&self.spelled);
        if let Some(name) = self.main_input.as_ref().filter(|_| arrays.is_chosen(OBSERVATIONS)) {
            let (own_key, path) = (key_of_input(name), path.display());
            ensure!(!arrays.is_chosen(&own_key), "{path}: '{name}' is chosen twice; drop one");
            arrays.remove(&own_key);
        }
        Ok(ObservationFile { path: path.to_owned(), arrays })
    }
}

/// The inputs that a log can have columns for, and the joints.
pub fn names_of(model: &ModelFile) -> Names {
    let mut inputs = Vec::new();
    if let Some(signature) = model.graph().map(|graph| &graph.signature) {
        for (index, input) in signature.inputs.iter().enumerate() {
            let name = input.port.name.clone();
            let key = match input.role {
                InputRole::Observation if index == signature.main_input => OBSERVATIONS.to_owned(),
                InputRole::Observation | InputRole::Unused | InputRole::Noise => {
                    key_of_input(&name)
                }
                InputRole::Mask => MASKS.to_owned(),
                _ => continue,
            };
            let size = input.fixed_row_shape().and_then(|row| size_of_row(&row));
            inputs.push(NamedInput { name, key, size });
        }
    } else if let Some(description) = model.description() {
        let observed = description.inputs_with(&InputRole::Observation);
        let is_alone = observed.len() == 1;
        for (name, row) in observed {
            let key = if is_alone { OBSERVATIONS.to_owned() } else { key_of_input(&name) };
            inputs.push(NamedInput { name, key, size: row.and_then(|row| size_of_row(&row)) });
        }
        for (name, row) in description.inputs_with(&InputRole::Mask) {
            let size = row.and_then(|row| size_of_row(&row));
            inputs.push(NamedInput { name, key: MASKS.to_owned(), size });
        }
    }
    let joints =
        model.metadata(metadata::OBSERVED_JOINTS).or(model.metadata(metadata::JOINT_NAMES));
    let joints = metadata::items(joints.unwrap_or_default());
    Names { inputs, joints: joints.into_iter().map(String::from).collect(), series: Vec::new() }
}

fn size_of_row(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1, |size: usize, &length| size.checked_mul(length))
}

/// Every key that means something for this model, as it is spelled.
fn keys_of(model: &ModelFile, names: &Names) -> Vec<String> {
    let mut keys = Vec::from(PLAIN_KEYS.map(String::from));
    let mut add = |prefixes: &[&str], name: &str| {
        keys.extend(prefixes.iter().map(|prefix| format!("{prefix}.{name}")));
    };
    let (of_inputs, of_outputs) =
        (["obs", "stress_obs", "in"], ["out", "actions", "masked_actions", "stress_actions"]);
    match model.graph().map(|graph| &graph.signature) {
        Some(signature) => {
            signature.inputs.iter().for_each(|input| add(&of_inputs, &input.port.name));
            signature.outputs.iter().for_each(|output| add(&of_outputs, &output.port.name));
        }
        None => names.inputs.iter().for_each(|input| add(&of_inputs, &input.name)),
    }
    keys
}
