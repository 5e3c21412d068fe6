//! Where records go: standard output, a table on a terminal, a file.
//!
//! Internal to rldb.

pub mod report;

use std::collections::HashSet;
use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Error, Result, anyhow, bail};
use rldb_console::marks::first_bytes;
use rldb_console::{OutputFile, progress, signals};
use rldb_record::{Body, Record};

/// A copy shares all with the first, so that the thread that ends an interrupted job can finish it.
#[derive(Clone)]
pub struct Output(Arc<Mutex<State>>);

/// Never locked during a write, which a reader can hold up for ever.
#[derive(Default)]
struct State {
    stdout: Stdout,
    file: Option<(OutputFile, Form)>,
    lines: Vec<u8>,
    has_result: bool,
    if_cut_short: Vec<Record>,
    /// On a terminal, what the next record is shown as.
    live_line: Option<String>,
    /// Each warning that has been shown, with its model.
    warned: HashSet<(String, String)>,
}

#[derive(Default)]
enum Stdout {
    Records,
    /// On a terminal: the program that shows the records at the end.
    Table(PathBuf),
    /// On a terminal: a line for each record.
    Live,
    #[default]
    Closed,
    /// The work goes on for the file's sake, and this is told at the end.
    Failed(Error),
}

enum Form {
    Records,
    Report,
}

impl Output {
    pub fn open() -> Output {
        let program = stdout().is_terminal().then(report::find).flatten();
        let stdout = program.map_or(Stdout::Records, Stdout::Table);
        Output(Arc::new(Mutex::new(State { stdout, ..State::default() })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
        let file = OutputFile::named(path)?;
        if matches!(form, Form::Report) {
            check_fallback(file.path())?;
        }
        self.state().file = Some((file, form));
        Ok(())
    }

    /// Makes sure that the records will not replace a file that the command reads.
    pub fn protect(&mut self, input: &Path) -> Result<()> {
        let clash = self.state().file.take_if(|(file, _)| file.is_same_file_as(input));
        clash.map_or(Ok(()), |(file, _)| file.refuse_to_replace(input))
    }

    /// Makes a terminal show the next record at once as this line, and no table at the end.
    pub fn show_next_as(&mut self, line: &dyn Fn() -> String) {
        let mut state = self.state();
        if stdout().is_terminal() && !state.stdout.is_gone() {
            state.live_line = Some(line() + "\n");
            state.stdout = Stdout::Live;
        }
    }

    /// Records that are written only if an error or a signal ends the work. They replace the last.
    pub fn keep_if_cut_short(&mut self, records: Vec<Record>) {
        let _whole = signals::hold();
        self.state().if_cut_short = records;
    }

    pub fn ends_in_table(&self) -> bool {
        matches!(self.state().stdout, Stdout::Table(_))
    }

    pub fn write(&mut self, record: &Record) -> Result<()> {
        // A table shows its records' warnings itself.
        if !self.ends_in_table() {
            self.show_warnings(record);
        }
        self.write_line(&line_of(record)?, !matches!(record.body, Body::Error(_)))
    }

    /// A warning that several of a model's backends share is shown for the first alone.
    fn show_warnings(&self, record: &Record) {
        let model = record.model.as_ref().map_or("", |model| &model.path);
        let name = model.rsplit('/').next().unwrap_or(model);
        let backend =
            record.backend.as_ref().map_or(String::new(), |it| format!(" on {}", it.name));
        let colon = if name.is_empty() && backend.is_empty() { "" } else { ": " };
        for warning in &record.warnings {
            if self.state().warned.insert((model.to_owned(), warning.clone())) {
                rldb_console::warn(&format!("{name}{backend}{colon}{warning}"));
            }
        }
    }

    pub fn write_line(&mut self, line: &[u8], is_result: bool) -> Result<()> {
        let _whole = signals::hold();
        let mut state = self.state();
        let is_for_table = matches!(state.stdout, Stdout::Table(_));
        state.has_result |= is_result;
        if is_for_table || state.file.is_some() {
            state.lines.extend(line);
        }
        if is_for_table || state.stdout.is_gone() {
            return Ok(());
        }
        let live_line = state.live_line.take();
        drop(state);
        progress::clear();
        let Err(error) = print(live_line.as_ref().map_or(line, String::as_bytes)) else {
            return Ok(());
        };
        let failure =
            anyhow!("cannot write to standard output ({}); make room for it", error.kind());
        let mut state = self.state();
        state.stdout = Stdout::Closed;
        match error.kind() {
            ErrorKind::BrokenPipe => {}
            _ if state.file.is_some() => state.stdout = Stdout::Failed(failure),
            _ => return Err(failure),
        }
        Ok(())
    }

    /// Whether more records would go nowhere. A gate goes on regardless, for its exit status.
    pub fn is_unread(&self) -> bool {
        let state = self.state();
        state.stdout.is_gone() && state.file.is_none()
    }

    pub fn close_stdout(&mut self) {
        self.state().stdout = Stdout::Closed;
    }

    /// Writes the file and the table, the first time that it is called. Returns whether all went
    /// well, having said what did not.
    pub fn finish(&mut self) -> bool {
        let _whole = signals::hold();
        let unfinished = std::mem::take(&mut self.state().if_cut_short);
        let written = unfinished.iter().try_for_each(|record| self.write(record));
        let State { stdout, file, lines, has_result, .. } = std::mem::take(&mut *self.state());
        // Errors have been shown already, and alone they must not replace earlier results.
        let kept = match file.filter(|_| has_result) {
            Some((file, Form::Records)) => file.write(&lines),
            Some((file, Form::Report)) => write_report(&file, &lines),
            None => Ok(()),
        };
        progress::clear();
        let shown = match stdout {
            Stdout::Failed(error) => Err(error),
            Stdout::Table(program) if has_result => {
                report::run(&program, &lines, None).or_else(|error| {
                    print(&lines)?;
                    Err(error.context("no table could be made, so the records stay JSON"))
                })
            }
            Stdout::Records if has_result && std::io::stdout().is_terminal() => {
                rldb_console::warn(&format!("{}, so the records stay JSON", report::MISSING));
                Ok(())
            }
            _ => Ok(()),
        };
        let mut is_well = true;
        for error in [written, shown, kept].into_iter().filter_map(Result::err) {
            rldb_console::error(&format!("{error:#}"));
            is_well = false;
        }
        is_well
    }
}

impl Stdout {
    fn is_gone(&self) -> bool {
        matches!(self, Stdout::Closed | Stdout::Failed(_))
    }
}

fn print(bytes: &[u8]) -> std::io::Result<()> {
    let mut stdout = stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush())
}

pub fn line_of(record: &Record) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    Ok(line)
}

