//! A log of any length, which is read some rows at a time, as often as it is needed.

mod archive;
mod member;
mod span;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use self::archive::Archive;
use self::span::Span;
use crate::table::Reader;
use crate::{Arrays, Found, NOT_NUMPY, Names, Request, choice, file, npy, npz, unreadable};

/// A portion has about this many values, or one row if that has more.
const PORTION_VALUES: usize = 1 << 18;
const MAX_PORTION_ROWS: usize = 4096;

/// Unlike [`Arrays::read`], it takes the file for a robot's log: an empty cell is NaN, and a last
/// line that may have been cut short is left out.
pub struct Stream {
    path: PathBuf,
    file: Span,
    choice: Option<String>,
    names: Names,
    /// Without one, the file is a table.
    archive: Option<Archive>,
    /// A table that is being read.
    table: Option<Box<Reader<'static>>>,
    /// Each key that the portions have, and its values in a row.
    pub widths: Vec<(String, usize)>,
    /// Those of the names' series that it has.
    pub found: Vec<Found>,
    /// Its columns or its arrays, for someone who has to choose.
    pub listing: String,
    /// What the reader has had to assume, as far as it has read.
    pub notes: Vec<String>,
    /// Whether the notes are of the whole file.
    has_ended: bool,
}

impl Stream {
    /// A pipe is copied to a temporary file. Errors name the file.
    pub fn open(path: &Path, choice: Option<&str>, names: Names) -> Result<Stream> {
        Stream::open_from(path, None, choice, names)
    }

    /// `contents` are read in place of the file at `path`, which errors still name.
    pub fn open_from(
        path: &Path,
        contents: Option<File>,
        choice: Option<&str>,
        names: Names,
    ) -> Result<Stream> {
        let open = || {
            let (mut file, metadata) = file::open(path, contents)?;
            let mut stream = Stream {
                path: path.to_owned(),
                file: match metadata.is_file() {
                    true => Span::whole(file, metadata.len()),
                    false => Span::copy_of(&mut file)?,
                },
                choice: choice.map(String::from),
                names,
                archive: None,
                table: None,
                widths: Vec::new(),
                found: Vec::new(),
                listing: String::new(),
                notes: Vec::new(),
                has_ended: false,
            };
            stream.survey().map(|()| stream)
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Tells the format by the first bytes, and finds which arrays the file has.
    fn survey(&mut self) -> Result<()> {
        let mut start = Vec::new();
        self.file.part(0, npy::MAGIC.len() as u64).read_to_end(&mut start).map_err(unreadable)?;
        if npz::is_archive(&start) || start == npy::MAGIC {
            let open = if start == npy::MAGIC { Archive::of_npy } else { Archive::of_npz };
            let choice = choice::parts(self.choice.as_deref(), &self.names)?;
            let (archive, plan) = open(&self.file, &choice, &self.names)?;
            (self.widths, self.listing) = (archive.widths(), archive.listing());
            (self.found, self.notes, self.archive) = (plan.found, plan.notes, Some(archive));
        } else {
            ensure!(!file::is_named_as_numpy(&self.path), NOT_NUMPY);
            let reader = self.open_table()?;
            (self.widths, self.listing) =
                (reader.table.widths(), reader.table.columns().to_string());
            (self.found, self.notes) = (reader.table.found.clone(), reader.notes());
        }
        Ok(())
    }

    fn open_table(&self) -> Result<Box<Reader<'static>>> {
        let request =
            Request { choice: self.choice.as_deref(), names: &self.names, max_rows: None };
        let choice = choice::parts(request.choice, request.names)?;
        Reader::open(Box::new(self.file.clone()), &choice, &request, true).map(Box::new)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn rewind(&mut self) {
        self.table = None;
        self.archive.iter_mut().for_each(|archive| archive.place = 0);
    }

    /// The next rows, of which there is at least one. Errors name the file.
    pub fn next_portion(&mut self) -> Result<Option<Arrays>> {
        self.read().with_context(|| format!("cannot read {}", self.path.display()))
    }

    fn read(&mut self) -> Result<Option<Arrays>> {
        let rows = |values: usize| (PORTION_VALUES / values.max(1)).clamp(1, MAX_PORTION_ROWS);
        if let Some(archive) = &mut self.archive {
            let chosen = choice::parts(self.choice.as_deref(), &self.names)?;
            let chosen = chosen.into_iter().map(|part| part.key).collect();
            let arrays = archive.next(rows(archive.row_values()))?;
            return Ok(arrays.map(|arrays| Arrays { chosen, ..arrays }));
        }
        let is_first = self.table.is_none();
        let reader = match self.table.take() {
            Some(reader) => reader,
            None => self.open_table()?,
        };
        let reader = self.table.insert(reader);
        reader.fill(rows(self.widths.iter().map(|(_, width)| width).sum()))?;
        if !self.has_ended {
            self.notes = reader.notes();
        }
        if reader.table.held_rows == 0 {
            self.has_ended = true;
            return Ok(None);
        }
        // Columns that do not fit a model show in the first rows, whose error lists them.
        let columns = is_first.then(|| reader.table.columns().clone());
        Ok(Some(Arrays { columns, ..reader.take()? }))
    }
}
