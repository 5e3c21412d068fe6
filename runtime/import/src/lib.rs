//! Turns Stable Baselines3 and d3rlpy files into ONNX graphs, from raw observation to final action.
//!
//! Internal to rldb. Pickles are read as data: nothing that a file names is imported or called.

mod archive;
mod clip;
mod d3rlpy;
mod formats;
#[cfg(test)]
mod fuzz;
mod net;
mod pickle;
mod raw_frames;
mod sb3;
mod space;
mod torch;

use std::path::PathBuf;

use anyhow::{Result, ensure};
pub use clip::{built_in, with_clip};
pub use formats::Format;
pub use raw_frames::with_raw_frames;
use rldb_onnx::Model;
use rldb_record::{ErrorCode, Warning};
pub use sb3::{SideFiles, survey};

pub const DEFAULT_OPSET: i64 = 17;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// What the user believes the algorithm to be. The file decides, and must agree.
    pub algo: Option<String>,
    pub opset: Option<i64>,
    pub vecnormalize: Statistics,
    /// For a named input, or else the main one. An image's may ask for channels last.
    pub obs_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// A last clip of continuous actions: one bound for all, or one for each.
    pub action_low: Option<Vec<f64>>,
    pub action_high: Option<Vec<f64>>,
    /// Continuous actions are sampled as the library does it, from the input `action_noise`.
    pub stochastic: bool,
}

impl Options {
    pub fn has_bounds(&self) -> bool {
        self.action_low.is_some() || self.action_high.is_some()
    }

    /// Whether they ask for what cannot be done to a finished graph.
    pub fn needs_the_trained_policy(&self) -> bool {
        self.algo.is_some()
            || self.opset.is_some()
            || matches!(self.vecnormalize, Statistics::File(_))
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
