//! Observations from a local Minari dataset.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::session::{Service, Session};

const MINARI: Service = Service { module: "datasets", package: Some("minari"), subject: "Minari" };

#[derive(Debug)]
pub struct Sampled {
    /// `observations`, or `obs.<key>` for each part of a `Dict`.
    pub npz: Vec<u8>,
    pub env_id: Option<String>,
    /// How many episodes they come from.
    pub episodes: u64,
}

/// Draws up to `count` observations, none twice. Nothing is downloaded.
pub fn observations(
    python: Option<&Path>,
    timeout_s: f64,
    id: &str,
    count: usize,
    seed: u64,
) -> Result<Sampled> {
    let mut session = Session::start(&MINARI, python, timeout_s)?;
    let answer = session.call_json(&json!([id, count, seed]))?;
    Ok(Sampled {
        env_id: answer["env_id"].as_str().map(str::to_owned),
        episodes: answer["episodes"].as_u64().context("Minari's answer is malformed")?,
        npz: session.call(&[])?.to_vec(),
    })
}
