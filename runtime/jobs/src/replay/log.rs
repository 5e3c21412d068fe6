//! A log of any length, which is read a portion at a time, as often as it is needed.

use std::path::Path;

use anyhow::{Context, Result};
use rldb_arrays::{Found, STARTS, Series, is_observed, key_of_input};
use rldb_policy::internal::{ModelFile, ObservationFile, ObservationStream, Plan};
use rldb_record::{Warning, WarningCode};
use rldb_replay::Portion;

use crate::{Job, Runner};

pub struct Log {
    files: ObservationStream,
    /// Its first rows, which show the shapes of all.
    pub first: Option<ObservationFile>,
    next_row: usize,
    /// What its users had to assume about it.
    pub doubts: Vec<String>,
    /// The rows, in order, at which its observations show that an episode starts.
    pub shown_starts: Vec<usize>,
}

impl Log {
    /// `typed` may end in a choice of columns. `series` are what to look for beside the observations.
    pub fn open(
        job: &mut Job,
        typed: &Path,
        model: &ModelFile,
        series: Vec<Series>,
    ) -> Result<Log> {
        let names = ObservationStream::names(model, series);
        let converted = job.converted(typed, &names)?;
        let mut files = ObservationStream::open(typed, converted, model, names)?;
        let first = files.first_file(model)?;
        Ok(Log { first, files, next_row: 0, doubts: Vec::new(), shown_starts: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        self.files.stream.path()
    }

    /// The form of the model that its observations need.
    pub fn plan(&self, model: &ModelFile) -> Result<Plan> {
        self.first.as_ref().map_or(Ok(Plan::default()), |first| first.plan(model, None))
    }

    /// How many values a row the series of this key has, if the log has it.
    pub fn width(&self, key: &str) -> Option<usize> {
        self.files.stream.widths.iter().find(|(own, _)| own == key).map(|(_, width)| *width)
    }

    /// Whether it has the series of this key.
    pub fn has(&self, key: &str) -> bool {
        self.width(key).is_some()
    }

    /// Whether it has what the model was given.
    pub fn has_observations(&self) -> bool {
        self.files.stream.widths.iter().any(|(key, _)| is_observed(key))
    }

    pub fn found(&self, key: &str) -> Option<&Found> {
        self.files.stream.found.iter().find(|found| found.key == key)
    }

    /// Whether that series was put in order by its labels, and not taken as it stands.
    pub fn is_labelled(&self, key: &str) -> bool {
        self.found(key).is_some_and(|found| found.is_labelled)
    }

    /// The stem that the series was found by. One that the user chose has none.
    pub fn stem(&self, key: &str) -> Option<&str> {
        self.found(key)?.stem.as_deref()
    }

    /// What it has and what was passed over, for an error that asks the user to choose.
    pub fn contents(&self) -> String {
        let stream = &self.files.stream;
        let notes = stream.notes.iter().flat_map(|note| ["; ", note]);
        format!("It has {}{}", stream.listing, notes.collect::<String>())
    }

    pub fn rewind(&mut self) {
        self.files.stream.rewind();
        self.next_row = 0;
    }

    /// The next rows. They have the observations only if there is a `runner` to fit them to.
    pub fn next(&mut self, runner: Option<&Runner>) -> Result<Option<Portion>> {
        let Some(file) = self.files.next_file()? else { return Ok(None) };
        let mut portion = portion_of(&file, runner, self.next_row)?;
        for (row, is_start) in portion.starts.iter_mut().enumerate() {
            *is_start |= self.shown_starts.binary_search(&(self.next_row + row)).is_ok();
        }
        self.next_row += portion.rows;
        Ok(Some(portion))
    }

    /// What the reader had to assume. Some of it is known only after a whole pass.
    pub fn notes(&self) -> Vec<String> {
        let of_first = self.first.as_ref().map_or(&[][..], |first| &first.arrays.notes);
        [&self.files.stream.notes, of_first, &self.doubts].concat()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let (path, notes) = (self.path().display(), self.notes().into_iter());
        notes.map(|note| WarningCode::Observations.with(format!("{path}: {note}"))).collect()
    }
}

/// The key under which a portion has the rows of one of the runner's inputs.
pub fn input_key(runner: &Runner, input: usize) -> String {
    key_of_input(&runner.inputs[input].name)
}

/// A file's arrays as plain numbers, with the observations as the runner's inputs take them.
fn portion_of(
    file: &ObservationFile,
    runner: Option<&Runner>,
    first_row: usize,
) -> Result<Portion> {
    let mut portion = Portion { first_row, ..Portion::default() };
    for key in file.arrays.keys() {
        let array = file.arrays.get(key)?.context("the array has gone")?;
        portion.rows = array.shape().first().copied().unwrap_or(1);
        if !is_observed(key) && key != STARTS {
            portion.arrays.push((key.to_owned(), array.to_f64()));
        }
    }
    if let Some(runner) = runner.filter(|_| file.arrays.keys().any(is_observed)) {
        for (input, rows) in file.whole_rows(runner)? {
            let name = &runner.inputs[input].name;
            anyhow::ensure!(
                rows.shape()[0] == portion.rows,
                "{}: input '{name}' takes rows of shape {:?}; give it one such row for each step",
                file.path.display(),
                runner.row_shape(input)
            );
            portion.arrays.push((input_key(runner, input), rows.to_f64()));
        }
    }
    portion.starts = file.starts(portion.rows)?;
    Ok(portion)
}
