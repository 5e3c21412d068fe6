//! Where the robot is seen from. The camera keeps one direction and one distance, so that turning
//! and falling show, and glides along with the base.

use glam::{Affine3A, DVec3, Mat3, Vec2, Vec3};

use super::mesh::bounds;
use super::solids::{Solids, affine};
use crate::picture::shapes::Window;

/// The tangent of half the angle from the picture's top to its bottom.
pub const HALF_HEIGHT: f32 = 0.25;
/// How far the camera looks down, in radians. It is more than that half angle, so no sky shows.
const PITCH: f32 = 0.33;
/// The way that it looks, from the way that the robot first faces: at its right side, from ahead.
const BEARING: f32 = 2.15;
/// The robot is measured at about so many steps.
const SAMPLES: usize = 200;
/// The arrows reach so many times as far as the ring that they start from.
pub const ARROW_REACH: f32 = 1.75;

pub struct Camera {
    /// The picture's right, its up, and the way into it, as columns.
    pub axes: Mat3,
    pub distance: f32,
    /// The radius of a circle on the ground around the robot.
    pub ring: f32,
    /// For each step.
    targets: Vec<Vec3>,
}

pub fn heading(base: &Affine3A) -> f32 {
    base.x_axis.y.atan2(base.x_axis.x)
}

impl Camera {
    pub fn new(poses: &[Vec<[f32; 7]>], frames_per_s: f64, solids: &Solids) -> Camera {
        let along = Vec2::from_angle(heading(&affine(&poses[0][0])) + BEARING);
        let forward = (along * PITCH.cos()).extend(-PITCH.sin());
        let right = -along.perp().extend(0.0);
        let axes = Mat3::from_cols(right, right.cross(forward), forward);

        let bases = Vec::from_iter(poses.iter().map(|row| Vec3::from_slice(&row[0])));
        let sampled = (0..poses.len()).rev().step_by(poses.len().div_ceil(SAMPLES));
        let outlines = Vec::from_iter(sampled.map(|step| {
            let bodies: Vec<Affine3A> = poses[step].iter().map(affine).collect();
            (step, Vec::from_iter(solids.outline(&bodies).map(|point| point - bases[step])))
        }));
        let typical = |measure: &dyn Fn(&[Vec3]) -> f32| {
            median(outlines.iter().map(|(_, outline)| measure(outline)).collect())
        };
        let bottom = typical(&|outline| bounds(outline.iter().copied()).0.z);
        let top = typical(&|outline| bounds(outline.iter().copied()).1.z);
        let radius =
            typical(&|all| all.iter().map(|it| it.truncate().length()).fold(0.0, f32::max));
        let ring = radius.max(0.25 * solids.size);

        // A stride takes a time that grows with the root of the leg's length, and must not shake it.
        let reach = (0.4 * f64::from(solids.size).sqrt() * frames_per_s) as usize;
        let lift = (top + bottom) / 2.0 - 0.2 * ring;
        let path = averaged(&averaged(&bases, reach), reach);
        let targets = Vec::from_iter(path.into_iter().map(|point| point + lift * Vec3::Z));

        let needed = Vec::from_iter(outlines.iter().map(|(step, outline)| {
            let tips = [right.truncate(), -right.truncate(), -along];
            let tips = tips.map(|towards| (towards * 0.9 * ARROW_REACH * ring).extend(bottom));
            let seen = outline.iter().chain(&tips).map(|&point| {
                let point = axes.transpose() * (point + bases[*step] - targets[*step]);
                (point.x.abs() / Window::ASPECT).max(point.y.abs()) / HALF_HEIGHT - point.z
            });
            seen.fold(0.0, f32::max)
        }));
        // One wild step must not make the robot a speck in all the others.
        let most = needed.iter().copied().fold(0.0, f32::max).min(2.0 * median(needed));
        Camera { axes, distance: 1.04 * most.max(solids.size), ring, targets }
    }

    /// It stays above the floor, even if the robot sinks through that.
    pub fn eye(&self, step: usize) -> Vec3 {
        let eye = self.targets[step] - self.distance * self.axes.z_axis;
        eye.with_z(eye.z.max(0.05 * self.distance))
    }
}

fn median(values: Vec<f32>) -> f32 {
    crate::statistics::median(&Vec::from_iter(values.into_iter().map(f64::from))) as f32
}

/// The mean of each point with those up to `reach` before and after it. Looking ahead as well as
/// back leaves no lag. Beyond the path's ends, it stands still.
fn averaged(path: &[Vec3], reach: usize) -> Vec<Vec3> {
    let reach = reach.min(path.len());
    let at = |place: usize| path[place.saturating_sub(reach).min(path.len() - 1)].as_dvec3();
    let mut sum: DVec3 = (0..2 * reach).map(at).sum();
    let next = |step: usize| {
        sum += at(step + 2 * reach);
        let mean = sum / (2 * reach + 1) as f64;
        sum -= at(step);
        mean.as_vec3()
    };
    (0..path.len()).map(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_loses_its_shaking_and_does_not_lag() {
        let shaken = |step: u8| Vec3::new(f32::from(step), f32::from(step % 5), 0.0);
        let path = averaged(&Vec::from_iter((0..40).map(shaken)), 2);
        assert!((2..38).all(|step| path[step].abs_diff_eq(Vec3::new(step as f32, 2.0, 0.0), 1e-5)));
    }
}
