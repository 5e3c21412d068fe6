//! `rldb-report check`: the regression gate.

mod finding;
mod gate;
mod latency;
mod misses;
mod noise;
mod pairing;
mod reward;
#[cfg(test)]
mod simulation;
mod subject;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use argh::FromArgs;
use rldb_record::Record;

use self::finding::Status;
use self::reward::Tolerance;
use crate::arguments::PAIR_JOINT;
use crate::commands::say;
use crate::render::Format;
use crate::{read, write};

/// Fail when latency, deadline misses or reward are worse than in a baseline, by more than both a
/// tolerance and the noise.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    example = "rldb benchmark policy.onnx --rate 50 | {command_name} --baseline old.jsonl -",
    error_code(1, "Something is worse."),
    error_code(2, "An error, such as a result of the baseline that is gone.")
)]
pub struct Check {
    /// files of new records; - is standard input
    #[argh(positional, arg_name = "file")]
    files: Vec<PathBuf>,

    /// a file of the records to hold them to; repeatable
    #[argh(option, arg_name = "file")]
    baseline: Vec<PathBuf>,

    /// how much slower the median may be (default: 10%)
    #[argh(option, arg_name = "percent", default = "0.1", from_str_fn(percentage))]
    latency_tolerance: f64,

    /// how much slower P99 may be (default: 25%)
    #[argh(option, arg_name = "percent", default = "0.25", from_str_fn(percentage))]
    tail_tolerance: f64,

    /// how many more of the ticks may be missed (default: 0.1%)
    #[argh(option, arg_name = "percent", default = "0.001", from_str_fn(percentage))]
    miss_tolerance: f64,

    /// how much of the mean return may be lost, as a percentage or in its own units (default: 5%)
    #[argh(option, arg_name = "loss", default = "Tolerance::Share(0.05)", from_str_fn(loss))]
    reward_tolerance: Tolerance,

    /// the baseline's path of a model and its new one, where that cannot be told; repeatable
    #[argh(option, arg_name = "old> <new", from_str_fn(two_paths))]
    rename: Vec<(String, String)>,

    /// only warn of a result of the baseline that was not run again
    #[argh(switch)]
    allow_missing: bool,

    /// also fail when a result is too noisy to judge
    #[argh(switch)]
    strict: bool,

    /// print Markdown, as for a pull request
    #[argh(switch)]
    markdown: bool,
}

pub fn run(check: Check) -> Result<ExitCode> {
    ensure!(!check.baseline.is_empty(), "name the records to compare with: --baseline old.jsonl");
    ensure!(!check.files.is_empty(), "name a file of new records, or - for standard input");
    let real = |path: &PathBuf| path.canonicalize().ok();
    for file in check.baseline.iter().filter_map(real) {
        if check.files.iter().filter_map(real).any(|new| new == file) {
            say("warning", &format!("{} is compared with itself", file.display()));
        }
    }
    let mut errors = Vec::new();
    let old = records(&check.baseline, "the baseline", &mut errors);
    let new = records(&check.files, "the new input", &mut errors);
    let mut status = 2;
    if !old.is_empty() && !new.is_empty() {
        let mut outcome = gate::judge(&old, &new, &check)?;
        errors.append(&mut outcome.errors);
        let is_too_noisy = check.strict && outcome.count(Status::TooNoisy) > 0;
        let has_failed = outcome.count(Status::Worse) > 0 || is_too_noisy;
        status = if errors.is_empty() { u8::from(has_failed) } else { 2 };
        let format = if check.markdown { Format::Markdown } else { Format::Terminal };
        write::to_stdout(format.render(&summary::document(&outcome, has_failed, errors.len())))?;
        outcome.warnings.iter().for_each(|warning| say("warning", warning));
    }
    errors.iter().for_each(|error| say("error", error));
    Ok(ExitCode::from(status))
}

fn records(files: &[PathBuf], side: &str, errors: &mut Vec<String>) -> Vec<Record> {
    let mut all = Vec::new();
    for file in files {
        let (records, faults) = read::all(std::slice::from_ref(file));
        if records.is_empty() && faults.is_empty() {
            let name = read::name_of(file);
            errors.push(format!("{side}, {name}, holds no records; give it the output of rldb"));
        }
        all.extend(records);
        errors.extend(faults);
    }
    all
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0)
}

/// Without its sign, 0.1 could be a tenth or a thousandth.
fn percentage(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').map_or(amount(text).filter(|&bare| bare == 0.0), amount);
    percent.map(|percent| percent / 100.0).ok_or("expected a percentage, such as 10%".to_owned())
}

fn loss(text: &str) -> Result<Tolerance, String> {
    let share = || percentage(text).ok().map(Tolerance::Share);
    let tolerance = amount(text).map(Tolerance::Return).or_else(share);
    tolerance.ok_or("expected a percentage, such as 5%, or an amount of return".to_owned())
}

fn two_paths(text: &str) -> Result<(String, String), String> {
    let (old, new) = text.split_once(PAIR_JOINT).ok_or("expected two paths")?;
    Ok((old.to_owned(), new.to_owned()))
}
