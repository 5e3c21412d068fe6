//! One run of the policy over a log, a portion at a time.

use anyhow::{Context, Result};
use rldb_arrays::MASKS;
use rldb_policy::internal::{Position, Rows, argmax_rows, keyed};
use rldb_replay::actions::{Outputs, State, Variant};
use rldb_replay::{ACTIONS, Portion, Rebuilder};
use rldb_tensor::Tensor;

use super::lanes::{ActionForm, Setup};
use super::log::input_key;
use crate::Runner;

/// The outputs of one call, its state among them, are held to about this size.
const MAX_CALL_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Lane {
    rebuilder: Option<Rebuilder>,
    /// The steps of the last chunk, and how many of them have been played.
    chunk: Vec<f64>,
    played: usize,
    /// What any noise of the next call is drawn for.
    position: Position,
}

/// Rows that are ready to be given to the policy.
#[derive(Default)]
struct Call {
    /// Each input, and its rows end to end.
    feeds: Vec<(usize, Vec<f64>)>,
    resets: Vec<bool>,
    positions: Vec<Position>,
    /// For each of the log's rows, the step of its chunk, and whether its observation has NaN.
    rows: Vec<(usize, bool)>,
}

impl Lane {
    pub fn new(setup: &Setup<'_>, seed: u64) -> Lane {
        let (rebuilder, position) = (setup.rebuilder.clone(), Position::start_of(seed));
        Lane { rebuilder, chunk: Vec::new(), played: 0, position }
    }

    /// The policy's outputs for each of the portion's rows. Rows go to it in batches, unless each
    /// needs the action of the one before.
    pub fn act(
        &mut self,
        runner: &mut Runner,
        portion: &Portion,
        setup: &Setup<'_>,
        variant: Variant,
    ) -> Result<Outputs> {
        let row_bytes: usize = runner.outputs.iter().map(|output| output.size_bytes()).sum();
        let most = if variant.feeds_own_action { 1 } else { MAX_CALL_BYTES / row_bytes.max(1) };
        let steps = if let ActionForm::Steps { steps, .. } = setup.form { steps } else { 1 };
        let logged_inputs = logged_inputs(runner, portion);
        let (mut outputs, mut call) = (Outputs::default(), Call::default());
        for row in 0..portion.rows {
            let is_first = portion.first_row + row == setup.first_row;
            let mut observed = Vec::new();
            if let Some(rebuilder) = &mut self.rebuilder {
                let inputs = rebuilder.inputs.clone();
                let mut values = rebuilder.observe(portion, row);
                for input in inputs {
                    let size: usize = runner.row_shape(input).iter().product();
                    observed
                        .push((input, values.split_off(..size).context("the task does not fit")?));
                }
            }
            for &(input, all) in &logged_inputs {
                let width = all.len() / portion.rows;
                observed.push((input, &all[row * width..][..width]));
            }
            let step = if portion.starts[row] { 0 } else { self.played % steps };
            self.played = step + 1;
            // A rectifier or an argmax may hide NaN, and give an action all the same.
            let has_nan = observed.iter().any(|(_, values)| values.iter().any(|it| it.is_nan()));
            call.rows.push((step, has_nan && step == 0));
            if step == 0 {
                call.feeds.resize(observed.len(), Default::default());
                for ((input, values), feed) in observed.iter().zip(&mut call.feeds) {
                    feed.0 = *input;
                    feed.1.extend_from_slice(values);
                }
                if portion.starts[row] && !is_first {
                    self.position = Position::start_of(self.position.seed.wrapping_add(1));
                }
                call.positions.push(self.position);
                self.position.step += 1;
                call.resets.push(match variant.state {
                    State::NeverCarried => true,
                    _ if is_first => !variant.is_disturbed,
                    state => state == State::Carried && portion.starts[row],
                });
            }
            if call.rows.len() >= most || row + 1 == portion.rows {
                self.call(runner, std::mem::take(&mut call), setup, &mut outputs)?;
            }
            if let Some(rebuilder) = &mut self.rebuilder {
                let own = outputs.actions.get(row * setup.width..);
                let own = own.filter(|_| variant.feeds_own_action);
                let mut action = last_action(portion, row, own, setup);
                if is_first && variant.is_disturbed {
                    action.iter_mut().for_each(|value| *value += 1.0);
                }
                rebuilder.act(&action);
            }
        }
        for (action, target) in outputs.actions.iter_mut().zip(setup.targets.iter().cycle()) {
            *action = target.apply(*action);
        }
        Ok(outputs)
    }

    /// Runs the policy on a batch, and appends one action to `to` for each of the log's rows in it.
    fn call(
        &mut self,
        runner: &mut Runner,
        call: Call,
        setup: &Setup<'_>,
        to: &mut Outputs,
    ) -> Result<()> {
        let (count, mut rows) = (call.resets.len(), Rows::new());
        for (input, values) in call.feeds {
            let shape = [vec![count], runner.row_shape(input)].concat();
            rows.push((input, Tensor::from_f64(runner.inputs[input].data_type, &shape, values)?));
        }
        let mut actions = Vec::new();
        if count > 0 {
            let outputs =
                runner.act_at(&rows, &call.resets, &call.positions, setup.model.couples_rows())?;
            for result in keyed(outputs, runner, "")? {
                match (result.key.as_str(), &setup.form) {
                    (ACTIONS, ActionForm::Argmax) => {
                        actions = argmax_rows(&result.values, count);
                        to.scores.extend(result.values.to_f64());
                    }
                    (ACTIONS, _) => actions = result.values.to_f64(),
                    ("scores", ActionForm::Discrete { has_scores: true }) => {
                        to.scores.extend(result.values.to_f64());
                    }
                    _ => {}
                }
            }
        }
        let mut given = actions.chunks((actions.len() / count.max(1)).max(1));
        for (step, has_nan) in call.rows {
            if step == 0 {
                let given = given.next().context("the model gave no action")?;
                self.chunk.clear();
                match &setup.form {
                    ActionForm::Steps { chunk, steps } => {
                        chunk.put_in_order(given, *steps, &mut self.chunk)
                    }
                    _ => self.chunk.extend_from_slice(given),
                }
                self.chunk.iter_mut().filter(|_| has_nan).for_each(|value| *value = f64::NAN);
            }
            to.actions.extend_from_slice(&self.chunk[step * setup.width..][..setup.width]);
        }
        Ok(())
    }
}

/// Each input that the portion has rows for.
fn logged_inputs<'a>(runner: &Runner, portion: &'a Portion) -> Vec<(usize, &'a [f64])> {
    let rows_of = |input: usize| {
        let masks = portion.get(MASKS).filter(|_| runner.mask_input() == Some(input));
        Some((input, masks.or(portion.get(&input_key(runner, input)))?))
    };
    (0..runner.inputs.len()).filter_map(rows_of).collect()
}

/// What the robot's policy gave in this row: ours if there is an `own`, or else what the log says.
fn last_action(portion: &Portion, row: usize, own: Option<&[f64]>, setup: &Setup<'_>) -> Vec<f64> {
    let mut action = own.or(portion.row(setup.key, row)).unwrap_or_default().to_vec();
    if own.is_some() {
        let Some(guide) = &setup.guide else { return action };
        for (value, target) in action.iter_mut().zip(&setup.targets) {
            *value = target.unclipped(*value);
        }
        guide.recover(portion, setup.key, row, &mut action);
    }
    for (value, target) in action.iter_mut().zip(&setup.targets) {
        *value = if target.scale == 0.0 { 0.0 } else { (*value - target.offset) / target.scale };
    }
    action
}
