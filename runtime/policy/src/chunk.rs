//! Action chunks: a policy such as ACT or a diffusion policy gives the actions of many steps in one
//! call, and is asked once for every N of them.

use anyhow::{Result, bail, ensure};
use rldb_onnx::metadata;
use rldb_onnx::signature::OutputRole;
use rldb_record::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::file::Content;
use crate::internal::{ModelFile, Policy};

/// The shape of an action that holds several steps.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    /// How many steps one call gives.
    pub length: usize,
    /// How many values of a step each of the action's outputs holds.
    widths: Vec<usize>,
}

impl Chunk {
    /// An action is a chunk if each of its outputs is floats of `[batch,] steps, values`, with the
    /// same number of steps and at least two. Scores are no chunk, and nor is a matrix that the
    /// model's metadata describes as one action, by its space or by a name for each value.
    pub fn of<H>(policy: &Policy<H>, model: &ModelFile) -> Option<Chunk> {
        let mut chunk = Chunk { length: 0, widths: Vec::new() };
        for at in policy.output_indices(OutputRole::Action) {
            let (output, signature) = (&policy.outputs[at], &policy.signature);
            let mut row = output.shape.clone();
            let batch_axis = signature.output_batch_axis(&output.name, &row, policy.batch_size);
            batch_axis.ok()?.map(|axis| row.remove(axis));
            let [ref outer @ .., length @ (2..), width @ (1..)] = row[..] else { return None };
            let is_chunk = outer.iter().all(|&axis| axis == 1)
                && output.data_type.is_float()
                && !signature.outputs[at].is_named_as_scores()
                && (chunk.widths.is_empty() || length == chunk.length);
            if !is_chunk {
                return None;
            }
            chunk.length = length;
            chunk.widths.push(width);
        }
        let size = chunk.length * chunk.width();
        let fills_space = model.action_space(size).is_some_and(|space| space.width() == size);
        // The clip of an export states a flat space for any action, so that says nothing of steps.
        let space = model.metadata(metadata::ACTION_SPACE);
        let space = space.and_then(|text| serde_json::from_str::<Value>(text).ok());
        let is_matrix = fills_space && space.is_some_and(|space| !space["shape"][1].is_null());
        let is_named = model.joint_names().is_some_and(|names| names.len() == size);
        (size > 0 && !is_matrix && !is_named).then_some(chunk)
    }

    /// How many values one step has.
    pub fn width(&self) -> usize {
        self.widths.iter().sum()
    }

    /// The step of a value, and its place in that step. `at` counts from the start of one of the
    /// action's outputs, through those after it.
    pub fn locate(&self, first_output: usize, mut at: usize) -> Option<(usize, usize)> {
        let mut place: usize = self.widths.iter().take(first_output).sum();
        for width in self.widths.iter().skip(first_output) {
            if at < self.length * width {
                return Some((at / width, place + at % width));
            }
            (at, place) = (at - self.length * width, place + width);
        }
        None
    }

    /// Adds the first `steps` steps to `ordered`, one after another. `given` is one row of each of
    /// the action's outputs, end to end, so a step's values lie apart if there are several.
    pub fn put_in_order(&self, given: &[f64], steps: usize, ordered: &mut Vec<f64>) {
        for step in 0..steps {
            let mut start = 0;
            for width in &self.widths {
                ordered.extend_from_slice(&given[start + step * width..][..*width]);
                start += self.length * width;
            }
        }
    }
}

/// Plays the first steps of each chunk, and says when the policy must be asked for the next.
///
/// At each tick: if it [`needs_chunk`](Self::needs_chunk), run the policy and [`load`](Self::load)
/// its action; use [`action`](Self::action); and [`advance`](Self::advance). Only the last of these
/// moves it on, so a tick that fails before that leaves it as it was. One that came from
/// [`new`](Self::new) never allocates.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ChunkPlayer {
    chunk: Chunk,
    steps: usize,
    next: usize,
    actions: Vec<f64>,
}

