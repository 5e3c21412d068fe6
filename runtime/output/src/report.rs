//! Hands records to `rldb-report`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rldb_console::signals::{self, ENDINGS, SIGKILL, SIGTERM};

const PROGRAM: &str = "rldb-report";
pub const MISSING: &str = "rldb-report is neither beside rldb nor on the PATH";

/// Looks beside this program, then on the `PATH`.
pub fn find() -> Option<PathBuf> {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name(PROGRAM));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let listed = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    beside.into_iter().chain(listed.map(|folder| folder.join(PROGRAM))).find(|file| file.is_file())
}

/// Makes a report in `output`, or on standard output. Ctrl-C does not cut it short.
pub fn run(program: &Path, records: &[u8], output: Option<&Path>) -> Result<()> {
    let _whole = signals::hold();
    let mut command = Command::new(program);
    signals::tie_child(&mut command, SIGKILL, &ENDINGS);
    if let Some(output) = output {
        command.arg("--output").arg(output);
    }
    feed(command, program, records)
}

/// Plays episodes on standard error's terminal, since standard output is for the records.
pub fn animate(program: &Path, records: &[u8]) -> Result<()> {
    let mut command = Command::new(program);
    // At this signal it shows the cursor again.
    signals::tie_child(&mut command, SIGTERM, &[]);
    command.args(["--format", "play"]).stdout(std::io::stderr());
    feed(command, program, records)
}

fn feed(mut command: Command, program: &Path, records: &[u8]) -> Result<()> {
    let spawned = command.stdin(Stdio::piped()).spawn();
    let mut child = spawned.with_context(|| format!("{} does not start", program.display()))?;
    let sent = child.stdin.take().context("it has no input")?.write_all(records);
    let status = child.wait()?;
    ensure!(status.success(), "{PROGRAM} ended with {status}");
    Ok(sent?)
}
