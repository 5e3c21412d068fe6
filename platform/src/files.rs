//! Small files of `/sys` and its like. Each is read once: one that fails may be switched off.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 64 << 10;

/// Device tree strings end in NUL.
pub(crate) fn text(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.trim_end_matches(['\0', '\n', ' ']).to_owned()).filter(|text| !text.is_empty())
}

pub(crate) fn number(path: &Path) -> Option<f64> {
    number_in(&text(path)?)
}

/// A whole number, which a unit may follow.
pub(crate) fn number_in(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse::<i64>().ok().map(|number| number as f64)
}

/// The entries of `folder` whose names begin with `prefix`, sorted.
pub(crate) fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            paths.push(entry.path());
        }
    }
    paths.sort_unstable();
    paths
}

/// The folder with the `sys`, `etc` and `var` that describe the hardware.
pub(crate) fn hardware_root() -> PathBuf {
    overridden(ROOT_VARIABLE).unwrap_or_else(|| "/".into())
}

const ROOT_VARIABLE: &str = "RLDB_SYSFS_ROOT";
pub(crate) const NVML_VARIABLE: &str = "RLDB_NVML_LIBRARY";

pub(crate) fn overridden(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A warning for each variable that puts something else in the hardware's place.
pub fn override_warnings() -> Vec<String> {
    let warning = |variable| {
        let path = overridden(variable)?;
        Some(format!(
            "{variable} is set to {}, so the platform and its readings may not be this machine's",
            path.display()
        ))
    };
    [ROOT_VARIABLE, NVML_VARIABLE].into_iter().filter_map(warning).collect()
}
