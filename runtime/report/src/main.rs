//! `rldb-report`: records in, tables and pictures out. It runs no model.

mod arguments;
mod chart;
mod check;
mod console;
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
mod signals;
mod statistics;
mod units;
mod view;
mod write;

use std::process::ExitCode;

use anyhow::Result;
use argh::FromArgs;

fn main() -> ExitCode {
    let status = run().unwrap_or_else(|error| console::finish(&[format!("{error:#}")]));
    signals::deliver_interrupt();
    status
}

fn run() -> Result<ExitCode> {
    let words = arguments::typed()?;
    match words.first().map(String::as_str) {
        Some("check") => start("rldb-report check", &words[1..], check::run),
        Some("stats") => start("rldb-report stats", &words[1..], logs::stats),
        Some("plot") => start("rldb-report plot", &words[1..], logs::plot),
        Some("plot-all") => start("rldb-report plot-all", &words[1..], logs::plot_all),
        _ => start("rldb-report", &words, report::run),
    }
}

fn start<Flags: FromArgs>(
    name: &str,
    words: &[String],
    command: fn(Flags) -> Result<ExitCode>,
) -> Result<ExitCode> {
    arguments::parse(name, words)?.map_or(Ok(ExitCode::SUCCESS), command)
}
