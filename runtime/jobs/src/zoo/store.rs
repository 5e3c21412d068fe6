//! A finished agent's record on disk, which a later run takes in place of the work.

use std::path::Path;

use anyhow::{Context, Result};
use rldb_record::Record;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Settings;
use super::agents::ZooAgent;
use crate::model_file::ModelFile;
use crate::output::{OutputFile, line_of, make_folder};

const FINGERPRINT: &str = "fingerprint";

pub struct Stored {
    file: std::path::PathBuf,
    fingerprint: String,
}

impl Stored {
    /// The fingerprint covers all that changes a result, and not the folders or the threads.
    pub fn of(agent: &ZooAgent, model: &ModelFile, settings: &Settings) -> Stored {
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
            file: settings.benchmark_dir.join(format!("{}.jsonl", agent.run)),
            fingerprint: format!("{:x}", hash.finalize()),
        }
    }

    /// The record as it was written. A file that is damaged or out of date is as good as none.
    pub fn read(&self) -> Option<Vec<u8>> {
        let line = std::fs::read(&self.file).ok()?;
        let record: Value = serde_json::from_slice(&line).ok()?;
        let is_current = record["options"][FINGERPRINT].as_str() == Some(&self.fingerprint);
        let is_one_line = line.iter().position(|&byte| byte == b'\n') == Some(line.len() - 1);
        (is_current && is_one_line && record["mean_reward"].is_number()).then_some(line)
    }

    pub fn write(&self, record: &mut Record) -> Result<Vec<u8>> {
        record.options.insert(FINGERPRINT.to_owned(), self.fingerprint.clone());
        let line = line_of(record)?;
        make_folder(self.file.parent().unwrap_or(Path::new(".")))?;
        let file = OutputFile::new(self.file.clone()).context("its result cannot be kept")?;
        file.write(&line).map(|()| line)
    }
}
