//! Whether a scene can be drawn. The rest of the renderer relies on what is checked here.

use anyhow::{Context, Result, ensure};
use rldb_record::{Scene, Shape};

use super::mesh::Form;
use crate::picture::{RECORD_AGAIN, check_length};
use crate::units::count;

const MOST_BODIES: usize = 500;
const MOST_SHAPES: usize = 5000;
/// Of all the hulls together.
const MOST_POINTS: usize = 1_000_000;
/// No length or place may be larger, in metres. Beyond it, an `f32` is coarser than a millimetre.
const FURTHEST: f32 = 10_000.0;

pub fn check(scene: &Scene) -> Result<()> {
    let Scene { frames_per_s, shapes, masses, links, poses, commands, rewards, fell, .. } = scene;
    let steps = poses.len();
    check_length(*frames_per_s, steps)?;
    ensure!(
        steps > 0 && commands.len() == steps && rewards.len() == steps,
        "its scene has {steps} rows of poses, {} commands and {} rewards; {RECORD_AGAIN}",
        commands.len(),
        rewards.len()
    );
    let bodies = poses[0].len();
    let points = shapes.iter().chain(masses).map(|shape| shape.points.len()).sum();
    for (found, most, what) in [
        (bodies.max(masses.len()).max(links.len()), MOST_BODIES, "bodies"),
        (shapes.len(), MOST_SHAPES, "shapes"),
        (points, MOST_POINTS, "points in its hulls"),
    ] {
        let most_text = count(most as u64);
        ensure!(found <= most, "it has more than {most_text} {what}; simplify the robot's MJCF");
    }
    for (step, row) in poses.iter().enumerate() {
        let number = step + 1;
        ensure!(
            bodies > 0 && row.len() == bodies,
            "step {number} needs a pose for each body, the base's first; {RECORD_AGAIN}"
        );
        // A state that blows up counts as a fall, and the step before it is shown in its place.
        let may_blow_up = *fell && step > 0 && number == steps;
        ensure!(
            may_blow_up || row.iter().all(is_pose),
            "step {number} has a pose that is beyond 10 km or has no rotation; {RECORD_AGAIN}"
        );
        ensure!(
            commands[step].iter().chain([&rewards[step]]).all(|value| value.is_finite()),
            "step {number} holds NaN or infinity; {RECORD_AGAIN}"
        );
    }
    ensure!(
        links.as_flattened().iter().all(|&body| body < bodies),
        "a link names a body that has no pose; {RECORD_AGAIN}"
    );
    for (list, noun) in [(shapes, "shape"), (masses, "mass")] {
        for (at, shape) in list.iter().enumerate() {
            check_shape(shape, bodies).with_context(|| format!("{noun} {at} is not sound"))?;
        }
    }
    Ok(())
}

fn check_shape(shape: &Shape, bodies: usize) -> Result<()> {
    let Shape { form, body, pose, size, points, .. } = shape;
    let known = Form::named(form).with_context(|| {
        let names = Form::NAMED.map(|(name, _)| name).join(", ");
        format!("its form `{form:.40}` is none of {names}; use a newer rldb-report")
    })?;
    ensure!(body.is_none_or(|body| body < bodies), "its body has no pose; {RECORD_AGAIN}");
    ensure!(known != Form::Hull || !points.is_empty(), "it has no points; {RECORD_AGAIN}");
    ensure!(
        is_pose(pose) && is_near(size) && is_near(points.as_flattened()),
        "it reaches beyond 10 km or has no rotation; {RECORD_AGAIN}"
    );
    ensure!(size.iter().all(|&length| length >= 0.0), "its size is negative; {RECORD_AGAIN}");
    Ok(())
}

fn is_near(lengths: &[f32]) -> bool {
    lengths.iter().all(|length| length.abs() <= FURTHEST)
}

pub fn is_pose(pose: &[f32; 7]) -> bool {
    is_near(pose) && pose[3..].iter().any(|part| part.abs() > 1e-3)
}
