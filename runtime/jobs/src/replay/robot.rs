//! What a robot's task adds to a replay: raw sensors, and the terms of the observation.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use rldb_arrays::STARTS;
use rldb_env::robot::Request;
use rldb_onnx::signature::InputRole;
use rldb_policy::internal::ModelFile;
use rldb_record::{DiagnosisCode, Replay, WarningCode};
use rldb_replay::actions::NOT_FINITE;
use rldb_replay::{Rebuilder, terms};
use rldb_task::Task;

use super::passes::{LastAction, Passes};
use super::{Log, Settings, actions, sensor_names, simulated};
use crate::{Job, Runner};

#[derive(Clone)]
pub struct Robot {
    pub task: Arc<Task>,
    /// The task's file.
    pub path: String,
    /// Once the log has been studied.
    pub(super) rebuilder: Option<Rebuilder>,
    pub(super) has_sensors: bool,
}

impl Robot {
    pub fn open(job: &mut Job, path: &Path) -> Result<Robot> {
        job.output.protect(path)?;
        let task = Request::read(path.to_owned())?.task()?;
        let path = path.display().to_string();
        Ok(Robot { task: Arc::new(task), path, rebuilder: None, has_sensors: false })
    }

    /// There is none for a log without raw sensors.
    pub fn rebuilder(&self) -> Option<Rebuilder> {
        self.rebuilder.clone().filter(|_| self.has_sensors)
    }

    /// Settles how the log's sensors are to be read, and where its clock stands.
    pub fn study(&mut self, model: &ModelFile, runner: &mut Runner, log: &mut Log) -> Result<()> {
        let (task, mut doubts) = (&self.task, Vec::new());
        let (path, line) = (log.path().display().to_string(), task.action.line);
        ensure!(
            terms::can_examine(task),
            "in {}: the observation and its history are too large to replay; leave out --env",
            self.path
        );
        let logged = actions::key(log).and_then(|key| log.width(key));
        if let Some(width) = logged.filter(|&width| width != task.action.joints.len()) {
            bail!(
                "in {}: line {line}: the task drives {} joints, and {path} has {width} actions a \
                 row; choose them after its name, as in '{path}:actions=FIRST..LAST'",
                self.path,
                task.action.joints.len()
            );
        }
        runner.warnings.extend(model.joint_order_doubt(&task.action_joints(), &self.path, line));
        runner.warnings.extend(model.rate_doubt(&self.path, task.step_s()));
        let inputs = self.inputs(runner)?;
        self.has_sensors = sensor_names::has_any(log);
        let missing = sensor_names::missing(log, task).join(", ");
        if self.has_sensors && !missing.is_empty() {
            ensure!(
                log.has_observations(),
                "{path} lacks sensors that the task observes: {missing}; name them so, or choose \
                 them after its name, as in '{path}:gyro=FIRST..LAST'. {}",
                log.contents()
            );
            doubts.push(format!("it has no {missing}, so not every term was checked"));
        }
        let in_log = |error: anyhow::Error| error.context(path.clone());
        sensor_names::check_joints_are_named(log, task).map_err(in_log)?;
        let mut rebuilder =
            Rebuilder::new(task, sensor_names::orientation(log, &mut doubts).map_err(in_log)?);
        rebuilder.inputs = inputs;
        let has_observations = log.has_observations();
        // A controller that zeroes its last action should zero the policy's state with it.
        if has_observations && runner.signature.is_recurrent() {
            let (mut starts, last_action) = (Vec::new(), LastAction::Unknown);
            let passes = Passes { model, runner, log, rebuilder: &rebuilder, last_action };
            passes.scan(None, &mut |scan, _| scan.starts().map(|found| starts = found))?;
            log.shown_starts = starts;
        }
        if self.has_sensors && (has_observations || logged.is_some()) {
            let (unstarted, last_action) = (&rebuilder.clone(), LastAction::Logged);
            let passes = Passes { model, runner, log, rebuilder: unstarted, last_action };
            passes.scan(None, &mut |scan, policy| {
                match has_observations {
                    true => terms::find_start_s(scan, None)?,
                    false if policy.is_some() => terms::find_start_s(scan, policy)?,
                    false => {}
                }
                rebuilder.start_s = scan.rebuilder.start_s;
                Ok(())
            })?;
        }
        if rebuilder.start_s != 0.0 {
            doubts.push(format!(
                "its clock does not begin at 0, so it is taken to begin in the middle of a run; if \
                 it does not, mark its first row in '{STARTS}'"
            ));
        }
        self.rebuilder = Some(rebuilder);
        log.doubts.extend(doubts);
        Ok(())
    }

