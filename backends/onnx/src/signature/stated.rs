//! The roles that a file states in its metadata, so that they need not be guessed from its names.

use std::ops::Range;

use anyhow::Result;
use rldb_tensor::Tensor;

use super::traces::Traces;
use super::{InputRole, Overrides, Signature, Topic};
use crate::{Model, Port, metadata};

/// The user's word, and the file's wherever the user says nothing.
pub(super) fn with_stated(
    overrides: &Overrides,
    inputs: &[Port],
    traces: &Traces<'_>,
) -> Overrides {
    let mut all = overrides.clone();
    if all.action_outputs.is_empty() {
        all.action_outputs.extend(traces.action_outputs.lines().map(String::from));
    }
    for (input, output) in metadata::state_pairs(traces.states) {
        let is_named = overrides.states.iter().any(|(named, _)| named == input)
            || overrides.input_name.as_deref() == Some(input)
            || overrides.episode_start_input.as_deref() == Some(input);
        // A tool that simplifies graphs drops the state that nothing reads.
        if !is_named && inputs.iter().any(|port| port.name == input) {
            all.states.push((input.to_owned(), output.to_owned()));
        }
    }
    all
}

impl Signature {
    /// The inputs that one flat row fills, in order, each by its index and with its columns.
    ///
    /// It is empty unless the file states an order for several inputs. The order in which a graph
    /// happens to list them says nothing of a user's row, and a wrong order is a wrong action.
    pub fn joined_row(&self) -> &[(usize, Range<usize>)] {
        &self.joined_row
    }

    /// How many values [`Self::joined_row`] has, if there is one.
    pub fn joined_width(&self) -> Option<usize> {
        self.joined_row.last().map(|(_, columns)| columns.end)
    }

    /// What an input takes of `rows`, if they are joined rows, or just one.
    pub fn part_of_joined(&self, rows: &Tensor, input: usize) -> Result<Option<Tensor>> {
        let Some((_, columns)) = self.joined_row.iter().find(|(index, _)| *index == input) else {
            return Ok(None);
        };
        let mut shape = rows.shape().to_vec();
        if shape.pop() != self.joined_width() || shape.iter().skip(1).any(|&length| length != 1) {
            return Ok(None);
        }
        let part = rows.take(shape.len(), &Vec::from_iter(columns.clone()))?;
        shape.truncate(1);
        shape.extend(self.inputs[input].fixed_row_shape().unwrap_or_default());
        part.reshaped(&shape).map(Some)
    }

    /// Such as `11 values (joint_pos 4, joint_vel 4, command 3)`.
    pub fn joined_row_text(&self) -> String {
        let mut parts = Vec::new();
        for (index, columns) in &self.joined_row {
            parts.push(format!("{} {}", self.inputs[*index].port.name, columns.len()));
        }
        format!("{} values ({})", self.joined_width().unwrap_or(0), parts.join(", "))
    }

    /// There is none if the graph was edited since, so that the list no longer names its
    /// observations.
    pub(super) fn find_joined_row(&self, listed: &str) -> Option<Vec<(usize, Range<usize>)>> {
        let (mut row, mut start) = (Vec::<(usize, Range<usize>)>::new(), 0_usize);
        for name in listed.lines() {
            let index = self.inputs.iter().position(|input| input.port.name == name)?;
            if row.iter().any(|(taken, _)| *taken == index) {
                return None;
            }
            if self.inputs[index].role == InputRole::Observation {
                let shape = self.inputs[index].fixed_row_shape()?;
                let end = start.checked_add(shape.into_iter().try_fold(1, usize::checked_mul)?)?;
                row.push((index, start..end));
                start = end;
            }
        }
        (row.len() > 1 && start > 0 && row.len() == self.observations().count()).then_some(row)
    }

    /// Writes those of its roles that are not in doubt into `model`, whose signature it is. Its
    /// observations then make a row, in the order of its inputs unless it states another.
    pub fn state_roles(&self, model: &mut Model) {
        let is_doubted = |topic| self.doubts.iter().any(|doubt| doubt.topic == topic);
        if self.ambiguity.is_none() && !is_doubted(Topic::Action) {
            model.set_metadata(metadata::ACTION_OUTPUTS, self.heads.join("\n"));
        }
        if is_doubted(Topic::State) {
            return;
        }
        let (mut row, mut states) = (Vec::new(), Vec::new());
        for input in &self.inputs {
            let name = input.port.name.as_str();
            match &input.role {
                InputRole::Observation if name != metadata::NOISE_INPUT => row.push(name),
                InputRole::State { output } => states.push(metadata::state_line(name, output)),
                _ => {}
            }
        }
        if !self.joined_row.is_empty() {
            row.clear();
            row.extend(self.joined_row.iter().map(|(at, _)| self.inputs[*at].port.name.as_str()));
        }
        model.set_metadata(metadata::OBSERVATION_ROW, row.join("\n"));
        model.set_metadata(metadata::STATE, states.join("\n"));
    }
}
