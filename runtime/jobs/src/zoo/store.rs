//! A finished agent's record on disk, which a later run takes in place of the work.

use std::path::Path;

use anyhow::{Context, Result};
use rldb_console::{OutputFile, make_folder};
use rldb_policy::internal::ModelFile;
use rldb_record::Record;
use sha2::{Digest, Sha256};

use super::agents::ZooAgent;
use super::{OTHER_FOLDER, Settings};
use crate::earlier::Earlier;

const FINGERPRINT: &str = "fingerprint";
const SIMULATORS: &str = "simulators";
/// More than the most episodes take.
const MAX_BYTES: u64 = 512 << 20;

pub struct Stored {
    file: OutputFile,
    fingerprint: String,
    simulators: String,
}

impl Stored {
    pub fn file_of(agent: &ZooAgent, settings: &Settings) -> OutputFile {
        let path = settings.benchmark_dir.join(format!("{}.jsonl", agent.run));
        OutputFile::untried(path, rldb_output::is_records, OTHER_FOLDER)
    }

    /// The fingerprint covers all that changes a result, and not the folders or the threads.
    pub fn of(
        agent: &ZooAgent,
        model: &ModelFile,
        settings: &Settings,
        simulators: &str,
    ) -> Stored {
        let options = &settings.agent;
        let parts = [
            model.id.sha256.clone().unwrap_or_default(),
            format!("{} {} {:?}", settings.n_timesteps, settings.seed, options.env.n_envs),
            format!("{} {:?}", options.is_stochastic, options.env.max_episode_steps),
            options.env.packages.join(" "),
            options.backends.to_string(),
        ];
        // The graph holds the normalisation statistics, the environment and its wrappers.
        let graph = model.graph().map(|graph| graph.model.encode()).unwrap_or_default();
        let hash = Sha256::new_with_prefix(parts.join("\0")).chain_update(graph);
        Stored {
            file: Stored::file_of(agent, settings),
            fingerprint: format!("{:x}", hash.finalize()),
            simulators: simulators.to_owned(),
        }
    }

    /// The record as it was written. A file that is damaged or out of date is as good as none.
    pub fn read(&self) -> Option<Vec<u8>> {
        let metadata = self.file.path().metadata().ok();
        metadata.filter(|metadata| metadata.is_file() && metadata.len() <= MAX_BYTES)?;
        std::fs::read(self.file.path()).ok().filter(|line| self.is_current(line))
    }

    fn is_current(&self, line: &[u8]) -> bool {
        let mut records: Vec<Record<Earlier>> = Vec::new();
        let skipped = rldb_record::read(line, &mut |record| records.push(record));
        let ([record], Ok([])) = (&records[..], skipped.as_deref()) else { return false };
        // A package that has been added since changes nothing. With no Python, none has changed.
        let is_installed =
            |used| self.simulators.is_empty() || self.simulators.split(' ').any(|own| own == used);
        record.options.get(FINGERPRINT) == Some(&self.fingerprint)
            && record.options.get(SIMULATORS).is_none_or(|all| all.split(' ').all(is_installed))
            && line.iter().position(|&byte| byte == b'\n') == Some(line.len() - 1)
            && matches!(record.body, Earlier::Evaluation {})
    }

    /// Notes in the record what it is a result of.
    pub fn mark(&self, record: &mut Record) {
        record.options.insert(FINGERPRINT.to_owned(), self.fingerprint.clone());
        if !self.simulators.is_empty() {
            record.options.insert(SIMULATORS.to_owned(), self.simulators.clone());
        }
    }

    pub fn write(&self, line: &[u8]) -> Result<()> {
        let folder = make_folder(self.file.path().parent().unwrap_or(Path::new(".")));

        let written = folder.and_then(|()| self.file.write(line));
        written.context("its result cannot be kept for a later run")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(simulators: &str) -> Stored {
        let file = OutputFile::untried("".into(), |_| true, "");
        Stored { file, fingerprint: "ab".into(), simulators: simulators.into() }
    }

    fn line(more_options: &str) -> String {
        let options = format!(r#"{{"fingerprint":"ab"{more_options}}}"#);
        format!(r#"{{"schema":1,"kind":"evaluation","options":{options},"returns":[-1.5]}}"#) + "\n"
    }

    #[test]
    fn only_a_changed_simulator_outdates_a_result() {
        let is_kept = |options, now| stored(now).is_current(line(options).as_bytes());
        let used = r#","simulators":"gymnasium==1.1""#;
        assert!(is_kept(used, "gymnasium==1.1 mujoco==3") && is_kept(used, ""));
        assert!(!is_kept(used, "gymnasium==1.1.1"));
        assert!(is_kept("", "gymnasium==1.1"), "as saved before they were noted");
    }

    #[test]
    fn fuzz_zoo_results() {
        let (seeds, stored) = ([line(""), line(r#","simulators":"a==1""#)], stored("a==1"));
        rldb_fuzz::Target::new("zoo results").bytes(&seeds, |bytes| {
            let is_kept = stored.is_current(bytes);
            assert!(!is_kept || std::str::from_utf8(bytes).unwrap().lines().count() == 1);
            is_kept
        });
    }
}
