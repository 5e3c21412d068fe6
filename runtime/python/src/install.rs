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
// It pins an old Gymnasium that it can do without, so it is installed apart from what it needs.
const D3RLPY: (&str, &str) = ("d3rlpy", ">=2.8,<2.9");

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
        packages: &[
            GYMNASIUM,
            // With newer versions, gymnasium-robotics cannot make the Fetch environments.
            ("mujoco", ">=2.3.3,<3.12"),
            ("gymnasium-robotics", ">=1.2"),
            ("imageio", ">=2.14"),
            PILLOW,
            FFMPEG,
        ],
    },
    // Older wheels lack the games.
    Extra { name: "atari", packages: &[GYMNASIUM, ("ale-py", ">=0.9"), PILLOW, FFMPEG] },
    Extra {
        name: "d3rlpy",
        packages: &[
            D3RLPY,
            TORCH,
            ("click", ""),
            ("colorama", ""),
            ("dataclasses-json", ""),
            ("gym", ">=0.26"),
            ("h5py", ""),
            ("scikit-learn", ""),
            ("structlog", ""),
            ("tqdm", ">=4.66.3"),
            GYMNASIUM,
            PYGAME,
            PILLOW,
            FFMPEG,
        ],
    },
    Extra {
        name: "minari",
        packages: &[("minari", ">=0.5"), ("h5py", ">=3.8"), ("pyarrow", ""), PILLOW],
    },
];

pub struct Installed {
    pub venv: PathBuf,
    pub versions: BTreeMap<String, String>,
}

/// Makes the environment with `python` if there is none, and installs an extra into it with pip.
pub fn install(name: &str, python: &Path) -> Result<Installed> {
    ensure!(
        !matches!(name, "d4rl" | "d4rl_atari"),
        "{name} is no longer kept, and its datasets have moved to Minari; run `rldb install minari`"
    );
    let extra = EXTRAS.iter().find(|extra| extra.name == name).with_context(|| {
        let names: Vec<&str> = EXTRAS.iter().map(|extra| extra.name).collect();
        format!(
            "there is nothing named '{name}' to install; choose from {}, tensorrt",
            names.join(", ")
        )
    })?;
    let venv = rldb_platform::private_venv().context("there is no home folder; set RLDB_HOME")?;
    let inside = venv.join("bin/python");
    // pip is the last thing that a new environment gets, so an interrupted one is made again.
    if !(inside.exists() && venv.join("bin/pip").exists()) {
        run(isolated(python).args(["-m", "venv"]).arg(&venv)).with_context(|| {
            format!(
                "cannot make a virtual environment in {} (install python3-venv, name an \
                 interpreter with --python, or set RLDB_HOME to a folder that you can write to)",
                venv.display()
            )
        })?;
    }
    if extra.packages.contains(&TORCH) {
        prefer_cpu_torch(&inside);
    }
    let requirement = |(package, versions): &(&str, &str)| format!("{package}{versions}");
    let failed = || format!("pip could not install {name}; its messages above say why");
    let requirements = extra.packages.iter().filter(|&&package| package != D3RLPY).map(requirement);
    run(pip_install(&inside).args(requirements)).with_context(failed)?;
    if extra.packages.contains(&D3RLPY) {
        run(pip_install(&inside).arg("--no-deps").arg(requirement(&D3RLPY)))
            .with_context(failed)?;
    }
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
    pip.args(["-m", "pip", "install", "--disable-pip-version-check", "--prefer-binary"]);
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
