//! One model on one backend at one batch size, and its timed runs.

mod summary;

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rldb_console::progress;
use rldb_measure::energy::STRETCH_S;
use rldb_measure::{Deadlines, Length, Pace, ROUNDS, Rounds, Tick};
use rldb_policy::internal::{ModelFile, Rows};
use rldb_worker::protocol::{Supply, Time, Timed, WarmUp};

use super::sensors::{Metered, SensorLog};
use super::{FEWEST_CHUNKS, Timing, supply};
use crate::Runner;
use crate::observations::ObservationFile;

const REWARM_RUNS: u64 = 10;

pub struct Candidate {
    runner: Runner,
    model: Rc<ModelFile>,
    timing: Timing,
    supply: Rows,
    first_action_ns: u64,
    done: Length,
    samples: Rounds,
    deadlines: Option<Deadlines>,
    metered: Option<Metered>,
}

impl Candidate {
    /// Takes the first action straight after the load, as a controller would.
    pub fn new(
        mut runner: Runner,
        model: Rc<ModelFile>,
        timing: Timing,
        observations: Option<&ObservationFile>,
    ) -> Result<Candidate> {
        progress::step(&format!("warming up {}", label(&model, &runner)));
        let mut candidate = Candidate {
            supply: supply::make(&mut runner, observations, timing.seed)?,
            runner,
            model,
            timing,
            first_action_ns: 0,
            done: Length::default(),
            samples: Rounds::default(),
            deadlines: timing.deadline_ns().map(|ns| Deadlines::new(ns, timing.pace())),
            metered: None,
        };
        candidate.first_action_ns =
            candidate.supply_and_run(timing.num_warmup.saturating_add(1))?;
        Ok(candidate)
    }

    /// Returns the time of the first run.
    fn supply_and_run(&mut self, runs: u64) -> Result<u64> {
        let worker = &mut self.runner.backend.host;
        let (fed, values): (_, Vec<_>) =
            self.supply.iter().map(|(index, all)| (*index, all.bytes())).unzip();
        worker.ask_with(Supply { fed }, &values)?;
        worker.ask(WarmUp { runs })
    }

    pub fn pid(&self) -> u32 {
        self.runner.backend.host.pid()
    }

    pub fn pace(&self) -> Option<Pace> {
        self.timing.pace()
    }

    fn actions_per_run(&self) -> u64 {
        self.runner.batch_size as u64 * self.timing.ticks_per_call()
    }

    pub fn label(&self) -> String {
        label(&self.model, &self.runner)
    }

    pub fn run_round(&mut self, round: u64) -> Result<()> {
        let goal = self.timing.length().after_rounds(round);
        let label = self.label();
        while !self.done.reaches(goal) {
            progress::timing(&format!(
                "round {round} of {ROUNDS}, {} runs: {label}",
                self.done.runs
            ));
            let rewarm_runs = self.timing.num_warmup.min(REWARM_RUNS);
            let request = Time { rewarm_runs, wanted: goal.left_after(self.done) };
            let Timed { samples_ns, ns } = self.runner.backend.host.ask(request)?;
            for compute_ns in samples_ns {
                self.samples.add(compute_ns);
                self.deadlines
                    .iter_mut()
                    .for_each(|all| all.add(Tick { lateness_ns: 0, compute_ns }));
            }
            self.done = Length { runs: self.samples.count(), ns: self.done.ns + ns };
        }
        self.samples.end_round();
        Ok(())
    }

    pub fn run_paced(&mut self, pace: Pace) -> Result<()> {
        let label = self.label();
        let last = self.samples.count() + pace.ticks;
        let unit = if pace.chunk_steps > 1 { "chunk" } else { "tick" };
        let show = |done| progress::timing(&format!("{unit} {done} of {last}: {label}"));
        show(self.samples.count());
        let worker = &mut self.runner.backend.host;
        let patience = worker.timeout() + Duration::from_secs_f64(pace.period_s());
        let mut last_tick = Instant::now();
        worker.pace(pace, |ticks| {
            for tick in ticks {
                self.samples.add(tick.compute_ns);
                self.deadlines.iter_mut().for_each(|all| all.add(tick));
                if self.samples.count().is_multiple_of(pace.ticks.div_ceil(ROUNDS)) {
                    self.samples.end_round();
                }
                last_tick = Instant::now();
            }
            show(self.samples.count());
            last_tick.elapsed() < patience
        })
    }

    pub fn run_paced_metered(&mut self, pace: Pace, sensors: &SensorLog) -> Result<()> {
        let metered = sensors.meter(self.pid(), &mut || {
            self.run_paced(pace)?;
            Ok(self.samples.count() * self.actions_per_run())
        })?;
        self.metered = Some(metered);
        Ok(())
    }

    /// Turns are too short for a power sensor, so it gets runs of its own, after [`Self::summarise`].
    pub fn run_for_energy(&mut self, sensors: &SensorLog) -> Result<()> {
        if self.metered.is_some() || !sensors.has_power_sensor() {
            return Ok(());
        }
        progress::timing(&format!("measuring energy: {}", self.label()));
        let timing = Timing { num_runs: Some(1), duration_s: Some(STRETCH_S), ..self.timing };
        if let Some(mut pace) = (Timing { num_runs: None, ..timing }).pace() {
            // The mean power would otherwise depend on where in the stretch a rare call fell.
            if pace.chunk_steps > 1 {
                pace.ticks = pace.ticks.max(FEWEST_CHUNKS);
            }
            return self.run_paced_metered(pace, sensors);
        }
        let metered = sensors.meter(self.pid(), &mut || {
            let (began, mut runs) = (Instant::now(), 0);
            while let Some(ns) = timing.length().ns.checked_sub(began.elapsed().as_nanos() as u64) {
                let request = Time { rewarm_runs: 0, wanted: Length { runs: 1, ns } };
                runs += self.runner.backend.host.ask(request)?.samples_ns.len();
            }
            Ok(runs as u64 * self.actions_per_run())
        })?;
        self.metered = Some(metered);
        Ok(())
    }
}

fn label(model: &ModelFile, runner: &Runner) -> String {
    let name = Path::new(&model.id.path).file_name().unwrap_or_default();
    format!("{} on {}", name.display(), runner.backend.id.name)
}
