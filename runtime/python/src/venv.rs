//! Keeps the private virtual environment whole: one install at a time, and no half of a package.
//!
//! When pip fails or is killed, what it had unpacked stays, and it may later take that for the whole
//! package. So a journal lists what was there before, for as long as an install is unfinished.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const JOURNAL: &str = "before-unfinished-install.txt";
const UNWRITABLE: &str =
    "it cannot be written to (free some space, or set RLDB_HOME to another folder)";

/// Waits until no other install runs. Dropping the file lets the next one begin.
pub fn lock(venv: &Path) -> Result<File> {
    let locked = || -> io::Result<File> {
        fs::create_dir_all(venv.with_file_name(""))?;
        let file = File::create(venv.with_extension("lock"))?;
        // A file system without locks is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            eprintln!("waiting for another `rldb install` to finish");
            file.lock()?;
        }
        // pip inherits it, and so keeps the lock if rldb is killed first.
        // SAFETY: the descriptor is open, and the call takes no pointer.
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0) };
        Ok(file)
    };
    locked().context(UNWRITABLE)
}

pub fn begin_install(venv: &Path) -> Result<()> {
    remove_unfinished(venv).context(UNWRITABLE)?;
    let mut listing = String::new();
    for entry in installed(venv) {
        listing += &journal_line(venv, &entry);
    }
    let draft = venv.join("journal.draft");
    fs::write(&draft, listing)
        .and_then(|()| fs::rename(draft, venv.join(JOURNAL)))
        .context(UNWRITABLE)
}

pub fn finish_install(venv: &Path) -> Result<()> {
    fs::remove_file(venv.join(JOURNAL)).context(UNWRITABLE)
}

/// Removes what an unfinished install added, except the packages that it completed: those may have
/// replaced older ones.
pub fn remove_unfinished(venv: &Path) -> io::Result<()> {
    let Ok(before) = fs::read_to_string(venv.join(JOURNAL)) else { return Ok(()) };
    let entries = installed(venv);
    let mut whole = String::new();
    // pip writes INSTALLER after a package's files, which RECORD lists.
    for description in entries.iter().filter(|entry| entry.join("INSTALLER").is_file()) {
        whole.push('\n');
        whole += &fs::read_to_string(description.join("RECORD")).unwrap_or_default();
    }
    for entry in entries.iter().filter(|entry| !before.contains(&journal_line(venv, entry))) {
        let name = entry.file_name().unwrap_or_default().display();
        if entry.is_dir() {
            if !whole.contains(&format!("\n{name}/")) {
                fs::remove_dir_all(entry)?;
            }
        } else if !whole.contains(&format!("\n{name},")) {
            fs::remove_file(entry)?;
        }
    }
    fs::remove_file(venv.join(JOURNAL))
}

/// Whether it has that package, or any if none is named, from an install that is over.
pub fn has(venv: &Path, package: Option<&str>) -> bool {
    let before = fs::read_to_string(venv.join(JOURNAL)).ok();
    installed(venv).iter().any(|entry| {
        package.is_none_or(|package| entry.ends_with(package))
            && before.as_ref().is_none_or(|before| before.contains(&journal_line(venv, entry)))
    })
}

/// What is at the top of `site-packages`.
fn installed(venv: &Path) -> Vec<PathBuf> {
    let mut entries = Vec::new();
    for version in fs::read_dir(venv.join("lib")).into_iter().flatten().flatten() {
        let site = version.path().join("site-packages");
        for entry in fs::read_dir(site).into_iter().flatten().flatten() {
            entries.push(entry.path());
        }
    }
    entries
}

/// Relative, so that it stays true if the environment is reached by another path.
fn journal_line(venv: &Path, entry: &Path) -> String {
    format!("{}\n", entry.strip_prefix(venv).unwrap_or(entry).display())
}
