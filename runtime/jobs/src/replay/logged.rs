//! Holds the actions of a log or a golden file against the policy's.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use rldb_onnx::signature::OutputRole;
use rldb_policy::internal::{Chunk, ChunkPlayer, Joints, ModelFile, Tolerance};
use rldb_record::{Replay, Warning, WarningCode};
use rldb_replay::actions::{self, Limits, Mapping, Replays, Subject, Variant};
use rldb_replay::{Rebuilder, Rounding, Survey, TARGETS};
use rldb_task::{Controller, Task};

use super::lanes::{ActionForm, Lanes, Portions, Setup};
use super::stamps;
use crate::Runner;

const MAX_ACTION_VALUES: usize = 10_000;
/// A chunk is taken to have begun before the log if that fits this many times better.
const BETTER_PHASE: f64 = 10.0;

/// The array of a log that holds its actions or its targets.
pub struct Logged<'a> {
    pub path: &'a str,
    pub key: &'static str,
    pub width: usize,
    /// What the file calls their values, if anything.
    pub names: Vec<String>,
    pub task: Option<&'a Arc<Task>>,
    pub rebuilder: Option<Rebuilder>,
}

impl Logged<'_> {
    /// Fills in the record, and returns its warnings.
    pub fn judge(
        self,
        portions: &mut dyn Portions,
        runner: &mut Runner,
        model: &ModelFile,
        Tolerance { absolute, relative, of_row }: Tolerance,
        replay: &mut Replay,
    ) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        portions.rewind();
        let first = portions.next(runner)?.unwrap_or_default();
        let mut logged = first.get(self.key).unwrap_or_default().iter();
        let are_whole = logged.all(|value| value.fract() == 0.0 || value.is_nan());
        let form = self.form(runner, model, are_whole, &mut warnings)?;
        let mut subject = self.subject(runner, model, &form);
        let (rounding, input_roundings) = self.survey(portions, runner)?;
        subject.starts_episode = first.starts.first() == Some(&true);
        subject.has_rounded_inputs = !input_roundings.is_empty();
        let all = input_roundings.iter().cloned().chain([(self.key.to_owned(), rounding)]);
        for (key, rounding) in all.filter(|(_, rounding)| *rounding != Rounding::None) {
            replay.rounding.insert(key, rounding.to_string());
        }
        let targets =
            if self.key == TARGETS { std::mem::take(&mut subject.targets) } else { Vec::new() };
        let Logged { key, width, rebuilder, .. } = self;
        let limits = Limits { absolute, relative, of_row };
        let setup = Setup {
            model,
            key,
            width,
            form,
            targets,
            rebuilder,
            guide: None,
            limits,
            rounding,
            input_roundings,
            first_row: 0,
        };
        let mut lanes = Lanes { portions, runner, other_runners: Vec::new(), setup };
        if let (&ActionForm::Steps { steps: steps @ 2.., .. }, false) =
            (&lanes.setup.form, subject.starts_episode)
        {
            lanes.setup.first_row = first_whole_chunk(&mut lanes, steps)?;
        }
        warnings.extend(actions::judge(&mut lanes, &subject, replay)?);
        let first_row = Some(lanes.setup.first_row as u64).filter(|&row| row > 0);
        replay.settled_row = replay.settled_row.or(first_row);
        Ok(warnings)
    }

    /// How the logged values correspond to the model's outputs, as their number and their type
    /// show.
    fn form(
        &self,
        runner: &Runner,
        model: &ModelFile,
        are_whole: bool,
        warnings: &mut Vec<Warning>,
    ) -> Result<ActionForm> {
        let outputs = runner.output_indices(OutputRole::Action);
        ensure!(
            !runner.signature.has_unseeded_action(),
            "its action has noise that no seed repeats, so no log can be replayed; export the deterministic policy"
        );
        let is_float = outputs.iter().any(|&at| runner.outputs[at].data_type.is_float());
        let (Logged { path, key, width, .. }, own) =
            (self, runner.output_width(OutputRole::Action));
        ensure!(
            (1..=MAX_ACTION_VALUES).contains(&own),
            "its action has {own} values, and the limit for a replay is {MAX_ACTION_VALUES}; use `rldb verify`"
        );
        Ok(match Chunk::of(runner, model) {
            _ if *width == own && is_float => ActionForm::Values,
            _ if *width == own => ActionForm::Discrete {
                has_scores: own == 1 && runner.output_width(OutputRole::Scores) > 1,
            },
            Some(chunk) if *width == chunk.width() => {
                let steps = ChunkPlayer::new(runner, model)?.map(|player| player.steps());
                warnings.extend(steps.is_none().then(|| {
                    WarningCode::LooksLikeChunk.with(
                        "the log has one step of a chunk in each row, which is taken to be the first",
                    )
                }));
                ActionForm::Steps { chunk, steps: steps.unwrap_or(1) }
            }
            None if *width == 1 && is_float && are_whole => {
                let guess = "the model is taken to end at its scores, so their argmax was compared";
                warnings.push(WarningCode::GuessedScores.with(guess));
                ActionForm::Argmax
            }
            _ => bail!(
                "{path}: the model's action has {own} values, and its '{key}' have {width}; choose \
                 them after its name, as in '{path}:{key}=FIRST..LAST'"
            ),
        })
    }

    fn subject(&self, runner: &Runner, model: &ModelFile, form: &ActionForm) -> Subject {
        let known = [
            self.task.map(|task| task.action_joints()),
            model.joint_names(),
            Some(self.names.clone()),
        ];
        let known = known.into_iter().flatten().find(|names| names.len() == self.width);
        let of_chunk = Joints::of(runner, model);
        let by_place = |at: usize| {
            let name = of_chunk.name(None, at).filter(|_| matches!(form, ActionForm::Values));
            name.unwrap_or_else(|| format!("action {at}"))
        };
        let mut subject = Subject {
            names: known.unwrap_or_else(|| (0..self.width).map(by_place).collect()),
            is_discrete: form.is_discrete(),
            is_recurrent: runner.signature.is_recurrent(),
            draws_noise: runner.seed_if_drawn().is_some(),
            is_rebuilt: self.rebuilder.is_some(),
            warm_up_rows: self.rebuilder.as_ref().map_or(0, Rebuilder::warm_up_rows),
            ..Subject::default()
        };
        let Some(task) = self.task.filter(|task| task.action.joints.len() == self.width) else {
            return subject;
        };
        let controller = Controller::new(task.clone());
        for (at, &joint) in task.action.joints.iter().enumerate() {
            let ends = [f64::MIN, f64::MAX].map(|action| controller.target_for(at, action));
            subject.clips.push([task.action.clip[at].low, task.action.clip[at].high]);
            subject.targets.push(Mapping {
                scale: task.action.scale[at],
                // A fresh controller holds each joint at the target that its action is added to.
                offset: controller.targets()[joint],
                range: [ends[0].min(ends[1]), ends[0].max(ends[1])],
                ..Mapping::plain(at)
            });
        }
        subject
    }

    /// How the actions are rounded, and the arrays that the policy's inputs come from.
    fn survey(
        &self,
        portions: &mut dyn Portions,
        runner: &Runner,
    ) -> Result<(Rounding, Vec<(String, Rounding)>)> {
        let stamps = stamps::series();
        // What an input of float16 is given has been rounded on the robot too.
        let is_input = |key: &str| match key.strip_prefix("obs.") {
            Some(name) => {
                runner.inputs.iter().any(|it| it.name == name && it.data_type.size_bytes() > 2)
            }
            None => self.rebuilder.is_some() && stamps.iter().all(|stamp| stamp.key != key),
        };
        let mut survey = Survey::default();
        portions.rewind();
        while let Some(portion) = portions.next(runner)? {
            survey.add(&portion);
            if survey.is_over(&|key| key == self.key || is_input(key)) {
                break;
            }
        }
        Ok((survey.rounding(self.key), survey.of_inputs(&is_input)))
    }
}

/// A log that begins in the middle of a run may begin in the middle of a chunk too.
fn first_whole_chunk(lanes: &mut Lanes<'_>, steps: usize) -> Result<usize> {
    let mut best = (0, f64::INFINITY);
    for first_row in 0..steps {
        let (mut error, mut rows) = (0.0, 0);
        lanes.setup.first_row = first_row;
        lanes.run(Variant::default(), first_row + 2 * steps, &mut |row| {
            error += row.cells.iter().map(|cell| (cell.logged - cell.replayed).abs()).sum::<f64>();
            rows += 1;
        })?;
        if first_row == 0 || (rows == 2 * steps && error < best.1) {
            best = (first_row, if first_row == 0 { error / BETTER_PHASE } else { error });
        }
    }
    Ok(best.0)
}
