//! What only an environment that is a robot task can tell, or have changed.

use std::path::Path;

use rldb_env::mujoco::MAX_FILE_BYTES;
use rldb_env::robot;
use rldb_worker::Simulator;
use sha2::{Digest, Sha256};

use super::Environment;

/// The usual push of a robot task in metres a second, for one that has none.
const USUAL_PUSH_SPEED: f64 = 0.5;

/// A Gymnasium id may hold a slash, so only the ending tells a path from one.
pub fn is_task(id: &str) -> bool {
    let ending = Path::new(id).extension().unwrap_or_default();
    ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml")
}

impl Environment {
    /// The robot task, if it is one.
    pub fn robot(&self) -> Option<&robot::Request> {
        if let Simulator::Robot(request) = &self.setup.simulator { Some(request) } else { None }
    }

    /// A copy with its robot task changed. Any other environment is copied as it is.
    pub fn with_robot(&self, change: impl FnOnce(&mut robot::Request)) -> Environment {
        let mut changed = self.clone();
        if let Simulator::Robot(request) = &mut changed.setup.simulator {
            change(request);
        }
        changed
    }

    /// Of a task's text followed by its MJCF, so that an easier robot cannot hide a worse policy.
    pub(super) fn task_hash(&self) -> Option<String> {
        let request = self.robot()?;
        let mut hash = Sha256::new_with_prefix(&request.text);
        let mjcf = request.task().ok()?.robot_path(&request.path);
        // Any other is an error once the robot is loaded.
        if mjcf.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES) {
            hash.update(std::fs::read(mjcf).ok()?);
        }
        Some(format!("{:x}", hash.finalize()))
    }

    /// In a robot task, in metres a second.
    pub fn push_speed(&self) -> Option<f64> {
        Some(self.robot()?.task().ok()?.episode.push_speed)
    }

    /// In a robot task, the joint that each action drives.
    pub fn action_joints(&self) -> Option<Vec<String>> {
        Some(self.robot()?.task().ok()?.action_joints())
    }

    /// A robot task with pushes that are twice as hard, or with the usual ones if it has none.
    pub fn under_harder_pushes(&self) -> Option<Environment> {
        let own = self.push_speed()?;
        let harder = if own > 0.0 { 2.0 * own } else { USUAL_PUSH_SPEED };
        Some(self.with_robot(|robot| robot.push_speed = Some(harder)))
    }
}
