//! Fetches MuJoCo's library for robot tasks. Python only downloads it, and is not needed afterwards.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::Refusal;
use crate::pip::{self, NO_WHEEL};

const FETCH: &str = include_str!("../rldb_mujoco/fetch.py");
/// The script's exit statuses.
const NO_PIP: i32 = 3;
const OTHER_WHEEL: i32 = 4;

/// The Python package whose wheel holds the library, which is also its name for `rldb install`.
pub const PACKAGE: &str = "mujoco-core";

/// Returns the library's path. If it is there already and undamaged, nothing is downloaded.
pub fn install(python: &Path) -> Result<PathBuf> {
    let library =
        rldb_platform::private_mujoco().context("there is no home folder; set RLDB_HOME")?;
    let folder = library.parent().expect("it is below rldb's home");
    fetch(python, folder)
        .and_then(|()| {
            ensure!(library.is_file(), "{} did not act as Python does", python.display());
            Ok(())
        })
        .with_context(|| format!("cannot install MuJoCo's library in {}", folder.display()))?;
    Ok(library)
}

fn fetch(python: &Path, folder: &Path) -> Result<()> {
    ensure!(matches!(ARCH, "x86_64" | "aarch64"), "it is published only for x86_64 and aarch64");
    let mut script = pip::isolated(python);
    script.args(["-c", FETCH, ARCH]).arg(folder);
    let (status, cause) = pip::watch(&mut script, "install Python 3, or name another")?;
    match (status.code(), cause) {
        (Some(0), _) => Ok(()),
        (Some(OTHER_WHEEL), _) => bail!(
            "the wheel that pip found is not the one that MuJoCo published; remove it from \
             PIP_FIND_LINKS and pip's cache, or name another index in PIP_INDEX_URL"
        ),
        (_, Some(NO_WHEEL)) => bail!(
            "pip found no {PACKAGE} {} for CPython 3.11 on {ARCH}; name an index that has it in \
             PIP_INDEX_URL, or a folder with that wheel in PIP_FIND_LINKS",
            rldb_platform::MUJOCO_VERSION
        ),
        (_, Some(cause)) => bail!(cause),
        (Some(NO_PIP), _) => bail!(Refusal::Interpreter(format!(
            "{} has neither pip 20 nor a venv module; install Debian's python3-venv, or name \
             another Python",
            python.display()
        ))),
        _ => bail!("{} ended with {status}; the messages above say why", python.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_agrees_on_the_version_and_the_statuses() {
        assert!(FETCH.contains(&format!("\nVERSION = \"{}\"\n", rldb_platform::MUJOCO_VERSION)));
        assert!(FETCH.contains(&format!("\nNO_PIP, OTHER_WHEEL = {NO_PIP}, {OTHER_WHEEL}\n")));
    }
}
