//! Where rldb keeps what it installs.

use std::path::PathBuf;

/// The virtual environment of `rldb install`: `venv` in `$RLDB_HOME`, `$XDG_DATA_HOME/rldb` or
/// `~/.local/share/rldb`.
pub fn private_venv() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = folder("RLDB_HOME")
        .or_else(|| Some(folder("XDG_DATA_HOME")?.join("rldb")))
        .or_else(|| Some(folder("HOME")?.join(".local/share/rldb")))?;
    std::path::absolute(home.join("venv")).ok()
}
