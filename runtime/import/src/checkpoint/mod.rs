//! The checkpoints that rsl_rl, rl_games and skrl write with `torch.save`.
//!
//! They hold weights alone. What the weights cannot show comes from the run's YAML or from the
//! user, and is never assumed.

mod actor;
mod config;
#[cfg(test)]
mod fuzz;
mod rl_games;
mod rsl_rl;
mod rsl_rl_distribution;
mod skrl;

use std::path::Path;

use anyhow::{Result, bail};
use rldb_onnx::metadata;
use rldb_record::ErrorCode;

use self::actor::Actor;
use self::config::{Config, Section};
use crate::archive::Budget;
use crate::net::Net;
use crate::torch::{self, TorchFile, Weights};
use crate::{Format, Imported, Options, Setting};

pub const FORMAT: Format = Format {
    name: "a PyTorch checkpoint",
    // TorchScript goes by the same names.
    suffixes: &[],
    recognises: torch::is_saved,
    takes: &[Setting::Activation, Setting::Config],
    applies_bounds: true,
    import,
};

const LIBRARIES: &[Library] = &[rsl_rl::LIBRARY, rl_games::LIBRARY, skrl::LIBRARY];

struct Library {
    name: &'static str,
    recognises: fn(&Weights<'_>) -> bool,
    /// Where the library's runs keep their YAML, from the checkpoint's folder. A path that leaves
    /// that folder starts with the name that it must have.
    configs: &'static [&'static str],
    /// Builds the graph, from the YAML if there is one.
    build: fn(&mut Actor<'_>, Option<Section<'_>>) -> Result<()>,
    /// Whether a name is of something that plays no part in the deterministic action.
    is_idle: fn(&str) -> bool,
}

fn import(path: &Path, bytes: &[u8], options: &Options, opset: i64) -> Result<Imported> {
    let budget = Budget::for_file_of(bytes.len());
    let weights = Weights::new(TorchFile::open(bytes, &budget)?);
    let Some(library) = LIBRARIES.iter().find(|library| (library.recognises)(&weights)) else {
        bail!(foreign(&weights));
    };
    let config = Config::find(path, library.configs, options.config.as_deref())?;
    let root = config.as_ref().map(Config::root);
    let mut actor = Actor::new(Net::new(options, opset), weights, options, library.name);
    actor.net.metadata(metadata::SOURCE, library.name);
    (library.build)(&mut actor, root)?;
    actor.check_all_is_used(library.is_idle)?;
    let settings_files = Vec::from_iter(config.map(|config| config.path));
    Ok(Imported { settings_files, ..actor.net.finish()? })
}

/// Says what a file of no known library holds.
fn foreign(weights: &Weights<'_>) -> rldb_record::Error {
    const SHOWN: usize = 4;
    let keys = weights.keys();
    let mut shown = Vec::from_iter(keys.iter().take(SHOWN).map(String::as_str));
    shown.extend((keys.len() > SHOWN).then_some("..."));
    if weights.has_under("actor.trunk") {
        return ErrorCode::NeedsCode.with(format!(
            "it is a SAC checkpoint of rl_games, of which only PPO and A2C are read; {AS_MODULE}"
        ));
    }
    match keys {
        [] => crate::needs_code("it is a PyTorch file of pickled objects, such as a whole module"),
        _ => ErrorCode::NeedsCode.with(format!(
            "it is a PyTorch checkpoint ({}), but not one agent's whole checkpoint from rsl_rl, \
             rl_games or skrl, so its network is not known; {AS_MODULE}",
            shown.join(", ").escape_debug()
        )),
    }
}

const AS_MODULE: &str = "export it as TorchScript or ONNX from your training code, or write its \
    actor as a PyTorch module and export that with these weights";
