//! Chooses the interpreter.

use std::path::{Path, PathBuf};

use crate::venv::has;

/// The one that is named, else `RLDB_PYTHON`, else the private one if it has `package`, else python3.
pub fn choose(named: Option<&Path>, package: Option<&str>) -> PathBuf {
    let from_environment = || std::env::var_os("RLDB_PYTHON").filter(|name| !name.is_empty());
    // Any `rldb install` makes the environment, and that must not hide the user's own packages.
    let private = || rldb_platform::private_venv().filter(|venv| has(venv, package));
    named
        .map(Path::to_owned)
        .or_else(|| from_environment().map(PathBuf::from))
        .or_else(|| private().map(|venv| venv.join("bin/python")))
        .unwrap_or_else(|| "python3".into())
}
