//! Finds a log's actions, and what the policy was given for them.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use rldb_arrays::{MASKS, Series};
use rldb_onnx::signature::OutputRole;
use rldb_policy::internal::ModelFile;
use rldb_record::Replay;
use rldb_replay::{ACTIONS, Portion, TARGETS};
use rldb_task::Task;

use super::lanes::Portions;
use super::logged::Logged;
use super::{Log, Robot, Settings};
use crate::Runner;

const MASKED_ACTIONS: &str = "masked_actions";

/// What the logged actions may be called.
pub fn series(model: &ModelFile, task: Option<&Arc<Task>>) -> Vec<Series> {
    let joints = task.map(|task| task.action_joints()).or(model.joint_names()).unwrap_or_default();
    let of_any_size = |key, stems, labels| Series { size: None, ..Series::new(key, stems, labels) };
    let mut actions =
        of_any_size(ACTIONS, "actions action act raw_action raw_actions", joints.clone());
    let outputs =
        model.graph().into_iter().flat_map(|it| it.signature.outputs_with(OutputRole::Action));
    actions.stems.extend(outputs.map(|output| output.port.name.clone()));
    // Where nothing else claims them, columns with the joints' bare names are these.
    actions.stems.push(String::new());
    let targets =
        "targets target q_des q_target joint_target joint_targets target_pos pos_target des";
    vec![
        actions,
        of_any_size(TARGETS, targets, joints),
        of_any_size(MASKED_ACTIONS, MASKED_ACTIONS, Vec::new()),
    ]
}

impl Portions for Log {
    fn rewind(&mut self) {
        Log::rewind(self);
    }

    fn next(&mut self, runner: &Runner) -> Result<Option<Portion>> {
        Log::next(self, Some(runner))
    }
}

/// The array that has the log's actions, if any does.
pub fn key(log: &Log) -> Option<&'static str> {
    let has = |key: &&str| match *key {
        MASKED_ACTIONS => log.has(key) && log.has(MASKS),
        ACTIONS if log.stem(key) == Some("") => !log.has(TARGETS),
        _ => log.has(key),
    };
    [MASKED_ACTIONS, ACTIONS, TARGETS].into_iter().find(has)
}

/// Judges the log's actions and, if they pass and it has targets too, those.
pub fn examine(
    settings: &Settings,
    model: &ModelFile,
    runner: &mut Runner,
    log: &mut Log,
    robot: Option<&Robot>,
    replay: &mut Replay,
) -> Result<()> {
    let (path, task) = (log.path().display().to_string(), robot.map(|robot| &robot.task));
    let Some(key) = key(log) else {
        bail!(
            "{path} has no actions; name them `actions` or `targets`, or choose them after its name, \
             as in '{path}:actions=NAME'. {}",
            log.contents()
        );
    };
    let rebuilder = robot.filter(|_| !log.has_observations()).and_then(Robot::rebuilder);
    ensure!(
        log.has_observations() || rebuilder.is_some(),
        "{path} has no observations; name them `observations`, or choose them after its name, as in \
         '{path}:NAME'. Raw sensors will do, with the robot's task as --env. {}",
        log.contents()
    );
    log.first.iter().try_for_each(|first| first.check_names_change_nothing(model))?;
    if let Some(width) = log.width(MASKS) {
        let size = runner.mask_input().map(|input| runner.row_shape(input).iter().product());
        ensure!(
            size == Some(width),
            "{path}: the model takes no mask like its {MASKS}; remove them"
        );
    }
    replay.rebuilt = rebuilder.is_some();
    // Targets that are in no known order may be in the robot's own, so they cannot be checked.
    let has_both = key == ACTIONS && log.has(TARGETS);
    let can_check = task.is_some() && (log.is_labelled(TARGETS) || log.stem(TARGETS).is_none());
    if has_both && !can_check {
        let doubt =
            "its targets were not checked; give the task, and name their joints or choose them";
        log.doubts.push(doubt.to_owned());
    }
    let has_both = has_both && can_check;
    for key in [key].into_iter().chain(has_both.then_some(TARGETS)) {
        let names = log.found(key).map(|found| found.names.clone()).unwrap_or_default();
        let width = log.width(key).unwrap_or_default();
        let logged = Logged { path: &path, key, width, names, task, rebuilder: rebuilder.clone() };
        let warnings = logged.judge(log, runner, model, settings.tolerance, replay)?;
        runner.warnings.extend(warnings);
        for fault in replay.diagnosis.iter_mut().chain(&mut replay.findings) {
            if has_both && key == TARGETS {
                fault.summary.insert_str(
                    0,
                    "The actions are right, but not the targets that are made from them. ",
                );
            }
        }
        if !replay.passed {
            break;
        }
    }
    Ok(())
}
