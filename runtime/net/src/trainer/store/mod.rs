//! The folder of trajectories. Each is stored once, whenever the process is killed.
//!
//! A learner may take a file away at once, so the folder cannot say what has been stored. Each agent
//! has a mark instead: the number of its last trajectory. A trajectory is staged, then marked, then
//! moved into sight. One that is staged and marked is moved by whoever finds it, and one that is
//! only staged was never acknowledged.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};

use super::marks::{MOST_MARKS, Marks};

/// An id that is safe in a file's name, on a file system that ignores case too.
#[derive(Hash)]
pub struct AgentId<'a>(&'a str);

impl AgentId<'_> {
    pub fn new(text: &str) -> Option<AgentId<'_>> {
        let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        (is_plain && (1..=64).contains(&text.len())).then_some(AgentId(text))
    }

    pub fn as_str(&self) -> &str {
        self.0
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Put {
    Stored,
    StoredBefore,
    /// A later one has been stored, and whether this one was is not known.
    OutOfOrder,
}

pub struct Store {
    folder: PathBuf,
    staging: PathBuf,
    marks: Marks,
    /// A resend can overtake the upload that timed out. Agents share these by their hash.
    turns: [Mutex<()>; 64],
    _lock: File,
}

/// Where the trainer keeps what is its own.
pub fn private_folder(folder: &Path) -> PathBuf {
    folder.join(".rldb")
}

pub fn file_name(agent: &str, sequence: u64) -> String {
    format!("{agent}-{sequence:010}.npz")
}

pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let written = File::create(path).and_then(|mut file| {
        file.write_all(bytes)?;
        file.sync_all()
    });
    written.inspect_err(|_| drop(fs::remove_file(path)))
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

impl Store {
    pub fn open(folder: &Path) -> Result<Store> {
        let (private, shown) = (private_folder(folder), folder.display());
        let staging = private.join("staging");
        let (lock, marks) = fs::create_dir_all(&staging)
            .and_then(|()| File::create(private.join("lock")))
            .and_then(|lock| Ok((lock, Marks::open(private.join("marks"), MOST_MARKS)?)))
            .with_context(|| format!("cannot write in {shown}; name another folder"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another trainer is using {shown}; stop it, or name another folder")
            }
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        let turns = std::array::from_fn(|_| Mutex::new(()));
        let store = Store { folder: folder.to_owned(), staging, marks, turns, _lock: lock };
        store.recover()?;
        // The folders themselves may be new.
        let _ = sync_folder(&folder.join(".."));
        let synced = sync_folder(&private).and_then(|()| sync_folder(folder));
        synced.map(|()| store).with_context(|| format!("cannot sync {shown}; name another folder"))
    }

    /// What is not named as a staged trajectory is someone else's, and is left alone.
    fn recover(&self) -> Result<()> {
        let unreadable = || format!("cannot read {}; name another folder", self.staging.display());
        for entry in fs::read_dir(&self.staging).with_context(unreadable)? {
            let path = entry.with_context(unreadable)?.path();
            let Some((agent, sequence)) = self.parse_staged(&path) else { continue };
            let finish = || match self.marks.of(&agent)?.read()? == Some(sequence) {
                true => self.reveal(agent.0, sequence),
                false => fs::remove_file(&path),
            };
            finish().with_context(|| format!("cannot recover {}; move it away", path.display()))?;
        }
        Ok(())
    }

    fn parse_staged<'a>(&self, path: &'a Path) -> Option<(AgentId<'a>, u64)> {
        let (agent, sequence) = path.file_name()?.to_str()?.split_once('-')?;
        let (agent, sequence) = (AgentId::new(agent)?, sequence.parse().ok()?);
        (self.staged(agent.0, sequence) == path).then_some((agent, sequence))
    }

    /// After an error the same trajectory may be put again.
    pub fn put(&self, agent: &AgentId<'_>, sequence: u64, npz: &[u8]) -> io::Result<Put> {
        let mut hasher = DefaultHasher::new();
        agent.hash(&mut hasher);
        let turn = &self.turns[hasher.finish() as usize % self.turns.len()];
        let turn = turn.lock().unwrap_or_else(PoisonError::into_inner);

        let (agent, mark) = (agent.0, self.marks.of(agent)?);
        let last = mark.read()?;
        if last > Some(sequence) {
            return Ok(Put::OutOfOrder);
        }
        if last != Some(sequence) {
            let path = self.folder.join(file_name(agent, sequence));
            if path.exists() && !rldb_arrays::is_own_npz(&path) {
                let reason = format!("{} is not rldb's, so it is kept", path.display());
                return Err(io::Error::new(io::ErrorKind::AlreadyExists, reason));
            }
            write_durably(&self.staged(agent, sequence), npz)?;
            sync_folder(&self.staging)?;
        }
        if last.is_none() {
            sync_folder(&self.marks.folder)?;
        }
        mark.write(sequence)?;
        self.reveal(agent, sequence)?;
        drop(turn);
        if last.is_none() {
            self.marks.count_new();
        }
        Ok(if last == Some(sequence) { Put::StoredBefore } else { Put::Stored })
    }

    /// It has no suffix, so that a learner's search for `*.npz` does not find it.
    fn staged(&self, agent: &str, sequence: u64) -> PathBuf {
        self.staging.join(format!("{agent}-{sequence}"))
    }

    fn reveal(&self, agent: &str, sequence: u64) -> io::Result<()> {
        let staged = self.staged(agent, sequence);
        if fs::exists(&staged)? {
            fs::rename(staged, self.folder.join(file_name(agent, sequence)))?;
        }
        sync_folder(&self.folder)
    }
}

#[cfg(test)]
mod tests;
