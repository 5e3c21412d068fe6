//! Hands records to `rldb-report`.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{children, interrupt};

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
    let _whole = interrupt::hold();
    let mut command = Command::new(program);
    let ignore_signals = || {
        for signal in interrupt::SIGNALS {
            // SAFETY: it takes no pointer.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        Ok(())
    };
    // SAFETY: it only makes system calls, as is allowed between fork and exec.
    unsafe { children::tie(&mut command, libc::SIGKILL).pre_exec(ignore_signals) };
    if let Some(output) = output {
        command.arg("--output").arg(output);
    }
    feed(command, program, records)
}

/// Plays episodes on standard error's terminal, since standard output is for the records.
pub fn animate(program: &Path, records: &[u8]) -> Result<()> {
    let mut command = Command::new(program);
    // At this signal it shows the cursor again.
    children::tie(&mut command, libc::SIGTERM).args(["--format", "play"]).stdout(std::io::stderr());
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
