//! One model on one backend at one batch size, from its first action to its record.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, bail};
use rldb_measure::energy::STRETCH_S;
use rldb_measure::{Deadlines, Length, Pace, ROUNDS, Rounds, Tick, Warning, to_ms};
use rldb_platform::peak_rss_bytes;
use rldb_record::{Benchmark, Body, OperatorTime, System, fill};

use super::watch::{Metered, Watch};
use super::{Settings, Timing, supply};
use crate::Job;
use crate::model_file::ModelFile;
use crate::monitor::to_mb;
use crate::observations::ObservationFile;
use crate::output::Console;
use crate::rows::Rows;
use crate::runner::{OUT_OF_TURN, Runner};
use crate::worker::protocol::{Reply, Request, numbers};

const REWARM_RUNS: u64 = 10;
const MAX_PROFILE_RUNS: u64 = 500;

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
        let mut candidate = Candidate {
            supply: supply::make(&mut runner, observations, timing.seed)?,
            runner,
            model,
            timing,
            first_action_ns: 0,
            done: Length::default(),
            samples: Rounds::default(),
            deadlines: timing.deadline_ns().map(Deadlines::new),
            metered: None,
        };
        candidate.first_action_ns =
            candidate.supply_and_run(timing.num_warmup.saturating_add(1))?;
        Ok(candidate)
    }

    /// Returns the time of the first run.
    fn supply_and_run(&mut self, runs: u64) -> Result<u64> {
        let worker = &mut self.runner.backend.worker;
        let (fed, values): (_, Vec<_>) =
            self.supply.iter().map(|(index, all)| (*index, all.bytes())).unzip();
        worker.ask(&Request::Supply { fed }, &values)?;
        let (Reply::Done { ns }, _) = worker.ask(&Request::WarmUp { runs }, &[])? else {
            bail!(OUT_OF_TURN)
        };
        Ok(ns)
    }

    pub fn pid(&self) -> u32 {
        self.runner.backend.worker.pid()
    }

    pub fn label(&self) -> String {
        let name = Path::new(&self.model.id.path).file_name().unwrap_or_default();
        format!("{} on {}", name.display(), self.runner.backend.id.name)
    }

    pub fn run_round(&mut self, round: u64) -> Result<()> {
        let goal = self.timing.length().after_rounds(round);
        while !self.done.reaches(goal) {
            let Length { runs, ns } = goal.left_after(self.done);
            let request =
                Request::Time { rewarm_runs: self.timing.num_warmup.min(REWARM_RUNS), runs, ns };
            let (Reply::Done { ns }, samples) = self.runner.backend.worker.ask(&request, &[])?
            else {
                bail!(OUT_OF_TURN)
            };
            for compute_ns in numbers(&samples) {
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

    pub fn run_paced(&mut self, pace: Pace, console: &mut Console) -> Result<()> {
        let label = self.label();
        let worker = &mut self.runner.backend.worker;
        let patience = worker.timeout() + Duration::from_secs_f64(1.0 / pace.rate_hz);
        let mut last_tick = Instant::now();
        let Pace { rate_hz, ticks, give_up_after_ns } = pace;
        worker.ask_watching(
            &Request::Pace { rate_hz, ticks, give_up_after_ns },
            &[],
            |_, attached| {
                let mut numbers = numbers(attached);
                while let Some((lateness_ns, compute_ns)) = numbers.next().zip(numbers.next()) {
                    self.samples.add(compute_ns);
                    self.deadlines
                        .iter_mut()
                        .for_each(|all| all.add(Tick { lateness_ns, compute_ns }));
                    if self.samples.count().is_multiple_of(ticks.div_ceil(ROUNDS)) {
                        self.samples.end_round();
                    }
                    last_tick = Instant::now();
                }
                console.progress(&format!("tick {} of {ticks}: {label}", self.samples.count()));
                last_tick.elapsed() < patience
            },
        )?;
        Ok(())
    }

    pub fn run_paced_metered(
        &mut self,
        pace: Pace,
        watch: &Watch,
        console: &mut Console,
    ) -> Result<()> {
        let metered = watch.meter(self.pid(), &mut || {
            self.run_paced(pace, console)?;
            Ok(self.samples.count() * self.runner.batch_size as u64)
        })?;
        self.metered = Some(metered);
        Ok(())
    }

    /// Turns are too short for a power sensor, so it gets runs of its own, after [`Self::summarise`].
    pub fn run_for_energy(&mut self, watch: &Watch, console: &mut Console) -> Result<()> {
        if self.metered.is_some() || !watch.has_power_sensor() {
            return Ok(());
        }
        console.progress(&format!("measuring energy: {}", self.label()));
        let timing = Timing { num_runs: Some(1), duration_s: Some(STRETCH_S), ..self.timing };
        if let Some(pace) = (Timing { num_runs: None, ..timing }).pace() {
            return self.run_paced_metered(pace, watch, console);
        }
        let metered = watch.meter(self.pid(), &mut || {
            let (began, mut runs) = (Instant::now(), 0);
            while let Some(ns) = timing.length().ns.checked_sub(began.elapsed().as_nanos() as u64) {
                let request = Request::Time { rewarm_runs: 0, runs: 1, ns };
                runs += numbers(&self.runner.backend.worker.ask(&request, &[])?.1).count();
            }
            Ok((runs * self.runner.batch_size) as u64)
        })?;
        self.metered = Some(metered);
        Ok(())
    }

    pub fn system(&mut self, watch: &Watch) -> System {
        let (system, warnings) = watch.report(self.pid(), self.metered.take());
        self.runner.warnings.extend(warnings);
        system
    }

    pub fn fail(&self, job: &mut Job, error: &Error) -> Result<()> {
        job.model = Some(self.model.id.clone());
        job.fail(error, Some(&self.runner.backend.id), Some(self.runner.batch_size))
    }

    pub fn finish(
        mut self,
        job: &mut Job,
        settings: &Settings,
        watch: Option<&Watch>,
    ) -> Result<()> {
        let mut benchmark = match self.summarise() {
            Ok(benchmark) => benchmark,
            Err(error) => return self.fail(job, &error),
        };
        if let Some(watch) = watch {
            // The timings stand even if this fails.
            if let Err(error) = self.run_for_energy(watch, &mut job.console) {
                self.fail(job, &error.context("measuring energy failed"))?;
            }
            benchmark.system = Some(self.system(watch));
        }
        job.model = Some(self.model.id.clone());
        let mut record =
            self.runner.record(job, Body::Unknown, settings.as_options(self.timing, watch));
        if settings.profile && !self.runner.backend.abilities.can_profile {
            record
                .warnings
                .push(format!("{} cannot time its operators", self.runner.backend.id.name));
        } else if settings.profile {
            // The timings stand even if this fails.
            match self.profile(benchmark.latency.runs.unwrap_or(0), &mut job.console) {
                Ok(times) => benchmark.profile = Some(times),
                Err(error) => self.fail(job, &error.context("profiling failed"))?,
            }
        }
        record.body = Body::Benchmark(benchmark.into());
        record.seed = Some(self.timing.seed);
        job.emit(&record)
    }

    pub fn summarise(&mut self) -> Result<Benchmark> {
        let peak_rss_mb = peak_rss_bytes(Path::new("/"), self.pid()).map(to_mb);
        let (reply, _) = self.runner.backend.worker.ask(&Request::Counts, &[])?;
        let Reply::Counts { non_finite_runs, phases_ns, clock_overhead_ns } = reply else {
            bail!(OUT_OF_TURN)
        };
        let mut latency = std::mem::take(&mut self.samples).finish(self.runner.batch_size);
        latency.clock_overhead_ms = Some(to_ms(clock_overhead_ns));
        let load = self.runner.load_parts.clone();
        let phases_ms = phases_ns.iter().map(|(phase, ns)| (phase.clone(), to_ms(*ns)));
        let benchmark = fill!(Benchmark {
            batch_size: self.runner.batch_size,
            threads: Some(self.runner.threads),
            latency,
            load_ms: Some(load.prepare_ms + load.backend_start_ms + load.compile_ms),
            load: Some(load),
            first_action_ms: Some(to_ms(self.first_action_ns)),
            peak_rss_mb,
            deadline: self
                .deadlines
                .as_ref()
                .map(|deadlines| deadlines.summary(self.timing.pace())),
            computed_outputs: Some(
                self.runner.outputs.iter().map(|output| output.name.clone()).collect()
            ),
            phases_ms: (!phases_ns.is_empty()).then(|| crate::job::map_of(phases_ms)),
        });
        self.runner
            .warnings
            .extend(Warning::all_for(&benchmark, non_finite_runs).iter().map(Warning::to_string));
        Ok(benchmark)
    }

    /// On a second load, since timing each operator slows a model down.
    fn profile(&mut self, timed_runs: u64, console: &mut Console) -> Result<Vec<OperatorTime>> {
        console.progress(&format!("profiling {}", self.label()));
        self.runner.reload(&self.model, &self.runner.plan.clone(), true, console)?;
        self.supply_and_run(timed_runs.min(MAX_PROFILE_RUNS) + 1)?;
        let (Reply::Profile(mut times), _) =
            self.runner.backend.worker.ask(&Request::Profile, &[])?
        else {
            bail!(OUT_OF_TURN)
        };
        times.sort_unstable_by(|a, b| b.mean_ms.total_cmp(&a.mean_ms));
        Ok(times)
    }
}
