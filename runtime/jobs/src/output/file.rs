//! Files that are written whole or not at all, and never over an input.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use rldb_console::{IsOurs, WholeFile};

use super::{ours, progress};
use crate::interrupt;

/// A smaller file is written before anyone could read a line about it.
const LARGE_BYTES: usize = 16 << 20;

pub fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).map_err(|error| {
        anyhow!(
            "cannot make the folder {} ({}); choose a writable place",
            path.display(),
            error.kind()
        )
    })
}

pub struct OutputFile(WholeFile);

impl OutputFile {
    /// A file that the user named. This finds out before the work whether it can be written.
    pub fn new(path: PathBuf) -> Result<OutputFile> {
        OutputFile::tried(WholeFile::named(path))
    }

    /// As [`Self::new`], for a name that rldb chose: see [`WholeFile::unnamed`].
    pub fn unnamed(path: PathBuf, is_ours: IsOurs, remedy: &'static str) -> Result<OutputFile> {
        OutputFile::tried(WholeFile::unnamed(path, is_ours, remedy))
    }

    pub fn tried(file: WholeFile) -> Result<OutputFile> {
        let _whole = interrupt::hold();
        file.try_out().map(|()| OutputFile(file))
    }

    /// The file that the user named or, without one, the command's usual one.
    pub fn named_or(named: Option<&Path>, usual: PathBuf, is_ours: IsOurs) -> Result<OutputFile> {
        match named {
            Some(path) => OutputFile::new(path.to_owned()),
            None => OutputFile::unnamed(usual, is_ours, "name the output yourself"),
        }
    }

    /// For an ONNX file that is made from these files, and from logs as the user typed their names.
    pub fn for_model(
        named: Option<&Path>,
        usual: PathBuf,
        sources: &[PathBuf],
        logs: &[Option<&Path>],
    ) -> Result<OutputFile> {
        let output = OutputFile::named_or(named, usual, ours::is_model)?;
        let logs = logs.iter().flatten().map(|typed| rldb_arrays::split_choice(typed).0);
        let mut inputs = sources.iter().map(PathBuf::as_path).chain(logs);
        inputs.try_for_each(|input| output.refuse_to_replace(input))?;
        output.require_suffix("onnx")?;
        Ok(output)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn require_suffix(&self, suffix: &str) -> Result<()> {
        let (has_it, shown) =
            (self.path().extension().is_some_and(|own| own == suffix), self.path().display());
        ensure!(has_it, "{shown} will hold a .{suffix} file; end its name in .{suffix}");
        Ok(())
    }

    pub fn is_same_file_as(&self, input: &Path) -> bool {
        self.0.is_same_file_as(input)
    }

    pub fn refuse_to_replace(&self, input: &Path) -> Result<()> {
        let shown = self.path().display();
        ensure!(!self.is_same_file_as(input), "{shown} is an input; give --output another name");
        Ok(())
    }

    /// For just before another program writes the file.
    pub fn check_replaceable(&self) -> Result<()> {
        self.0.check_replaceable()
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > LARGE_BYTES {
            progress::step(&format!("writing {}", self.path().display()));
        }
        let _whole = interrupt::hold();
        self.0.write(bytes)
    }
}
