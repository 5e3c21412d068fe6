//! `rldb-report`: records in, tables and pictures out. It runs no model.

mod chart;
mod check;
mod disturbances;
mod document;
mod form;
#[cfg(test)]
mod fuzz;
mod lists;
mod logs;
mod picture;
mod ratio;
mod read;
mod render;
mod report;
mod settings;
mod statistics;
mod units;
mod view;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use argh::{EarlyExit, FromArgs};
use rldb_console::signals::{self, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use rldb_console::{OutputFile, arguments};

fn main() -> ExitCode {
    signals::watch(&[SIGINT, SIGTERM, SIGHUP, SIGQUIT], picture::play::restore_terminal);
    let status = run().unwrap_or_else(arguments::exit_early);
    signals::end_if_caught();
    status
}

fn run() -> Result<ExitCode, EarlyExit> {
    let words = arguments::typed()?;
    // The command's name comes first, or else after the word that asks for its help.
    let at = usize::from(words.first().is_some_and(|first| arguments::HELP.contains(&&**first)));
    let others = || [&words[..at], &words[at + 1..]].concat();
    match words.get(at).map(String::as_str) {
        Some("check") => start("rldb-report check", &others(), check::run),
        Some("stats") => start("rldb-report stats", &others(), logs::stats),
        Some("plot") => start("rldb-report plot", &others(), logs::plot),
        Some("plot-all") => start("rldb-report plot-all", &others(), logs::plot_all),
        _ => start("rldb-report", &words, report::run),
    }
}

fn start<Flags: FromArgs>(
    name: &str,
    words: &[String],
    command: fn(Flags) -> Result<ExitCode>,
) -> Result<ExitCode, EarlyExit> {
    let flags = arguments::parse(name, words, read::STANDARD_INPUT)?;
    Ok(command(flags).unwrap_or_else(|error| finish(&[format!("{error:#}")])))
}

/// Shows a command's errors, and gives the exit status for them.
fn finish(errors: &[String]) -> ExitCode {
    errors.iter().for_each(|error| rldb_console::error(error));
    ExitCode::from(if errors.is_empty() { 0 } else { 2 })
}

/// The file to write, which must be none of the inputs.
fn output_file(path: &Path, inputs: &[PathBuf]) -> Result<OutputFile> {
    let file = OutputFile::named(path.to_owned())?;
    let mut inputs = inputs.iter().map(PathBuf::as_path).chain([Path::new("/dev/stdin")]);
    inputs.try_for_each(|input| file.refuse_to_replace(input))?;
    Ok(file)
}
