//! How far the agents have come, for a terminal.

use std::io::{IsTerminal, Write, stderr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rldb_agent::Event;
use rldb_jobs::Job;

use super::crew::Crew;
use crate::stop;

pub const SHOW_EVERY: Duration = Duration::from_millis(200);

type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

pub struct Progress<'a> {
    crew: &'a Crew,
    began: Instant,
    shown: Instant,
    pub episodes: u64,
    pub version: u64,
}

impl Progress<'_> {
    pub fn new(crew: &Crew) -> Progress<'_> {
        let began = Instant::now();
        Progress { crew, began, shown: began, episodes: 0, version: crew.version }
    }

    pub fn show(&mut self, job: &mut Job) {
        if self.shown.elapsed() < SHOW_EVERY {
            return;
        }
        self.shown = Instant::now();
        let (Progress { crew, episodes, version, .. }, taken) = (&*self, self.began.elapsed());
        let is_late = crew.duration.is_some_and(|duration| taken > duration);
        if stop::is_asked() || is_late || *episodes == crew.episodes {
            return job.progress("waiting for the trainer to store the last episodes");
        }
        let of = |all: Option<u64>| all.map_or(String::new(), |all| format!(" of {all}"));
        job.progress(&format!(
            "{episodes}{} episodes in {}{} s, on model {version}",
            of(Some(crew.episodes).filter(|&all| all < u64::MAX)),
            taken.as_secs(),
            of(crew.duration.map(|duration| duration.as_secs()))
        ));
    }
}

/// Events come from the agents' own threads, and would be printed after the progress on its line.
pub fn above_progress(print: Listener) -> Listener {
    Arc::new(move |event| {
        let mut stderr = stderr().lock();
        if stderr.is_terminal() {
            let _ = write!(stderr, "\r\x1b[K");
        }
        print(event);
    })
}
