//! Puts a finished report where it belongs.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

/// A closed pipe is no error.
pub fn to_stdout(contents: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(contents.as_ref()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// Whole or not at all, and never over one of the `inputs` or standard input. `flag` named it.
pub fn to_file(path: &Path, flag: &str, contents: &[u8], inputs: &[PathBuf]) -> Result<()> {
    let shown = path.display();
    if let Ok(existing) = path.metadata() {
        ensure!(existing.is_file(), "{shown} is not an ordinary file; give {flag} the name of one");
        let inputs = inputs.iter().map(PathBuf::as_path).chain([Path::new("/dev/stdin")]);
        let mut inputs = inputs.filter_map(|input| input.metadata().ok());
        let is_input =
            inputs.any(|input| (input.dev(), input.ino()) == (existing.dev(), existing.ino()));
        ensure!(!is_input, "{shown} is an input; give {flag} another name");
    }
    let write = || -> io::Result<()> {
        let mut builder = tempfile::Builder::new();
        // The umask narrows this, as for any new file.
        builder.prefix(".rldb-").permissions(Permissions::from_mode(0o666));
        let mut draft = builder.tempfile_in(path.parent().unwrap_or(path))?;
        draft.write_all(contents)?;
        draft.as_file().sync_all()?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| {
        anyhow!(
            "cannot write {shown} ({}); choose a folder that exists, is writable and has room",
            error.kind()
        )
    })
}
