//! Episodes in the form of Stable Baselines3's `monitor.csv`.

use std::fmt::Write;
use std::path::Path;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use rldb_console::{OutputFile, make_folder};
use rldb_measure::rollout::EpisodeResult;
use serde_json::json;

use crate::ours;

pub struct MonitorLog {
    file: OutputFile,
    began: (SystemTime, Instant),
    /// Return, length, seconds since the start, and success.
    rows: Vec<(f64, u64, f64, Option<bool>)>,
}

impl MonitorLog {
    pub fn new(path: &Path) -> Result<MonitorLog> {
        let file = if path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("csv")) {
            OutputFile::named(path.to_owned())?
        } else {
            make_folder(path)?;
            let remedy = "give --reward-log another folder";
            OutputFile::unnamed(path.join("monitor.csv"), ours::is_episode_log, remedy)?
        };
        Ok(MonitorLog { file, began: (SystemTime::now(), Instant::now()), rows: Vec::new() })
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// Readers sort by the time, so each row gets a later one than the last.
    pub fn add(&mut self, played: &EpisodeResult) {
        let earliest = self.rows.last().map_or(0.0, |row| row.2 + 2e-6);
        let time = self.began.1.elapsed().as_secs_f64().max(earliest);
        self.rows.push((played.reward, played.length, time, played.success));
    }

    pub fn write(&self, env_id: &str) -> Result<()> {
        let t_start = self.began.0.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let has_success = self.rows.iter().any(|row| row.3.is_some());
        // This spelling of the first line tells our log from Stable Baselines3's own.
        let mut text = format!("#{{\"env_id\":{},\"t_start\":{t_start}}}\nr,l,t", json!(env_id));
        text.push_str(if has_success { ",is_success\n" } else { "\n" });
        for (reward, length, time, success) in &self.rows {
            let success = if *success == Some(true) { ",True" } else { ",False" };
            writeln!(
                text,
                "{reward:.6},{length},{time:.6}{}",
                if has_success { success } else { "" }
            )?;
        }
        self.file.write(text.as_bytes())
    }
}
