//! What the weights do not say, from the user and the config. Nothing that moves an action is guessed.

use anyhow::{Context, Result, bail, ensure};
use rldb_record::ErrorCode;

use super::actor::Actor;
use super::config::Config;
use super::saved::Saved;
use crate::net::Activation;
use crate::{Options, Unrecorded};

/// By Flax's names, and with its defaults.
const ACTIVATIONS: &[(&str, Activation)] = &[
    ("swish", Activation::Silu),
    ("silu", Activation::Silu),
    ("relu", Activation::RELU),
    ("elu", Activation::Elu { alpha: 1.0 }),
    ("tanh", Activation::TANH),
    ("gelu", Activation::Gelu { by_tanh: true }),
    ("leaky_relu", Activation::LeakyRelu { slope: 0.01 }),
    ("selu", Activation::Plain("Selu")),
    ("celu", Activation::Elu { alpha: 1.0 }),
    ("mish", Activation::Mish),
    ("sigmoid", Activation::Plain("Sigmoid")),
    ("softplus", Activation::Softplus { beta: 1.0, threshold: 20.0 }),
    ("soft_sign", Activation::Plain("Softsign")),
    ("log_sigmoid", Activation::LogSigmoid),
    ("relu6", Activation::Hardtanh { low: 0.0, high: 6.0 }),
    ("hard_tanh", Activation::Hardtanh { low: -1.0, high: 1.0 }),
    ("hard_sigmoid", Activation::Hardsigmoid),
    ("hard_swish", Activation::Hardswish),
    ("hard_silu", Activation::Hardswish),
    ("linear", Activation::Identity),
];

pub struct Settings<'a> {
    pub activation: Activation,
    /// The entry of a dictionary of observations, if it is known.
    pub key: Option<&'a str>,
    /// The means and the deviations, if they apply.
    pub statistics: Option<[Vec<f64>; 2]>,
}

impl<'a> Settings<'a> {
    pub fn settle(
        saved: &Saved<'a>,
        actor: &Actor,
        config: &'a Config,
        options: &'a Options,
    ) -> Result<Settings<'a>> {
        let contradiction = |code: ErrorCode, name: &str, stated: &str| {
            code.with(format!(
                "{} has {stated} for {name}, and another was given; leave that out",
                config.name
            ))
        };
        let mut activation = options.activation.as_deref().map(activation_named).transpose()?;
        if let Some(name) = config.activation()? {
            let stated = activation_named(name)?;
            ensure!(
                activation.replace(stated).is_none_or(|given| given == stated),
                contradiction(ErrorCode::Activation, "the activation", name)
            );
        }
        let mut normalize = options.normalize;
        if let Some(stated) = config.normalize()? {
            let text = if stated { "true" } else { "false" };
            ensure!(
                normalize.replace(stated).is_none_or(|given| given == stated),
                contradiction(ErrorCode::StatisticsApplied, "normalize_observations", text)
            );
        }
        let keys = saved.keys();
        let mut key = options.obs_key.as_deref();
        ensure!(
            key.is_none() || !keys.is_empty(),
            ErrorCode::ObservationKey
                .with("it observes one vector, not a dictionary; leave the key out")
        );
        // A config names a key even where there is no dictionary.
        if let Some(stated) = config.obs_key()?.filter(|_| !keys.is_empty()) {
            ensure!(
                key.replace(stated).is_none_or(|given| given == stated),
                contradiction(ErrorCode::ObservationKey, "policy_obs_key", stated)
            );
        }
        if let [only] = keys[..] {
            key = key.or(Some(only));
        }
        config.check_fits(actor, key)?;

        // These must fit even where they were not applied, or the network takes something else.
        let size = actor.observation_size();
        let statistics = saved.statistics(key, size);
        let is_key_open = key.is_none() && !keys.is_empty();
        if statistics.is_none() && !is_key_open {
            let Some(key) = key else {
                bail!(
                    "its statistics do not fit the {size} inputs of its network; save the two \
                     from the same run"
                );
            };
            bail!(ErrorCode::ObservationKey.with(format!(
                "its network takes {size} values, and it has no observation '{key}' of that size; \
                 its observations are {}",
                listed(&keys)
            )));
        }
        // Brax's first statistics, which a policy that never trained still has, change nothing.
        let are_neutral = statistics.as_ref().is_some_and(|[means, deviations]| {
            means.iter().all(|&mean| mean == 0.0) && deviations.iter().all(|&it| it == 1.0)
        });

        let mut unrecorded = Unrecorded::default();
        if activation.is_none() && !actor.hidden.is_empty() {
            unrecorded.0.push(ErrorCode::Activation.with(
                "it is a Brax policy, which does not record its activation (the default is swish \
                 for PPO, relu for SAC and ES, and elu for APG)",
            ));
        }
        if normalize.is_none() && !are_neutral {
            unrecorded.0.push(ErrorCode::StatisticsApplied.with(
                "it does not record whether it was trained with normalize_observations, since \
                 Brax fills the statistics either way",
            ));
        }
        if is_key_open && normalize != Some(false) {
            unrecorded.0.push(ErrorCode::ObservationKey.with(format!(
                "it does not record its policy_obs_key, which is one of {}",
                listed(&keys)
            )));
        }
        unrecorded.check()?;
        Ok(Settings {
            activation: activation.cloned().unwrap_or(Activation::Identity),
            key,
            statistics: statistics.filter(|_| normalize == Some(true)),
        })
    }
}

fn activation_named(name: &str) -> Result<&'static Activation> {
    let known = ACTIVATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    known.map(|(_, activation)| activation).with_context(|| {
        let names = Vec::from_iter(ACTIVATIONS.iter().map(|(name, _)| *name));
        ErrorCode::Activation.with(format!(
            "the activation '{name}' is not supported for Brax; those that are: {}",
            names.join(", ")
        ))
    })
}

/// A file can have a thousand keys, each of any length.
fn listed(keys: &[&str]) -> String {
    let mut text = String::new();
    for key in keys.iter().take(20) {
        text += &format!("{}'{key:.100}'", if text.is_empty() { "" } else { ", " });
    }
    text
}
