//! What the trainer does with a request, whichever transport brought it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use prost::Message;
use rldb_tensor::{DataType, Tensor};
use rldb_wire::limits;
use rldb_wire::training::{Array, Model, Outcome, Receipt, Rejection, Trajectory};

use super::board::Board;
use super::store::{AgentId, Put, Store};
use crate::guard::Guard;

const BAD_ID: &str = "an agent's id is 1 to 64 of a-z, 0-9 and _";

/// What the user is told.
pub enum News {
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
    Doubt(String),
}

impl News {
    pub fn published(model: &Model) -> News {
        let (sha256, size_bytes) = (model.sha256.clone(), model.onnx.len() as u64);
        News::Published { version: model.version, sha256, size_bytes }
    }
}

pub struct Service {
    pub guard: Guard,
    pub board: Board,
    store: Store,
    news: SyncSender<News>,
    is_failing: AtomicBool,
    /// By `Outcome`.
    outcomes: [AtomicU64; 4],
    rejections: AtomicU64,
    untold: AtomicU64,
}

impl Service {
    pub fn new(guard: Guard, store: Store, board: Board, news: SyncSender<News>) -> Service {
        let (is_failing, outcomes, rejections, untold) = Default::default();
        Service { guard, board, store, news, is_failing, outcomes, rejections, untold }
    }

    /// Output that nobody reads must not hold up an agent.
    pub fn tell(&self, news: News) {
        self.untold.fetch_add(self.news.try_send(news).is_err().into(), Relaxed);
    }

    /// An error means that the bytes are no trajectory at all.
    pub fn upload(&self, request: Bytes) -> Result<Receipt> {
        let Trajectory { agent, sequence, arrays } = Trajectory::read(request)?;
        let checked = AgentId::new(&agent).context(BAD_ID).and_then(|id| Ok((id, npz(arrays)?)));
        let (outcome, reason) = match checked.map(|(id, npz)| self.store.put(&id, sequence, &npz)) {
            Ok(Ok(Put::Stored)) => (Outcome::Stored, String::new()),
            Ok(Ok(Put::StoredBefore)) => (Outcome::StoredBefore, String::new()),
            Ok(Ok(Put::OutOfOrder)) => {
                (Outcome::Invalid, "a later trajectory of this agent has been stored".to_owned())
            }
            Ok(Err(error)) => (Outcome::TryLater, error.to_string()),
            Err(error) => (Outcome::Invalid, format!("{error:#}")),
        };
        let is_failing = outcome == Outcome::TryLater;
        if !self.is_failing.swap(is_failing, Relaxed) && is_failing {
            self.tell(News::CannotStore(reason.clone()));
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
        self.tell(News::Rejected(rejection));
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

fn npz(arrays: Vec<Array>) -> Result<Vec<u8>> {
    let mut tensors: Vec<(String, Tensor)> = Vec::new();
    for Array { name, dtype, shape, data } in arrays {
        ensure!((1..=200).contains(&name.len()), "an array's name must have 1 to 200 bytes");
        // It becomes a path if someone unzips the file.
        let is_path = name.split(['/', '\\']).any(|part| part.is_empty() || part == "..");
        ensure!(!is_path && !name.contains(char::is_control), "{name:?} cannot name an array");
        ensure!(tensors.iter().all(|(other, _)| *other != name), "two arrays are named {name:?}");
        ensure!(shape.len() <= limits::AXES, "{name:?} has too many axes");
        let data_type = DataType::from_numpy_code(&dtype);
        let data_type = data_type.with_context(|| format!("{name:?} has an unknown dtype"))?;
        let shape = shape.into_iter().map(usize::try_from).collect::<Result<_, _>>()?;
        let tensor = Tensor::from_bytes(data_type, shape, data.into());
        let tensor = tensor.with_context(|| format!("{name:?}"))?;
        tensors.push((name, tensor));
    }
    let rows = |wanted: &str| {
        let found = tensors.iter().find(|(name, _)| name == wanted);
        found.and_then(|(_, tensor)| tensor.shape().first().copied())
    };
    let steps = rows("rewards").context("it has no rewards")?;
    ensure!(rows("actions") == Some(steps), "it needs one action for each reward");
    let names = tensors.iter().map(|(name, _)| name.as_str());
    let observed: Vec<_> =
        names.filter(|name| *name == "observations" || name.starts_with("obs.")).collect();
    ensure!(
        !observed.is_empty() && observed.iter().all(|name| rows(name) == Some(steps + 1)),
        "it needs one observation for each reward, and the last"
    );
    rldb_arrays::encode_plain_npz(&tensors)
}
