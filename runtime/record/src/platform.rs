//! The machine.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Platform {
    pub os: String,
    pub arch: String,
    pub kernel: Option<String>,
    pub hostname: Option<String>,
    /// The device tree's name for the board.
    pub board: Option<String>,
    pub cpu_name: Option<String>,
    /// The logical CPUs that are online.
    pub cpu_count: Option<usize>,
    /// In units of 2^30 bytes.
    pub total_memory_gb: Option<f64>,
    pub has_nvidia_gpu: bool,
    pub is_jetson: bool,
    pub gpu_name: Option<String>,
    pub gpu_count: usize,
    /// Each NVIDIA GPU. NVML's order is that of `--gpu-index`.
    pub gpus: Option<Vec<Gpu>>,
    /// Where a benchmark's `system` readings come from: `cpu`, `jetson` or `nvidia`.
    pub monitor: String,
    /// A Jetson's chip, such as `tegra234`.
    pub soc: Option<String>,
    /// The release of Jetson Linux, such as `36.4.3`.
    pub l4t: Option<String>,
    /// Looked up from `l4t`. Only the major version, for a release that rldb does not know.
    pub jetpack: Option<String>,
    /// nvpmodel's name for the mode, or else its number.
    pub power_mode: Option<String>,
    /// On a Jetson: whether no CPU or GPU clock is free to vary, as after `jetson_clocks`.
    pub clocks_pinned: Option<bool>,
    /// Several are separated by commas.
    pub cpu_governor: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    pub index: usize,
    pub name: Option<String>,
}

/// Kind `platform`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Info {
    #[serde(flatten)]
    pub platform: Platform,
    #[serde(default)]
    pub backends: Vec<BackendStatus>,
}

/// Whether a backend works here or, in a `model` record, runs that model.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BackendStatus {
    pub name: String,
    pub available: bool,
    pub version: Option<String>,
    pub reason: Option<String>,
    pub path: Option<String>,
    pub file_suffixes: Option<Vec<String>>,
    pub url_schemes: Option<Vec<String>>,
    pub precisions: Option<Vec<String>>,
    pub option_keys: Option<Vec<String>>,
}
