//! Which way the base is turned, and what a log proves about the order of its quaternion.

use rldb_task::to_base;

use super::{ANGLES, DOWN, GRAVITY, GYRO, values};
use crate::{Portion, Tally};

/// The library's controller refuses a quaternion whose length is further from 1.
const LENGTH_TOLERANCE: f64 = 0.05;
/// Fewer turns than these may agree with the gyro by chance.
const MIN_TURNS: usize = 20;
/// The correlation that the right order must reach, and by how much it must beat the other.
const MIN_AGREEMENT: f64 = 0.7;
const MIN_LEAD: f64 = 0.5;

/// The form in which a log has the base's orientation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Orientation {
    Quaternion {
        key: &'static str,
        is_w_first: bool,
    },
    /// Yaw about z, then pitch about y, then roll about x.
    Angles,
    /// Only the way down is logged, if that.
    Gravity,
}

impl Orientation {
    pub fn key(self) -> &'static str {
        match self {
            Orientation::Quaternion { key, .. } => key,
            Orientation::Angles => ANGLES,
            Orientation::Gravity => GRAVITY,
        }
    }

    /// With w first, and how far its squared length was from 1. It is made a unit if it nearly is.
    pub(super) fn quaternion(self, portion: &Portion, row: usize) -> ([f64; 4], f64) {
        match self {
            Orientation::Quaternion { key, is_w_first } => {
                let [a, b, c, d] = values(portion, key, row);
                let squared = a * a + b * b + c * c + d * d;
                let length = if is_unit(squared) { squared.sqrt() } else { 1.0 };
                let parts = if is_w_first { [a, b, c, d] } else { [d, a, b, c] };
                (parts.map(|part| part / length), (squared - 1.0).abs())
            }
            Orientation::Angles => {
                let angles: [f64; 3] = values(portion, ANGLES, row);
                let [(x, cx), (y, cy), (z, cz)] = angles.map(|angle| (angle / 2.0).sin_cos());
                let tilt = product([cy, 0.0, y, 0.0], [cx, x, 0.0, 0.0]);
                (product([cz, 0.0, 0.0, z], tilt), 0.0)
            }
            Orientation::Gravity => ([f64::NAN; 4], 0.0),
        }
    }
}

fn is_unit(squared_length: f64) -> bool {
    (squared_length.sqrt() - 1.0).abs() <= LENGTH_TOLERANCE
}

fn product([a, b, c, d]: [f64; 4], [w, x, y, z]: [f64; 4]) -> [f64; 4] {
    [
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    ]
}

/// Only in its right order does a quaternion turn from row to row as the gyro says.
///
/// The observations and the actions prove nothing, since the controller may have misread it. Nor
/// does an upright robot: (0, 0, 0, 1) is upright in both orders.
#[derive(Debug, Clone, Default)]
pub struct QuaternionOrder {
    /// With w last, and with w first.
    orders: [Agreement; 2],
    turns: usize,
    rows: usize,
    /// The rows whose four values are no rotation.
    pub broken: Tally,
}

#[derive(Debug, Clone, Copy, Default)]
struct Agreement {
    /// The sum of the cosines between each turn and the gyro, each weighted by `weights`.
    cosines: f64,
    weights: f64,
    /// The sum of gravity's z, which is negative while the robot is upright.
    down: f64,
}

impl QuaternionOrder {
    pub fn add(&mut self, portion: &Portion, key: &'static str) {
        let quaternion = |is_w_first, row| {
            Orientation::Quaternion { key, is_w_first }.quaternion(portion, row).0
        };
        let mut was_sound = false;
        for row in 0..portion.rows {
            let is_sound = is_unit(quaternion(true, row).iter().map(|part| part * part).sum());
            self.rows += 1;
            if !is_sound {
                self.broken.add(portion.first_row + row);
            }
            if !std::mem::replace(&mut was_sound, is_sound) || !is_sound || portion.starts[row] {
                continue;
            }
            let gyros: [[f64; 3]; 2] = [values(portion, GYRO, row - 1), values(portion, GYRO, row)];
            let spin = [0, 1, 2].map(|axis| gyros[0][axis] + gyros[1][axis]);
            for (order, is_w_first) in self.orders.iter_mut().zip([false, true]) {
                let ([w, x, y, z], now) =
                    (quaternion(is_w_first, row - 1), quaternion(is_w_first, row));
                let [cosine, x, y, z] = product([w, -x, -y, -z], now);
                let (turned, spun) = (x.hypot(y).hypot(z), spin[0].hypot(spin[1]).hypot(spin[2]));
                if turned > 0.0 && spun > 0.0 {
                    // A quaternion and its negative are one rotation. The weight lets neither a
                    // long rest nor one jump of the IMU decide.
                    let along = (x * spin[0] + y * spin[1] + z * spin[2]) * cosine.signum();
                    let weight = turned.min(0.01);
                    order.cosines += weight * along / (turned * spun);
                    order.weights += weight;
                    order.down += to_base(now, DOWN)[2];
                    self.turns += usize::from(is_w_first);
                }
            }
        }
    }

    /// Whether most of the rows so far hold a rotation.
    pub fn is_mostly_sound(&self) -> bool {
        2 * self.broken.count < self.rows
    }

    /// Whether w comes first, if the rows so far prove it.
    pub fn is_w_first(&self) -> Option<bool> {
        let [last, first] = self.orders.map(|order| order.cosines / order.weights);
        let is_w_first = first > last;
        let is_proved = self.turns >= MIN_TURNS
            && first.max(last) >= MIN_AGREEMENT
            && (first - last).abs() >= MIN_LEAD
            && self.orders[usize::from(is_w_first)].down < 0.0;
        is_proved.then_some(is_w_first)
    }
}
