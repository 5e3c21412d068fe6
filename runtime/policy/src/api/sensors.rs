//! What a robot measures, and whether it can be believed.

use super::error::{Messages, refuse};
use crate::Result;

/// How far a quaternion's length may be from 1. An IMU's is within a thousandth, and zeros or
/// angles in its place are far off.
const LENGTH_TOLERANCE: f64 = 0.05;

/// The base's orientation: the unit quaternion that turns its frame, with x forward and z up, into
/// the world's. SDKs differ in the order of its parts, so each way to make one names them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Quaternion {
    /// The scalar part, which is 1 for no turn.
    pub w: f32,
    /// The vector part along x.
    pub x: f32,
    /// The vector part along y.
    pub y: f32,
    /// The vector part along z.
    pub z: f32,
}

impl Quaternion {
    /// In the order of Unitree's SDK and of MuJoCo.
    pub fn from_wxyz([w, x, y, z]: [f32; 4]) -> Quaternion {
        Quaternion { w, x, y, z }
    }

    /// In the order of ROS, SciPy and Eigen's `coeffs()`.
    pub fn from_xyzw([x, y, z, w]: [f32; 4]) -> Quaternion {
        Quaternion { w, x, y, z }
    }

    /// The unit vector that points down, in the base's frame.
    pub(super) fn gravity(self, messages: &mut Messages) -> Result<[f64; 3]> {
        let parts = finite("the quaternion", [self.w, self.x, self.y, self.z], messages)?;
        let length = parts.iter().map(|part| part * part).sum::<f64>().sqrt();
        if (length - 1.0).abs() > LENGTH_TOLERANCE {
            refuse!(
                messages,
                Argument,
                "the quaternion's length is {length:.3}, and not 1; wait for the IMU's first reading"
            );
        }
        Ok(rldb_task::to_base(parts.map(|part| part / length), [0.0, 0.0, -1.0]))
    }
}

/// What the robot measures at one tick, in SI units and radians.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sensors<'a> {
    /// The IMU's orientation.
    pub orientation: Quaternion,
    /// The angular velocity, in the base's frame.
    pub gyro: [f32; 3],
    /// The velocity of the task's `imu_position`, in the base's frame, if the controller
    /// [needs it](crate::Controller::needs_linear_velocity).
    pub linear_velocity: Option<[f32; 3]>,
    /// In the order in which the joints were named.
    pub joint_positions: &'a [f32],
    /// In the same order.
    pub joint_speeds: &'a [f32],
}

/// A task's clip would turn infinity into a plausible number, so each reading is checked before it.
pub(super) fn finite<const N: usize>(
    what: &str,
    values: [f32; N],
    messages: &mut Messages,
) -> Result<[f64; N]> {
    if !values.iter().all(|value| value.is_finite()) {
        refuse!(messages, NotFinite, "{what} is {values:?}");
    }
    Ok(values.map(f64::from))
}
