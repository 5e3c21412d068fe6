//! How the control loop really ran, from a log's time stamps.

use std::sync::Arc;

use anyhow::Result;
use rldb_arrays::Series;
use rldb_measure::Distribution;
use rldb_measure::judge::short;
use rldb_record::{LoopTiming, Replay, Warning, WarningCode};
use rldb_replay::Portion;
use rldb_replay::timing::{Periods, UNITS, unit_of};
use rldb_task::Task;

use super::Log;

const TIME: &str = "time";
/// The same, for a user who says what unit a column has. They are in the order of `UNITS`.
const TIMES_IN: [&str; 4] = ["time_s", "time_ms", "time_us", "time_ns"];
const SENSOR_TIME: &str = "sensor_time";
const ACTION_TIME: &str = "action_time";
/// ROS has whole seconds in one field, and the rest in another.
const NANOSECONDS: &str = "nanosec";

/// How a name may end, for each of `UNITS`.
const ENDINGS: [&str; 4] =
    ["s sec secs seconds", "ms msec millis", "us usec micros", "ns nsec nanos"];
/// A rate that is further than this share from the task's is worth a warning.
const RATE_TOLERANCE: f64 = 0.02;
/// So is a jitter that is more than this share of a step.
const JITTER_TOLERANCE: f64 = 0.1;
/// Two stamps that are further apart than this are from different clocks.
const MAX_LATENCY_S: f64 = 60.0;

/// The time stamps to look for in a log.
pub fn series() -> Vec<Series> {
    let one = |key, stems| Series { key, stems, size: Some(1), labels: Vec::new() };
    let of_event = |events: &str| {
        let mut names = Vec::new();
        for event in events.split(' ') {
            for word in ["time", "timestamp", "stamp", "t", "ts"] {
                names.extend([format!("{event}_{word}"), format!("{word}_{event}")]);
            }
        }
        in_any_unit(&names.join(" "))
    };
    let mut all = vec![
        one(SENSOR_TIME, of_event("sensor sensors obs observation state sense read recv")),
        one(ACTION_TIME, of_event("action act send sent write publish")),
        one(
            TIME,
            in_any_unit("time timestamp time_stamp stamp header_stamp wall_time elapsed t ts"),
        ),
        Series::new(
            NANOSECONDS,
            "nanosec stamp_nanosec header_stamp_nanosec header_stamp_nsecs",
            Vec::new(),
        ),
    ];
    all.extend(TIMES_IN.map(|key| one(key, Vec::new())));
    all
}

/// Each of these names, with each ending that states a unit and with none.
fn in_any_unit(names: &str) -> Vec<String> {
    let mut stems = Vec::new();
    for name in names.split(' ') {
        let endings = ENDINGS.iter().flat_map(|endings| endings.split(' '));
        stems.extend(endings.map(|ending| format!("{name}_{ending}")));
        stems.push(name.to_owned());
    }
    stems
}

/// One column of stamps.
#[derive(Clone, Copy)]
struct Stamps {
    key: &'static str,
    /// How many of its unit make a second.
    per_s: f64,
    has_nanoseconds: bool,
}

impl Stamps {
    fn seconds(self, portion: &Portion, row: usize) -> f64 {
        let value = |key| portion.row(key, row).map_or(f64::NAN, |values| values[0]);
        value(self.key) / self.per_s
            + if self.has_nanoseconds { value(NANOSECONDS) / 1e9 } else { 0.0 }
    }
}

pub fn examine(
    log: &mut Log,
    task: Option<&Arc<Task>>,
    replay: &mut Replay,
    warnings: &mut Vec<Warning>,
) -> Result<()> {
    let mut doubts = Vec::new();
    replay.timing = timing(log, task.map(|task| task.step_s()), &mut doubts)?;
    let path = log.path().display();
    warnings.extend(doubts.iter().map(|doubt| WarningCode::Delay.with(format!("{path}: {doubt}"))));
    Ok(())
}

