//! The number of each agent's last trajectory, in a file for each agent.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::store::AgentId;

/// Each start of an agent adds one, and nothing says when an agent has gone for good.
pub const MOST_MARKS: usize = 100_000;

pub struct Marks {
    pub folder: PathBuf,
    count: AtomicUsize,
    most: usize,
}

pub struct Mark(File);

impl Marks {
    pub fn open(folder: PathBuf, most: usize) -> io::Result<Marks> {
        fs::create_dir_all(&folder)?;
        Ok(Marks { count: fs::read_dir(&folder)?.count().into(), folder, most })
    }

    pub fn of(&self, agent: &AgentId<'_>) -> io::Result<Mark> {
        let path = self.folder.join(agent.as_str());
        File::options().read(true).write(true).create(true).truncate(false).open(path).map(Mark)
    }

    /// Past the limit, it forgets the hundredth of the agents that have been silent longest.
    pub fn count_new(&self) {
        let kept = self.most - self.most.div_ceil(100);
        let next = |count| Some(if count < self.most { count + 1 } else { kept });
        if self.count.fetch_update(Relaxed, Relaxed, next).is_ok_and(|count| count < self.most) {
            return;
        }
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let dated =
            |entry: fs::DirEntry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()));
        let mut marks: Vec<_> = entries.filter_map(dated).collect();
        marks.sort_unstable();
        marks.iter().rev().skip(kept).for_each(|(_, path)| drop(fs::remove_file(path)));
    }
}

impl Mark {
    pub fn read(&self) -> io::Result<Option<u64>> {
        let mut bytes = [0; 8];
        match self.0.read_exact_at(&mut bytes, 0) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(None),
            read => read.map(|()| Some(u64::from_le_bytes(bytes))),
        }
    }

    pub fn write(&self, sequence: u64) -> io::Result<()> {
        self.0.write_all_at(&sequence.to_le_bytes(), 0).and_then(|()| self.0.sync_data())
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn past_the_limit_the_agents_that_were_silent_longest_are_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        for (agent, seconds) in [("a", 4), ("b", 1), ("c", 2), ("d", 3)] {
            let marks = Marks::open(folder.path().to_owned(), 3).unwrap();
            let mark = marks.of(&AgentId::new(agent).unwrap()).unwrap();
            mark.0.set_modified(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
            marks.count_new();
        }
        let is_kept = ["a", "b", "c", "d"].map(|agent| folder.path().join(agent).exists());
        assert_eq!(is_kept, [true, false, false, true]);
    }
}