/// Whether rldb wrote this file of records. The start is enough, so that a file of ours that was cut short is made again.
pub fn is_records(path: &Path) -> bool {
    let start = first_bytes(path, 32);
    let Some(rest) = start.strip_prefix(br#"{"schema":"#) else { return false };
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    rest[digits..].starts_with(br#","kind":""#)
}

/// Where no report can be made, the records are kept beside its place.
fn fallback(report: &Path) -> OutputFile {
    let remedy = "put rldb-report beside rldb";
    OutputFile::untried(report.with_added_extension("jsonl"), is_records, remedy)
}

/// Finds out before the work whether [`write_report`] will have a place for the records.
pub fn check_fallback(report: &Path) -> Result<()> {
    if report::find().is_some() { Ok(()) } else { fallback(report).check_replaceable() }
}

pub fn write_report(file: &OutputFile, lines: &[u8]) -> Result<()> {
    let _whole = signals::hold();
    let keep_json = || {
        let json = fallback(file.path()).tried()?;
        json.write(lines).map(|()| format!("the records are in {}", json.path().display()))
    };
    progress::clear();
    let make = |program: PathBuf| {
        file.check_replaceable().and_then(|()| report::run(&program, lines, Some(file.path())))
    };
    match report::find().map(make) {
        Some(Ok(())) => {}
        Some(Err(error)) => bail!("{error:#}; {}", keep_json()?),
        None => rldb_console::warn(&format!("{}, so {}", report::MISSING, keep_json()?)),
    }
    Ok(())
}