    /// The model's inputs that the task's observation fills, end to end.
    fn inputs(&self, runner: &Runner) -> Result<Vec<usize>> {
        let (signature, mut all) = (&runner.signature, Vec::new());
        for input in &self.task.inputs {
            let place = format!("in {}: line {}", self.path, input.line);
            let named = runner.inputs.iter().position(|it| Some(&it.name) == input.name.as_ref());
            let own: Vec<usize> = match (self.task.inputs.len(), named) {
                (1, _) if signature.joined_width().is_some() => {
                    signature.joined_row().iter().map(|(index, _)| *index).collect()
                }
                (_, Some(named)) => vec![named],
                (1, None) => vec![signature.main_input],
                _ => bail!("{place}: the model has no input of that name; rename or remove it"),
            };
            let size: usize =
                own.iter().map(|&at| runner.row_shape(at).iter().product::<usize>()).sum();
            ensure!(
                size == input.width(),
                "{place}: the observation has {} values ({}), and the model takes {size}; mend the \
                 terms or the history",
                input.width(),
                input.makeup()
            );
            all.extend(own);
        }
        let observed = signature.input_indices(&InputRole::Observation);
        if let Some(&left) = observed.iter().find(|at| !all.contains(at)) {
            bail!(
                "in {}: the observation has nothing for input '{}'; give it terms, or name it as \
                 recurrent state",
                self.path,
                runner.inputs[left].name
            );
        }
        Ok(all)
    }

    /// Adds the terms, and a fault for each that differs. The actions have been judged already.
    pub fn examine(
        &self,
        job: &Job,
        settings: &Settings,
        model: &ModelFile,
        runner: &mut Runner,
        log: &mut Log,
        replay: &mut Replay,
    ) -> Result<()> {
        let Some(rebuilder) = &self.rebuilder else { return Ok(()) };
        // No mistake in a term makes NaN a number.
        let is_unknown = replay.diagnosis.as_ref().is_some_and(|it| {
            it.code == DiagnosisCode::Unknown && it.how.as_deref() != Some(NOT_FINITE)
        });
        if replay.rebuilt && is_unknown {
            self.through_policy(rebuilder, settings, model, runner, log, replay)?;
        }
        let mut ranges = simulated::ranges(job, self, model, runner);
        let has_observations = log.has_observations();
        if ranges.is_none() && !(has_observations && self.has_sensors) {
            return Ok(());
        }
        rldb_console::progress::step("comparing the terms");
        let passes =
            Passes { model, runner, log, rebuilder, last_action: LastAction::after(replay) };
        let tolerance =
            Some(settings.tolerance).filter(|it| it.of_row == 0.0).map(|it| it.absolute);
        let (mut faults, mut unmarked, mut patchy) = (Vec::new(), None, None);
        passes.scan(tolerance, &mut |scan, _| {
            if !self.has_sensors {
                return ranges.iter_mut().try_for_each(|ranges| ranges.read(scan));
            }
            (faults, unmarked) = (terms::compare(scan, ranges.as_mut())?, scan.unmarked_start);
            patchy = scan.patchy_sensor.filter(|_| has_observations);
            Ok(())
        })?;
        log.doubts.extend(unmarked.map(|row| {
            format!(
                "its last_action goes back to zero in row {row}, so an episode is taken to start \
                 wherever it does; mark those rows in '{STARTS}'"
            )
        }));
        if let Some(key) = patchy {
            log.doubts.push(format!(
                "its {key} has values that are empty or NaN, so not every term was checked"
            ));
        } else if has_observations
            && self.has_sensors
            && sensor_names::missing(log, &self.task).is_empty()
        {
            replay.summary += " Its observations are what its sensors give.";
        }
        faults.into_iter().for_each(|fault| replay.add_fault(fault));
        let Some((terms, far_outside)) = ranges.map(|ranges| ranges.finish()) else {
            return Ok(());
        };
        replay.terms = terms;
        for sentence in far_outside {
            replay.summary += &format!(" But {sentence}.");
            runner.warnings.push(WarningCode::Observations.with(sentence));
        }
        Ok(())
    }
}
