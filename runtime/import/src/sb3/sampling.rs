//! The noise that `predict(deterministic=False)` adds to the mean of a continuous action.

use anyhow::{Result, ensure};
use rldb_record::ErrorCode;

use super::agent::{Agent, Family};
use crate::net::{Flow, Net};
use crate::space::Space;
use crate::torch::Weights;

/// `latent` is what the mean's layer takes. Discrete actions are sampled from their scores.
pub fn add_noise(
    net: &mut Net<'_>,
    weights: &mut Weights<'_>,
    agent: &Agent,
    latent: &Flow,
    mean: Flow,
) -> Result<Flow> {
    if matches!(agent.family, Family::Td3 | Family::Ars | Family::ArsLinear) {
        net.never_samples();
        return Ok(mean);
    }
    if !net.is_stochastic() || !matches!(agent.action_space, Space::Box { .. }) {
        return Ok(mean);
    }
    let name = if agent.family == Family::Sac { "actor.log_std" } else { "log_std" };
    if weights.has_under(name) {
        let log_deviations = net.dense(latent, &weights.linear(name)?)?;
        return net.add_learned_noise(&mean, &log_deviations);
    }
    let logs = weights.take(name)?;
    // The weights tell gSDE better than `use_sde` does, which old HER agents do not save.
    if logs.shape().len() < 2 {
        return net.add_fixed_noise(&mean, &logs.iter_f64().map(f64::exp).collect::<Vec<_>>());
    }
    ensure!(
        !agent.flag("sde_net_arch", false),
        ErrorCode::NotStochastic.with(
            "its gSDE noise has a network of its own (sde_net_arch), which Stable Baselines3 no \
             longer runs, so it cannot be sampled; use its deterministic actions"
        )
    );
    let grows_slowly = agent.flag("use_expln", false);
    let deviation =
        |log: f64| if grows_slowly && log > 0.0 { (log + 1e-6).ln_1p() + 1.0 } else { log.exp() };
    net.add_state_dependent_noise(
        &mean,
        latent,
        &logs.iter_f64().map(deviation).collect::<Vec<_>>(),
    )
}
