//! Runs Python and pip for an install, and works out from what they say why they failed.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Result, bail};

use crate::Refusal;

const NO_ROOM: &str = "the disk is full; free some space, or set RLDB_HOME and TMPDIR to another";
const NO_WRITING: &str = "a folder cannot be written to; set RLDB_HOME to one that can";
const NO_NETWORK: &str = "the package index cannot be reached; check the network, or name a mirror \
    in PIP_INDEX_URL, or a folder of wheels in PIP_FIND_LINKS with PIP_NO_INDEX=1";
pub const NO_WHEEL: &str = "the index has no version for this Python and machine; delete the \
    environment, and name another Python";
/// What Python and pip say, and what it means. Each cause can lead to the later ones.
const SYMPTOMS: &[(&str, &str)] = &[
    ("No space left on device", NO_ROOM),
    ("Disk quota exceeded", NO_ROOM),
    ("Read-only file system", NO_WRITING),
    ("Permission denied", NO_WRITING),
    ("Not a directory", NO_WRITING),
    ("connection broken by", NO_NETWORK),
    ("ConnectionPool(", NO_NETWORK),
    ("No matching distribution", NO_WHEEL),
];

/// `-I` keeps the current folder and the user's packages off the import path.
pub fn isolated(python: &Path) -> Command {
    let mut command = Command::new(python);
    command.arg("-I").stdin(Stdio::null());
    command
}

/// `remedy` is for a failure that shows none of the symptoms.
pub fn run(command: &mut Command, remedy: &str) -> Result<()> {
    match watch(command, remedy)? {
        (status, _) if status.success() => Ok(()),
        (_, Some(NO_WHEEL)) => bail!(Refusal::Interpreter(NO_WHEEL.to_owned())),
        (_, Some(cause)) => bail!(cause),
        (status, None) => {
            bail!("{} ended with {status}; {remedy}", command.get_program().display())
        }
    }
}

/// Gives the command's status, and the earliest cause whose symptom it showed. Standard output is
/// for records, so the command's goes to standard error. `remedy` is for one that does not start.
pub fn watch(command: &mut Command, remedy: &str) -> Result<(ExitStatus, Option<&'static str>)> {
    let program = command.get_program().display().to_string();
    let mut child = match command.stdout(std::io::stderr()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => {
            bail!(Refusal::Interpreter(format!("{program} does not start ({error}); {remedy}")))
        }
    };
    let mut said = BufReader::new(child.stderr.take().expect("it is piped"));
    let (mut line, mut earliest) = (Vec::new(), SYMPTOMS.len());
    while said.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
        let _ = std::io::stderr().write_all(&line);
        let text = String::from_utf8_lossy(&line);
        let shown = SYMPTOMS[..earliest].iter().position(|(symptom, _)| text.contains(symptom));
        earliest = shown.unwrap_or(earliest);
        line.clear();
    }
    Ok((child.wait()?, SYMPTOMS.get(earliest).map(|&(_, cause)| cause)))
}
