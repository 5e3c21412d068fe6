//! A d3rlpy Decision Transformer, which runs in d3rlpy itself.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::session::{Service, Session, utf8};

const D3RLPY: Service =
    Service { module: "transformer", package: Some("d3rlpy"), subject: "d3rlpy" };

/// One model, with a history for each slot.
pub struct Transformer {
    session: Session,
    algo: String,
    observation_shape: Vec<usize>,
    action_size: usize,
    is_discrete: bool,
    count: usize,
}

impl Transformer {
    /// Loads a `.d3` file for `count` slots, without executing its pickle.
    pub fn start(
        python: Option<&Path>,
        timeout_s: f64,
        path: &Path,
        target_return: f64,
        count: usize,
    ) -> Result<Transformer> {
        ensure!(target_return.is_finite(), "the target return must be a finite number");
        let mut session = Session::start(&D3RLPY, python, timeout_s)?;
        let answer = session.call_json(&json!([utf8(path)?, target_return, count]))?;
        let size = |value: &Value| value.as_u64().map(|size| size as usize);
        let described = || {
            let shape = answer["observation_shape"].as_array()?;
            Some(Transformer {
                session,
                algo: answer["algo"].as_str()?.to_owned(),
                observation_shape: shape.iter().map(size).collect::<Option<_>>()?,
                action_size: size(&answer["action_size"])?,
                is_discrete: answer["is_discrete"].as_bool()?,
                count,
            })
        };
        described().context("d3rlpy's answer is malformed")
    }

    /// d3rlpy's name for it: `decision_transformer` or `discrete_decision_transformer`.
    pub fn algo(&self) -> &str {
        &self.algo
    }

    pub fn observation_shape(&self) -> &[usize] {
        &self.observation_shape
    }

    /// The number of choices if it is discrete, else of values.
    pub fn action_size(&self) -> usize {
        self.action_size
    }

    pub fn is_discrete(&self) -> bool {
        self.is_discrete
    }

    /// Forgets a slot's history. A discrete model draws its actions, and `seed` decides how.
    pub fn reset(&mut self, slot: usize, seed: u64) -> Result<()> {
        self.call(slot, seed.to_le_bytes(), &[]).map(drop)
    }

    /// `last_reward` is zero for an episode's first action. A discrete action is one value.
    pub fn act(&mut self, slot: usize, observation: &[f64], last_reward: f64) -> Result<Vec<f64>> {
        ensure!(
            observation.len() == self.observation_shape.iter().product::<usize>(),
            "the model takes observations of shape {:?}, but the environment gives {} values",
            self.observation_shape,
            observation.len()
        );
        let answer = self.call(slot, last_reward.to_le_bytes(), observation)?;
        Ok(answer.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect())
    }

    /// A request without an observation is a reset.
    fn call(&mut self, slot: usize, argument: [u8; 8], observation: &[f64]) -> Result<&[u8]> {
        ensure!(slot < self.count, "there is no slot {slot} among {}", self.count);
        let mut request = [(slot as u64).to_le_bytes(), argument].concat();
        observation.iter().for_each(|value| request.extend_from_slice(&value.to_le_bytes()));
        self.session.call(&request)
    }
}
