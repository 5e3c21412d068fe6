//! The folder of trajectories. Each is stored once, whenever the process is killed.
//!
//! A learner may take a file away at once, so the folder cannot say what has been stored. Each agent
//! has a mark instead: the number of its last trajectory. A trajectory is staged, then marked, then
//! moved into sight. One that is staged and marked is moved by whoever finds it, and one that is
//! only staged was never acknowledged.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail};

/// An id that is safe in a file's name, on a file system that ignores case too.
#[derive(Hash)]
pub struct AgentId<'a>(&'a str);

impl AgentId<'_> {
    pub fn new(text: &str) -> Option<AgentId<'_>> {
        let is_plain = text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
        (is_plain && (1..=64).contains(&text.len())).then_some(AgentId(text))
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
    marks: PathBuf,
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
        let (staging, marks) = (private.join("staging"), private.join("marks"));
        let lock = (fs::create_dir_all(&staging).and_then(|()| fs::create_dir_all(&marks)))
            .and_then(|()| File::create(private.join("lock")))
            .with_context(|| format!("cannot write in {shown}; name another folder"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                bail!("another trainer is using {shown}; stop it, or name another folder")
            }
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        let turns = std::array::from_fn(|_| Mutex::new(()));
        let store = Store { folder: folder.to_owned(), staging, marks, turns, _lock: lock };
        store.recover().with_context(|| format!("cannot recover {}", private.display()))?;
        Ok(store)
    }

    fn recover(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.staging)? {
            let path = entry?.path();
            let parts = path.file_name().and_then(|name| name.to_str()?.split_once('-'));
            let Some((agent, Ok(sequence))) = parts.map(|(agent, n)| (agent, n.parse())) else {
                continue;
            };
            match read_mark(&self.open_mark(agent)?)? == Some(sequence) {
                true => self.reveal(agent, sequence)?,
                false => fs::remove_file(&path)?,
            }
        }
        // The folders themselves may be new.
        let parent = self.folder.join("..");
        let _ = sync_folder(&parent);
        sync_folder(&private_folder(&self.folder)).and_then(|()| sync_folder(&self.folder))
    }

    /// After an error the same trajectory may be put again.
    pub fn put(&self, agent: &AgentId<'_>, sequence: u64, npz: &[u8]) -> io::Result<Put> {
        let mut hasher = DefaultHasher::new();
        agent.hash(&mut hasher);
        let turn = &self.turns[hasher.finish() as usize % self.turns.len()];
        let _turn = turn.lock().unwrap_or_else(PoisonError::into_inner);

        let (agent, mark) = (agent.0, self.open_mark(agent.0)?);
        let last = read_mark(&mark)?;
        if last > Some(sequence) {
            return Ok(Put::OutOfOrder);
        }
        if last != Some(sequence) {
            write_durably(&self.staged(agent, sequence), npz)?;
            sync_folder(&self.staging)?;
        }
        if last.is_none() {
            sync_folder(&self.marks)?;
        }
        mark.write_all_at(&sequence.to_le_bytes(), 0)?;
        mark.sync_data()?;
        self.reveal(agent, sequence)?;
        Ok(if last == Some(sequence) { Put::StoredBefore } else { Put::Stored })
    }

    /// It has no suffix, so that a learner's search for `*.npz` does not find it.
    fn staged(&self, agent: &str, sequence: u64) -> PathBuf {
        self.staging.join(format!("{agent}-{sequence}"))
    }

    fn open_mark(&self, agent: &str) -> io::Result<File> {
        let path = self.marks.join(agent);
        File::options().read(true).write(true).create(true).truncate(false).open(path)
    }

    fn reveal(&self, agent: &str, sequence: u64) -> io::Result<()> {
        let staged = self.staged(agent, sequence);
        if fs::exists(&staged)? {
            fs::rename(staged, self.folder.join(file_name(agent, sequence)))?;
        }
        sync_folder(&self.folder)
    }
}

fn read_mark(mark: &File) -> io::Result<Option<u64>> {
    let mut bytes = [0; 8];
    match mark.read_exact_at(&mut bytes, 0) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(u64::from_le_bytes(bytes))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROBOT: AgentId = AgentId("robot");

    #[test]
    fn a_resend_is_not_stored_again_though_the_file_is_gone_and_the_store_was_reopened() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(file_name("robot", 7));
        assert_eq!(Store::open(folder.path()).unwrap().put(&ROBOT, 7, b"x").unwrap(), Put::Stored);
        fs::remove_file(&file).unwrap();
        let store = Store::open(folder.path()).unwrap();
        assert_eq!(store.put(&ROBOT, 7, b"x").unwrap(), Put::StoredBefore);
        assert_eq!(store.put(&ROBOT, 6, b"x").unwrap(), Put::OutOfOrder);
        assert!(!file.exists());
    }

    #[test]
    fn what_a_killed_trainer_had_marked_is_finished_and_the_rest_is_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        fs::write(store.staged("marked", 3), "whole").unwrap();
        fs::write(store.marks.join("marked"), 3u64.to_le_bytes()).unwrap();
        fs::write(store.staged("robot", 0), "ha").unwrap();
        drop(store);
        let store = Store::open(folder.path()).unwrap();
        let read = |agent, sequence| fs::read(folder.path().join(file_name(agent, sequence))).ok();
        assert_eq!((read("marked", 3), read("robot", 0)), (Some(b"whole".to_vec()), None));
        assert_eq!(store.put(&ROBOT, 0, b"half").unwrap(), Put::Stored);
        assert_eq!(read("robot", 0).unwrap(), b"half");
    }

    #[test]
    fn a_full_disk_is_an_error_and_the_resend_is_stored() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        std::os::unix::fs::symlink("/dev/full", store.staged("robot", 0)).unwrap();
        assert_eq!(store.put(&ROBOT, 0, b"x").unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(store.put(&ROBOT, 0, b"x").unwrap(), Put::Stored);
    }

    #[test]
    fn an_id_cannot_name_another_folder() {
        for id in ["", "..", "../x", "/x", "a/b", "a-1", "A", "a\0", &"a".repeat(65)] {
            assert!(AgentId::new(id).is_none(), "{id:?}");
        }
    }
}