impl ChunkPlayer {
    /// For the number of steps in the model's options, or else in its metadata. There is none if
    /// neither gives a number, or if that is 1 and the action is no chunk.
    pub fn new<H>(policy: &Policy<H>, model: &ModelFile) -> Result<Option<ChunkPlayer>> {
        let Some(steps) = model.chunk_steps()? else { return Ok(None) };
        let refusal = |message: String| ErrorCode::ChunkSteps.with(message);
        let Some(chunk) = Chunk::of(policy, model) else {
            ensure!(
                steps == 1,
                refusal(format!(
                    "one call cannot serve {steps} steps, since its action is no chunk, which is \
                     floats of [batch, steps, values]; leave the number of steps out, or give 1"
                ))
            );
            return Ok(None);
        };
        let length = chunk.length;
        ensure!(
            (1..=length).contains(&steps),
            refusal(format!("its chunk has {length} steps, so play 1 to {length}, not {steps}"))
        );
        // The state may be a history of observations, which would then have gaps. Only whoever
        // made the model knows that it is meant to move once for each chunk.
        let has_state = policy.signature.inputs.iter().any(|it| it.role.fed_from().is_some());
        ensure!(
            !has_state || steps == 1 || model.stored_chunk_steps().ok() == Some(Some(steps)),
            refusal(format!(
                "it has state, which would miss all but one of every {steps} observations; play 1 \
                 step of each chunk or, if it was trained that way, set its metadata {} to {steps}",
                metadata::CHUNK_STEPS
            ))
        );
        let actions = vec![0.0; steps * chunk.width()];
        Ok(Some(ChunkPlayer { chunk, steps, next: 0, actions }))
    }

    pub fn chunk(&self) -> &Chunk {
        &self.chunk
    }

    /// How many steps of each chunk are played.
    pub fn steps(&self) -> usize {
        self.steps
    }

    pub fn needs_chunk(&self) -> bool {
        self.next == 0
    }

    /// Takes what [`BoundModel::read_row`](crate::internal::BoundModel::read_row) gives for the action.
    pub fn load(&mut self, given: &[f64]) {
        self.actions.clear();
        self.chunk.put_in_order(given, self.steps, &mut self.actions);
    }

    /// This tick's action.
    pub fn action(&self) -> &[f64] {
        let width = self.actions.len() / self.steps;
        &self.actions[self.next * width..][..width]
    }

    pub fn advance(&mut self) {
        self.next = (self.next + 1) % self.steps;
    }

    /// Drops what is left of the chunk, for a new episode.
    pub fn reset(&mut self) {
        self.next = 0;
    }
}

impl ModelFile {
    /// How many steps of each chunk to play: as its options say, or else its metadata.
    pub fn chunk_steps(&self) -> Result<Option<usize>> {
        self.options.chunk_steps.map_or_else(|| self.stored_chunk_steps(), |steps| Ok(Some(steps)))
    }

    /// A form that is judged in other steps must not go on to be played in the stored ones.
    pub fn forget_overridden_chunk_steps(&mut self) {
        let given = self.options.chunk_steps;
        let is_overridden = given.is_some() && self.stored_chunk_steps().ok() != Some(given);
        if is_overridden && let Content::Onnx(graph) = &mut self.content {
            graph.model.remove_metadata(metadata::CHUNK_STEPS);
        }
    }

