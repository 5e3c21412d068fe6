//! Fills the private virtual environment with pip.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::extras::{self, D3RLPY, Extra, TORCH};
use crate::venv;

const TORCH_CPU_INDEX: &str = "https://download.pytorch.org/whl/cpu";

const NO_ROOM: &str = "the disk is full; free some space, or set RLDB_HOME and TMPDIR to another";
const NO_WRITING: &str = "a folder cannot be written to; set RLDB_HOME to one that can";
const NO_NETWORK: &str = "the package index cannot be reached; check the network, or name a mirror \
    in PIP_INDEX_URL, or a folder of wheels in PIP_FIND_LINKS with PIP_NO_INDEX=1";
const NO_WHEEL: &str = "the index has no version for this Python and machine; delete the \
    environment, and name another Python";
/// What Python and pip say, and what it means. Each cause can lead to the later ones.
const SYMPTOMS: &[(&str, &str)] = &[
    ("No space left on device", NO_ROOM),
    ("Disk quota exceeded", NO_ROOM),
    ("Read-only file system", NO_WRITING),
    ("Permission denied", NO_WRITING),
    ("connection broken by", NO_NETWORK),
    ("ConnectionPool(", NO_NETWORK),
    ("No matching distribution", NO_WHEEL),
];

pub struct Installed {
    pub venv: PathBuf,
    pub versions: BTreeMap<String, String>,
}

/// Makes the environment with `python` if there is none, and installs an extra into it with pip.
pub fn install(name: &str, python: &Path) -> Result<Installed> {
    let extra = extras::named(name)?;
    let venv = rldb_platform::private_venv().context("there is no home folder; set RLDB_HOME")?;
    let inside = venv.join("bin/python");
    let failed = || format!("cannot install {name} in {}", venv.display());
    let _lock = venv::lock(&venv).with_context(failed)?;
    if !has_pip(&inside) {
        make_environment(&venv, python).with_context(failed)?;
    }
    venv::begin_install(&venv).with_context(failed)?;
    if let Err(error) = install_packages(extra, &venv, &inside) {
        // If this fails too, the next install does it.
        let _ = venv::remove_unfinished(&venv);
        return Err(error.context(failed()));
    }
    venv::finish_install(&venv).with_context(failed)?;
    let versions =
        extra.packages.iter().map(|&(name, _)| Ok((name.to_owned(), version(&inside, name)?)));
    Ok(Installed { versions: versions.collect::<Result<_>>()?, venv })
}

/// An environment has none if it was cut short, or if the system's Python has been upgraded since.
fn has_pip(python: &Path) -> bool {
    let answer = isolated(python).args(["-m", "pip", "--version"]).output();
    answer.is_ok_and(|answer| answer.status.success())
}

fn make_environment(venv: &Path, python: &Path) -> Result<()> {
    let is_new = !venv.exists();
    let remedy = if is_new {
        "install Python 3 with its venv module (Debian's python3-venv) or name another \
         Python, and check that the disk has room"
    } else {
        "the environment there is broken; delete it, and install again"
    };
    let made = run(isolated(python).args(["-m", "venv"]).arg(venv), remedy);
    if made.is_err() && is_new {
        let _ = std::fs::remove_dir_all(venv);
    }
    made
}

fn install_packages(extra: &Extra, venv: &Path, python: &Path) -> Result<()> {
    const REMEDY: &str = "pip's messages above say why";
    if extra.packages.contains(&TORCH) {
        prefer_cpu_torch(python);
        // Half of the CPU build must not pass for PyTorch.
        venv::begin_install(venv)?;
    }
    let requirement = |(package, versions): &(&str, &str)| format!("{package}{versions}");
    let requirements = extra.packages.iter().filter(|&&package| package != D3RLPY).map(requirement);
    run(pip_install(python).args(requirements), REMEDY)?;
    if extra.packages.contains(&D3RLPY) {
        run(pip_install(python).arg("--no-deps").arg(requirement(&D3RLPY)), REMEDY)?;
    }
    Ok(())
}

/// The usual build brings gigabytes of CUDA libraries, which an export does not use.
fn prefer_cpu_torch(python: &Path) {
    let index = std::env::var_os("RLDB_TORCH_INDEX").unwrap_or_else(|| TORCH_CPU_INDEX.into());
    if index.is_empty() {
        return;
    }
    let mut pip = pip_install(python);
    pip.args(["--no-deps", "--retries", "1", "--timeout", "15", "--index-url"]).arg(&index);
    if run(pip.arg(format!("{}{}", TORCH.0, TORCH.1)), "").is_err() {
        eprintln!(
            "warning: PyTorch's CPU build could not be installed from {}; installing the usual \
             build, which takes about 6 GB",
            index.display()
        );
    }
}

fn pip_install(python: &Path) -> Command {
    let mut pip = isolated(python);
    pip.args(["-m", "pip", "install", "--disable-pip-version-check", "--prefer-binary"]);
    pip
}

/// `-I` keeps the current folder and the user's packages off the import path.
fn isolated(python: &Path) -> Command {
    let mut command = Command::new(python);
    command.arg("-I").stdin(Stdio::null());
    command
}

/// Standard output is for records, so the command's goes to standard error. `remedy` is for a
/// failure that shows none of the symptoms.
fn run(command: &mut Command, remedy: &str) -> Result<()> {
    let program = command.get_program().display().to_string();
    let mut child = match command.stdout(std::io::stderr()).stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => bail!(crate::Refusal::Interpreter(format!(
            "{program} does not start ({error}); {remedy}"
        ))),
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
    let status = child.wait()?;
    match SYMPTOMS.get(earliest) {
        _ if status.success() => Ok(()),
        Some(&(_, NO_WHEEL)) => bail!(crate::Refusal::Interpreter(NO_WHEEL.to_owned())),
        Some((_, cause)) => bail!(*cause),
        None => bail!("{program} ended with {status}; {remedy}"),
    }
}

fn version(python: &Path, package: &str) -> Result<String> {
    const SCRIPT: &str = "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))";
    let output = isolated(python).args(["-c", SCRIPT, package]).output()?;
    ensure!(output.status.success(), "{package} is not there after its installation");
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
