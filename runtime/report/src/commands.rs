//! The commands that are named by the first argument.

use std::process::ExitCode;

/// `None` when the first argument names no command.
pub fn run() -> Option<ExitCode> {
    let name = std::env::args_os().nth(1)?.into_string().ok()?;
    ["check", "stats", "plot", "plot-all"].contains(&name.as_str()).then(|| {
        eprintln!("error: {name} is not built yet");
        ExitCode::from(2)
    })
}
