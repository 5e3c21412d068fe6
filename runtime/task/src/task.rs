//! What a task file says, with every list at its full length. `docs/tasks.md` has the format.

use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq)]
pub struct Task {
    /// The MJCF's path, as it is written: from the task file's folder.
    pub robot: Named,
    /// The MJCF has no floor, so the simulator adds one.
    pub adds_floor: bool,
    pub timestep_s: f64,
    /// Physics steps for each action.
    pub decimation: u32,
    /// As MJCF spells it. Without one, the robot's own counts.
    pub integrator: Option<&'static str>,
    /// All that the task touches: driven, held or only observed.
    pub joints: Vec<Named>,
    pub default_pose: Vec<f64>,
    /// For each joint. One that the policy does not drive is held by its position.
    pub modes: Vec<Mode>,
    pub drive: Drive,
    pub action: Action,
    /// Where `base_lin_vel` is measured, in the base's frame.
    pub imu_position: [f64; 3],
    pub inputs: Vec<Input>,
    pub episode: Episode,
}

/// A name that only a robot can confirm, with the line to report if it does not.
#[derive(Debug, Clone, PartialEq)]
pub struct Named {
    pub name: String,
    pub line: usize,
}

/// Each list has a value for each joint.
#[derive(Debug, Clone, PartialEq)]
pub enum Drive {
    /// A joint with no limit has an infinite one.
    Servos { kp: Vec<f64>, kd: Vec<f64>, torque_limit: Vec<f64> },
    /// The MJCF's own, which take the targets.
    Actuators(Vec<Named>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Position,
    Velocity,
}

/// Each list has a value for each of the policy's actions.
#[derive(Debug, Clone, PartialEq)]
pub struct Action {
    /// The line that lists the joints.
    pub line: usize,
    /// Places in [`Task::joints`].
    pub joints: Vec<usize>,
    pub scale: Vec<f64>,
    pub clip: Vec<Bounds>,
    pub target_clip: Vec<Bounds>,
}

/// Either may be infinite.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    pub const NONE: Bounds = Bounds { low: f64::NEG_INFINITY, high: f64::INFINITY };
    pub const ZERO: Bounds = Bounds { low: 0.0, high: 0.0 };

    /// NaN stays NaN, so that a clip never hides it.
    pub fn clip(self, value: f64) -> f64 {
        value.clamp(self.low, self.high)
    }
}

/// One of the policy's observation inputs.
#[derive(Debug, Clone, PartialEq)]
pub struct Input {
    /// A lone input needs none.
    pub name: Option<String>,
    pub line: usize,
    pub terms: Vec<Term>,
    /// All terms of one step come before those of the next. Their histories are then alike.
    pub is_by_step: bool,
    pub clip: Bounds,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub quantity: Quantity,
    /// One for each value of a step, as is `clip`, which comes after it.
    pub scale: Vec<f64>,
    pub clip: Vec<Bounds>,
    pub history: History,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Quantity {
    BaseLinVel,
    BaseAngVel,
    Gravity,
    Command,
    /// With places in [`Task::joints`].
    JointPos(Vec<usize>),
    JointVel(Vec<usize>),
    LastAction,
    Clock {
        hz: f64,
        phases: Vec<f64>,
        /// Its values while the command's norm is below `standing_below`.
        standing: Option<Vec<f64>>,
        standing_below: f64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct History {
    /// The present step is one of them.
    pub length: usize,
    pub is_newest_first: bool,
    /// The steps before the first are copies of it, and otherwise zeros.
    pub fills_with_first: bool,
}

impl History {
    pub const NONE: History =
        History { length: 1, is_newest_first: false, fills_with_first: false };
}

/// What a simulated robot is put through. Each range is drawn from uniformly.
#[derive(Debug, Clone, PartialEq)]
pub struct Episode {
    pub steps: u64,
    pub start_height: f64,
    pub joint_noise: f64,
    pub velocity_noise: f64,
    /// vx, vy and the yaw rate.
    pub commands: [Bounds; 3],
    pub steps_between_commands: u64,
    pub push_speed: f64,
    pub steps_between_pushes: u64,
    pub fall_height: f64,
    pub fall_tilt: f64,
    pub sensor_noise: SensorNoise,
    /// A factor on all sliding friction.
    pub friction: Option<Bounds>,
    /// Added to the base's mass.
    pub payload_kg: Option<Bounds>,
}

/// The most that is added to each reading or taken from it, before any scale.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct SensorNoise {
    pub base_lin_vel: f64,
    pub base_ang_vel: f64,
    pub gravity: f64,
    pub joint_pos: f64,
    pub joint_vel: f64,
}

impl Task {
    /// The time between two actions.
    pub fn step_s(&self) -> f64 {
        self.timestep_s * f64::from(self.decimation)
    }

    /// The name of the joint that each action drives.
    pub fn action_joints(&self) -> Vec<String> {
        self.action.joints.iter().map(|&joint| self.joints[joint].name.clone()).collect()
    }

    /// The MJCF, given where the task file is.
    pub fn robot_path(&self, task_file: &std::path::Path) -> PathBuf {
        task_file.with_file_name("").join(&self.robot.name)
    }
}

impl Input {
    /// The number of its values.
    pub fn width(&self) -> usize {
        self.terms.iter().map(|term| term.scale.len() * term.history.length).sum()
    }

    /// Its terms with their sizes, such as `gravity 3, joint_pos 12 x 5`.
    pub fn makeup(&self) -> String {
        let describe = |term: &Term| match term.history.length {
            1 => format!("{} {}", term.quantity.name(), term.scale.len()),
            steps => format!("{} {} x {steps}", term.quantity.name(), term.scale.len()),
        };
        self.terms.iter().map(describe).collect::<Vec<_>>().join(", ")
    }
}

impl Quantity {
    pub fn name(&self) -> &'static str {
        match self {
            Quantity::BaseLinVel => "base_lin_vel",
            Quantity::BaseAngVel => "base_ang_vel",
            Quantity::Gravity => "gravity",
            Quantity::Command => "command",
            Quantity::JointPos(_) => "joint_pos",
            Quantity::JointVel(_) => "joint_vel",
            Quantity::LastAction => "last_action",
            Quantity::Clock { .. } => "clock",
        }
    }
}
