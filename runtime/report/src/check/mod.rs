//! `rldb-report check`: the regression gate.

mod falls;
mod finding;
#[cfg(test)]
mod fuzz;
mod gate;
mod latency;
mod margins;
mod measures;
mod misses;
mod noise;
mod pairing;
mod readings;
mod reward;
#[cfg(test)]
mod simulation;
mod subject;
mod summary;
mod verdicts;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use argh::FromArgs;
use rldb_console::arguments::PAIR_JOINT;
use rldb_console::warn;
use rldb_record::Record;

use self::reward::Tolerance;
use crate::form::Form;
use crate::read;
use crate::render::Format;

/// Fail when a verdict in the records is not a pass, or when latency, deadline misses, reward, falls
/// or margins are worse than in a baseline, by more than both a tolerance and the noise.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    example = "rldb benchmark policy.onnx --rate 50 | {command_name} --baseline old.jsonl -",
    example = "rldb verify policy.onnx --golden policy.golden.npz | {command_name} -",
    error_code(1, "A verdict is fail or caution, or something is worse."),
    error_code(2, "An error, such as a result of the baseline that is gone.")
)]
pub struct Check {
    /// files of new records; - is standard input
    #[argh(positional, arg_name = "file")]
    files: Vec<PathBuf>,

    /// a file of the records to hold them to, or - for standard input; repeatable (default: check
    /// only the verdicts)
    #[argh(option, arg_name = "file", from_str_fn(input))]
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

    /// how many more of a robot's episodes may end in a fall (default: 0%)
    #[argh(option, arg_name = "percent", default = "0.0", from_str_fn(percentage))]
    fall_tolerance: f64,

    /// how much smaller a margin of delay, push or sensor noise may be (default: 10%)
    #[argh(option, arg_name = "percent", default = "0.1", from_str_fn(percentage))]
    margin_tolerance: f64,

    /// the baseline's path of a model and its new one, where that cannot be told; repeatable
    #[argh(option, arg_name = "old> <new", from_str_fn(two_paths))]
    rename: Vec<(String, String)>,

    /// only warn of a result of the baseline that was not run again
    #[argh(switch)]
    allow_missing: bool,

    /// let a verdict of caution exit with 0
    #[argh(switch)]
    allow_caution: bool,

    /// also fail when a result was not judged: it is too noisy, has no baseline, or is an error on
    /// both sides
    #[argh(switch)]
    strict: bool,

    /// print Markdown, as for a pull request
    #[argh(switch)]
    markdown: bool,

    /// also keep the tables in this .md, .html or .txt file
    #[argh(option, short = 'o', arg_name = "file")]
    output: Option<PathBuf>,
}

pub fn run(check: Check) -> Result<ExitCode> {
    ensure!(!check.files.is_empty(), "name a file of new records, or - for standard input");
    let inputs = [&check.baseline[..], &check.files].concat();
    let output = check.output.as_deref().map(|path| report_file(path, &inputs)).transpose()?;
    let mut errors = Vec::new();
    let real = |path: &PathBuf| path.canonicalize().ok();
    for file in check.baseline.iter().filter_map(real) {
        if check.files.iter().filter_map(real).any(|new| new == file) {
            let fault = format!("{} is compared with itself", file.display());
            if check.strict { errors.push(fault + "; name a new run") } else { warn(&fault) }
        }
    }
    let old = records(&check.baseline, "the baseline", &mut errors);
    let new = records(&check.files, "the new input", &mut errors);
    let mut outcome =
        if new.is_empty() { gate::Outcome::default() } else { gate::judge(&old, &new, &check) };
    errors.append(&mut outcome.errors);
    let has_failed = outcome.has_failed(check.strict);
    let mut document = summary::document(&outcome, has_failed, errors.len());
    let format = if check.markdown { Format::Markdown } else { Format::Terminal };
    errors.extend(rldb_console::print(format.render(&document)).err().map(|it| format!("{it:#}")));
    outcome.warnings.iter().for_each(|warning| warn(warning));
    // It is written whatever happened, so that an earlier check's pass does not stay in its place.
    if let Some((file, format)) = output {
        let warnings = outcome.warnings.iter().map(|text| format!("Warning: {text}"));
        document.warnings(errors.iter().map(|text| format!("Error: {text}")).chain(warnings));
        let written = file.write(format.render(&document).as_bytes());
        errors.extend(written.err().map(|error| format!("{error:#}")));
    }
    Ok(if errors.is_empty() {
        ExitCode::from(u8::from(has_failed))
    } else {
        crate::finish(&errors)
    })
}

fn report_file(path: &Path, inputs: &[PathBuf]) -> Result<(rldb_console::OutputFile, Format)> {
    let Ok(Form::Tables(format)) = Form::for_file(Some(path)) else {
        bail!("the format of {} is not known; use .md, .html or .txt", path.display())
    };
    Ok((crate::output_file(path, inputs)?, format))
}

fn records(files: &[PathBuf], side: &str, errors: &mut Vec<String>) -> Vec<Record> {
    let mut all = Vec::new();
    for file in files {
        let before = all.len();
        let faults = read::each(file, &mut |record| all.push(record));
        if all.len() == before && faults.is_empty() {
            let name = read::name_of(file);
            errors.push(format!("{side}, {name}, holds no records; give it the output of rldb"));
        }
        errors.extend(faults);
    }
    all
}

fn input(text: &str) -> Result<PathBuf, String> {
    Ok(if text == "-" { read::STANDARD_INPUT } else { text }.into())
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
