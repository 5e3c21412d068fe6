//! What every command shares: where its records go, what they say of their origin, and how it ends.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::{Error, Result};
use rldb_platform::{Machine, exit_if_nvml_is_stuck, override_warnings};
use rldb_record::{Backend, Body, Failure, ModelId, Platform, Record, fill};

use crate::interrupt;
use crate::output::{Console, Output};

/// The exit status. A worse one replaces a better.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Done = 0,
    GateFailed = 1,
    Error = 2,
}

pub struct Job {
    pub(crate) console: Console,
    pub(crate) machine: Machine,
    pub(crate) output: Output,
    arguments: Vec<String>,
    status: Status,
    /// What an error that ends the command is about.
    pub(crate) model: Option<ModelId>,
}

impl Job {
    /// Runs one command. An error from `work` becomes an `error` record. A signal ends the
    /// process, with its children, once the finished records are saved.
    pub fn run(arguments: Vec<String>, work: impl FnOnce(&mut Job) -> Result<()>) -> Status {
        let mut job = Job {
            console: Console::default(),
            machine: Machine::detect(),
            output: Output::new(),
            arguments,
            status: Status::Done,
            model: None,
        };
        let mut output = job.output.clone();
        interrupt::watch(Box::new(move |stdout_has_room| {
            if !stdout_has_room {
                output.close_stdout();
            }
            output.finish(&mut Console::default());
        }));
        if let Err(error) = work(&mut job).or_else(|error| job.fail(&error, None, None)) {
            job.console.error(&format!("{error:#}"));
            job.status = Status::Error;
        }
        if !job.output.finish(&mut job.console) {
            job.status = Status::Error;
        }
        interrupt::stop_if_asked();
        exit_if_nvml_is_stuck(job.status as i32);
        job.status
    }

    /// Also keeps the records in a file, or a report of them, by its extension.
    pub fn keep_records_in(&mut self, path: Option<PathBuf>) -> Result<()> {
        path.map_or(Ok(()), |path| self.output.keep_in(path))
    }

    pub(crate) fn platform(&self) -> Platform {
        crate::platform::describe(self.machine.clone())
    }

    pub fn record(&self, body: Body) -> Record {
        let mut record = Record::new(body);
        record.rldb_version = Some(env!("CARGO_PKG_VERSION").to_owned());
        record.time = Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
        record.command = self.arguments.clone();
        record.platform = Some(self.platform());
        record.device = std::env::var("RLDB_DEVICE").ok().filter(|name| !name.is_empty());
        record.model = self.model.clone();
        record
    }

    pub fn emit(&mut self, record: &Record) -> Result<()> {
        match &record.body {
            Body::Error(failure) => {
                self.status = Status::Error;
                self.console.error(&failure.message);
            }
            Body::Verification(verification) if !verification.passed => self.fail_gate(),
            Body::Model(model) if model.passed == Some(false) => self.fail_gate(),
            _ => {}
        }
        self.output.write(&with_overrides(record), &mut self.console)
    }

    /// What to emit if an error or a signal ends the work before this is called again.
    pub(crate) fn keep_if_cut_short(&mut self, records: &[Record]) {
        let records = records.iter().map(|record| with_overrides(record).into_owned());
        self.output.keep_if_cut_short(records.collect());
    }

    /// A terminal gets `line` at once, since a stream has no end at which to make a table.
    pub fn emit_live(&mut self, record: &Record, line: &dyn Fn() -> String) -> Result<()> {
        self.output.show_next_as(&|| line().replace(char::is_control, " "));
        self.emit(record)
    }

    /// Whether more records would go nowhere.
    pub fn is_unread(&self) -> bool {
        self.output.is_unread()
    }

    pub fn progress(&mut self, text: &str) {
        self.console.progress(text);
    }

    pub fn warn(&mut self, text: &str) {
        self.console.warn(text);
    }

    pub fn fail_gate(&mut self) {
        self.status = self.status.max(Status::GateFailed);
    }

    /// Says what a record holds too, unless a table on the terminal is about to show it.
    pub(crate) fn tell(&mut self, label: &str, text: &str) {
        if !self.output.ends_in_table() {
            self.console.line(label, text);
        }
    }

    /// Reports an error that the rest of the command goes on after.
    pub(crate) fn fail(
        &mut self,
        error: &Error,
        backend: Option<&Backend>,
        batch_size: Option<usize>,
    ) -> Result<()> {
        let model = self.model.as_ref().map(|model| model.path.as_str());
        let message = match (model, backend) {
            (Some(model), Some(backend)) => format!("{model} on {}: {error:#}", backend.name),
            (Some(model), None) => format!("{model}: {error:#}"),
            (None, _) => format!("{error:#}"),
        };
        let tried = self.arguments.first().cloned();
        let mut record =
            self.record(Body::Error(fill!(Failure { message, tried, batch_size }).into()));
        record.backend = backend.cloned();
        self.emit(&record)
    }
}

fn with_overrides(record: &Record) -> Cow<'_, Record> {
    let mut record = Cow::Borrowed(record);
    for warning in if record.platform.is_some() { override_warnings() } else { Vec::new() } {
        record.to_mut().warnings.push(warning);
    }
    record
}

/// A record's `options`, less those that have no value.
pub(crate) fn options(all: Vec<(&str, Option<String>)>) -> BTreeMap<String, String> {
    map_of(all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))))
}

/// `collect` would sort first, which adds 5 KB of code for each place that uses it.
pub(crate) fn map_of<V>(pairs: impl IntoIterator<Item = (String, V)>) -> BTreeMap<String, V> {
    let mut map = BTreeMap::new();
    map.extend(pairs);
    map
}
