//! Puts a finished report where it belongs.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rldb_console::WholeFile;

use crate::signals;

/// A closed pipe is no error.
pub fn to_stdout(contents: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(contents.as_ref()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// It is written whole or not at all, and never over an input.
pub struct OutputFile(WholeFile);

impl OutputFile {
    /// Finds out before the work, not after it, whether the file can be written.
    pub fn new(path: &Path, inputs: &[PathBuf]) -> Result<OutputFile> {
        let file = WholeFile::named(path.to_owned());
        let mut inputs = inputs.iter().map(PathBuf::as_path).chain([Path::new("/dev/stdin")]);
        let is_input = path.is_file() && inputs.any(|input| file.is_same_file_as(input));
        ensure!(!is_input, "{} is an input; give the output another name", path.display());
        signals::held(|| file.try_out()).map(|()| OutputFile(file))
    }

    pub fn write(&self, contents: &[u8]) -> Result<()> {
        signals::held(|| self.0.write(contents))
    }
}
