//! `rldb benchmark`: how long each model takes to act, on each backend and at each batch size.

mod candidate;
mod sensors;
mod supply;
mod timing;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use rldb_measure::ROUNDS;
use rldb_policy::internal::{ModelFile, Plan};
use rldb_record::{Warning, WarningCode};

use self::candidate::Candidate;
pub(crate) use self::sensors::SensorLog;
pub use self::timing::Timing;
pub(crate) use self::timing::{FEWEST_CHUNKS, TimedModel};
use crate::monitor::Monitoring;
use crate::observations::ObservationLog;
use crate::{Backends, Job, ModelOptions, Runner};

pub struct Settings {
    pub models: Vec<String>,
    pub model_options: ModelOptions,
    pub backends: Backends,
    /// Empty for each model's own default.
    pub batch_sizes: Vec<usize>,
    pub timing: Timing,
    pub observations: Option<PathBuf>,
    /// `None` reads no sensor.
    pub monitor: Option<Monitoring>,
    pub profile: bool,
}

impl Settings {
    fn as_options(&self, timing: Timing, sensors: Option<&SensorLog>) -> BTreeMap<String, String> {
        let options = [
            ("min_runs", Some(timing.length().runs.to_string())),
            ("min_duration_s", Some((timing.length().ns as f64 / 1e9).to_string())),
            ("num_warmup", Some(timing.num_warmup.to_string())),
            ("chunk_steps", timing.chunk_steps.map(|steps| steps.to_string())),
            ("wake", timing.rate_hz.map(|_| timing.wake.name().to_owned())),
            ("threads", Some(self.backends.threads.to_string())),
            ("observations", self.observations.as_ref().map(|path| path.display().to_string())),
            ("monitor", Some(sensors.is_some().to_string())),
        ];
        let mut options = Vec::from(options);
        options.extend(self.backends.host.scheduling.as_options());
        options.extend(sensors.into_iter().flat_map(|sensors| sensors.monitoring.as_options()));
        crate::job::options(options)
    }
}

pub fn run(job: &mut Job, settings: &Settings) -> Result<()> {
    // What the machine refuses is not for each backend to decline.
    settings.backends.host.scheduling.check()?;
    let observations = settings.observations.as_deref();
    let observations = observations.map(|path| job.open_observations(path)).transpose()?;
    let sensors =
        settings.monitor.map(|monitoring| SensorLog::start(job, monitoring)).transpose()?;
    let mut bench = Bench { job, settings, observations, sensors, candidates: Vec::new() };
    let locations = Vec::from_iter(settings.models.iter().map(String::as_str));
    let shares = crate::sharing::for_each(&settings.backends, &locations);
    for (location, backends) in locations.iter().zip(&shares) {
        let options = settings.model_options.for_one_of(location, &locations);
        let loaded = bench.load(location, &options, backends);
        bench.go_on_after(loaded, None)?;
        // A control loop has the machine to itself, so its worker need not wait for the others.
        if settings.timing.rate_hz.is_some() {
            bench.run_paced()?;
        }
    }
    bench.run_in_rounds()
}

/// A controller takes its threads from the model, and a command from the user.
fn doubt_about_threads(runner: &Runner, model: &ModelFile) -> Option<Warning> {
    let tuned = model.tuned_backend().ok()??;
    (runner.backend.answers_to(&tuned.name) && runner.threads < tuned.threads).then(|| {
        let (chosen, used) = (tuned.threads, runner.threads);
        WarningCode::NotAsTuned
            .with(format!("`tune` chose {chosen} threads for it, and it has {used}"))
    })
}

struct Bench<'a> {
    job: &'a mut Job,
    settings: &'a Settings,
    observations: Option<ObservationLog>,
    sensors: Option<SensorLog>,
    candidates: Vec<Candidate>,
}

impl Bench<'_> {
    fn go_on_after(&mut self, result: Result<()>, batch_size: Option<usize>) -> Result<()> {
        result.or_else(|error| self.job.fail(&error, None, batch_size))
    }

    fn load(&mut self, location: &str, options: &ModelOptions, backends: &Backends) -> Result<()> {
        let model = Rc::new(self.job.open_model(location, options)?);
        let sizes = &self.settings.batch_sizes;
        for batch_size in sizes.iter().copied().map(Some).chain(sizes.is_empty().then_some(None)) {
            let loaded = self.load_at(backends, &model, batch_size);
            self.go_on_after(loaded, batch_size)?;
        }
        Ok(())
    }

    fn load_at(
        &mut self,
        backends: &Backends,
        model: &Rc<ModelFile>,
        batch_size: Option<usize>,
    ) -> Result<()> {
        // One row gives the shapes. How many are used shows only once the model is loaded.
        let first = self.observations.as_mut().map(|log| log.read(model, Some(1))).transpose()?;
        let plan = first.map(|file| file.plan(model, None)).transpose()?.unwrap_or_default();
        let plan = Plan { batch_size, row_shapes: plan.row_shapes, all_outputs: false };
        let has_power_sensor = self.sensors.as_ref().is_some_and(SensorLog::has_power_sensor);
        for mut runner in self.job.start(backends, model, &plan)? {
            let timing = self.settings.timing.for_policy(&runner, model)?;
            let timing = if has_power_sensor { timing.fit_for_energy() } else { timing };
            let about_chunks =
                timing.rate_hz.and_then(|_| Timing::doubt_about_chunks(&runner, model));
            runner
                .warnings
                .extend(about_chunks.into_iter().chain(doubt_about_threads(&runner, model)));
            runner.warnings.extend(timing.doubt_about_waking(model));
            let backend = runner.backend.id.clone();
            let log = self.observations.as_mut();
            let file = log.map(|log| log.read_rows(model, &runner, supply::most_rows(&runner)));
            let candidate = file
                .transpose()
                .and_then(|file| Candidate::new(runner, Rc::clone(model), timing, file.as_ref()));
            match candidate {
                Ok(candidate) => self.candidates.push(candidate),
                Err(error) => self.job.fail(&error, Some(&backend), batch_size)?,
            }
        }
        Ok(())
    }

    fn run_paced(&mut self) -> Result<()> {
        for mut candidate in std::mem::take(&mut self.candidates) {
            let Some(pace) = candidate.pace().filter(|_| !self.job.output.is_unread()) else {
                break;
            };
            let result = match &self.sensors {
                Some(sensors) => candidate.run_paced_metered(pace, sensors),
                None => candidate.run_paced(pace),
            };
            if self.survives(&candidate, result)? {
                self.finish(candidate)?;
            }
        }
        Ok(())
    }

    /// Each candidate takes a turn in every round, so that drift in the machine hits all alike.
    fn run_in_rounds(mut self) -> Result<()> {
        for round in 1..=ROUNDS {
            for mut candidate in std::mem::take(&mut self.candidates) {
                let result = match &self.sensors {
                    Some(sensors) => {
                        sensors.during(candidate.pid(), &mut || candidate.run_round(round))
                    }
                    None => candidate.run_round(round),
                };
                if self.survives(&candidate, result)? {
                    self.candidates.push(candidate);
                }
            }
        }
        std::mem::take(&mut self.candidates)
            .into_iter()
            .try_for_each(|candidate| self.finish(candidate))
    }

    fn survives(&mut self, candidate: &Candidate, result: Result<()>) -> Result<bool> {
        result.as_ref().err().map(|error| candidate.fail(self.job, error)).transpose()?;
        Ok(result.is_ok())
    }

    fn finish(&mut self, candidate: Candidate) -> Result<()> {
        candidate.finish(self.job, self.settings, self.sensors.as_ref())
    }
}
