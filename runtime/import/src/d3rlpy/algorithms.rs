//! How each algorithm's `predict` gets from its modules to an action.

use std::f64::consts::PI;

use anyhow::{Result, bail, ensure};
use rldb_record::ErrorCode;
use rldb_tensor::{DataType, Tensor};

use super::Policy;
use crate::net::{Activation, Flow, Linear};

const MAX_QUANTILES: f64 = 1024.0;

pub fn check_is_exportable(algorithm: &str) -> Result<()> {
    match algorithm {
        "decision_transformer" | "discrete_decision_transformer" | "tacr" => {
            bail!(ErrorCode::DecisionTransformer.with(format!(
                "it is a Decision Transformer ({algorithm}), which acts on a history and a target \
             return, not on one observation. d3rlpy does not export those either; give a target \
             return to run it in d3rlpy"
            )))
        }
        "bcq" | "bear" | "crr" => bail!(
            "{algorithm} draws candidate actions at random and lets its critic choose, so no graph \
             gives the same actions; use d3rlpy's own export, whose graph samples too"
        ),
        _ => Ok(()),
    }
}

impl Policy<'_> {
    pub fn act(&mut self, observation: &Flow) -> Result<()> {
        if self.net.is_stochastic()
            && let Some(action) = self.sampled_action(observation)?
        {
            return self.continuous_action(&action);
        }
        match self.algorithm.kind() {
            "dqn" | "double_dqn" | "nfq" | "discrete_cql" => {
                let values = self.mean_q_values(observation)?;
                self.discrete_action(&values)
            }
            "discrete_bcq" => {
                let scores = self.constrained_q_values(observation)?;
                self.discrete_action(&scores)
            }
            "discrete_sac" => {
                let scores = self.module("policy", "actor_encoder_factory", observation)?;
                self.discrete_action(&scores)
            }
            "discrete_bc" => {
                let scores = self.module("imitator", "encoder_factory", observation)?;
                self.discrete_action(&scores)
            }
            "bc" => {
                let action = self.squashed("imitator", "encoder_factory", observation)?;
                self.continuous_action(&action)
            }
            "ddpg" | "td3" | "td3_plus_bc" | "rebrac" | "prdc" | "sac" | "cql" | "cal_ql"
            | "iql" | "awac" => {
                let action = self.squashed("policy", "actor_encoder_factory", observation)?;
                self.continuous_action(&action)
            }
            "plas" | "plas_with_perturbation" => {
                let action = self.decoded_latent_action(observation)?;
                self.continuous_action(&action)
            }
            other => bail!("its algorithm '{other}' is not supported; use d3rlpy's own export"),
        }
    }

    /// An encoder and its head, which is `_mu` in a policy that can also sample.
    fn module(&mut self, module: &str, factory: &str, input: &Flow) -> Result<Flow> {
        let features = self.encode(module, self.algorithm.part(factory), input)?;
        let head = if self.weights.has_under(&format!("{module}._mu")) { "_mu" } else { "_fc" };
        self.net.dense(&features, &self.weights.linear(&format!("{module}.{head}"))?)
    }

    fn squashed(&mut self, module: &str, factory: &str, input: &Flow) -> Result<Flow> {
        let mean = self.module(module, factory, input)?;
        self.net.built_in("tanh");
        self.net.activate(&mean, &Activation::TANH)
    }

    fn decoded_latent_action(&mut self, observation: &Flow) -> Result<Flow> {
        let latent = self.squashed("policy", "actor_encoder_factory", observation)?;
        let latent = self.net.with_scalar("Mul", &latent, 2.0)?;
        let is_vector = !self.weights.has_under("vae_decoder._encoder._cnn_layers");
        ensure!(is_vector, "PLAS on pixels is not supported; use d3rlpy's own export");
        let input = self.net.concat(&[observation.clone(), latent]);
        // d3rlpy leaves the decoder's output unsquashed.
        let action = self.module("vae_decoder", "imitator_encoder_factory", &input)?;
        if self.algorithm.kind() == "plas" {
            return Ok(action);
        }
        let input = self.net.concat(&[observation.clone(), action.clone()]);
        let nudge = self.squashed("perturbation", "actor_encoder_factory", &input)?;
        let nudge =
            self.net.with_scalar("Mul", &nudge, self.algorithm.number("action_flexibility")?)?;
        let nudged = self.net.combine("Add", &action, &nudge)?;
        self.net.clip(&nudged, -1.0, 1.0)
    }

    fn mean_q_values(&mut self, observation: &Flow) -> Result<Flow> {
        let members = self.weights.children("q_funcs");
        let mut sum = self.q_values("q_funcs.0", observation)?;
        for member in members.iter().skip(1) {
            let values = self.q_values(&format!("q_funcs.{member}"), observation)?;
            sum = self.net.combine("Add", &sum, &values)?;
        }
        if members.len() > 1 {
            self.net.built_in(format!("mean of {} Q-functions", members.len()));
            sum = self.net.with_scalar("Div", &sum, members.len() as f64)?;
        }
        Ok(sum)
    }

    fn q_values(&mut self, module: &str, observation: &Flow) -> Result<Flow> {
        let features = self.encode(module, self.algorithm.part("encoder_factory"), observation)?;
        let mut head = self.weights.linear(&format!("{module}._fc"))?;
        match self.algorithm.part("q_func_factory").kind() {
            "mean" => return self.net.dense(&features, &head),
            "qr" => {
                let quantiles = (head.outputs() / self.action_size).max(1);
                head = head.averaged(self.action_size, |row| row / quantiles)?;
            }
            "iqn" => head = self.fold_implicit_quantiles(module, head)?,
            other => bail!("its Q-function '{other}' is not supported; use d3rlpy's own export"),
        }
        self.net.built_in("mean of the quantiles");
        self.net.dense(&features, &head)
    }

    /// IQN (Dabney et al., 2018) multiplies the features by an embedding of each quantile. Outside
    /// training the quantiles are evenly spaced, so their mean embedding is a constant.
    fn fold_implicit_quantiles(&mut self, module: &str, head: Linear) -> Result<Linear> {
        let count = self.algorithm.part("q_func_factory").number("n_greedy_quantiles")?;
        ensure!(
            (1.0..=MAX_QUANTILES).contains(&count),
            "it must have 1 to {MAX_QUANTILES} greedy quantiles"
        );
        let embedding = self.weights.linear(&format!("{module}._embed"))?;
        let (width, rows) = (embedding.outputs(), embedding.weight.to_f64());
        ensure!(head.weight.shape()[1..] == [width], "'{}' does not fit its embedding", head.name);
        let biases = embedding.bias.map_or(vec![0.0; width], |bias| bias.to_f64());
        let mut mean = vec![0.0; width];
        for step in 0..count as usize {
            let quantile = step as f64 / (count - 1.0).max(1.0);
            let waves: Vec<f64> =
                (1..=rows.len() / width).map(|k| (PI * k as f64 * quantile).cos()).collect();
            for ((mean, row), bias) in mean.iter_mut().zip(rows.chunks(waves.len())).zip(&biases) {
                *mean += (bias + row.iter().zip(&waves).map(|(w, x)| w * x).sum::<f64>()).max(0.0)
                    / count;
            }
        }
        let scaled =
            head.weight.iter_f64().zip(mean.iter().cycle()).map(|(weight, factor)| weight * factor);
        Ok(Linear { weight: Tensor::from_f64(DataType::F32, head.weight.shape(), scaled)?, ..head })
    }

    /// Discrete BCQ chooses only among the actions that its imitator finds likely enough.
    fn constrained_q_values(&mut self, observation: &Flow) -> Result<Flow> {
        let logits = self.module("imitator", "encoder_factory", observation)?;
        let likeliest = self.net.reduce("ReduceMax", &logits)?;
        let ratios = self.net.combine("Sub", &logits, &likeliest)?;
        let is_likely = self.net.with_scalar(
            "Greater",
            &ratios,
            self.algorithm.number("action_flexibility")?.ln(),
        )?;
        let mask = self.net.cast(&is_likely, DataType::F32);
        let values = self.mean_q_values(observation)?;
        let lowest = self.net.reduce("ReduceMin", &values)?;
        let raised = self.net.combine("Sub", &values, &lowest)?;
        let raised = self.net.with_scalar("Add", &raised, 1e-5)?;
        self.net.built_in("the imitator's constraint");
        self.net.combine("Mul", &raised, &mask)
    }
}
