//! Gives the search for a wrong term a log's rows, and the policy to try its guesses on.

use std::cell::RefCell;

use anyhow::{Context, Result};
use rldb_arrays::STARTS;
use rldb_onnx::signature::OutputRole;
use rldb_policy::internal::{ModelFile, Position, Rows, keyed};
use rldb_record::{DiagnosisCode, Replay};
use rldb_replay::terms::{ACTED, LOGGED, Policy, Scan};
use rldb_replay::{ACTIONS, Portion, Rebuilder, Rounding, TARGETS};
use rldb_task::Controller;
use rldb_tensor::Tensor;

use super::log::input_key;
use super::{Log, actions};
use crate::Runner;

/// How far an observation may be from the one that its sensors give, beside any rounding.
const USUAL_TOLERANCE: f64 = 1e-5;
/// The policy's action on the robot may be this far from ours, since another backend may have run it.
const OTHER_BACKEND: f64 = 1e-3;
/// It may be further off by this many times the rounding of its observation.
const AMPLIFICATION: f64 = 100.0;

/// What `last_action` should hold. It never comes from an observation that was rebuilt, since one
/// error would then grow from row to row.
#[derive(Clone, Copy, PartialEq)]
pub enum LastAction {
    /// The log's own action, or its target turned back into one.
    Logged,
    /// The policy's answer to the logged observation, from this row on.
    Replayed {
        first_row: usize,
    },
    Unknown,
}

impl LastAction {
    /// Actions that are logged late, in another order or scaled are not what the policy gave, and
    /// nor is ours if the controller's state is not.
    pub fn after(replay: &Replay) -> LastAction {
        use DiagnosisCode::{State, Term, Unknown};
        let codes = || replay.diagnosis.iter().chain(&replay.findings).map(|fault| fault.code);
        match () {
            _ if codes().all(|code| matches!(code, State | Term)) => LastAction::Logged,
            _ if replay.rebuilt || codes().any(|code| matches!(code, State | Unknown)) => {
                LastAction::Unknown
            }
            _ => LastAction::Replayed { first_row: replay.settled_row.unwrap_or(0) as usize },
        }
    }
}

/// Reads a log from its start as often as the search asks, with the arrays that it needs added.
pub struct Passes<'a> {
    pub model: &'a ModelFile,
    pub runner: &'a mut Runner,
    pub log: &'a mut Log,
    pub rebuilder: &'a Rebuilder,
    pub last_action: LastAction,
}

/// There is no policy if it gives more than one step's action.
type Scanner<'a> = dyn FnMut(&mut Scan<'_>, Option<&mut Policy<'_>>) -> Result<()> + 'a;
type Visitor<'a> = dyn FnMut(&mut Portion, &mut Runner) -> Result<bool> + 'a;

impl Passes<'_> {
    /// Calls `scanner` once, with the log and the policy in the form that `rldb_replay` takes them.
    pub fn scan(self, tolerance: Option<f64>, scanner: &mut Scanner<'_>) -> Result<()> {
        let (model, rebuilder, has_starts) = (self.model, self.rebuilder, self.log.has(STARTS));
        let (is_plain, is_recurrent) = (self.is_plain(), self.runner.signature.is_recurrent());
        // The two take turns: the policy is never asked during a pass.
        let passes = RefCell::new(self);
        let mut pass = |visit: &mut dyn FnMut(&mut Portion) -> bool| {
            passes.borrow_mut().each_portion(&mut |portion, _| Ok(visit(portion)))
        };
        let mut from_fresh_state = |observations: &[f64], starts: &[bool]| {
            let resets = [&[true], &starts[1..]].concat();
            act(model, passes.borrow_mut().runner, &rebuilder.inputs, observations, &resets)
        };
        let mut policy = Policy { act: &mut from_fresh_state, is_recurrent };
        let tolerance = tolerance.unwrap_or(USUAL_TOLERANCE);
        let mut scan = Scan::new(rebuilder.clone(), &mut pass, has_starts, tolerance);
        scanner(&mut scan, is_plain.then_some(&mut policy))
    }

    /// Whether the policy gives one step's action for each joint that the task drives, and no
    /// chunk.
    fn is_plain(&self) -> bool {
        self.runner.output_width(OutputRole::Action) == self.rebuilder.task.action.joints.len()
    }

    /// Each has [`ACTED`], and [`LOGGED`] if the log has observations. It goes on while `visit` says so.
    pub fn each_portion(&mut self, visit: &mut Visitor<'_>) -> Result<()> {
        let (size, inputs) = (self.rebuilder.task.action.joints.len(), &self.rebuilder.inputs);
        let (key, mut rounding) = (actions::key(self.log).unwrap_or(ACTIONS), None);
        self.log.rewind();
        while let Some(mut portion) = self.log.next(Some(self.runner))? {
            join_observations(&mut portion, self.runner, inputs);
            let mut acted = vec![f64::NAN; portion.rows * (size + 1)];
            match (self.last_action, portion.get(LOGGED)) {
                (LastAction::Logged, _) => {
                    let logged = portion.get(key).unwrap_or_default();
                    let rounding = *rounding.get_or_insert_with(|| Rounding::of(logged));
                    logged_actions(&portion, key, self.rebuilder, rounding, &mut acted);
                }
                (LastAction::Replayed { first_row }, Some(logged)) if self.is_plain() => {
                    let mut resets = portion.starts.clone();
                    resets[0] |= portion.first_row == 0;
                    let actions = act(self.model, self.runner, inputs, logged, &resets)?;
                    let rounding = *rounding.get_or_insert_with(|| Rounding::of(logged));
                    let rows = acted.chunks_mut(size + 1).zip(actions.chunks(size));
                    for (row, action) in rows.skip(first_row.saturating_sub(portion.first_row)) {
                        row[..size].copy_from_slice(action);
                        row[size] = OTHER_BACKEND + AMPLIFICATION * rounding.error(1.0);
                    }
                }
                _ => {}
            }
            portion.arrays.push((ACTED.to_owned(), acted));
            if !visit(&mut portion, self.runner)? {
                break;
            }
        }
        Ok(())
    }
}

