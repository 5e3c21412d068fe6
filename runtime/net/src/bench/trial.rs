//! One step of the sweep. Its records are kept whatever becomes of the next.

use std::fmt;

use anyhow::Result;
use rldb_record::Network;

use super::throughput::{self, Load};
use super::{Testbed, latency, remote};

pub enum Trial {
    Connect,
    RemoteAction,
    /// Of so many steps.
    Upload(usize),
    Update(usize),
    Swap,
    /// At these periods, in milliseconds.
    Throughput(Load, Vec<usize>),
}

impl Trial {
    pub fn run(&self, testbed: Testbed<'_>) -> Result<Vec<Network>> {
        Ok(match self {
            Trial::Connect => vec![latency::connect(testbed)?],
            Trial::RemoteAction => vec![remote::action(testbed)?],
            Trial::Upload(steps) => vec![latency::upload(testbed, *steps)?],
            Trial::Update(steps) => vec![latency::update(testbed, *steps)?],
            Trial::Swap => latency::swap(testbed)?,
            Trial::Throughput(load, periods) => throughput::side_by_side(testbed, *load, periods)?,
        })
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Trial::Connect => write!(f, "connect"),
            Trial::RemoteAction => write!(f, "remote_action"),
            Trial::Upload(steps) => write!(f, "upload of {steps} steps"),
            Trial::Update(steps) => write!(f, "update after {steps} steps"),
            Trial::Swap => write!(f, "swap"),
            Trial::Throughput(load, _) => write!(f, "throughput of {} at once", load.agents),
        }
    }
}
