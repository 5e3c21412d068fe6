//! The deterministic action of each of rsl_rl's distributions.

use anyhow::{Result, bail, ensure};
use rldb_record::ErrorCode;

use super::rsl_rl::Layout;
use super::{Actor, Section};
use crate::clip::range_text;
use crate::net::{Activation, Flow};

const GAUSSIAN: &str = "GaussianDistribution";
const HETEROSCEDASTIC: &str = "HeteroscedasticGaussianDistribution";
const SQUASHED: &str = "SquashedGaussianDistribution";
const BETA: &str = "BetaDistribution";

pub fn deterministic_action(
    actor: &mut Actor<'_>,
    layout: &Layout,
    model: Option<&Section<'_>>,
    output: &Flow,
) -> Result<Flow> {
    let stored = |name| format!("{}.{name}", layout.dict);
    let deviations = ["std", "log_std", "distribution.std_param", "distribution.log_std_param"];
    let deviation = deviations.map(stored).into_iter().find(|name| actor.weights.has(name));
    let [scale, offset] = ["distribution.range_scale", "distribution.range_offset"].map(stored);
    let shown = match () {
        _ if deviation.is_some() => Some(GAUSSIAN),
        _ if actor.weights.has(&scale) => Some(SQUASHED),
        _ => None,
    };
    let class = match model {
        Some(model) => stated_class(layout, model, shown)?,
        None if shown.is_some() => shown,
        // The others have no weights of their own, so they look alike.
        None => bail!(actor.needs_config(ErrorCode::RunConfig, "its actions' distribution")),
    };
    if matches!(class, None | Some(GAUSSIAN)) {
        let counts = deviation.and_then(|name| actor.weights.shape(&name));
        ensure!(
            counts.is_none_or(|counts| counts.last() == Some(&output.width()) || counts == [1]),
            "its actor's outputs are not its actions, as they are in rsl_rl; {}",
            super::AS_MODULE
        );
        return Ok(output.clone());
    }

    let count = output.width() / 2;
    ensure!(
        output.width().is_multiple_of(2),
        ErrorCode::RunConfig.with(
            "its distribution takes two outputs for each action, and its last layer has an odd \
             number; name the YAML that this checkpoint's own run saved"
        )
    );
    let first = actor.net.columns(output, 0, count)?;
    let (unit, scale, offset, lowest) = match (class, model) {
        (Some(SQUASHED), _) => {
            actor.net.built_in("tanh squashing");
            let mut take = |name| anyhow::Ok(actor.weights.take(name)?.to_f64());
            let (scale, offset) = (take(&scale)?, take(&offset)?);
            (actor.net.activate(&first, &Activation::TANH)?, scale, offset, -1.0)
        }
        (Some(BETA), Some(model)) => {
            actor.net.built_in("mean of a beta distribution");
            let [low, high] = action_range(&model.at("distribution_cfg.action_range"))?;
            let smooth = actor.net.activate(output, &Activation::SOFTPLUS)?;
            let both = actor.net.with_scalar("Add", &smooth, 1.0)?;
            let alpha = actor.net.columns(&both, 0, count)?;
            let beta = actor.net.columns(&both, count, count)?;
            let sum = actor.net.combine("Add", &alpha, &beta)?;
            (actor.net.combine("Div", &alpha, &sum)?, vec![high - low], vec![low], 0.0)
        }
        _ => return Ok(first),
    };
    let scaled = actor.net.with_values("Mul", &unit, &scale)?;
    let action = actor.net.with_values("Add", &scaled, &offset)?;
    let [low, high] = [lowest, 1.0].map(|end| {
        let both = scale.iter().cycle().zip(offset.iter().cycle()).take(count);
        Vec::from_iter(both.map(|(scale, offset)| end * scale + offset))
    });
    actor.net.built_in(format!("actions rescaled to {}", range_text(&low, &high)));
    actor.lies_within(&low, &high);
    Ok(action)
}

/// `None` is a model whose output is its action. `shown` is what the weights alone say.
fn stated_class(
    layout: &Layout,
    model: &Section<'_>,
    shown: Option<&'static str>,
) -> Result<Option<&'static str>> {
    let (settings, dependent) = (model.at("distribution_cfg"), model.at("state_dependent_std"));
    let (class, stated) = if settings.is_set() {
        let named = settings.at("class_name");
        // rsl_rl 5 takes the name out as it builds the model, and mjlab may save the YAML after that.
        // Each of these settings belongs to one class that has no weights.
        let by_setting = [("std_type", HETEROSCEDASTIC), ("action_range", BETA)];
        let implied = || Some(by_setting.iter().find(|(key, _)| settings.at(key).is_set())?.1);
        let class = named.class("rsl_rl", &[GAUSSIAN, HETEROSCEDASTIC, SQUASHED, BETA])?;
        let class = class.or(shown).or_else(implied).ok_or_else(|| named.mismatch("is missing"))?;
        (Some(class), named)
    } else if settings.is_empty_map() && model.at("stochastic").flag()?.is_none() && layout.is_split
    {
        (Some(shown.ok_or_else(|| settings.mismatch("does not name its class"))?), settings)
    } else if layout.is_split && !model.at("stochastic").is_true()? {
        (None, settings)
    } else {
        (Some(if dependent.is_true()? { HETEROSCEDASTIC } else { GAUSSIAN }), dependent)
    };
    let has_weights = matches!(class, Some(GAUSSIAN | SQUASHED));
    ensure!(
        if has_weights { shown == class } else { shown.is_none() },
        stated.mismatch("does not fit the weights of the actions' distribution")
    );
    Ok(class)
}

fn action_range(stated: &Section<'_>) -> Result<[f64; 2]> {
    let ends = match &stated.items()[..] {
        [] => return Ok([-1.0, 1.0]),
        [low, high] => low.number()?.zip(high.number()?),
        _ => None,
    };
    match ends {
        Some((low, high)) if low < high && ((high - low) as f32).is_finite() => Ok([low, high]),
        _ => bail!(stated.mismatch("is not a lower and an upper bound")),
    }
}
