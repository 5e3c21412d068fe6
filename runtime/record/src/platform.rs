//! The machine.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// A machine.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Platform {
    /// Such as `linux`.
    pub os: String,
    /// Such as `x86_64` or `aarch64`.
    pub arch: String,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// The machine's own name for itself.
    pub hostname: Option<String>,
    /// The device tree's name for the board.
    pub board: Option<String>,
    /// The processor's model.
    pub cpu_name: Option<String>,
    /// The logical CPUs that are online.
    pub cpu_count: Option<usize>,
    /// The machine's memory.
    pub total_memory_gb: Option<f64>,
    /// Whether it has an NVIDIA GPU. A Jetson's counts.
    pub has_nvidia_gpu: bool,
    /// Whether it is an NVIDIA Jetson.
    pub is_jetson: bool,
    /// The NVIDIA GPU's model.
    pub gpu_name: Option<String>,
    /// How many NVIDIA GPUs it has.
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

/// An NVIDIA GPU.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Gpu {
    /// As `--gpu-index` takes it.
    pub index: usize,
    /// Its model.
    pub name: Option<String>,
}

/// Kind `platform`, from `info`: the machine and its backends.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Info {
    #[serde(flatten)]
    pub platform: Platform,
    /// Each one that rldb knows or found.
    #[serde(default)]
    pub backends: Vec<BackendStatus>,
    /// MuJoCo, which runs robot tasks. Its `name` is `mujoco`, and its `path` the library's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub simulator: Option<BackendStatus>,
}

/// Whether a backend works here or, in a `model` record, runs that model.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct BackendStatus {
    /// As `--backend` takes it.
    pub name: String,
    /// Whether it works.
    pub available: bool,
    /// Of the engine behind it.
    pub version: Option<String>,
    /// Why it does not work, and the remedy.
    pub reason: Option<String>,
    /// The plugin's file.
    pub path: Option<String>,
    /// The files that it takes, such as `onnx`.
    pub file_suffixes: Option<Vec<String>>,
    /// The addresses that it takes, such as `grpc`.
    pub url_schemes: Option<Vec<String>>,
    /// Those that it runs, such as `fp32`.
    pub precisions: Option<Vec<String>>,
    /// What `--backend-option` can set.
    pub option_keys: Option<Vec<String>>,
}
