//! The commands that are named by the first argument.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use argh::FromArgs;

use crate::{arguments, check, logs, render};

/// `None` when the first argument names no command.
pub fn run() -> Option<ExitCode> {
    let name = std::env::args_os().nth(1)?.into_string().ok()?;
    let status = match name.as_str() {
        "check" => parse_and(&name, check::run),
        "stats" => parse_and(&name, logs::stats),
        "plot" => parse_and(&name, logs::plot),
        "plot-all" => parse_and(&name, logs::plot_all),
        _ => return None,
    };
    Some(status.unwrap_or_else(|error| {
        say("error", &format!("{error:#}"));
        ExitCode::from(2)
    }))
}

pub fn say(level: &str, message: &str) {
    let _ = writeln!(std::io::stderr(), "{level}: {}", render::printable(message));
}

fn parse_and<Flags: FromArgs>(name: &str, run: fn(Flags) -> Result<ExitCode>) -> Result<ExitCode> {
    arguments::parse(&["rldb-report", name])?.map_or(Ok(ExitCode::SUCCESS), run)
}
