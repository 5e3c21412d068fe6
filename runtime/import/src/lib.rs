//! Turns the files that training libraries save into ONNX graphs, from raw observation to final action.
//!
//! Internal to rldb. Pickles are read as data: nothing that a file names is imported or called.

mod archive;
mod brax;
mod checkpoint;
mod clip;
mod d3rlpy;
mod formats;
#[cfg(test)]
mod fuzz;
mod join;
mod leapp;
mod net;
mod other_pickle;
mod pickle;
mod raw_frames;
mod sb3;
mod space;
mod torch;
mod torchscript;
mod unrecorded;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
pub use brax::Orbax;
pub use clip::{built_in, with_clip};
pub use formats::Format;
use formats::Setting;
pub use join::{Feed, join};
pub use leapp::bundle_in;
pub use other_pickle::refuse_other_pickle;
pub use raw_frames::with_raw_frames;
use rldb_onnx::Model;
use rldb_record::{ErrorCode, Warning};
pub use sb3::{SideFiles, survey};
pub use unrecorded::Unrecorded;

pub const DEFAULT_OPSET: i64 = 17;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// What the user believes the algorithm to be. The file decides, and must agree.
    pub algo: Option<String>,
    pub opset: Option<i64>,
    pub vecnormalize: Statistics,
    /// The hidden layers' activation, by the name that the file's library gives it.
    pub activation: Option<String>,
    /// The run's YAML, where it is not found beside the checkpoint.
    pub config: Option<PathBuf>,
    /// Whether the stored observation statistics were applied in training.
    pub normalize: Option<bool>,
    /// The entry of a dictionary of observations that the policy reads.
    pub obs_key: Option<String>,
    /// For a named input, or else the main one. An image's may ask for channels last.
    pub obs_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// The environment's bounds of continuous actions: one for all, or one for each. They are
    /// applied as the file's library applies them, which for most is as a last clip.
    pub action_low: Option<Vec<f64>>,
    pub action_high: Option<Vec<f64>>,
    /// An ONNX file gets a clip to the bounds too. That is only for one that is then written out, or
    /// a verdict would be about a clip that the robot does not have.
    pub clips_onnx: bool,
    /// Continuous actions are sampled as the library does it, from the input `action_noise`.
    pub stochastic: bool,
}

impl Options {
    pub fn has_bounds(&self) -> bool {
        self.action_low.is_some() || self.action_high.is_some()
    }

    /// Whether they ask for what cannot be done to a finished graph.
    pub fn needs_the_trained_policy(&self) -> bool {
        self.algo.is_some() || self.opset.is_some() || self.settings().next().is_some()
    }

    /// To pass over such an option would leave the user believing that it had been applied.
    pub fn check_fit_onnx(&self) -> Result<()> {
        if let Some(setting) = self.settings().find(|&given| given != Setting::Statistics) {
            bail!(setting.refused_by("ONNX already"));
        }
        ensure!(
            !self.needs_the_trained_policy(),
            ErrorCode::AlreadyOnnx.with(
                "it is ONNX already, so its algorithm, its opset and its statistics cannot be \
                 chosen; leave them out, or export it again from the trained policy"
            )
        );
        Ok(())
    }

    /// What is left of them for a finished graph.
    pub fn for_a_graph(&self) -> Options {
        let (obs_shapes, stochastic) = (self.obs_shapes.clone(), self.stochastic);
        Options { obs_shapes, stochastic, ..Options::default() }
    }

    /// Those that are given.
    fn settings(&self) -> impl Iterator<Item = Setting> {
        let all = [
            (Setting::Statistics, matches!(self.vecnormalize, Statistics::File(_))),
            (Setting::Activation, self.activation.is_some()),
            (Setting::Config, self.config.is_some()),
            (Setting::Normalize, self.normalize.is_some()),
            (Setting::ObsKey, self.obs_key.is_some()),
        ];
        all.into_iter().filter_map(|(setting, is_given)| is_given.then_some(setting))
    }
}

/// Where an SB3 agent's normalisation statistics come from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Statistics {
    #[default]
    Search,
    None,
    File(PathBuf),
}

pub struct Imported {
    pub model: Model,
    pub warnings: Vec<Warning>,
    /// The other files whose numbers went into the graph.
    pub weight_files: Vec<PathBuf>,
    pub settings_files: Vec<PathBuf>,
}

/// The error for a policy that is made of the user's own code, which only Python can run.
fn needs_code(reason: &str) -> rldb_record::Error {
    ErrorCode::NeedsCode.with(format!(
        "{reason}, which only its own Python code can reproduce. If you trust the file, export it \
         through Python, which executes that code"
    ))
}

/// `names` are those that the file answers to, its own first.
fn check_algo(options: &Options, names: &[&str]) -> Result<()> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', '+'], "");
    if let Some(given) = &options.algo {
        let agrees = names.iter().any(|name| plain(name) == plain(given));
        ensure!(
            agrees,
            ErrorCode::Algorithm.with(format!(
                "it was trained with {}, not {given}; correct the algorithm, or leave it out",
                names[0]
            ))
        );
    }
    Ok(())
}
