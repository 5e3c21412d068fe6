//! A robot's episode, as the scene that `rldb-report` draws.

use rldb_env::{Spec, robot};
use rldb_measure::rollout::EpisodeResult;
use rldb_record::{Scene, Shape, fill};

/// For an episode of a drawn robot that kept its trace. `None` in any other environment.
pub fn scene(played: &EpisodeResult, spec: &Spec) -> Option<Scene> {
    let figure = &spec.robot.as_ref()?.figure;
    let shape = |shape: &robot::Shape| {
        fill!(Shape {
            form: shape.form.clone(),
            body: shape.body,
            pose: rounded(&shape.pose),
            size: rounded(&shape.size),
            points: shape.points.iter().map(|point| rounded(point)).collect(),
        })
    };
    let mut scene = fill!(Scene {
        frames_per_s: spec.frames_per_s?,
        shapes: figure.shapes.iter().map(shape).collect(),
        masses: figure.masses.iter().map(shape).collect(),
        links: figure.links.clone(),
        fell: played.fell,
    });
    for row in played.kept.chunks(played.kept.len() / played.length as usize) {
        let (poses, rest) = row.split_at(7 * figure.bodies.len());
        scene.poses.push(poses.chunks(7).map(rounded).collect());
        scene.commands.push(rounded(rest));
        scene.rewards.push(rest[rest.len() - 1] as f32);
    }
    Some(scene)
}

/// The first values, to four decimals. No picture shows more, and the record is half as long.
fn rounded<const COUNT: usize>(values: &[f64]) -> [f32; COUNT] {
    std::array::from_fn(|at| ((values[at] * 1e4).round() / 1e4) as f32)
}
