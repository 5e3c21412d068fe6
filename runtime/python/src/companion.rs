//! Runs the PyTorch companion's sources, which are built into rldb.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::ZlibDecoder;

use crate::interpreter;

const SOURCES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/rldb_companion"));
/// The exit status of `launch.py` on an interpreter that cannot run the companion.
const LACKS_PACKAGES: i32 = 3;

/// Runs the companion on the request in `folder`, where it leaves its results.
pub fn run(python: Option<&Path>, folder: &Path) -> Result<()> {
    let code = folder.join("code");
    unpack(&code).context("cannot write the Python companion to a temporary folder")?;
    let python = interpreter::choose(python, Some("torch"));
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
        crate::Refusal::Interpreter(format!(
            "{python} does not start (run `rldb install torch`, or name another Python)"
        ))
    })?;
    if let Ok(message) = std::fs::read_to_string(folder.join("error.txt")) {
        ensure!(status.code() != Some(LACKS_PACKAGES), crate::Refusal::Interpreter(message));
        bail!(message);
    }
    ensure!(status.success(), "the Python companion ({python}) ended with {status}");
    Ok(())
}

fn unpack(code: &Path) -> std::io::Result<()> {
    let mut bundle = String::new();
    ZlibDecoder::new(SOURCES).read_to_string(&mut bundle)?;
    std::fs::create_dir_all(code.join("rldb_companion"))?;
    let mut fields = bundle.split('\0');
    while let (Some(path), Some(text)) = (fields.next(), fields.next()) {
        std::fs::write(code.join(path), text)?;
    }
    Ok(())
}
