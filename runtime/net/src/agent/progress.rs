//! How far the agents have come, for a terminal.

use std::time::{Duration, Instant};

use rldb_console::{progress, signals};

use super::pool::AgentPool;

pub const SHOW_EVERY: Duration = Duration::from_millis(200);

pub struct Progress<'a> {
    pool: &'a AgentPool,
    began: Instant,
    shown: Instant,
    pub episodes: u64,
    pub version: u64,
}

impl Progress<'_> {
    pub fn new(pool: &AgentPool) -> Progress<'_> {
        let began = Instant::now();
        Progress { pool, began, shown: began, episodes: 0, version: pool.version }
    }

    pub fn show(&mut self) {
        if self.shown.elapsed() < SHOW_EVERY {
            return;
        }
        self.shown = Instant::now();
        let (Progress { pool, episodes, version, .. }, taken) = (&*self, self.began.elapsed());
        let is_late = pool.duration.is_some_and(|duration| taken > duration);
        if signals::is_caught() || is_late || *episodes == pool.episodes {
            return progress::step("waiting for the trainer to store the last episodes");
        }
        let of = |all: Option<u64>| all.map_or(String::new(), |all| format!(" of {all}"));
        progress::step(&format!(
            "{episodes}{} episodes in {}{} s, on model {version}",
            of(Some(pool.episodes).filter(|&all| all < u64::MAX)),
            taken.as_secs(),
            of(pool.duration.map(|duration| duration.as_secs()))
        ));
    }
}
