//! Brax's policies: a pickle of observation statistics and Flax weights, or the same tree of arrays
//! from an Orbax folder.

mod actor;
mod config;
#[cfg(test)]
mod fuzz;
mod orbax;
mod saved;
mod settings;

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rldb_onnx::metadata;
use rldb_record::{ErrorCode, WarningCode};
use rldb_tensor::DataType;

use self::actor::{Actor, Head};
use self::config::Config;
pub use self::orbax::Orbax;
use self::saved::Saved;
use self::settings::Settings;
use crate::archive::Budget;
use crate::clip::unbounded_box;
use crate::net::Net;
use crate::pickle::Pickle;
use crate::{Format, Imported, Options, Setting, check_algo};

pub const FORMAT: Format = Format {
    name: "a Brax policy",
    suffixes: &[],
    recognises: is_policy,
    takes: &[Setting::Activation, Setting::Config, Setting::Normalize, Setting::ObsKey],
    applies_bounds: true,
    import,
};

/// By words that its statistics leave in it, so that a file that is cut short is recognised too.
fn is_policy(bytes: &[u8]) -> bool {
    let has = |word: &[u8]| bytes.windows(word.len()).any(|window| window == word);
    bytes.starts_with(&[0x80]) && (has(b"brax.training.") || has(b"summed_variance"))
}

/// `path` is a pickle, or the Orbax folder whose arrays `bytes` hold.
fn import(path: &Path, bytes: &[u8], options: &Options, opset: i64) -> Result<Imported> {
    ensure!(
        !options.stochastic,
        ErrorCode::NotStochastic
            .with("a Brax policy is read without its noise; use its deterministic actions")
    );
    let pickle =
        Pickle::parse(bytes).map_err(|error| anyhow!("it is a Brax policy, but {error:#}"))?;
    let saved = Saved::read(pickle.root())?;
    let actor = Actor::read(saved.policy, &Budget::for_file_of(bytes.len()))?;
    let config_file = options.config.clone().or_else(|| orbax::config_in(path));
    let config = Config::read(config_file.as_deref())?;
    let settings = Settings::settle(&saved, &actor, &config, options)?;

    let mut net = Net::new(options, opset);
    let mut flow = net.input("observation", DataType::F32, &[actor.observation_size()]);
    if let Some(key) = settings.key {
        net.built_in(format!("the observation is the entry '{key}'"));
    }
    if let Some([mean, deviation]) = &settings.statistics {
        net.built_in("observations normalised");
        flow = net.standardise(&flow, mean, deviation)?;
    }
    let mean_clip_scale = config.mean_clip_scale()?;
    let action = actor.apply(&mut net, flow, &settings.activation, mean_clip_scale)?;
    if actor.head == Head::Normal && !config.settles_mean_clip() && saved.may_clip_its_mean() {
        net.warnings.push(WarningCode::Conversion.with(
            "its mean is taken as it is, which is Brax's default; if it was trained with \
             mean_clip_scale, which the file does not record, state that in a network config",
        ));
    }

    let mut action_space = unbounded_box(&[action.width()], DataType::F32);
    if actor.head == Head::TanhNormal {
        (action_space["low"], action_space["high"]) = ((-1.0).into(), 1.0.into());
    }
    let observation_space = unbounded_box(&[actor.observation_size()], DataType::F32);
    net.metadata(metadata::OBSERVATION_SPACE, observation_space);
    net.metadata(metadata::ACTION_SPACE, action_space);
    net.metadata(metadata::SOURCE, "Brax");
    let recorded = match actor.head {
        Head::Linear => Some("ars"),
        _ => config.algorithm().or(saved.has_critic.then_some("ppo")),
    };
    if let Some(algorithm) = algorithm(recorded, options)? {
        net.metadata(metadata::ALGO, algorithm);
    }
    net.continuous_action(&action)?;
    Ok(Imported { settings_files: Vec::from_iter(config_file), ..net.finish()? })
}

/// Without a critic or a config, four algorithms save the same thing, and only the user can tell.
fn algorithm(recorded: Option<&str>, options: &Options) -> Result<Option<String>> {
    if let Some(recorded) = recorded {
        return check_algo(options, &[recorded]).map(|()| Some(recorded.to_owned()));
    }
    let given = options.algo.as_deref().map(str::to_lowercase);
    ensure!(
        given.as_deref().is_none_or(|given| ["ppo", "sac", "apg", "es"].contains(&given)),
        ErrorCode::Algorithm.with(
            "it was trained with ppo, sac, apg or es; correct the algorithm, or leave it out"
        )
    );
    Ok(given)
}