fn timing(
    log: &mut Log,
    step_s: Option<f64>,
    doubts: &mut Vec<String>,
) -> Result<Option<LoopTiming>> {
    let chosen = TIMES_IN.iter().position(|key| log.has(key));
    let keys = [chosen.map_or(TIME, |unit| TIMES_IN[unit]), SENSOR_TIME, ACTION_TIME];
    if !keys.iter().any(|key| log.has(key)) {
        return Ok(None);
    }
    log.rewind();
    let Some(first) = log.next(None)? else { return Ok(None) };
    let [own, sensed, acted] = keys.map(|key| {
        let (values, name) = (first.get(key)?, log.stem(key).unwrap_or(key));
        let ending = name.rsplit_once('_').map_or("", |(_, ending)| ending);
        let named = ENDINGS.iter().position(|endings| endings.split(' ').any(|it| it == ending));
        let has_nanoseconds = key == keys[0] && named == Some(0) && log.has(NANOSECONDS);
        let chosen = chosen.filter(|_| log.stem(key).is_none());
        let unit = named.or(chosen).or_else(|| guess_unit(name, values, step_s, doubts))?;
        Some(Stamps { key, per_s: UNITS[unit].1, has_nanoseconds })
    });
    let Some(ticks) = own.or(acted).or(sensed) else { return Ok(None) };
    // A row's own stamp may be taken before the policy runs, so it never stands for the action's.
    let ends = sensed.or(own).zip(acted);

    let (mut periods, mut latencies, mut strays) = (Periods::default(), Distribution::default(), 0);
    let mut next = Some(first);
    while let Some(portion) = next {
        for row in 0..portion.rows {
            periods.add(portion.first_row + row, ticks.seconds(&portion, row), portion.starts[row]);
            let Some((sensed, acted)) = ends else { continue };
            match acted.seconds(&portion, row) - sensed.seconds(&portion, row) {
                latency_s @ 0.0..=MAX_LATENCY_S => latencies.add((latency_s * 1e9).round() as u64),
                _ => strays += 1,
            }
        }
        next = log.next(None)?;
    }
    let faults = [
        ("are missing", periods.missing),
        ("repeat the one before", periods.repeated),
        ("go backwards", periods.backwards),
    ];
    for (fault, rows) in faults.into_iter().filter(|(_, rows)| rows.count > 0) {
        let (count, row) = (rows.count, rows.first);
        doubts.push(format!(
            "{count} of its time stamps {fault}, first in row {row}, and are left out"
        ));
    }
    let Some(mut timing) = periods.timing() else {
        doubts.push("its time stamps are too coarse or too few to time the loop; log each with all its digits, as float64 or int64".to_owned());
        return Ok(None);
    };
    timing.expected_rate_hz = step_s.map(|step_s| 1.0 / step_s);
    doubts.extend(about_the_loop(&timing));
    // What is left of two clocks that disagree would flatter the device.
    let is_one_clock = strays * 10 <= latencies.count();
    if strays > 0 {
        let outcome = if is_one_clock {
            "which are left out"
        } else {
            "so there is no latency; take both from one clock"
        };
        doubts.push(format!(
            "the action's stamp is missing, before the sensors' or over a minute after it in {strays} rows, {outcome}"
        ));
    }
    if is_one_clock && latencies.count() > 0 {
        let latency = latencies.latency(1);
        (timing.latency_p50_ms, timing.latency_p99_ms) =
            (Some(latency.p50_ms), Some(latency.p99_ms));
        timing.latency_max_ms = Some(latency.max_ms);
        (timing.latencies_ms, timing.latency_histogram) = (latency.latencies_ms, latency.histogram);
    }
    Ok(Some(timing))
}

fn guess_unit(
    name: &str,
    values: &[f64],
    step_s: Option<f64>,
    doubts: &mut Vec<String>,
) -> Option<usize> {
    let found = unit_of(values, step_s);
    let outcome = match found {
        Some((_, true)) => return found.map(|(unit, _)| unit),
        Some((unit, false)) => format!("is taken to be in {}", UNITS[unit].0),
        None => "does not rise, or only counts the rows, so it is left out".to_owned(),
    };
    doubts
        .push(format!("'{name}' {outcome}; to say its unit, end its name in _s, _ms, _us or _ns"));
    found.map(|(unit, _)| unit)
}

fn about_the_loop(timing: &LoopTiming) -> Vec<String> {
    let &LoopTiming { rate_hz, jitter_ms, gaps, longest_gap_ms, longest_gap_row, .. } = timing;
    let mut doubts = Vec::new();
    if let Some(expected) =
        timing.expected_rate_hz.filter(|it| (rate_hz / it - 1.0).abs() > RATE_TOLERANCE)
    {
        doubts.push(format!(
            "its rows come at {} Hz, and the task's steps at {} Hz",
            short(rate_hz),
            short(expected)
        ));
    }
    if jitter_ms * rate_hz > 1e3 * JITTER_TOLERANCE {
        doubts.push(format!(
            "the time between its rows varies by {} ms around {} ms",
            short(jitter_ms),
            short(1e3 / rate_hz)
        ));
    }
    if gaps > 0 {
        doubts.push(format!(
            "the loop stalled or rows were lost {}; the longest gap is {} ms, before row {longest_gap_row}",
            if gaps == 1 { "once".to_owned() } else { format!("{gaps} times") },
            short(longest_gap_ms)
        ));
    }
    doubts
}
