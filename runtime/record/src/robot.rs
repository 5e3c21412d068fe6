//! What a legged robot does in a task, and how much disturbance it takes.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Verdict;

/// How a robot walked. Each error is a root mean square over an episode's steps, and each figure the
/// mean over the episodes.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Locomotion {
    /// The episodes that ended in a fall.
    pub falls: u64,
    /// Between the commanded and the real velocity along the ground.
    pub speed_error_m_per_s: f64,
    /// Between the commanded and the real rate of turning.
    pub yaw_rate_error_rad_per_s: f64,
    /// The change of an action from one step to the next, in the actions' unit.
    pub action_jitter: f64,
    /// The share of the time that a joint spends at its torque limit, among the joints that have
    /// one. It is absent where none has.
    pub torque_saturation: Option<f64>,
    /// The mean return of a robot that stood perfectly still under the same commands.
    pub standing_reward: f64,
}

/// A robot's episode as solid shapes that move. Lengths are in metres, z is up, and the floor is at
/// z = 0.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Scene {
    /// How fast to show the steps.
    pub frames_per_s: f64,
    /// The collision shapes of the robot and of any obstacle, without the floor.
    pub shapes: Vec<Shape>,
    /// For each body that has mass: the solid ellipsoid with its inertia. It is drawn where the
    /// collision shapes leave a body out, as many robots' files do for all but the feet.
    pub masses: Vec<Shape>,
    /// Each of the robot's bodies but the base, after the body that it hangs from, as places in a row
    /// of `poses`. A parent is listed before its children.
    pub links: Vec<[usize; 2]>,
    /// After each step, each body's pose in the world: x, y, z, and a quaternion with w first. The
    /// first body is the robot's base.
    pub poses: Vec<Vec<[f32; 7]>>,
    /// During each step: vx, vy and the yaw rate.
    pub commands: Vec<[f32; 3]>,
    /// What each step earned.
    pub rewards: Vec<f32>,
    /// Whether the last step was a fall.
    pub fell: bool,
}

/// One collision shape.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Shape {
    /// `sphere`, `capsule`, `ellipsoid`, `cylinder`, `box`, or the convex `hull` of `points`.
    pub form: String,
    /// Its body's place in each row of `poses`. It is absent for a shape that is fixed in the world.
    pub body: Option<usize>,
    /// Within its body, in the form of a row of `poses`.
    pub pose: [f32; 7],
    /// A sphere's radius; a capsule's or a cylinder's radius, and then half its length along z; an
    /// ellipsoid's radii; or half of each side of a box.
    pub size: [f32; 3],
    /// For a hull: points on the surface of its mesh, in the shape's own frame.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub points: Vec<[f32; 3]>,
}

/// Kind `margin`: the most of each disturbance at which a policy still passes against its
/// undisturbed self. All three are absent if it does not pass even then.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Margin {
    /// The answer, in one sentence.
    pub summary: String,
    /// The environment, or the task file.
    pub env_id: String,
    /// False if the undisturbed policy does not pass, or if `response_ms` is over its delay.
    pub passed: bool,
    /// The longest delay that passed.
    pub delay_ms: Option<f64>,
    /// In a robot task: the hardest push that passed, in metres a second along each axis.
    pub push_speed: Option<f64>,
    /// In a robot task: the most added noise that passed, as a multiple of the usual noise.
    pub sensor_noise: Option<f64>,
    /// Those of the three names above for which even the most that is ever tried passed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub at_limit: Vec<String>,
    /// Each delay is a whole number of these: a physics step, or a step of the environment.
    pub resolution_ms: f64,
    /// With `--rate` or `--latency-from`: the device's worst time from a tick to its action.
    pub response_ms: Option<f64>,
    /// The backend and machine that `response_ms` was measured on.
    pub measured_on: Option<String>,
    /// The loss of mean return that is accepted, in units of return.
    pub tolerance: f64,
    /// The undisturbed policy. Its `amount` is the task's own push speed, or 0.
    pub undisturbed: MarginTrial,
    /// By disturbance, and then from the least to the most.
    pub trials: Vec<MarginTrial>,
}

/// The policy's episodes under one amount of one disturbance.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct MarginTrial {
    /// `delay_ms`, `push_speed`, `sensor_noise`, or `none`.
    pub disturbance: String,
    /// In the unit of the margin of that name.
    pub amount: f64,
    /// Against the undisturbed policy on the same seeds.
    pub verdict: Verdict,
    /// Why, as a clause.
    pub reason: String,
    /// How many were played. A trial stops early once it cannot pass.
    pub episodes: u64,
    /// The mean of their returns.
    pub mean_reward: f64,
    /// The mean of the undisturbed policy's returns on the same seeds.
    pub undisturbed_reward: f64,
    /// The 95% interval of `mean_reward` less `undisturbed_reward`, as in a comparison.
    pub interval: Option<[f64; 2]>,
    /// The loss that is accepted on these seeds, in units of return.
    pub tolerance: Option<f64>,
    /// The episodes that failed. In a robot task, those that fell.
    pub failures: u64,
    /// In a robot task.
    pub locomotion: Option<Locomotion>,
}
