//! The RL Zoo's agents, in the `sb3` organisation on Hugging Face.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::session::{Service, Session, utf8};

const HUB: Service = Service { module: "hub", package: None, subject: "the Hugging Face client" };

/// Each name is safe as one component of a path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HubAgent {
    /// Such as `sb3/ppo-CartPole-v1`.
    pub repository: String,
    pub algo: String,
    pub env_id: String,
}

/// Every agent, in the order of the repositories' names. Being offline is an error.
pub fn list(python: Option<&Path>, timeout_s: f64) -> Result<Vec<HubAgent>> {
    let answer = Session::start(&HUB, python, timeout_s)?.call_json(&Value::Null)?;
    let agent = |names: &Value| {
        let name = |index: usize| names[index].as_str().map(str::to_owned);
        Some(HubAgent { repository: name(0)?, algo: name(1)?, env_id: name(2)? })
    };
    let agents = answer.as_array().and_then(|agents| agents.iter().map(agent).collect());
    agents.context("the list of agents is malformed")
}

/// Makes `run_folder` as the RL Zoo lays one out, whole or not at all. It must be new or empty.
pub fn download(
    python: Option<&Path>,
    timeout_s: f64,
    agent: &HubAgent,
    run_folder: &Path,
) -> Result<()> {
    let request = json!([agent.repository, agent.algo, agent.env_id, utf8(run_folder)?]);
    Session::start(&HUB, python, timeout_s)?.call_json(&request).map(drop)
}
