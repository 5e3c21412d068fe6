//! Runs the policy over a log. A lane is one such run, with a state of its own: on the observations
//! as they were logged, or as rounding may have changed them.

use anyhow::{Context, Result};
use rldb_console::progress;
use rldb_policy::internal::{Chunk, ModelFile};
use rldb_replay::actions::{Comparer, Explanation, Limits, Mapping, Replays, Row, Variant};
use rldb_replay::{Portion, Rebuilder, Rounding, jittered};

use super::lane::Lane;
use crate::Runner;
use crate::loading::start_like;

/// The size and the seed of each jitter. Where only a chosen action shows, a jitter has to cross
/// whatever boundary rounding may have crossed, so it is larger, and goes both ways.
const JITTERS: &[(f64, u64)] = &[(1.0, 0), (1.0, 1), (1.0, 2), (1.0, 3)];
const JITTERS_WITHOUT_SCORES: &[(f64, u64)] =
    &[(6.0, 1), (-6.0, 1), (6.0, 2), (-6.0, 2), (6.0, 0), (-6.0, 0)];

/// A log, as often as it is wanted.
pub trait Portions {
    fn rewind(&mut self);
    fn next(&mut self, runner: &Runner) -> Result<Option<Portion>>;
}

/// How a row of the log's actions comes from the model's outputs.
pub enum ActionForm {
    Values,
    /// With whether the model gives the scores of one index too.
    Discrete {
        has_scores: bool,
    },
    /// The model ends at its scores, and the log has the index of the best.
    Argmax,
    /// The log has one step a row, and the policy was asked once for so many of them.
    Steps {
        chunk: Chunk,
        steps: usize,
    },
}

impl ActionForm {
    pub fn is_discrete(&self) -> bool {
        matches!(self, ActionForm::Discrete { .. } | ActionForm::Argmax)
    }
}

pub struct Lanes<'a> {
    pub portions: &'a mut dyn Portions,
    /// The first is the command's own. A policy with a state needs another for each other lane.
    pub runner: &'a mut Runner,
    pub other_runners: Vec<Runner>,
    pub setup: Setup<'a>,
}

/// What all lanes share.
pub struct Setup<'a> {
    pub model: &'a ModelFile,
    /// The array that has the logged actions, and how many values a row.
    pub key: &'static str,
    pub width: usize,
    pub form: ActionForm,
    /// If that array holds joint targets, how each action becomes one.
    pub targets: Vec<Mapping>,
    pub rebuilder: Option<Rebuilder>,
    /// See [`Replays::guide`].
    pub guide: Option<Explanation>,
    pub limits: Limits,
    pub rounding: Rounding,
    pub input_roundings: Vec<(String, Rounding)>,
    /// The rows before this are the rest of a chunk that was asked for before the log begins.
    pub first_row: usize,
}

impl Replays for Lanes<'_> {
    fn guide(&mut self, explanation: Option<Explanation>) {
        self.setup.guide = explanation;
    }

    fn run(&mut self, variant: Variant, max_rows: usize, take: &mut dyn FnMut(Row)) -> Result<()> {
        let setup = &self.setup;
        let jitters = match setup.form {
            _ if !variant.jitters => &[],
            ActionForm::Discrete { has_scores: false } => JITTERS_WITHOUT_SCORES,
            _ => JITTERS,
        };
        let has_state = self.runner.signature.is_recurrent() || setup.model.server().is_some();
        while has_state && self.other_runners.len() < jitters.len() {
            self.other_runners.push(start_like(self.runner, setup.model)?);
        }
        let mut lanes = vec![Lane::new(setup, self.runner.seed); 1 + jitters.len()];
        let mut comparer = Comparer::new(setup.limits, setup.rounding, setup.form.is_discrete());
        self.portions.rewind();
        while let Some(mut portion) = self.portions.next(self.runner)? {
            let end = portion.first_row + portion.rows;
            portion.keep(setup.first_row..max_rows);
            if portion.rows > 0 {
                progress::step(&format!("replaying row {}", portion.first_row));
                let mut outputs = vec![lanes[0].act(self.runner, &portion, setup, variant)?];
                for (at, &(size, seed)) in jitters.iter().enumerate() {
                    let runner = self.other_runners.get_mut(at).unwrap_or(self.runner);
                    let portion = jittered(&portion, &setup.input_roundings, size, seed);
                    outputs.push(lanes[at + 1].act(runner, &portion, setup, variant)?);
                }
                let logged = portion.get(setup.key).context("the actions have gone")?;
                comparer.rows(&portion, logged, &outputs).into_iter().for_each(&mut *take);
            }
            if end >= max_rows {
                break;
            }
        }
        Ok(())
    }
}
