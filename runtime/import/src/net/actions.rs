//! From a network's output to the action that the environment receives.

use anyhow::{Result, ensure};
use rldb_onnx::build::Value;
use rldb_tensor::DataType;

use super::{Flow, Net};
use crate::clip::{bounds, discrete_actions_error, range_text, uniform};

/// The score that sb3-contrib gives to an action that is not allowed.
const MASKED_SCORE: f64 = -1e8;

impl Net<'_> {
    /// Maps -1 to `low` and 1 to `high`.
    pub fn rescale(&mut self, flow: &Flow, low: &[f64], high: &[f64]) -> Result<Flow> {
        let is_finite =
            low.len() == high.len() && low.iter().chain(high).all(|bound| bound.is_finite());
        ensure!(
            is_finite,
            "its actions are scaled to bounds that are not finite; bound the action space"
        );
        let is_symmetric = low.iter().zip(high).all(|(low, high)| *low == -high);
        if is_symmetric && high.iter().all(|&high| high == 1.0) {
            return Ok(flow.clone());
        }
        self.built_in(format!("actions rescaled to {}", range_text(low, high)));
        if is_symmetric {
            return self.with_values("Mul", flow, high);
        }
        let half_ranges: Vec<f64> =
            low.iter().zip(high).map(|(low, high)| (high - low) / 2.0).collect();
        let shifted = self.with_scalar("Add", flow, 1.0)?;
        let scaled = self.with_values("Mul", &shifted, &half_ranges)?;
        self.with_values("Add", &scaled, low)
    }

    pub fn clip_actions(&mut self, flow: &Flow, low: &[f64], high: &[f64]) -> Result<Flow> {
        self.built_in(format!("actions clipped to {}", range_text(low, high)));
        match uniform(low).zip(uniform(high)) {
            Some((low, high)) => self.clip(flow, low, high),
            None => {
                let raised = self.with_values("Max", flow, low)?;
                self.with_values("Min", &raised, high)
            }
        }
    }

    pub fn continuous_action(&mut self, flow: &Flow) -> Result<()> {
        let mut action = flow.clone();
        if self.options.has_bounds() {
            let [low, high] = bounds(self.options, flow.width())?;
            action = self.clip_actions(flow, &low, &high)?;
            self.asked_bounds = Some([low, high]);
        }
        self.output("action", &action, DataType::F32);
        Ok(())
    }

    fn scores(&mut self, flow: &Flow, count: usize) -> Result<Flow> {
        ensure!(!self.options.has_bounds(), discrete_actions_error());
        let scores = self.reshape(flow, &[count])?;
        Ok(self.output("scores", &scores, DataType::F32))
    }

    pub fn mask(&mut self, flow: &Flow) -> Result<Flow> {
        self.built_in("action masks, true meaning allowed");
        let masks = self.input("action_masks", DataType::Bool, &flow.shape);
        let masked = self.floats(&[], [MASKED_SCORE])?;
        Ok(self.map("Where", &masks, &[&flow.name, &masked], &[]))
    }

    /// One argmax for each of `counts`. `shape` is that of the action.
    pub fn discrete_action(
        &mut self,
        flow: &Flow,
        counts: &[usize],
        shape: &[usize],
    ) -> Result<()> {
        self.built_in("argmax");
        let scores = self.scores(flow, counts.iter().sum())?;
        let mut chosen = Vec::new();
        let mut start = 0;
        for &count in counts {
            let own = if counts.len() == 1 {
                scores.clone()
            } else {
                self.columns(&scores, start, count)?
            };
            let with =
                [("axis", Value::Int(1)), ("keepdims", Value::Int((!shape.is_empty()).into()))];
            let shape = if shape.is_empty() { Vec::new() } else { vec![1] };
            chosen.push(Flow { shape, ..self.map("ArgMax", &own, &[], &with) });
            start += count;
        }
        let joined = self.concat(&chosen);
        let action = self.reshape(&joined, shape)?;
        self.output("action", &action, DataType::I64);
        Ok(())
    }

    pub fn binary_action(&mut self, flow: &Flow, shape: &[usize]) -> Result<()> {
        self.built_in("1 for each score above 0");
        let scores = self.scores(flow, shape.iter().product())?;
        let is_on = self.with_scalar("Greater", &scores, 0.0)?;
        let action = self.cast(&is_on, DataType::I64);
        let action = self.reshape(&action, shape)?;
        self.output("action", &action, DataType::I64);
        Ok(())
    }
}
