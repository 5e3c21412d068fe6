//! Times the candidates that are still in, and drops those that miss the deadline.

use anyhow::Result;
use rldb_measure::judge::short;
use rldb_record::{Benchmark, Deadline, Verdict};

use super::Settings;
use super::entry::Entry;
use super::referee::Referee;
use crate::Job;
use crate::benchmark::{Entrant, Timing, Watch};

const BACK_TO_BACK_S: f64 = 0.25;
const PACED_S: f64 = 0.75;
const MIN_TICKS: f64 = 10.0;
/// A second run is this many times as long as the first.
const SECOND_RUN: f64 = 4.0;
const WOKEN_LATE: &str =
    ", since the machine wakes it late; try --cpu, --priority and --lock-memory";

pub fn time_survivors(
    job: &mut Job,
    settings: &Settings,
    entries: &mut [Entry],
    referee: &Referee,
    watch: Option<&Watch>,
) -> Result<()> {
    let usual_s =
        settings.rate_hz.map_or(BACK_TO_BACK_S, |rate_hz| PACED_S.max(MIN_TICKS / rate_hz));
    let duration_s = settings.duration_s.unwrap_or(usual_s);
    let is_met = |deadline: &Deadline| {
        deadline.misses as f64 <= deadline.ticks as f64 * settings.max_miss_percent / 100.0
    };
    let mut standing: Vec<&mut Entry> =
        entries.iter_mut().filter(|entry| entry.is_standing()).collect();
    time(job, settings, duration_s, &mut standing, referee, watch)?;

    // In a short run, one stall of the machine can cost a candidate that has time to spare. Its
    // misses still count, among more ticks.
    let mut unlucky: Vec<&mut Entry> = standing.iter_mut().map(|entry| &mut **entry).collect();
    unlucky.retain(|entry| {
        let Some((deadline, latency)) =
            entry.result.deadline.as_ref().zip(entry.result.latency.as_ref())
        else {
            return false;
        };
        !is_met(deadline)
            && deadline.misses * 10 <= deadline.ticks
            && Some(2.0 * latency.p90_ms) < deadline.deadline_ms
    });
    time(job, settings, SECOND_RUN * duration_s, &mut unlucky, referee, None)?;

    let period_ms = settings.rate_hz.map_or(f64::INFINITY, |rate_hz| 1e3 / rate_hz);
    for entry in standing {
        // Turns are too short to show a queue that grows slowly towards a late deadline.
        if entry.result.latency.as_ref().is_some_and(|latency| latency.mean_ms > period_ms) {
            entry.lose(format!("it takes longer than the period of {} ms", short(period_ms)));
        }
        if let Some(missed) = entry.result.deadline.clone().filter(|deadline| !is_met(deadline)) {
            let (misses, ticks, ms) =
                (missed.misses, missed.ticks, missed.deadline_ms.unwrap_or(0.0));
            let p99_ms = entry.result.latency.as_ref().map(|latency| latency.p99_ms);
            let is_woken_late = missed.rate_hz.is_some() && p99_ms < Some(ms.min(period_ms) / 2.0);
            let cause = if is_woken_late { WOKEN_LATE } else { "" };
            entry.lose(format!(
                "it misses the deadline of {} ms on {misses} of {ticks} ticks{cause}",
                short(ms)
            ));
        }
    }
    Ok(())
}

fn time(
    job: &mut Job,
    settings: &Settings,
    duration_s: f64,
    entries: &mut [&mut Entry],
    referee: &Referee,
    watch: Option<&Watch>,
) -> Result<()> {
    let mut timing = Timing {
        rate_hz: settings.rate_hz,
        deadline_ms: settings.deadline_ms,
        ..Timing::brief(duration_s)
    };
    if timing.rate_hz.is_some() {
        timing.num_runs = None;
    }
    let mut entrants = Vec::new();
    for contender in entries.iter().filter_map(|entry| entry.contender.as_ref()) {
        let (model, runner) = (contender.model.clone(), &contender.runner);
        let (prepared, scheduling) = (model.prepare(&runner.plan)?, &settings.scheduling);
        let runner = runner.copy_prepared(
            &model,
            &prepared,
            runner.threads,
            scheduling,
            &mut job.console,
        )?;
        entrants.push(Entrant { model, runner, observations: referee.calibration.as_ref() });
    }
    let results = timing.time_and_meter(entrants, watch);
    for (entry, timed) in entries.iter_mut().filter(|entry| entry.is_standing()).zip(results) {
        match timed {
            Ok(Benchmark { non_finite_runs: Some(runs @ 1..), .. }) => {
                entry.result.verdict = Some(Verdict::Fail);
                entry.lose(format!("{runs} of its timed runs gave NaN or infinity"));
            }
            Ok(Benchmark { latency, deadline, system, .. }) => {
                entry.result.deadline = pooled(entry.result.deadline.take(), deadline);
                entry.result.latency = Some(latency);
                if let Some(system) = system {
                    entry.note_energy(system);
                }
            }
            Err(error) => entry.lose(format!("{error:#}")),
        }
    }
    Ok(())
}

fn pooled(earlier: Option<Deadline>, later: Option<Deadline>) -> Option<Deadline> {
    let (earlier, mut all) = (earlier.unwrap_or_default(), later?);
    (all.ticks, all.misses) = (all.ticks + earlier.ticks, all.misses + earlier.misses);
    if earlier.worst_response_ms > all.worst_response_ms {
        all.worst_response_ms = earlier.worst_response_ms;
    }
    Some(all)
}
