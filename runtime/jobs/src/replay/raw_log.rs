//! A log of raw sensors as a file of observations, for the commands that take a task and such a file.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rldb_arrays::{Arrays, STARTS, split_choice};
use rldb_policy::internal::{ModelFile, Plan};
use rldb_replay::terms::ACTED;
use rldb_tensor::{DataType, Tensor};

use super::log::input_key;
use super::passes::{LastAction, Passes, act, split};
use super::{Log, Robot, actions, open_log, sensor_names};
use crate::closed_loop::{EnvOptions, is_task};
use crate::observations::ObservationFile;
use crate::{BackendChoice, Backends, Job};

/// They are held as float64, and these are 2 GiB.
const MAX_VALUES: usize = 1 << 28;
/// So many of the first rows show whether the log is the policy's.
const CHECKED_ROWS: usize = 200;

impl Job {
    /// As [`Job::read_observations`]. If `env` is a robot's task, raw sensors will do too.
    pub(crate) fn read_observations_in(
        &mut self,
        typed: &Path,
        model: &ModelFile,
        env: Option<&EnvOptions>,
        backends: &Backends,
    ) -> Result<ObservationFile> {
        // A pipe could not be read again once it had turned out to hold observations.
        let task = env.and_then(|env| env.id.as_deref()).filter(|id| is_task(id));
        let path = split_choice(typed).0;
        let Some(task) = task.filter(|_| path.is_file() || path.is_dir()) else {
            return self.read_observations(typed, model);
        };
        let robot = Robot::open(self, Path::new(task))?;
        match open_log(self, typed, model, Some(&robot)) {
            Ok(log) if !log.has_observations() && sensor_names::has_any(&log) => {
                let choices = vec![BackendChoice::Auto];
                let backends = Backends { choices, options: Vec::new(), ..backends.clone() };
                self.rebuild(robot, log, model, &backends)
            }
            Ok(_) => self.read_observations(typed, model),
            Err(error) => self.read_observations(typed, model).map_err(|_| error),
        }
    }

    fn rebuild(
        &mut self,
        mut robot: Robot,
        mut log: Log,
        model: &ModelFile,
        backends: &Backends,
    ) -> Result<ObservationFile> {
        rldb_console::progress::step("rebuilding the observations");
        let runner = self.start(backends, model, &Plan::default())?.pop();
        let mut runner = runner.context("no backend runs it to rebuild the log's observations")?;
        robot.study(model, &mut runner, &mut log)?;
        let studied = robot.rebuilder().context("the log has no sensors")?;
        let (path, size) = (log.path().to_owned(), robot.task.action.joints.len());
        let has_actions = actions::key(&log).is_some();
        let (mut rebuilder, mut values, mut starts) = (studied.clone(), Vec::new(), Vec::new());
        let (last_action, mut logged) = (LastAction::Logged, Vec::<f64>::new());
        let mut passes =
            Passes { model, runner: &mut runner, log: &mut log, rebuilder: &studied, last_action };
        passes.each_portion(&mut |portion, runner| {
            for row in 0..portion.rows {
                let (start, is_start) = (values.len(), portion.starts[row] || starts.is_empty());
                values.extend_from_slice(rebuilder.observe(portion, row));
                starts.push(u8::from(is_start));
                let own = match has_actions {
                    true => portion.row(ACTED, row).unwrap_or_default().to_vec(),
                    false => act(model, runner, &studied.inputs, &values[start..], &[is_start])?,
                };
                ensure!(
                    has_actions || own.len() == size,
                    "it gives no one step's action, so the log needs its `actions`"
                );
                rebuilder.act(&own[..size]);
                logged.extend(own[..size].iter().filter(|_| starts.len() <= CHECKED_ROWS));
            }
            ensure!(
                values.len() <= MAX_VALUES,
                "{} is over the limit of 2 GiB of observations; use fewer rows",
                path.display()
            );
            Ok(true)
        })?;
        let rows = logged.len() / size;
        let resets: Vec<bool> = starts[..rows].iter().map(|&flag| flag == 1).collect();
        let checked = &values[..values.len() / starts.len() * rows];
        if differ(&act(model, &mut runner, &studied.inputs, checked, &resets)?, &logged) {
            log.doubts.push(
                "the policy does not give its actions from the observations that were rebuilt, so \
                 those may be wrong; `rldb replay` says why"
                    .to_owned(),
            );
        }
        let mut arrays = Vec::new();
        for (input, rows) in split(&runner, &studied.inputs, &values, starts.len())? {
            arrays.push((input_key(&runner, input), rows));
        }
        arrays.push((
            STARTS.to_owned(),
            Tensor::from_bytes(DataType::Bool, vec![starts.len()], starts)?,
        ));
        let mut arrays = Arrays::from(arrays);
        arrays.notes = log.notes();
        if !has_actions && studied.warm_up_rows() > 0 {
            arrays.notes.push("it has no actions, so `last_action` is the policy's own".to_owned());
        }
        Ok(ObservationFile { path, arrays })
    }
}

/// Whether they are a tenth apart in their later half, by when any state has settled.
fn differ(replayed: &[f64], logged: &[f64]) -> bool {
    let (mut error, mut size) = (0.0, 0.0);
    for (replayed, logged) in replayed.iter().zip(logged).skip(logged.len() / 2) {
        (error, size) = (error + (replayed - logged).powi(2), size + logged * logged);
    }
    replayed.len() == logged.len() && error > 0.01 * size
}