    fn stored_chunk_steps(&self) -> Result<Option<usize>> {
        match self.metadata(metadata::CHUNK_STEPS).map(|text| text.trim().parse()) {
            None => Ok(None),
            Some(Ok(steps @ 1..)) => Ok(Some(steps)),
            Some(_) => bail!(ErrorCode::ChunkSteps.with(format!(
                "its metadata {} is no whole number from 1; say how many steps to play",
                metadata::CHUNK_STEPS
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use rldb_onnx::build::{Builder, dims};
    use rldb_tensor::DataType::F32;

    use super::*;
    use crate::internal::{Backends, ModelOptions, Plan};

    /// Each of `rows` is the shape of an action output, which repeats an input.
    fn model(rows: &[&str], has_state: bool, stored: &[(&str, &str)]) -> ModelFile {
        let (mut graph, mut options) = (Builder::new(17), ModelOptions::default());
        let mut pass_on = |input: &str, output: &str, row: &str| {
            graph.input(input, F32, dims(&format!("batch,{row}")));
            graph.node("Relu", &[input], &[output], &[]);
            graph.output(output, F32, dims(&format!("batch,{row}")));
        };
        for (at, row) in rows.iter().enumerate() {
            pass_on(&format!("observation{at}"), &format!("action{at}"), row);
            options.overrides.action_outputs.push(format!("action{at}"));
        }
        if has_state {
            pass_on("state_in", "state_out", "7");
            options.overrides.states.push(("state_in".into(), "state_out".into()));
        }
        let mut graph = graph.finish().unwrap();
        stored.iter().for_each(|(key, value)| graph.set_metadata(key, (*value).to_owned()));
        ModelFile::of_graph("chunks.onnx", graph, &options).unwrap()
    }

    fn player(mut model: ModelFile, steps: Option<usize>) -> Result<Option<ChunkPlayer>> {
        model.options.chunk_steps = steps;
        ChunkPlayer::new(&Backends::default().load(&model, &Plan::default())?, &model)
    }

    #[test]
    fn a_chunk_is_steps_by_values_at_any_batch_size() {
        for batch_size in [Some(1), Some(5)] {
            let shape = |rows: &[&str], stored| {
                let (model, plan) = (model(rows, false, stored), Plan::default());
                let policy = Backends::default().load(&model, &Plan { batch_size, ..plan });
                Chunk::of(&policy.unwrap(), &model).map(|chunk| (chunk.length, chunk.width()))
            };
            assert_eq!(shape(&["5,3"], &[]), Some((5, 3)));
            assert_eq!(shape(&["1,5,1"], &[]), Some((5, 1)));
            assert_eq!(shape(&["5,3", "5,1"], &[]), Some((5, 4)));
            for rows in [&["5"][..], &["1,5"], &["2,5,3"], &["5,3", "4,3"], &["5,3", "5"]] {
                assert_eq!(shape(rows, &[]), None, "{rows:?}");
            }
            let matrix = &[(metadata::ACTION_SPACE, r#"{"type":"Box","shape":[5,3]}"#)];
            assert_eq!(shape(&["5,3"], matrix), None);
            let clipped = &[(metadata::ACTION_SPACE, r#"{"type":"Box","shape":[15]}"#)];
            assert_eq!(shape(&["5,3"], clipped), Some((5, 3)));
            let legs = &[(metadata::JOINT_NAMES, "left_hip,left_knee,right_hip,right_knee")];
            assert_eq!(shape(&["2,2"], legs), None);
        }
    }

    #[test]
    fn the_first_steps_are_played_in_order_and_only_advancing_moves_on() {
        let mut player = player(model(&["3,2", "3,1"], false, &[]), Some(2)).unwrap().unwrap();
        let places = [(0, 3), (0, 8), (1, 1), (1, 3)].map(|(of, at)| player.chunk().locate(of, at));
        assert_eq!(places, [Some((1, 1)), Some((2, 2)), Some((1, 2)), None]);
        let memory = player.actions.as_ptr();
        player.load(&[9.0; 9]);
        assert!(player.needs_chunk(), "that tick failed, so the next one asks again");
        player.load(&[0.0, 1.0, 10.0, 11.0, 20.0, 21.0, 2.0, 12.0, 22.0]);
        assert_eq!(player.action(), [0.0, 1.0, 2.0]);
        player.advance();
        assert!(!player.needs_chunk() && player.action() == [10.0, 11.0, 12.0]);
        player.advance();
        assert!(player.needs_chunk());
        player.advance();
        player.reset();
        assert!(player.needs_chunk() && player.actions.as_ptr() == memory);
    }

    #[test]
    fn the_steps_are_the_options_or_else_the_metadatas_and_must_fit() {
        let steps = |row, has_state, stored: Option<&str>, given| {
            let stored = Vec::from_iter(stored.map(|text| (metadata::CHUNK_STEPS, text)));
            let made = player(model(&[row], has_state, &stored), given);
            made.map(|it| it.map(|it| it.steps())).map_err(|error| crate::codes::code_of(&error))
        };
        let refused = Err(ErrorCode::ChunkSteps);
        assert_eq!(steps("5,3", false, None, None), Ok(None));
        assert_eq!(steps("5,3", false, Some("4"), None), Ok(Some(4)));
        assert_eq!(steps("5,3", false, Some("many"), Some(5)), Ok(Some(5)));
        assert_eq!(steps("5,3", false, Some("many"), None), refused);
        assert_eq!(steps("5,3", false, None, Some(6)), refused);
        assert_eq!(steps("5,3", false, None, Some(0)), refused);
        assert_eq!(steps("5", false, None, Some(1)), Ok(None));
        assert_eq!(steps("5", false, None, Some(5)), refused);
        assert_eq!(steps("5,3", true, None, Some(1)), Ok(Some(1)));
        assert_eq!(steps("5,3", true, Some("4"), Some(2)), refused);
        assert_eq!(steps("5,3", true, Some("4"), None), Ok(Some(4)));
    }
}
