//! The private virtual environment that `rldb install` fills.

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
const ONNXRUNTIME: (&str, &str) = ("onnxruntime", ">=1.19");
// Newer versions drop TorchScript, in which many robot policies ship.
const TORCH: (&str, &str) = ("torch", ">=2.8,<2.9");
const TORCH_CPU_INDEX: &str = "https://download.pytorch.org/whl/cpu";

const GYMNASIUM: (&str, &str) = ("gymnasium", ">=0.29,<2");
// What `play` and `record` draw and write with.
const PYGAME: (&str, &str) = ("pygame-ce", ">=2.1.3");
const PILLOW: (&str, &str) = ("pillow", ">=9.1");
const FFMPEG: (&str, &str) = ("imageio-ffmpeg", ">=0.4.9");

const EXTRAS: &[Extra] = &[
    Extra { name: "ort", packages: &[ONNXRUNTIME] },
    Extra {
        name: "torch",
        packages: &[
            TORCH,
            ("onnx", ">=1.17"),
            ONNXRUNTIME,
            ("stable-baselines3", ">=2.7,<3"),
            ("sb3-contrib", ">=2.7,<3"),
        ],
    },
    Extra { name: "gymnasium", packages: &[GYMNASIUM, PYGAME, PILLOW, FFMPEG] },
    // Unlike box2d-py, this has wheels.
    Extra { name: "box2d", packages: &[GYMNASIUM, ("Box2D", ">=2.3.10"), PYGAME, PILLOW, FFMPEG] },
    Extra {
        name: "mujoco",
        packages: &[GYMNASIUM, ("mujoco", ">=2.3.3"), ("imageio", ">=2.14"), PILLOW, FFMPEG],
    },
    // Older wheels lack the games.
    Extra { name: "atari", packages: &[GYMNASIUM, ("ale-py", ">=0.9"), PILLOW, FFMPEG] },
];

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
                "cannot make a virtual environment in {} (install python3-venv, name an \
                 interpreter \
                 with --python, or set RLDB_HOME to a folder that you can write to)",
                venv.display()
            )
        })?;
    }
    if extra.packages.contains(&TORCH) {
        prefer_cpu_torch(&inside);
    }
    let requirements =
        extra.packages.iter().map(|(package, versions)| format!("{package}{versions}"));
    run(pip_install(&inside).args(requirements))
        .with_context(|| format!("pip could not install {name}; its messages above say why"))?;
    let versions =
        extra.packages.iter().map(|&(name, _)| Ok((name.to_owned(), version(&inside, name)?)));
    Ok(Installed { versions: versions.collect::<Result<_>>()?, venv })
}

/// The usual build brings gigabytes of CUDA libraries, which an export does not use.
fn prefer_cpu_torch(python: &Path) {
    let index = std::env::var_os("RLDB_TORCH_INDEX").unwrap_or_else(|| TORCH_CPU_INDEX.into());
    if index.is_empty() {
        return;
    }
    let mut pip = pip_install(python);
    pip.args(["--no-deps", "--retries", "1", "--timeout", "15", "--index-url"]).arg(&index);
    if run(pip.arg(format!("{}{}", TORCH.0, TORCH.1))).is_err() {
        eprintln!(
            "warning: PyTorch's CPU build could not be installed from {}; installing the usual \
             build, which takes about 6 GB",
            index.display()
        );
    }
}

fn pip_install(python: &Path) -> Command {
    let mut pip = isolated(python);
    pip.args(["-m", "pip", "install", "--disable-pip-version-check"]);
    pip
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
