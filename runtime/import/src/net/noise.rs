//! Sampling an action, from standard normal values that the caller draws.

use anyhow::{Result, ensure};
use rldb_onnx::metadata;
use rldb_record::ErrorCode;
use rldb_tensor::DataType;

use super::{Flow, Net};

impl Net<'_> {
    pub fn is_stochastic(&self) -> bool {
        self.options.stochastic
    }

    /// For a policy that its library does not sample, even when asked to.
    pub fn never_samples(&mut self) {
        if self.is_stochastic() {
            self.metadata(metadata::NOISE, "none");
        }
    }

    fn draws(&mut self, count: usize, renewed_each: &str) -> Flow {
        self.metadata(metadata::NOISE, renewed_each);
        self.built_in(format!("noise from '{}', drawn each {renewed_each}", metadata::NOISE_INPUT));
        self.input(metadata::NOISE_INPUT, DataType::F32, &[count])
    }

    /// With one deviation for each action, whatever the observation.
    pub fn add_fixed_noise(&mut self, mean: &Flow, deviations: &[f64]) -> Result<Flow> {
        let draws = self.draws(mean.width(), "step");
        let noise = self.with_values("Mul", &draws, deviations)?;
        self.combine("Add", mean, &noise)
    }

    /// With the deviations' logarithms from the network, clamped as Stable Baselines3 and d3rlpy
    /// both do.
    pub fn add_learned_noise(&mut self, mean: &Flow, log_deviations: &Flow) -> Result<Flow> {
        let draws = self.draws(mean.width(), "step");
        let limited = self.clip(log_deviations, -20.0, 2.0)?;
        let deviations = self.map("Exp", &limited, &[], &[]);
        let noise = self.combine("Mul", &draws, &deviations)?;
        self.combine("Add", mean, &noise)
    }

    /// gSDE: the features times a random matrix, which has a row for each.
    /// `deviations` has those rows too, each with one value or one for each action.
    pub fn add_state_dependent_noise(
        &mut self,
        mean: &Flow,
        features: &Flow,
        deviations: &[f64],
    ) -> Result<Flow> {
        let (rows, actions) = (features.width(), mean.width());
        let per_row = deviations.len() / rows;
        ensure!(
            deviations.len() == rows * per_row && [1, actions].contains(&per_row),
            ErrorCode::NotStochastic.with(
                "its gSDE noise does not fit its last layer, so it cannot be sampled; use its \
                 deterministic actions"
            )
        );
        let draws = self.draws(rows * actions, "episode");
        let draws = self.reshape(&draws, &[rows, actions])?;
        let deviations = self.floats(&[rows, per_row], deviations.iter().copied())?;
        let matrix = self.map("Mul", &draws, &[&deviations], &[]);
        // Each row of a batch has its own matrix, and not every backend has such a product.
        let column = self.reshape(features, &[rows, 1])?;
        let terms = self.map("Mul", &matrix, &[&column.name], &[]);
        let sums = Flow { shape: vec![1, actions], ..self.reduce("ReduceSum", &terms)? };
        let noise = self.flatten(&sums)?;
        self.combine("Add", mean, &noise)
    }
}
