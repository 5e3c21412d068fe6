//! What `sample_action` gives, for the algorithms where that is not what `predict` gives.

use anyhow::Result;

use super::Policy;
use crate::net::{Activation, Flow};

impl Policy<'_> {
    /// `None` if the algorithm's continuous actions are not sampled.
    pub(super) fn sampled_action(&mut self, observation: &Flow) -> Result<Option<Flow>> {
        // d3rlpy fixes the range of a deviation's logarithm, where that is a parameter.
        let log_range = match self.algorithm.kind() {
            "sac" | "cql" | "cal_ql" => None,
            "iql" => Some((-5.0, 2.0)),
            "awac" => Some((-6.0, 0.0)),
            // It is sampled from its scores.
            "discrete_sac" => return Ok(None),
            _ => {
                self.net.never_samples();
                return Ok(None);
            }
        };
        let factory = self.algorithm.part("actor_encoder_factory");
        let features = self.encode("policy", factory, observation)?;
        let mean = self.net.dense(&features, &self.weights.linear("policy._mu")?)?;
        self.net.built_in("tanh");
        let Some((low, high)) = log_range else {
            let logs = self.net.dense(&features, &self.weights.linear("policy._logstd")?)?;
            let sample = self.net.add_learned_noise(&mean, &logs)?;
            return self.net.activate(&sample, &Activation::TANH).map(Some);
        };
        let deviation = |stored: f64| (low + (high - low) / (1.0 + (-stored).exp())).exp();
        let deviations: Vec<f64> =
            self.weights.take("policy._logstd")?.iter_f64().map(deviation).collect();
        let mean = self.net.activate(&mean, &Activation::TANH)?;
        let sample = self.net.add_fixed_noise(&mean, &deviations)?;
        self.net.clip(&sample, -1.0, 1.0).map(Some)
    }
}
