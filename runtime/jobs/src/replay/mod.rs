//! `rldb replay`: whether a robot's log is what its policy would have done, and if not, why.
//!
//! `rldb_replay` does the reasoning, and these modules give it the log and run the policy for it.
//! The actions are judged first (`actions`, `logged`, `lanes`). With a task, the terms of the
//! observation follow (`robot`, `passes`). The loop's timing comes last (`stamps`).

pub(crate) mod actions;
mod lane;
pub(crate) mod lanes;
pub(crate) mod log;
pub(crate) mod logged;
mod passes;
mod raw_log;
pub(crate) mod robot;
mod sensor_names;
mod simulated;
mod stamps;
mod through_policy;

use std::path::{Path, PathBuf};

use anyhow::Result;
use rldb_policy::internal::{ModelFile, Tolerance};
use rldb_record::{Body, Replay, fill};

use self::log::Log;
use self::robot::Robot;
use crate::{Backends, Job, ModelOptions};

pub struct Settings {
    pub model: String,
    pub model_options: ModelOptions,
    pub backends: Backends,
    /// It may end in a choice of columns.
    pub log: PathBuf,
    /// A robot's task file.
    pub task: Option<PathBuf>,
    pub tolerance: Tolerance,
}

pub fn run(job: &mut Job, settings: &Settings) -> Result<()> {
    settings.backends.require_one()?;
    let model = job.open_model(&settings.model, &settings.model_options)?;
    let mut robot = settings.task.as_deref().map(|path| Robot::open(job, path)).transpose()?;
    let mut log = open_log(job, &settings.log, &model, robot.as_ref())?;
    let Some(mut runner) = job.start(&settings.backends, &model, &log.plan(&model)?)?.pop() else {
        return Ok(());
    };
    let mut replay = fill!(Replay {
        passed: true,
        log: log.path().display().to_string(),
        env_id: settings.task.as_ref().map(|path| path.display().to_string()),
    });
    robot.iter_mut().try_for_each(|robot| robot.study(&model, &mut runner, &mut log))?;
    actions::examine(settings, &model, &mut runner, &mut log, robot.as_ref(), &mut replay)?;
    if let Some(robot) = &robot {
        robot.examine(job, settings, &model, &mut runner, &mut log, &mut replay)?;
    }
    let task = robot.as_ref().map(|robot| &robot.task);
    stamps::examine(&mut log, task, &mut replay, &mut runner.warnings)?;
    runner.warnings.extend(log.warnings());

    let faults = replay.diagnosis.iter().chain(&replay.findings);
    let faults: Vec<&str> = faults.map(|fault| fault.summary.as_str()).collect();
    if !faults.is_empty() {
        replay.summary = faults.join(" ");
        job.fail_gate();
    }
    job.tell("replay", &replay.summary);
    let options = crate::verify::tolerance_options(settings.tolerance);
    let mut record = job.record_of(&runner, Body::Replay(replay.into()), options);
    record.seed = runner.seed_if_drawn();
    job.emit(record)
}

fn open_log(job: &mut Job, typed: &Path, model: &ModelFile, robot: Option<&Robot>) -> Result<Log> {
    let task = robot.map(|robot| &robot.task);
    let mut open = |sensors| {
        let mut series = actions::series(model, task);
        series.extend(sensors);
        series.extend(stamps::series());
        Log::open(job, typed, model, series)
    };
    let log = open(task.map(|task| sensor_names::series(task)).unwrap_or_default())?;
    // Columns that are named after the observation's terms look like sensors, but have been scaled.
    if sensor_names::may_be_terms(&log) && rldb_arrays::split_choice(typed).0.is_file() {
        return Ok(open(Vec::new()).ok().filter(Log::has_observations).unwrap_or(log));
    }
    Ok(log)
}
