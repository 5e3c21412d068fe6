//! Policies over the network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Latency;

/// Kind `network`, from `rldb-net`: a measurement, an event at a trainer, or a closing account.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Network {
    /// Such as `upload` or `throughput`; `docs/training.md` lists them.
    pub what: String,
    /// `grpc` or `zmq`.
    pub transport: Option<String>,
    /// The steps in each trajectory that was uploaded.
    pub trajectory_steps: Option<u64>,
    /// How many shared the trainer.
    pub agents: Option<u64>,
    /// Between an agent's steps. Absent where they come back to back.
    pub period_ms: Option<f64>,
    /// The time of `what`.
    pub latency: Option<Latency>,
    /// Acknowledged, for all the agents together.
    pub steps_per_s: Option<f64>,
    /// Acknowledged, for all the agents together.
    pub bytes_per_s: Option<f64>,
    /// An agent's id.
    pub agent: Option<String>,
    /// The trainer numbers its models from 1, and 0 is an agent's own first one.
    pub model_version: Option<u64>,
    /// What went wrong.
    pub reason: Option<String>,
    /// What the figures rest on, such as `steps` and `trajectories`.
    pub counts: BTreeMap<String, u64>,
}
