//! Files that are written whole or not at all, and never over an input.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;

use super::progress;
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

pub struct OutputFile {
    path: PathBuf,
}

impl OutputFile {
    /// Finds out before the work, not after it, whether the file can be written.
    pub fn new(path: PathBuf) -> Result<OutputFile> {
        let shown = path.display();
        let is_special = path.metadata().is_ok_and(|metadata| !metadata.is_file());
        ensure!(!is_special, "{shown} is not an ordinary file; give --output the name of one");
        let file = OutputFile { path };
        let _whole = interrupt::hold();
        file.draft()?;
        Ok(file)
    }

    /// For an ONNX file that is made from these files, and from a log as the user typed its name.
    pub fn for_model(path: PathBuf, sources: &[PathBuf], log: Option<&Path>) -> Result<OutputFile> {
        let output = OutputFile::new(path)?;
        let log = log.map(|typed| rldb_arrays::split_choice(typed).0);
        let mut inputs = sources.iter().map(PathBuf::as_path).chain(log);
        inputs.try_for_each(|input| output.refuse_to_replace(input))?;
        output.require_suffix("onnx")?;
        Ok(output)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn require_suffix(&self, suffix: &str) -> Result<()> {
        let (has_it, shown) =
            (self.path.extension().is_some_and(|own| own == suffix), self.path.display());
        ensure!(has_it, "{shown} will hold a .{suffix} file; end its name in .{suffix}");
        Ok(())
    }

    pub fn is_same_file_as(&self, input: &Path) -> bool {
        let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        identity(input).is_some_and(|input| identity(&self.path) == Some(input))
    }

    pub fn refuse_to_replace(&self, input: &Path) -> Result<()> {
        let shown = self.path.display();
        ensure!(!self.is_same_file_as(input), "{shown} is an input; give --output another name");
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > LARGE_BYTES {
            progress::step(&format!("writing {}", self.path.display()));
        }
        let _whole = interrupt::hold();
        let mut draft = self.draft()?;
        let written = draft.write_all(bytes).and_then(|()| draft.as_file().sync_all());
        let kept = written.and_then(|()| draft.persist(&self.path).map_err(|error| error.error));
        kept.map(drop).map_err(|error| self.cannot_write(&error))
    }

    fn draft(&self) -> Result<NamedTempFile> {
        let folder = self.path.parent().context("--output needs a file name")?;
        let mut builder = tempfile::Builder::new();
        // The umask narrows this, as for any new file.
        builder.prefix(".rldb-").permissions(Permissions::from_mode(0o666));
        builder.tempfile_in(folder).map_err(|error| self.cannot_write(&error))
    }

    fn cannot_write(&self, error: &std::io::Error) -> anyhow::Error {
        let (path, cause) = (self.path.display(), error.kind());
        anyhow!(
            "cannot write {path} ({cause}); choose a folder that exists, is writable and has room"
        )
    }
}
