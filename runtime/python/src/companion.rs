//! Finds an interpreter and runs the companion's sources, which are built into rldb.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

macro_rules! sources {
    ($($path:literal,)*) => { &[$(($path, include_str!(concat!("../", $path))),)*] };
}

const SOURCES: &[(&str, &str)] = sources![
    "launch.py",
    "rldb_companion/__init__.py",
    "rldb_companion/_bounds.py",
    "rldb_companion/_checkpoint.py",
    "rldb_companion/_command.py",
    "rldb_companion/_convert.py",
    "rldb_companion/_errors.py",
    "rldb_companion/_exported.py",
    "rldb_companion/_formats.py",
    "rldb_companion/_graph.py",
    "rldb_companion/_observations.py",
    "rldb_companion/_plain.py",
    "rldb_companion/_policy.py",
    "rldb_companion/_program.py",
    "rldb_companion/_recorder.py",
    "rldb_companion/_sb3.py",
    "rldb_companion/_sb3_file.py",
    "rldb_companion/_sources.py",
    "rldb_companion/_state.py",
    "rldb_companion/_step.py",
    "rldb_companion/_trial.py",
];

/// Runs the companion on the request in `folder`, where it leaves its results.
pub fn run(python: Option<&Path>, folder: &Path) -> Result<()> {
    let code = folder.join("code");
    unpack(&code).context("cannot write the Python companion to a temporary folder")?;
    let python = interpreter(python);
    // Not isolated: a user's policy may need PYTHONPATH and their own packages.
    let status = Command::new(&python)
        .arg(code.join("launch.py"))
        .arg(folder)
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("ORT_DISABLE_TELEMETRY", "1")
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status();
    let python = python.display();
    let status = status.with_context(|| {
        format!("{python} does not start (run `rldb install torch`, or give --python)")
    })?;
    if let Ok(message) = std::fs::read_to_string(folder.join("error.txt")) {
        bail!(message);
    }
    ensure!(status.success(), "the Python companion ({python}) ended with {status}");
    Ok(())
}

fn unpack(code: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(code.join("rldb_companion"))?;
    SOURCES.iter().try_for_each(|(path, text)| std::fs::write(code.join(path), text))
}

fn interpreter(named: Option<&Path>) -> PathBuf {
    let from_environment = || std::env::var_os("RLDB_PYTHON").filter(|name| !name.is_empty());
    let private = || rldb_platform::private_venv().filter(|venv| has_torch(venv));
    named
        .map(Path::to_owned)
        .or_else(|| from_environment().map(PathBuf::from))
        .or_else(|| private().map(|venv| venv.join("bin/python")))
        .unwrap_or_else(|| "python3".into())
}

/// `rldb install ort` makes the environment too, and that must not hide the user's own PyTorch.
fn has_torch(venv: &Path) -> bool {
    let mut versions = std::fs::read_dir(venv.join("lib")).into_iter().flatten().flatten();
    versions.any(|version| version.path().join("site-packages/torch").is_dir())
}
