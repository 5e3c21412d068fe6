//! The private virtual environment that `rldb install` fills.
//!
//! Internal to rldb.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Something that `rldb install` can set up.
struct Extra {
    name: &'static str,
    /// Each package with the versions that will do.
    packages: &'static [(&'static str, &'static str)],
}

// Older wheels lack the shared library.
const EXTRAS: &[Extra] = &[Extra { name: "ort", packages: &[("onnxruntime", ">=1.19")] }];

pub struct Installed {
    pub venv: PathBuf,
    pub versions: BTreeMap<String, String>,
}

/// Makes the environment with `python` if there is none, and installs an extra into it with pip.
pub fn install(name: &str, python: &Path) -> Result<Installed> {
    let extra = EXTRAS.iter().find(|extra| extra.name == name).with_context(|| {
        let names: Vec<&str> = EXTRAS.iter().map(|extra| extra.name).collect();
        format!("there is nothing named '{name}' to install; choose from {}", names.join(", "))
    })?;
    let venv = rldb_platform::private_venv().context("there is no home folder; set RLDB_HOME")?;
    let inside = venv.join("bin/python");
    // pip is the last thing that a new environment gets, so an interrupted one is made again.
    if !(inside.exists() && venv.join("bin/pip").exists()) {
        run(isolated(python).args(["-m", "venv"]).arg(&venv)).with_context(|| {
            format!(
                "cannot make a virtual environment in {} (install python3-venv, name an interpreter \
                 with --python, or set RLDB_HOME to a folder that you can write to)",
                venv.display()
            )
        })?;
    }
    let requirements =
        extra.packages.iter().map(|(package, versions)| format!("{package}{versions}"));
    let mut pip = isolated(&inside);
    pip.args(["-m", "pip", "install", "--disable-pip-version-check"]).args(requirements);
    run(&mut pip)
        .with_context(|| format!("pip could not install {name}; its messages above say why"))?;
    let versions =
        extra.packages.iter().map(|&(name, _)| Ok((name.to_owned(), version(&inside, name)?)));
    Ok(Installed { versions: versions.collect::<Result<_>>()?, venv })
}

/// `-I` keeps the current folder and the user's packages off the import path.
fn isolated(python: &Path) -> Command {
    let mut command = Command::new(python);
    command.arg("-I").stdin(Stdio::null());
    command
}

/// Standard output is for records, so the command's goes to standard error.
fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("{program} does not start"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}

fn version(python: &Path, package: &str) -> Result<String> {
    const SCRIPT: &str = "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))";
    let output = isolated(python).args(["-c", SCRIPT, package]).output()?;
    ensure!(output.status.success(), "{package} is not there after its installation");
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
