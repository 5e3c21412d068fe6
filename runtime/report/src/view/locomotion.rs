//! How a robot walked, as columns for any table, and its episodes as pictures.

use rldb_record::{Locomotion, Scene};

use crate::document::{Picture, TableOf};
use crate::units::{figure, reward, share};

pub const STANDING: &str = "standing still";

/// What a table calls the episodes that failed.
pub fn failures_title(is_robot: bool) -> &'static str {
    if is_robot { "falls" } else { "failures" }
}

pub fn standing(walk: Option<&Locomotion>) -> Option<String> {
    walk.map(|walk| reward(walk.standing_reward))
}

/// Adds what a return does not show: how well the robot follows commands, and how hard it works.
pub fn with_columns<'a, T>(
    table: TableOf<'a, T>,
    walk: impl Fn(&'a T) -> Option<&'a Locomotion>,
) -> TableOf<'a, T> {
    table
        .number("speed error", |row| Some(figure(walk(row)?.speed_error_m_per_s) + " m/s"))
        .number("yaw error", |row| Some(figure(walk(row)?.yaw_rate_error_rad_per_s) + " rad/s"))
        .number("action jitter", |row| Some(figure(walk(row)?.action_jitter)))
        .number("torque at limit", |row| walk(row)?.torque_saturation.map(share))
}

pub fn picture(title: &str, seed: Option<u64>, earned: Option<f64>, scene: &Scene) -> Picture {
    let seconds = scene.poses.len() as f64 / scene.frames_per_s;
    let facts = [
        seed.map(|seed| format!("seed {seed}")),
        earned.map(|earned| format!("return {}", reward(earned))),
        Some(if scene.fell { format!("falls after {seconds:.1} s") } else { "no fall".to_owned() }),
    ];
    let key = "The red arrow is the commanded velocity, and the violet one the commanded turn. Left \
               limbs are amber. Pale parts stand in for bodies that have no shape of their own.";
    Picture {
        title: format!("{title}: {}", Vec::from_iter(facts.into_iter().flatten()).join(", ")),
        scene: scene.clone(),
        notes: vec![key.to_owned()],
        gif: None,
    }
}
