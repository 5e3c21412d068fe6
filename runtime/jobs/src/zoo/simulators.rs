//! The versions of the Python packages that an environment's returns depend on.

use std::cell::OnceCell;
use std::process::{Command, Stdio};

use crate::children;
use crate::closed_loop::{EnvOptions, World};

const USUAL: &str = "gymnasium gymnasium-robotics ale-py box2d box2d-py mujoco pybullet";

/// It imports none of them, nor anything from the current folder.
const SCRIPT: &str = "import sys; sys.path[:] = filter(None, sys.path)
import importlib.metadata as m
for name in sys.argv[1:]:
    try: print(name + '==' + m.version(name))
    except Exception: pass";

/// Python is asked once, and only if an environment needs it.
#[derive(Default)]
pub struct Simulators(OnceCell<String>);

impl Simulators {
    /// Words such as `gymnasium==1.2.0`. There are none where Python does not run.
    pub fn of(&self, world: &World, env: &EnvOptions) -> &str {
        if world.setup.is_built_in() { "" } else { self.0.get_or_init(|| installed(env)) }
    }
}

fn installed(env: &EnvOptions) -> String {
    let mut python =
        Command::new(rldb_python::choose_interpreter(env.python.as_deref(), Some("gymnasium")));
    python.args(["-B", "-c", SCRIPT]).args(USUAL.split(' ')).args(&env.packages);
    let answer = children::tie(&mut python, libc::SIGKILL).stdin(Stdio::null()).output();
    let words = answer.map(|answer| answer.stdout).unwrap_or_default();
    String::from_utf8_lossy(&words).trim().replace('\n', " ")
}
