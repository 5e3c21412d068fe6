//! Where records go: standard output, a table on a terminal, a file.

mod console;
mod file;
pub mod report;

use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
pub use console::Console;
pub use file::{OutputFile, make_folder};
use rldb_record::{Body, Record};

pub struct Output {
    /// On a terminal: the program that shows the records at the end.
    table_program: Option<PathBuf>,
    file: Option<(OutputFile, Form)>,
    lines: Vec<u8>,
    has_result: bool,
    pipe_is_closed: bool,
    /// On a terminal, what the next record is shown as.
    live_line: Option<String>,
    is_live: bool,
}

enum Form {
    Records,
    Report,
}

impl Output {
    pub fn new() -> Output {
        let table_program = stdout().is_terminal().then(report::find).flatten();
        Output {
            table_program,
            file: None,
            lines: Vec::new(),
            has_result: false,
            pipe_is_closed: false,
            live_line: None,
            is_live: false,
        }
    }

    pub fn keep_in(&mut self, path: PathBuf) -> Result<()> {
        let form = match path.extension().and_then(|suffix| suffix.to_str()) {
            Some("json" | "jsonl" | "ndjson") => Form::Records,
            Some("md" | "html" | "csv" | "txt") => Form::Report,
            _ => bail!(
                "the format of {} is not known; end its name in .jsonl, .json, .md, .html, .csv or .txt",
                path.display()
            ),
        };
        self.file = Some((OutputFile::new(path)?, form));
        Ok(())
    }

    /// Makes sure that the records will not replace a file that the command reads.
    pub fn protect(&mut self, input: &Path) -> Result<()> {
        let clash = self.file.take_if(|(file, _)| file.is_same_file_as(input));
        clash.map_or(Ok(()), |(file, _)| file.refuse_to_replace(input))
    }

    /// Makes a terminal show the next record at once as this line, and no table at the end.
    pub fn show_next_as(&mut self, line: &dyn Fn() -> String) {
        if stdout().is_terminal() {
            (self.live_line, self.is_live, self.table_program) = (Some(line() + "\n"), true, None);
        }
    }

    pub fn write(&mut self, record: &Record, console: &mut Console) -> Result<()> {
        // A table shows its records' warnings itself.
        if self.table_program.is_none() {
            let model = record.model.as_ref().map_or("", |model| &model.path);
            let backend = record.backend.as_ref().map(|backend| backend.name.as_str());
            record.warnings.iter().for_each(|warning| console.warn_about(model, backend, warning));
        }
        self.write_line(&line_of(record)?, !matches!(record.body, Body::Error(_)), console)
    }

    pub fn write_line(
        &mut self,
        line: &[u8],
        is_result: bool,
        console: &mut Console,
    ) -> Result<()> {
        self.has_result |= is_result;
        if self.table_program.is_some() || self.file.is_some() {
            self.lines.extend(line);
        }
        if self.table_program.is_some() {
            return Ok(());
        }
        console.clear_progress();
        let mut stdout = stdout().lock();
        let live_line = self.live_line.take();
        let line = live_line.as_ref().map_or(line, String::as_bytes);
        match stdout.write_all(line).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                self.pipe_is_closed = true;
                Ok(())
            }
            written => written.context("cannot write to standard output"),
        }
    }

    /// Whether more records would go nowhere. A gate goes on regardless, for its exit status.
    pub fn is_unread(&self) -> bool {
        self.pipe_is_closed && self.file.is_none()
    }

    pub fn finish(&mut self, console: &mut Console) -> Result<()> {
        console.clear_progress();
        // Errors have been shown already, and alone they must not replace earlier results.
        if !self.has_result {
            return Ok(());
        }
        let kept = match &self.file {
            Some((file, Form::Records)) => file.write(&self.lines),
            Some((file, Form::Report)) => write_report(file, &self.lines, console),
            None => Ok(()),
        };
        match &self.table_program {
            Some(program) => report::run(program, &self.lines, None).or_else(|error| {
                stdout().write_all(&self.lines)?;
                Err(error.context("no table could be made, so the records stay JSON"))
            })?,
            None if stdout().is_terminal() && !self.is_live => {
                console.warn(&format!("{}, so the records stay JSON", report::MISSING))
            }
            None => {}
        }
        kept
    }
}

pub fn line_of(record: &Record) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    Ok(line)
}

/// Where no report can be made, the records are kept beside its place.
pub fn write_report(file: &OutputFile, lines: &[u8], console: &mut Console) -> Result<()> {
    let keep_json = || {
        let mut name = file.path().as_os_str().to_owned();
        name.push(".jsonl");
        let json = OutputFile::new(name.into())?;
        json.write(lines).map(|()| format!("the records are in {}", json.path().display()))
    };
    match report::find().map(|program| report::run(&program, lines, Some(file.path()))) {
        Some(Ok(())) => {}
        Some(Err(error)) => bail!("{error:#}; {}", keep_json()?),
        None => console.warn(&format!("{}, so {}", report::MISSING, keep_json()?)),
    }
    Ok(())
}
