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
    let first = std::env::args_os().nth(1).unwrap_or_default();
    let status = match first.to_str().unwrap_or_default() {
        name @ "check" => run(Some(name), check::run),
        name @ "stats" => run(Some(name), logs::stats),
        name @ "plot" => run(Some(name), logs::plot),
        name @ "plot-all" => run(Some(name), logs::plot_all),
        _ => run(None, report::run),
    };
    let status = status.unwrap_or_else(|error| console::finish(&[format!("{error:#}")]));
    signals::deliver_interrupt();
    status
}

fn run<Flags: FromArgs>(
    name: Option<&str>,
    command: fn(Flags) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let words = Vec::from_iter(["rldb-report"].into_iter().chain(name));
    arguments::parse(&words)?.map_or(Ok(ExitCode::SUCCESS), command)
}
