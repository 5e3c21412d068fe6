//! What the trainer does with a request, whichever transport brought it.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;

use anyhow::{Context, Result};
use bytes::Bytes;
use prost::Message;
use rldb_wire::training::{Outcome, Receipt, Rejection, Trajectory};

use super::latest_model::LatestModel;
use super::store::{AgentId, Put, Store};
use super::upload::npz;
use crate::guard::Guard;

const BAD_ID: &str = "an agent's id is 1 to 64 of a-z, 0-9 and _";

/// What the user is told.
pub enum Notice {
    Published {
        version: u64,
        sha256: String,
        size_bytes: u64,
    },
    /// Why the watched file was not published.
    Withheld(String),
    Rejected(Rejection),
    CannotStore(String),
    /// About the watched file.
    Warning(String),
}

pub struct Service {
    pub guard: Guard,
    pub latest_model: LatestModel,
    store: Store,
    notices: SyncSender<Notice>,
    /// Held for reading by whoever writes to the disk.
    at_work: RwLock<()>,
    is_failing: AtomicBool,
    /// By `Outcome`.
    outcomes: [AtomicU64; 4],
    rejections: AtomicU64,
    untold: AtomicU64,
}

impl Service {
    pub fn new(
        guard: Guard,
        store: Store,
        latest_model: LatestModel,
        notices: SyncSender<Notice>,
    ) -> Service {
        let (at_work, is_failing, outcomes, rejections, untold) = Default::default();
        Service {
            guard,
            latest_model,
            store,
            notices,
            at_work,
            is_failing,
            outcomes,
            rejections,
            untold,
        }
    }

    /// Output that nobody reads must not hold up an agent.
    pub fn tell(&self, notice: Notice) {
        self.untold.fetch_add(self.notices.try_send(notice).is_err().into(), Relaxed);
    }

    pub fn publish(&self, onnx: Vec<u8>) -> Result<()> {
        let (_at_work, size_bytes) = (self.at_work.read(), onnx.len() as u64);
        if let Some(model) = self.latest_model.publish(onnx)? {
            self.tell(Notice::Published {
                version: model.version,
                sha256: model.sha256,
                size_bytes,
            });
        }
        Ok(())
    }

    /// Waits for the writes under way and lets no other start, so that no file is left half
    /// written and the counts are final.
    pub fn close(&self) {
        std::mem::forget(self.at_work.write());
    }

    /// An error means that the bytes are no trajectory at all.
    pub fn upload(&self, request: Bytes) -> Result<Receipt> {
        let Trajectory { agent, sequence, arrays } = Trajectory::read(request)?;
        let _at_work = self.at_work.read();
        let checked = AgentId::new(&agent).context(BAD_ID).and_then(|id| Ok((id, npz(arrays)?)));
        let (outcome, reason) = match checked.map(|(id, npz)| self.store.put(&id, sequence, &npz)) {
            Ok(Ok(Put::Stored)) => (Outcome::Stored, String::new()),
            Ok(Ok(Put::StoredBefore)) => (Outcome::StoredBefore, String::new()),
            Ok(Ok(Put::OutOfOrder)) => {
                (Outcome::Invalid, "a later trajectory of this agent has been stored".to_owned())
            }
            Ok(Err(error)) => (Outcome::TryLater, with_remedy(&error)),
            Err(error) => (Outcome::Invalid, format!("{error:#}")),
        };
        let is_failing = outcome == Outcome::TryLater;
        if !self.is_failing.swap(is_failing, Relaxed) && is_failing {
            self.tell(Notice::CannotStore(reason.clone()));
        }
        self.outcomes[outcome as usize].fetch_add(1, Relaxed);
        Ok(Receipt { sequence, outcome: outcome.into(), reason })
    }

    pub fn reject(&self, request: Bytes) -> Result<Receipt> {
        let mut rejection = Rejection::decode(request)?;
        AgentId::new(&rejection.agent).context(BAD_ID)?;
        rejection.reason = rejection.reason.chars().take(1000).collect();
        let sequence = rejection.version;
        self.rejections.fetch_add(1, Relaxed);
        self.tell(Notice::Rejected(rejection));
        Ok(Receipt { sequence, outcome: Outcome::Stored.into(), reason: String::new() })
    }

    pub fn counts(&self) -> BTreeMap<String, u64> {
        let [refused, stored, resent, invalid] = &self.outcomes;
        let counts = [
            ("stored", stored),
            ("resent", resent),
            ("refused", refused),
            ("invalid", invalid),
            ("rejections", &self.rejections),
            ("lost_messages", &self.untold),
        ];
        counts.into_iter().map(|(name, count)| (name.to_owned(), count.load(Relaxed))).collect()
    }
}

fn with_remedy(error: &io::Error) -> String {
    let remedy = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            "; make room, or have a learner take files"
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => "; make the folder writable",
        ErrorKind::NotFound => "; its folder was removed, so start the trainer again",
        ErrorKind::AlreadyExists => "; move it away",
        _ => "",
    };
    format!("{error}{remedy}")
}
