//! Warnings and errors, on standard error.

use std::io::Write;
use std::process::ExitCode;

use crate::render::printable;

pub fn warn(message: &str) {
    say("warning", message);
}

/// Shows a command's errors, and gives the exit status for them.
pub fn finish(errors: &[String]) -> ExitCode {
    errors.iter().for_each(|error| say("error", error));
    ExitCode::from(if errors.is_empty() { 0 } else { 2 })
}

fn say(level: &str, message: &str) {
    let line = format!("{level}: {}\n", printable(message));
    // Fuzzing would print millions.
    if !cfg!(test) {
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
