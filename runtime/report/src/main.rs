//! `rldb-report`: records in, tables out. It runs no model.

mod document;
mod ratio;
mod read;
mod render;
mod units;
mod view;
mod write;

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use argh::{EarlyExit, FromArgs};

use crate::render::Format;

/// Turn rldb's records into tables.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    example = "rldb benchmark policy.onnx --backend all | {command_name} --output report.md",
    error_code(2, "An error. Whatever could be read is still shown.")
)]
struct Report {
    /// files of records (default: standard input, which - also names)
    #[argh(positional, arg_name = "file")]
    files: Vec<PathBuf>,

    /// terminal, markdown or html (default: by the extension of --output, else terminal)
    #[argh(option, arg_name = "name")]
    format: Option<Format>,

    /// write to this file in place of standard output
    #[argh(option, short = 'o', arg_name = "file")]
    output: Option<PathBuf>,

    /// the report's heading
    #[argh(option, arg_name = "text")]
    title: Option<String>,

    /// print the version
    #[argh(switch, short = 'V')]
    version: bool,
}

fn main() -> ExitCode {
    let errors = run().unwrap_or_else(|error| vec![format!("{error:#}")]);
    for error in &errors {
        let _ = writeln!(std::io::stderr(), "error: {}", render::printable(error));
    }
    ExitCode::from(if errors.is_empty() { 0 } else { 2 })
}

/// Returns the errors that did not stop the report.
fn run() -> Result<Vec<String>> {
    let arguments: Vec<String> =
        std::env::args_os().skip(1).map(|a| a.to_string_lossy().into()).collect();
    // argh knows neither `--flag=value` nor a lone dash.
    let words = arguments
        .iter()
        .flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
    let words: Vec<&str> =
        words.map(|word| if word == "-" { read::STANDARD_INPUT } else { word }).collect();
    let mut report = match Report::from_args(&["rldb-report"], &words) {
        Ok(report) => report,
        Err(EarlyExit { output, status: Ok(()) }) => {
            return write::to_stdout(&output).map(|()| Vec::new());
        }
        Err(EarlyExit { output, .. }) => {
            anyhow::bail!("{}; add --help for usage", output.trim_end())
        }
    };
    if report.version {
        return write::to_stdout(concat!("rldb-report ", env!("CARGO_PKG_VERSION"), "\n"))
            .map(|()| Vec::new());
    }
    if report.files.is_empty() {
        ensure!(
            !std::io::stdin().is_terminal(),
            "name a file of records, or pipe rldb's output in"
        );
        report.files.push(read::STANDARD_INPUT.into());
    }
    let format = report.format.map_or_else(|| Format::for_file(report.output.as_deref()), Ok)?;
    let (records, errors) = read::all(&report.files);
    if records.is_empty() {
        ensure!(!errors.is_empty(), "the input holds no records; pipe in the output of rldb");
        return Ok(errors);
    }
    let text = format.render(&view::document(report.title, &records));
    match &report.output {
        Some(path) => write::to_file(path, &text, &report.files)?,
        None => write::to_stdout(&text)?,
    }
    Ok(errors)
}
