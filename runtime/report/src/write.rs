//! Puts a finished report where it belongs.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;

use crate::signals;

/// A closed pipe is no error.
pub fn to_stdout(contents: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(contents.as_ref()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// It is written whole or not at all, and never over an input.
pub struct OutputFile<'a> {
    path: &'a Path,
}

impl<'a> OutputFile<'a> {
    /// Finds out before the work, not after it, whether the file can be written.
    pub fn new(path: &'a Path, inputs: &[PathBuf]) -> Result<OutputFile<'a>> {
        let shown = path.display();
        if let Ok(existing) = path.metadata() {
            ensure!(existing.is_file(), "{shown} is not an ordinary file; name one for the output");
            let inputs = inputs.iter().map(PathBuf::as_path).chain([Path::new("/dev/stdin")]);
            let mut inputs = inputs.filter_map(|input| input.metadata().ok());
            let is_input =
                inputs.any(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino()));
            ensure!(!is_input, "{shown} is an input; give the output another name");
        }
        let file = OutputFile { path };
        file.with_draft(|_| Ok(()))?;
        Ok(file)
    }

    pub fn write(&self, contents: &[u8]) -> Result<()> {
        self.with_draft(|mut draft| {
            draft.write_all(contents)?;
            draft.as_file().sync_all()?;
            draft.persist(self.path).map(drop).map_err(|error| error.error)
        })
    }

    fn with_draft(&self, work: impl FnOnce(NamedTempFile) -> io::Result<()>) -> Result<()> {
        let mut builder = tempfile::Builder::new();
        // The umask narrows this, as for any new file.
        builder.prefix(".rldb-").permissions(Permissions::from_mode(0o666));
        let folder = self.path.parent().unwrap_or(self.path);
        signals::held(|| work(builder.tempfile_in(folder)?)).map_err(|error| {
            let cause = match error.kind() {
                ErrorKind::NotFound => "no such folder".to_owned(),
                kind => kind.to_string(),
            };
            anyhow!(
                "cannot write {} ({cause}); choose a folder that exists, is writable and has room",
                self.path.display()
            )
        })
    }
}
