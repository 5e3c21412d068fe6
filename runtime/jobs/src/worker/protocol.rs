//! What a worker and its parent say to each other: a message, and any number of byte strings.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use rldb_abi::{DataType, TensorInfo};
use rldb_env::{Setup, Spec};
use rldb_measure::rollout::{Binding, Played, Schedule};
use rldb_record::OperatorTime;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Comes first. A backend without a path is built in, or missing.
    Open {
        name: String,
        path: Option<PathBuf>,
        cpus: Vec<usize>,
        priority: Option<u8>,
        lock_memory: bool,
        /// Otherwise it is not probed, and has no version.
        is_to_run: bool,
    },
    /// Replaces the loaded model. Carries the prepared graph, if there is one.
    Load {
        location: String,
        batch_size: usize,
        threads: usize,
        options: Vec<(String, String)>,
        profile: bool,
    },
    /// Carries the graph. The reply is `Loaded` without tensors, and carries the compiled file.
    Compile {
        location: String,
        batch_size: usize,
        max_batch_size: Option<usize>,
        options: Vec<(String, String)>,
    },
    Bind {
        states: Vec<(usize, usize)>,
        starts: Vec<usize>,
        actions: Vec<usize>,
    },
    /// Runs once for each of `resets`. Carries the values of each input in `fed`, end to end.
    Call {
        fed: Vec<usize>,
        resets: Vec<bool>,
    },
    /// Carries the values that timed runs cycle through, for each input in `fed`.
    Supply {
        fed: Vec<usize>,
        /// The outputs to watch for NaN, besides the action.
        scores: Vec<usize>,
    },
    WarmUp {
        runs: u64,
    },
    /// May stop short, so that the samples fit in a fixed buffer.
    Time {
        rewarm_runs: u64,
        runs: u64,
        ns: u64,
    },
    Pace {
        rate_hz: f64,
        ticks: u64,
        give_up_after_ns: Option<u64>,
    },
    Counts,
    Profile,
    /// Needs no backend.
    OpenEnvironments {
        setup: Box<Setup>,
        count: usize,
    },
    /// A policy is given over to the episodes for good.
    Begin {
        schedule: Schedule,
        driver: Driver,
    },
    /// Goes on for a moment with the episodes below `end`.
    Play {
        end: u64,
    },
}

/// Who acts in the episodes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Driver {
    Nobody,
    Policy(Binding),
    Transformer { path: PathBuf, target_return: f64 },
}

/// Each request gets one reply, after any number of `Working` and `Ticks`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Failed(String),
    Working(Option<String>),
    /// Carries pairs of lateness and compute time.
    Ticks,
    Opened(Opened),
    Loaded {
        inputs: Vec<Described>,
        outputs: Vec<Described>,
        settings: Vec<(String, String)>,
        ns: u64,
    },
    /// After `Call` it carries each output's values; after `Time`, the samples. `ns` is the time
    /// taken, and after `WarmUp` that of the first run.
    Done {
        ns: u64,
    },
    Counts {
        non_finite_runs: u64,
        phases_ns: Vec<(String, u64)>,
        clock_overhead_ns: u64,
    },
    Profile(Vec<OperatorTime>),
    Environments(Spec),
    /// Carries what each finished episode kept. `steps` were taken since the last reply.
    Played {
        episodes: Vec<Played>,
        steps: u64,
        has_more: bool,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Opened {
    pub name: String,
    pub version: String,
    pub file_suffixes: Vec<String>,
    pub url_schemes: Vec<String>,
    pub precisions: Vec<String>,
    pub option_keys: Vec<String>,
    pub graph_edits: Vec<String>,
    pub can_profile: bool,
    pub can_compile: bool,
    pub start_ns: u64,
}

/// A [`TensorInfo`]: name, type code and shape.
#[derive(Debug, Serialize, Deserialize)]
pub struct Described(String, i32, Vec<usize>);

impl Described {
    pub fn new(info: &TensorInfo) -> Described {
        Described(info.name.clone(), info.data_type.code(), info.shape.clone())
    }

    pub fn into_info(self) -> Option<TensorInfo> {
        Some(TensorInfo { name: self.0, data_type: DataType::from_code(self.1)?, shape: self.2 })
    }
}

const TRUSTED_BYTES: u64 = 4 << 20;

pub type Attachments = Vec<Vec<u8>>;

pub fn send(mut to: impl Write, message: &impl Serialize, attachments: &[&[u8]]) -> io::Result<()> {
    let encoded = postcard::to_allocvec(message).map_err(io::Error::other)?;
    let parts = || std::iter::once(&encoded[..]).chain(attachments.iter().copied());
    let lengths = std::iter::once(parts().count()).chain(parts().map(<[u8]>::len));
    to.write_all(&lengths.flat_map(|length| (length as u64).to_le_bytes()).collect::<Vec<u8>>())?;
    parts().try_for_each(|part| to.write_all(part))
}

pub fn receive<T: DeserializeOwned>(mut from: impl Read) -> io::Result<(T, Attachments)> {
    let mut number = || {
        let mut bytes = [0; 8];
        from.read_exact(&mut bytes).map(|()| u64::from_le_bytes(bytes))
    };
    let lengths = (0..number()?).map(|_| number()).collect::<io::Result<Vec<u64>>>()?;
    let mut parts = lengths.into_iter().map(|length| {
        // A backend that has corrupted its process may claim any length, so a start must come first.
        let mut part = Vec::new();
        for end in [length.min(TRUSTED_BYTES), length] {
            let more = end - part.len() as u64;
            part.try_reserve_exact(more as usize)?;
            if from.by_ref().take(more).read_to_end(&mut part)? as u64 != more {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof));
            }
        }
        Ok(part)
    });
    let encoded = parts.next().transpose()?.unwrap_or_default();
    let message = postcard::from_bytes(&encoded).map_err(io::Error::other)?;
    Ok((message, parts.collect::<io::Result<_>>()?))
}

/// The numbers in an attachment.
pub fn numbers(attachments: &Attachments) -> impl Iterator<Item = u64> {
    attachments.iter().flat_map(|bytes| bytes.as_chunks().0).map(|&bytes| u64::from_le_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_worker_replies() {
        let inputs = vec![Described("observation".into(), 1, vec![1, 3])];
        let replies = [
            Reply::Loaded { inputs, outputs: vec![], settings: vec![Default::default()], ns: 9 },
            Reply::Played { episodes: vec![Played::default()], steps: 200, has_more: true },
            Reply::Environments(Spec::default()),
        ];
        let seeds = replies.map(|reply| {
            let mut bytes = Vec::new();
            send(&mut bytes, &reply, &[&[7; 16]]).map(|()| bytes).unwrap()
        });
        rldb_fuzz::Target::new("worker replies").bytes(&seeds, |bytes| {
            let received = receive::<Reply>(bytes);
            received.map(|(_, all)| assert!(numbers(&all).count() <= bytes.len() / 8)).is_ok()
        });
    }

    #[test]
    fn a_long_attachment_arrives_whole_and_a_false_length_takes_no_memory() {
        let (long, mut bytes) = (vec![1; TRUSTED_BYTES as usize + 1], Vec::new());
        send(&mut bytes, &Reply::Ticks, &[&long]).unwrap();
        assert!(receive::<Reply>(&bytes[..]).unwrap().1 == [long]);
        let claim = [1, 1 << 33].map(u64::to_le_bytes).concat();
        assert!(rldb_fuzz::heap::capped(8 << 20, || receive::<Reply>(&claim[..])).0.is_err());
    }
}
