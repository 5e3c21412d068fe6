//! The latest model, kept on disk so that versions go on rising after a restart.
//!
//! What an earlier run kept is sent only by a trainer that resumes it. Otherwise agents get what this
//! run has read from its own watched file, so a mistyped path cannot bring back an old model.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use prost::Message;
use rldb_wire::limits::MESSAGE_BYTES;
use rldb_wire::training::{Model, ModelQuery, sha256};

use super::store::{private_folder, sync_folder, write_durably};

pub struct LatestModel {
    file: PathBuf,
    /// The version and the hash of the model that an earlier run published last.
    earlier: (u64, String),
    /// Its bytes are shared, so a copy costs little. Version 0 stands for none.
    latest: Mutex<Model>,
    changed: Condvar,
}

fn read(file: impl Read) -> Result<Model> {
    let mut bytes = Vec::new();
    file.take(MESSAGE_BYTES as u64).read_to_end(&mut bytes)?;
    let model = Model::decode(&bytes[..]).context("it is damaged")?;
    // Agents record a version as int64, and the next one must fit too.
    let has_version = (1..i64::MAX as u64).contains(&model.version);
    ensure!(has_version && sha256(&model.onnx) == model.sha256, "it is damaged");
    Ok(model)
}

fn is_new_to(model: &Model, query: &ModelQuery) -> bool {
    model.version > 0 && (model.version, &model.sha256) != (query.version, &query.sha256)
}

impl LatestModel {
    /// The folder's store must be open, for it holds the lock.
    pub fn open(folder: &Path, resumes: bool) -> Result<LatestModel> {
        let file = private_folder(folder).join("model");
        let kept = match File::open(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Model::default()),
            opened => opened.map_err(Into::into).and_then(read),
        };
        let kept = kept.with_context(|| {
            format!("cannot read {}; delete it, and versions start again from 1", file.display())
        })?;
        let earlier = (kept.version, kept.sha256.clone());
        let latest = Mutex::new(if resumes { kept } else { Model::default() });
        Ok(LatestModel { file, earlier, latest, changed: Condvar::new() })
    }

    pub fn latest(&self) -> Model {
        self.lock().clone()
    }

    /// Returns the model if it has a new version. One thread alone may call it.
    pub fn publish(&self, onnx: Vec<u8>) -> Result<Option<Model>> {
        let (latest, sha256) = (self.latest(), sha256(&onnx));
        if latest.sha256 == sha256 {
            return Ok(None);
        }
        let (earlier_version, earlier_sha256) = &self.earlier;
        if latest.version == 0 && *earlier_sha256 == sha256 {
            self.offer(Model { version: *earlier_version, sha256, onnx: onnx.into() });
            return Ok(None);
        }
        let version = latest.version.max(*earlier_version) + 1;
        let model = Model { version, sha256, onnx: onnx.into() };
        let staged = self.file.with_extension("new");
        write_durably(&staged, &model.encode_to_vec())
            .and_then(|()| fs::rename(&staged, &self.file))
            .and_then(|()| sync_folder(&self.file.with_file_name("")))
            .with_context(|| format!("cannot write {}", self.file.display()))?;
        self.offer(model.clone());
        Ok(Some(model))
    }

    fn offer(&self, model: Model) {
        *self.lock() = model;
        self.changed.notify_all();
    }

    /// Another model than the query's or, after `wait`, an empty one.
    pub fn wait_for_another(&self, query: &ModelQuery, wait: Duration) -> Model {
        let waited =
            self.changed.wait_timeout_while(self.lock(), wait, |own| !is_new_to(own, query));
        let (latest, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if is_new_to(&latest, query) { latest.clone() } else { Model::default() }
    }

    fn lock(&self) -> MutexGuard<'_, Model> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(version: u64) -> Vec<u8> {
        Model { version, sha256: sha256(b"model"), onnx: "model".into() }.encode_to_vec()
    }

    #[test]
    fn a_fuzzed_model_file_is_refused_or_is_sent_whole() {
        let target = rldb_fuzz::Target::new("the trainer's latest model").cap_mb(1);
        target.bytes(&[1, 1 << 62].map(kept), |bytes| {
            let Ok(model) = read(bytes) else { return false };
            assert!(is_new_to(&model, &ModelQuery::default()) && model.onnx == "model");
            true
        });
    }

    #[test]
    fn after_a_restart_nothing_is_sent_until_it_is_published_again() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(private_folder(folder.path())).unwrap();
        let sent = |latest_model: &LatestModel| {
            latest_model.wait_for_another(&ModelQuery::default(), Duration::ZERO)
        };
        for run in [&[("old", 1)][..], &[("old", 1), ("new", 2), ("old", 3)], &[("new", 4)]] {
            let latest_model = LatestModel::open(folder.path(), false).unwrap();
            assert_eq!(sent(&latest_model), Model::default());
            for &(onnx, version) in run {
                latest_model.publish(onnx.into()).unwrap();
                assert_eq!(
                    (sent(&latest_model).version, sent(&latest_model).onnx),
                    (version, onnx.into())
                );
            }
        }
    }

    #[test]
    fn a_kept_model_that_no_agent_would_get_is_damaged() {
        assert!([0, u64::MAX].iter().all(|&version| read(&kept(version)[..]).is_err()));
    }
}
