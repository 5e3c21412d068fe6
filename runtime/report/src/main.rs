//! `rldb-report`: records in, tables and pictures out. It runs no model.

mod arguments;
mod chart;
mod check;
mod commands;
mod complete;
mod document;
mod form;
mod logs;
mod picture;
mod ratio;
mod read;
mod render;
mod statistics;
mod units;
mod view;
mod write;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use argh::FromArgs;

use crate::form::Form;
use crate::render::Format;

/// Turn rldb's records into tables, and its episodes into pictures.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    example = "rldb benchmark policy.onnx --backend all | {command_name} --output report.md",
    note = "These commands have a --help of their own:",
    note = "  {command_name} check --baseline OLD NEW   fail when results have become worse",
    note = "  {command_name} stats PATH                 sum up a training log",
    note = "  {command_name} plot PATH...               draw training logs",
    note = "  {command_name} plot-all DIR               draw every metric of a training run",
    error_code(2, "An error. Whatever could be read is still shown.")
)]
struct Report {
    /// files of records (default: standard input, which - also names)
    #[argh(positional, arg_name = "file")]
    files: Vec<PathBuf>,

    /// terminal, markdown, html or csv; gif for one episode, or play to watch them in the terminal
    /// (default: by the extension of --output, else terminal)
    #[argh(option, arg_name = "name")]
    format: Option<Form>,

    /// write to this file in place of standard output
    #[argh(option, short = 'o', arg_name = "file")]
    output: Option<PathBuf>,

    /// the report's heading
    #[argh(option, arg_name = "text")]
    title: Option<String>,

    /// a name for a file's results; give one for each file, in order
    #[argh(option, arg_name = "text")]
    label: Vec<String>,

    /// print the version
    #[argh(switch, short = 'V')]
    version: bool,
}

fn main() -> ExitCode {
    if let Some(status) = commands::run() {
        return status;
    }
    let errors = run().unwrap_or_else(|error| vec![format!("{error:#}")]);
    for error in &errors {
        commands::say("error", error);
    }
    ExitCode::from(if errors.is_empty() { 0 } else { 2 })
}

/// Returns the errors that did not stop the report.
fn run() -> Result<Vec<String>> {
    let Some(mut report) = arguments::parse::<Report>(&["rldb-report"])? else {
        return Ok(Vec::new());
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
    let form = report.format.map_or_else(|| Form::for_file(report.output.as_deref()), Ok)?;
    let (labels, files) = (report.label.len(), report.files.len());
    ensure!(
        labels == 0 || labels == files,
        "the labels ({labels}) and the files ({files}) differ in number; give one --label for each file"
    );
    match form {
        Form::Tables(_) | Form::Csv => {}
        Form::Gif => {
            let has_place = report.output.is_some() || !std::io::stdout().is_terminal();
            ensure!(has_place, "a terminal cannot show a GIF; give --output, or --format play");
        }
        Form::Play => {
            ensure!(report.output.is_none(), "--format play writes no file; drop --output");
            return picture::play::run(&report.files);
        }
    }
    let (mut records, mut errors) = (Vec::new(), Vec::new());
    for (at, file) in report.files.iter().enumerate() {
        let (mut own, unread) = read::all(std::slice::from_ref(file));
        if let Some(label) = report.label.get(at) {
            own.iter_mut().for_each(|record| view::labels::give(record, label));
        }
        if own.is_empty() && unread.is_empty() && files > 1 {
            errors.push(format!("{} holds no records; leave it out", read::name_of(file)));
        }
        records.extend(own);
        errors.extend(unread);
    }
    if records.is_empty() {
        ensure!(!errors.is_empty(), "the input holds no records; pipe in the output of rldb");
        return Ok(errors);
    }
    let contents = match form {
        Form::Tables(format) => {
            let unread = if matches!(format, Format::Terminal) { &[][..] } else { &errors };
            format.render(&view::document(report.title, &records, unread)).into_bytes()
        }
        Form::Csv => render::csv::render(records)?.into_bytes(),
        Form::Gif | Form::Play => match picture::gif::render(&records) {
            Ok(gif) => gif,
            // A line that could not be read may be the reason.
            Err(error) => return Ok([errors, vec![format!("{error:#}")]].concat()),
        },
    };
    match &report.output {
        Some(path) => write::to_file(path, "--output", &contents, &report.files)?,
        None => write::to_stdout(&contents)?,
    }
    Ok(errors)
}
