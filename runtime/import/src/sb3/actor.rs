//! From features to the action, as each family's `predict` computes it.

use anyhow::{Result, bail};
use rldb_record::WarningCode;

use super::agent::{Agent, Family};
use super::sampling;
use crate::needs_code;
use crate::net::{Activation, Flow, Linear, Net};
use crate::space::Space;
use crate::torch::Weights;

/// The parts of a policy that its deterministic action does not depend on.
const IDLE_MODULES: &[&str] = &[
    "log_std",
    "value_net",
    "mlp_extractor.value_net",
    "vf_features_extractor",
    "sde_features_extractor",
    "lstm_critic",
    "critic",
    "critic_target",
    "actor_target",
    "q_net_target",
    "quantile_net_target",
    "actor.log_std",
    "actor.sde_features_extractor",
];

struct Actor<'a, 'n, 'w> {
    net: &'a mut Net<'n>,
    weights: &'a mut Weights<'w>,
    agent: &'a Agent,
}

pub fn build(
    net: &mut Net<'_>,
    weights: &mut Weights<'_>,
    agent: &Agent,
    features: &Flow,
) -> Result<()> {
    let mut actor = Actor { net, weights, agent };
    let mut latent = features.clone();
    let output = actor.network(&mut latent)?;
    let output = sampling::add_noise(actor.net, actor.weights, agent, &latent, output)?;
    actor.action(&output)?;
    // Where the extractor is shared, the same weights stand under a second name.
    let is_shared = weights.has_under("pi_features_extractor");
    let unused = weights.first_unused(|name| {
        let is_under = |module: &str| {
            name.strip_prefix(module).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        IDLE_MODULES.iter().copied().any(is_under)
            || (is_shared && is_under("features_extractor"))
            || name.ends_with(".steps")
    });
    unused.map_or(Ok(()), |name| {
        bail!(needs_code(&format!("its weights '{name}' belong to no standard layer")))
    })
}

impl Actor<'_, '_, '_> {
    /// Leaves in `flow` what the last layer takes.
    fn network(&mut self, flow: &mut Flow) -> Result<Flow> {
        let head = match self.agent.family {
            Family::ActorCritic | Family::Recurrent | Family::Maskable => {
                if self.agent.family == Family::Recurrent {
                    let layers = self.weights.recurrent("lstm_actor")?;
                    *flow = self.net.recurrent(flow, &layers)?;
                }
                self.hidden_layers(flow, "mlp_extractor.shared_net", None)?;
                self.hidden_layers(flow, "mlp_extractor.policy_net", None)?;
                self.weights.linear("action_net")?
            }
            Family::Dqn => self.up_to_head(flow, "q_net.q_net")?,
            Family::QrDqn => {
                self.net.built_in("mean of the quantiles");
                let actions = self.agent.action_space.width();
                self.up_to_head(flow, "quantile_net.quantile_net")?
                    .averaged(actions, |row| row % actions)?
            }
            Family::Td3 => self.up_to_head(flow, "actor.mu")?,
            Family::Sac => {
                self.hidden_layers(flow, "actor.latent_pi", None)?;
                self.up_to_head(flow, "actor.mu")?
            }
            Family::Ars | Family::ArsLinear => self.up_to_head(flow, "action_net")?,
        };
        let output = self.net.dense(flow, &head)?;
        // With gSDE, the mean's layer is followed by a clamp, which makes it a sequence.
        if self.agent.family == Family::Sac && head.name != "actor.mu" {
            let limit = self.agent.setting("clip_mean").unwrap_or(2.0);
            self.net.built_in(format!("gSDE's mean clipped to ±{limit}"));
            return self.net.clip(&output, -limit, limit);
        }
        Ok(output)
    }

    /// Runs all but the last layer of a sequence, and returns that. A lone layer is its own head.
    fn up_to_head(&mut self, flow: &mut Flow, module: &str) -> Result<Linear> {
        let last = self.weights.children(module).pop();
        self.hidden_layers(flow, module, last)?;
        self.weights.linear(&last.map_or(module.to_owned(), |last| format!("{module}.{last}")))
    }

    /// Each dense layer before `end` is followed by the activation.
    fn hidden_layers(&mut self, flow: &mut Flow, module: &str, end: Option<usize>) -> Result<()> {
        for index in self
            .weights
            .children(module)
            .into_iter()
            .filter(|&index| end.is_none_or(|end| index < end))
        {
            let layer = format!("{module}.{index}");
            if self.weights.has(&format!("{layer}.ra_mean")) {
                let [mean, variance, scale, bias] = ["ra_mean", "ra_var", "scale", "bias"]
                    .map(|name| self.weights.take(&format!("{layer}.{name}")));
                let epsilon = self.agent.setting("batch_norm_eps").unwrap_or(0.001);
                *flow = self.net.batch_norm(flow, &[mean?, variance?, scale?, bias?], epsilon)?;
            } else if self.weights.rank(&format!("{layer}.weight")) == Some(2) {
                let mut activation = self.agent.activation.clone();
                if let Activation::PRelu { slopes } = &mut activation {
                    *slopes =
                        self.weights.take(&format!("{module}.{}.weight", index + 1))?.to_f64();
                }
                let sums = self.net.dense(flow, &self.weights.linear(&layer)?)?;
                *flow = self.net.activate(&sums, &activation)?;
            }
        }
        Ok(())
    }

    fn action(&mut self, output: &Flow) -> Result<()> {
        let space = &self.agent.action_space;
        let is_masked = self.agent.family == Family::Maskable;
        if !space.starts_at_zero() {
            self.net.warnings.push(WarningCode::Conversion.with(
                "its action space does not start at 0, but its actions do, as Stable Baselines3's \
                 predict gives them; add the space's start if the environment needs it",
            ));
        }
        let counts = match space {
            Space::Box { low, high, .. } if !is_masked => {
                return self.continuous_action(output, &low.to_f64(), &high.to_f64());
            }
            Space::Box { .. } => bail!("MaskablePPO cannot have continuous actions; save it again"),
            Space::Discrete { count, .. } => vec![*count],
            Space::MultiDiscrete { counts, .. } => counts.clone(),
            // MaskablePPO scores off and on apart, so that either can be masked.
            Space::MultiBinary { .. } if is_masked => vec![2; space.width()],
            Space::MultiBinary { shape } => return self.net.binary_action(output, shape),
        };
        let scores = if is_masked { self.net.mask(output)? } else { output.clone() };
        self.net.discrete_action(&scores, &counts, &space.shape())
    }

    fn continuous_action(&mut self, output: &Flow, low: &[f64], high: &[f64]) -> Result<()> {
        let squashes = |default| self.agent.flag("squash_output", default);
        let (has_tanh, is_rescaled) = match self.agent.family {
            Family::Td3 | Family::Sac => (true, true),
            // Before 1.7, this policy ended in tanh whatever it was told.
            Family::Ars => (squashes(true) || self.agent.is_older_than(1, 7), squashes(true)),
            Family::ArsLinear => (squashes(false), squashes(false)),
            _ => (squashes(false) && self.agent.uses_sde, squashes(false)),
        };
        let mut action = self.net.reshape(output, &self.agent.action_space.shape())?;
        if has_tanh {
            self.net.built_in("tanh");
            action = self.net.activate(&action, &Activation::TANH)?;
        }
        action = if is_rescaled {
            self.net.rescale(&action, low, high)?
        } else {
            self.net.clip_actions(&action, low, high)?
        };
        self.net.continuous_action(&action)
    }
}
