//! Chooses the interpreter.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rldb_console::signals;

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

/// It imports none of the packages, nor anything from the current folder.
const VERSIONS_SCRIPT: &str = "import sys; sys.path[:] = filter(None, sys.path)
import importlib.metadata as m
for name in sys.argv[1:]:
    try: print(name + '==' + m.version(name))
    except Exception: pass";

/// Words such as `gymnasium==1.2.0`, for those of the packages that the interpreter for Gymnasium
/// has. There are none where it does not run.
pub fn installed_versions(python: Option<&Path>, packages: &[&str]) -> String {
    let mut python = Command::new(choose(python, Some("gymnasium")));
    python.args(["-B", "-c", VERSIONS_SCRIPT]).args(packages).stdin(Stdio::null());
    signals::tie_child(&mut python, signals::SIGKILL, &[]);
    let words = python.output().map(|answer| answer.stdout).unwrap_or_default();
    String::from_utf8_lossy(&words).trim().replace('\n', " ")
}
