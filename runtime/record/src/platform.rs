//! The machine, and its load.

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
    /// Where a benchmark's `system` readings come from.
    pub monitor: String,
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

/// The machine's load while one candidate was being timed. A megabyte is 2^20 bytes.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct System {
    /// Percent of all CPUs, every process counted.
    pub cpu_utilization: Option<f64>,
    /// Percent of one CPU, for the backend's process alone.
    pub process_cpu_utilization: Option<f64>,
    /// The most that the whole machine used.
    pub cpu_memory_used_mb: Option<f64>,
    pub cpu_memory_total_mb: Option<f64>,
}
