//! Where rldb keeps what it installs.

use std::path::PathBuf;

/// The one version that runs robot tasks. Its constants and its results differ from others'.
pub const MUJOCO_VERSION: &str = "4.2.0";

/// `$RLDB_HOME`, `$XDG_DATA_HOME/rldb` or `~/.local/share/rldb`.
fn home() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = folder("RLDB_HOME")
        .or_else(|| Some(folder("XDG_DATA_HOME")?.join("rldb")))
        .or_else(|| Some(folder("HOME")?.join(".local/share/rldb")))?;
    std::path::absolute(home).ok()
}

/// The virtual environment of `rldb install`.
pub fn private_venv() -> Option<PathBuf> {
    Some(home()?.join("venv"))
}

pub fn mujoco_file_name() -> String {
    format!("libmujoco.so.{MUJOCO_VERSION}")
}

/// Where `rldb install mujoco` puts the library. It is apart from the virtual environment, whose
/// own MuJoCo is whichever version Gymnasium can use.
pub fn private_mujoco() -> Option<PathBuf> {
    Some(home()?.join("mujoco").join(mujoco_file_name()))
}
