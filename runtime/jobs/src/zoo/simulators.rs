//! The versions of the Python packages that an environment's returns depend on.

use std::cell::OnceCell;

use crate::closed_loop::{EnvOptions, Environment};

const USUAL: &str = "gymnasium gymnasium-robotics ale-py box2d box2d-py mujoco pybullet";

/// Python is asked once, and only if an environment needs it.
#[derive(Default)]
pub struct Simulators(OnceCell<String>);

impl Simulators {
    /// Words such as `gymnasium==1.2.0`. There are none where Python does not run.
    pub fn of(&self, environment: &Environment, env: &EnvOptions) -> &str {
        let installed = || {
            let packages =
                Vec::from_iter(USUAL.split(' ').chain(env.packages.iter().map(String::as_str)));
            rldb_python::installed_versions(env.python.as_deref(), &packages)
        };
        if environment.setup.traits().needs_python { self.0.get_or_init(installed) } else { "" }
    }
}