/// Puts the logged rows of these inputs end to end, as the task's observation has them.
fn join_observations(portion: &mut Portion, runner: &Runner, inputs: &[usize]) {
    let keys: Vec<String> = inputs.iter().map(|&at| input_key(runner, at)).collect();
    if keys.iter().all(|key| portion.get(key).is_some()) {
        let mut joined = Vec::new();
        for row in 0..portion.rows {
            keys.iter().for_each(|key| {
                joined.extend_from_slice(portion.row(key, row).unwrap_or_default())
            });
        }
        portion.arrays.retain(|(key, _)| !keys.contains(key));
        portion.arrays.push((LOGGED.to_owned(), joined));
    }
}

/// Fills each row of `acted` with the log's action and how far the policy's may have been from it.
fn logged_actions(
    portion: &Portion,
    key: &str,
    rebuilder: &Rebuilder,
    rounding: Rounding,
    acted: &mut [f64],
) {
    let (task, are_targets) = (&rebuilder.task, key == TARGETS);
    let (controller, size) = (Controller::new(task.clone()), task.action.joints.len());
    for (row, acted) in acted.chunks_mut(size + 1).enumerate() {
        let Some(logged) = portion.row(key, row) else { return };
        acted[size] = 0.0;
        for (at, &value) in logged.iter().enumerate() {
            let mut error = rounding.error(value) + 1e-6 * (1.0 + value.abs());
            acted[at] = value;
            if are_targets {
                let (joint, scale) = (task.action.joints[at], task.action.scale[at]);
                // A fresh controller holds each joint at the target that no action gives.
                let rest = controller.targets()[joint];
                acted[at] = if scale == 0.0 { 0.0 } else { (value - rest) / scale };
                // A target at its clip does not say what the action was.
                let clip = task.action.target_clip[at];
                let is_cut = value - error <= clip.low || value + error >= clip.high;
                error = if is_cut { f64::INFINITY } else { error / scale.abs() };
            }
            acted[size] = acted[size].max(error);
        }
    }
}

/// The tensors of `inputs`, from rows that have their values end to end.
pub fn split(runner: &Runner, inputs: &[usize], observations: &[f64], rows: usize) -> Result<Rows> {
    let (mut split, mut start) = (Rows::new(), 0);
    for &input in inputs {
        let shape = [vec![rows], runner.row_shape(input)].concat();
        let size: usize = shape[1..].iter().product();
        let mut values = Vec::with_capacity(rows * size);
        for row in observations.chunks(observations.len() / rows) {
            values.extend_from_slice(&row[start..start + size]);
        }
        split.push((input, Tensor::from_f64(runner.inputs[input].data_type, &shape, values)?));
        start += size;
    }
    Ok(split)
}

/// The policy's action for each row. Its state goes on from the last call, unless it is reset.
pub fn act(
    model: &ModelFile,
    runner: &mut Runner,
    inputs: &[usize],
    observations: &[f64],
    resets: &[bool],
) -> Result<Vec<f64>> {
    let rows = split(runner, inputs, observations, resets.len())?;
    let positions = Position::of_rows(runner.seed, resets);
    let outputs = runner.act_at(&rows, resets, &positions, model.couples_rows())?;
    let actions = keyed(outputs, runner, "")?.into_iter().find(|it| it.key == ACTIONS);
    Ok(actions.context("the model gave no action")?.values.to_f64())
}
