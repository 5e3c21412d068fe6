//! Parsers for the values of flags. Each error says what would do.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use rldb_jobs::calibrate::Strategy;
use rldb_jobs::monitor::MonitorSource;
use rldb_jobs::{BackendChoice, BackendOption, RewardTolerance, Statistics};

type Parsed<T> = Result<T, String>;

pub type ObsShape = (Option<String>, Vec<usize>);
pub type Times = Vec<f64>;
pub type Bounds = Vec<f64>;
pub type Numbers = Vec<usize>;

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

fn within<T: FromStr + PartialOrd + Display>(text: &str, least: T, most: T) -> Parsed<T> {
    let value = text.trim().parse().ok().filter(|value| least <= *value && *value <= most);
    value.ok_or_else(|| format!("expected a number from {least} to {most}"))
}

fn list(text: &str, least: usize, most: usize) -> Parsed<Numbers> {
    let items = text.trim_matches(['(', ')', '[', ']', ',', ' ']).split([',', 'x']);
    let numbers: Parsed<Numbers> = items.map(|item| within(item, least, most)).collect();
    numbers
        .map_err(|_| format!("expected whole numbers from {least} to {most}, separated by commas"))
}

pub fn runs(text: &str) -> Parsed<u64> {
    within(text, 1, 1_000_000_000_000)
}

pub fn runs_or_none(text: &str) -> Parsed<u64> {
    within(text, 0, 1_000_000_000_000)
}

pub fn size(text: &str) -> Parsed<usize> {
    within(text, 1, 1_000_000)
}

pub fn sizes(text: &str) -> Parsed<Numbers> {
    list(text, 1, 1_000_000)
}

pub fn threads(text: &str) -> Parsed<usize> {
    within(text, 1, 1024)
}

pub fn episodes(text: &str) -> Parsed<u64> {
    within(text, 1, rldb_jobs::evaluate::MAX_EPISODES)
}

pub fn environments(text: &str) -> Parsed<usize> {
    within(text, 1, 65_536)
}

pub fn delay(text: &str) -> Parsed<u64> {
    within(text, 0, 1_000_000)
}

pub fn delays_ms(text: &str) -> Parsed<Times> {
    let all: Parsed<Times> = text.split(',').map(|item| within(item, 0.0, 1_000_000.0)).collect();
    let all = all.ok().filter(|all| all.len() <= 1000);
    all.ok_or("expected up to 1000 times from 0 to 1000000 ms, such as 20 or 0,20,40".to_owned())
}

pub fn percent(text: &str) -> Parsed<f64> {
    within(text.trim_end_matches('%'), 0.0, 100.0)
}

pub fn finite(text: &str) -> Parsed<f64> {
    within(text, -1e15, 1e15)
}

pub fn reward_tolerance(text: &str) -> Parsed<RewardTolerance> {
    let parsed = match text.strip_suffix('%') {
        Some(percent) => tolerance(percent).map(RewardTolerance::Percent),
        None => tolerance(text).map(RewardTolerance::Absolute),
    };
    parsed.map_err(|_| "expected a share such as 5%, or a return such as 10".to_owned())
}

pub fn strategy(text: &str) -> Parsed<Strategy> {
    let named = Strategy::ALL.into_iter().find(|strategy| strategy.name() == text);
    named.ok_or_else(|| "expected random, policy or mixed".to_owned())
}

pub fn monitor_source(text: &str) -> Parsed<MonitorSource> {
    let named = MonitorSource::ALL.into_iter().find(|source| source.name() == text);
    named.ok_or_else(|| "expected auto, cpu, jetson, tegrastats or nvidia".to_owned())
}

pub fn gpu_index(text: &str) -> Parsed<u32> {
    within::<u64>(text, 0, 1023).map(|index| index as u32)
}

pub fn interval(text: &str) -> Parsed<Duration> {
    within(text, 1, 600_000).map(Duration::from_millis)
}

pub fn video(text: &str) -> Parsed<String> {
    matches!(text, "gif" | "mp4").then(|| text.to_owned()).ok_or("expected gif or mp4".to_owned())
}

/// Counted from 0. Share 0 is share N, so that a numbering from either 0 or 1 covers them all.
pub fn shard(text: &str) -> Parsed<(usize, usize)> {
    let (share, count) = text.split_once('/').ok_or("expected K/N, such as 1/4")?;
    let count = size(count)?;
    Ok(((within(share, 0, count)? + count - 1) % count, count))
}

/// A value that has two names on the command line.
pub fn either<T: Clone + PartialEq>(
    what: &str,
    a: &Option<T>,
    b: &Option<T>,
) -> anyhow::Result<Option<T>> {
    anyhow::ensure!(a.is_none() || b.is_none() || a == b, "{what} is given twice; drop one");
    Ok(a.clone().or(b.clone()))
}

pub fn cpus(text: &str) -> Parsed<Numbers> {
    list(text, 0, 1023)
}

pub fn priority(text: &str) -> Parsed<u8> {
    within(text, 1, 99)
}

pub fn rate(text: &str) -> Parsed<f64> {
    within(text, 0.001, 100_000.0)
}

/// In whichever unit the flag names.
pub fn time(text: &str) -> Parsed<f64> {
    within(text, 0.000_001, 10_000_000.0)
}

pub fn timeout(text: &str) -> Parsed<Duration> {
    within(text, 0.5, 10_000_000.0).map(Duration::from_secs_f64)
}

pub fn tolerance(text: &str) -> Parsed<f64> {
    within(text, 0.0, 1_000_000.0)
}

pub fn obs_shape(text: &str) -> Parsed<ObsShape> {
    let (name, shape) =
        text.rsplit_once('=').map_or((None, text), |(name, shape)| (Some(name), shape));
    let shape = list(shape, 1, 1 << 31).map_err(|_| "expected a shape such as 4 or 3,84,84")?;
    Ok((name.map(String::from), shape))
}

pub fn bounds(text: &str) -> Parsed<Bounds> {
    let items = text.trim_matches(['[', ']', ' ']).split(',');
    let bounds: Parsed<Bounds> =
        items.map(|item| within(item, f64::NEG_INFINITY, f64::INFINITY)).collect();
    bounds.map_err(|_| "expected numbers separated by commas, such as -1 or -1,0,-inf".to_owned())
}

pub fn statistics(text: &str) -> Parsed<Statistics> {
    Ok(if text == "none" { Statistics::None } else { Statistics::File(text.into()) })
}

pub fn yes_or_no(text: &str) -> Parsed<bool> {
    match &*text.to_lowercase() {
        "yes" | "true" => Ok(true),
        "no" | "false" => Ok(false),
        _ => Err("expected yes or no".to_owned()),
    }
}

pub fn state(text: &str) -> Parsed<(String, String)> {
    let (input, output) = text.split_once('=').ok_or("expected INPUT=OUTPUT")?;
    Ok((input.to_owned(), output.to_owned()))
}

pub fn backend(text: &str) -> Parsed<BackendChoice> {
    match text {
        "" => Err("expected a name, a path, auto or all".to_owned()),
        "auto" => Ok(BackendChoice::Auto),
        "all" => Ok(BackendChoice::All),
        _ => Ok(BackendChoice::Named(text.to_owned())),
    }
}

pub fn backend_option(text: &str) -> Parsed<BackendOption> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE or BACKEND:KEY=VALUE")?;
    let (backend, key) =
        key.split_once(':').map_or((None, key), |(backend, key)| (Some(backend), key));
    Ok(BackendOption {
        backend: backend.map(String::from),
        key: key.to_owned(),
        value: value.to_owned(),
    })
}
