//! Exports a PyTorch policy through the companion.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::companion;

#[derive(Debug, Clone, Serialize)]
pub struct TorchExport {
    /// A path, or `module:factory`.
    pub source: String,
    pub checkpoint: Option<PathBuf>,
    pub to_torchscript: bool,
    /// One observation's shape, with the input's name where there are several.
    pub obs_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// One value, or one for each action.
    #[serde(serialize_with = "as_text")]
    pub action_low: Option<Vec<f64>>,
    #[serde(serialize_with = "as_text")]
    pub action_high: Option<Vec<f64>>,
    pub opset: i64,
    /// The statistics for an SB3 zip.
    pub vecnormalize: Option<PathBuf>,
    pub algo: Option<String>,
    /// Whether pickle may be executed.
    pub allow_code: bool,
    pub python: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
pub struct Exported {
    #[serde(skip)]
    pub model: Vec<u8>,
    /// An npz file of PyTorch's own actions.
    #[serde(skip)]
    pub golden: Vec<u8>,
    pub passed: bool,
    /// Absent when an action was not finite.
    pub max_abs_diff: Option<f64>,
    pub mean_abs_diff: Option<f64>,
    pub built_in: Vec<String>,
    pub warnings: Vec<String>,
}

/// Converts a policy and checks it against PyTorch. A mismatch is `passed: false`, not an error.
pub fn export(request: &TorchExport) -> Result<Exported> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let folder = folder.path();
    let text = serde_json::to_vec(request).context("the companion needs paths in UTF-8")?;
    std::fs::write(folder.join("request.json"), text).context("cannot write a temporary file")?;
    companion::run(request.python.as_deref(), folder)?;
    let report = serde_json::from_slice(&read(folder, "report.json")?)?;
    Ok(Exported { model: read(folder, "model")?, golden: read(folder, "golden")?, ..report })
}

fn read(folder: &Path, name: &str) -> Result<Vec<u8>> {
    std::fs::read(folder.join(name))
        .with_context(|| format!("the Python companion ended without writing its {name}"))
}

/// JSON has no number for infinity, which is a valid bound.
fn as_text<S: serde::Serializer>(bounds: &Option<Vec<f64>>, to: S) -> Result<S::Ok, S::Error> {
    let texts = |bounds: &Vec<f64>| bounds.iter().map(f64::to_string).collect::<Vec<_>>();
    bounds.as_ref().map(texts).serialize(to)
}
