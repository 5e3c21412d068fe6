//! `rldb install`: sets up an optional part, in the private virtual environment or as a plugin.

use std::io::{IsTerminal, stderr};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rldb_engine::{TENSORRT, tensorrt_build_script};
use rldb_record::{Body, Installation, fill};

use crate::{Job, children};

pub fn run(job: &mut Job, name: &str, python: &Path) -> Result<()> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    // pip and the compiler leave their temporary files behind when a signal ends them.
    // SAFETY: the only other thread waits for a signal, and reads variables under std's lock.
    unsafe { std::env::set_var("TMPDIR", scratch.path()) };
    if stderr().is_terminal() {
        job.console.line("installing", name);
    }
    let (path, packages) = if name == TENSORRT {
        (compile_tensorrt_plugin()?, Default::default())
    } else {
        let installed = rldb_python::install(name, python)?;
        (installed.venv.display().to_string(), installed.versions)
    };
    let installation = fill!(Installation { name: name.to_owned(), path, packages });
    job.emit(&job.record(Body::Installation(installation.into())))
}

/// Returns the plugin's path.
fn compile_tensorrt_plugin() -> Result<String> {
    let script = tensorrt_build_script().context(
        "the TensorRT plugin's source comes with rldb's package, and this rldb is not in one; in \
         a checkout, run `scripts/build tensorrt`",
    )?;
    let mut bash = Command::new("bash");
    let done =
        children::tie(&mut bash, libc::SIGTERM).arg(script).stderr(Stdio::inherit()).output();
    let done = done.context("cannot start bash; install it")?;
    ensure!(
        done.status.success(),
        "the TensorRT plugin was not compiled; the messages above say why"
    );
    Ok(String::from_utf8_lossy(&done.stdout).trim_end().to_owned())
}
