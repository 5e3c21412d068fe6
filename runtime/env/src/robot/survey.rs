//! What an MJCF says of its robot, for writing a task: the joints, their motors, the floor, and how
//! tall the robot stands.

use std::path::Path;

use anyhow::{Context, Result};
use rldb_task::{Bounds, to_base};
use serde::{Deserialize, Serialize};

use super::mjcf::{BALL, FREE, NO_BIAS, ON_JOINT};
use super::shapes::{self, Shape, row};
use crate::mujoco::{Kind, Model, Simulation, State};

/// The values of `mjtGeom`.
const PLANE: i32 = 0;
const HEIGHT_FIELD: i32 = 1;
const BOX: i32 = 6;
/// A box that reaches this far each way is a floor, and no obstacle.
const FLOOR_HALF_SIDE_M: f64 = 2.0;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The robot's named hinges and slides, in the MJCF's order.
    pub joints: Vec<Joint>,
    /// For each actuator in turn, its place in `joints`. A joint is here once.
    pub actuated: Vec<usize>,
    pub has_floor: bool,
    /// The shapes that collide, and are neither the robot's nor the floor.
    pub obstacles: usize,
    /// In the base's frame: its centre of mass, and its site that is named as an IMU's.
    pub base_centre: [f64; 3],
    pub imu: Option<[f64; 3]>,
    /// The height of the level base when the robot, in the pose, just touches the floor.
    pub standing_height: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Joint {
    pub name: String,
    /// The next joint on the way to the base.
    pub parent: Option<usize>,
    /// The least of its own limit and its actuator's.
    pub torque_limit: Option<f64>,
    pub armature: f64,
    pub damping: f64,
}

/// `pose` has angles for some places in [`Survey::joints`].
pub fn survey(robot: &Path, pose: &[(usize, f64)]) -> Result<Survey> {
    let model = Model::load(robot, "")?;
    let (kinds, bodies) = (model.integers(c"jnt_type")?, model.places(c"jnt_bodyid")?);
    let (roots, parents) = (model.places(c"body_rootid")?, model.places(c"body_parentid")?);
    // A scene may have a ball or a crate that is free too.
    let size = |&free: &usize| bodies.iter().filter(|&&body| roots[body] == bodies[free]).count();
    let free = (0..kinds.len()).filter(|&id| kinds[id] == FREE).max_by_key(size);
    let free = free.with_context(|| {
        format!("the base of {} is fixed; give its first body a <freejoint/>", robot.display())
    })?;
    let base = bodies[free];

    let (dofs, armatures) = (model.places(c"jnt_dofadr")?, model.reals(c"dof_armature")?);
    let dampings = model.reals(c"dof_damping")?;
    let own_limits = limits(&model, c"jnt_actfrclimited", c"jnt_actfrcrange")?;
    let (mut survey, mut ids) = (Survey::default(), Vec::<usize>::new());
    for id in 0..kinds.len() {
        let is_listed = roots[bodies[id]] == base && ![FREE, BALL].contains(&kinds[id]);
        let Some(name) = model.name(Kind::Joint, id).filter(|_| is_listed) else { continue };
        let mut upwards =
            std::iter::successors(Some(bodies[id]), |&body| (body != base).then(|| parents[body]));
        let parent = upwards.find_map(|body| ids.iter().rposition(|&other| bodies[other] == body));
        let (torque_limit, armature) = (own_limits[id], armatures[dofs[id]]);
        survey.joints.push(Joint {
            name,
            parent,
            torque_limit,
            armature,
            damping: dampings[dofs[id]],
        });
        ids.push(id);
    }
    add_actuators(&model, &ids, &mut survey)?;

    survey.base_centre = row(&model.reals(c"body_ipos")?, base);
    let is_imu = |site| {
        model.name(Kind::Site, site).is_some_and(|it| it.to_ascii_lowercase().contains("imu"))
    };
    let mut sites = model.places(c"site_bodyid")?.into_iter().enumerate();
    if let Some((site, _)) = sites.find(|&(site, body)| body == base && is_imu(site)) {
        survey.imu = Some(row(&model.reals(c"site_pos")?, site));
    }

    let mut simulation = Simulation::new(&model)?;
    for field in [c"xpos", c"xquat", c"geom_xpos"] {
        simulation.output(field)?;
    }
    let (addresses, qpos) = (model.places(c"jnt_qposadr")?, simulation.state(State::Qpos));
    qpos[addresses[free]..][..7].copy_from_slice(&[0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
    for &(joint, angle) in pose {
        qpos[addresses[*ids.get(joint).context("the MJCF has changed; run it again")?]] = angle;
    }
    simulation.place_bodies()?;
    let floor = add_surroundings(&model, &mut simulation, base, &mut survey)?;

    let figure = shapes::figure(&model, base)?;
    let mut reach: f64 = 0.0;
    for shape in &figure.shapes {
        let Some(body) = shape.body.map(|at| figure.bodies[at]).filter(|&it| roots[it] == base)
        else {
            continue;
        };
        let down = to_base(row(simulation.output(c"xquat")?, body), [0.0, 0.0, -1.0]);
        reach = reach.max(reach_of(shape, down) - simulation.output(c"xpos")?[3 * body + 2]);
    }
    survey.standing_height = floor + reach;
    Ok(survey)
}

/// The smaller end of each range that is turned on.
fn limits(
    model: &Model,
    flags: &std::ffi::CStr,
    ranges: &std::ffi::CStr,
) -> Result<Vec<Option<f64>>> {
    let smaller =
        |limit: Option<Bounds>| limit.map(|it| it.high.min(-it.low)).filter(|&it| it > 0.0);
    Ok(model.limits(flags, ranges)?.into_iter().map(smaller).collect())
}

/// `ids` are the model's ids of the survey's joints.
fn add_actuators(model: &Model, ids: &[usize], survey: &mut Survey) -> Result<()> {
    let (kinds, targets) =
        (model.integers(c"actuator_trntype")?, model.integers(c"actuator_trnid")?);
    let (biases, gains) =
        (model.integers(c"actuator_biastype")?, model.reals(c"actuator_gainprm")?);
    let (inputs, outputs) =
        (model.integers(c"actuator_ctrladr")?, model.integers(c"actuator_outadr")?);
    let gears = model.reals(c"actuator_gear")?;
    let forces = limits(model, c"actuator_forcelimited", c"actuator_forcerange")?;
    let controls = limits(model, c"actuator_ctrllimited", c"actuator_ctrlrange")?;
    for id in (0..kinds.len()).filter(|&id| kinds[id] <= ON_JOINT) {
        let joint = ids.iter().position(|&joint| joint == targets[2 * id] as usize);
        let Some(joint) = joint.filter(|joint| !survey.actuated.contains(joint)) else { continue };
        survey.actuated.push(joint);
        // A motor's control is its force, where a servo's is an angle.
        let control =
            controls.get(inputs[id] as usize).copied().flatten().filter(|_| biases[id] == NO_BIAS);
        let (gain, gear) = (gains[id * gains.len() / kinds.len()], gears[6 * outputs[id] as usize]);
        let torques =
            [forces[id], control.map(|most| most * gain)].map(|it| Some((it? * gear).abs()));
        let limit = &mut survey.joints[joint].torque_limit;
        *limit =
            torques.into_iter().chain([*limit]).flatten().filter(|&it| it > 0.0).reduce(f64::min);
    }
    Ok(())
}

/// Gives the height of the floor.
fn add_surroundings(
    model: &Model,
    simulation: &mut Simulation,
    base: usize,
    survey: &mut Survey,
) -> Result<f64> {
    let (owners, kinds) = (model.integers(c"geom_bodyid")?, model.integers(c"geom_type")?);
    let (roots, sizes) = (model.integers(c"body_rootid")?, model.reals(c"geom_size")?);
    let colliding = model.colliding_geoms()?;
    let mut floor = None;
    for geom in (0..owners.len()).filter(|&geom| roots[owners[geom] as usize] as usize != base) {
        let ([x, y, z], height) =
            (row(&sizes, geom), simulation.output(c"geom_xpos")?[3 * geom + 2]);
        let collides = colliding[geom];
        match kinds[geom] {
            PLANE | HEIGHT_FIELD if floor.is_none() && collides => floor = Some(height),
            BOX if floor.is_none() && collides && x.min(y) >= FLOOR_HALF_SIDE_M => {
                floor = Some(height + z)
            }
            _ => survey.obstacles += usize::from(collides),
        }
    }
    survey.has_floor = floor.is_some();
    Ok(floor.unwrap_or(0.0))
}

/// How far a shape reaches from its body's origin along a unit vector in that body's frame.
fn reach_of(shape: &Shape, direction: [f64; 3]) -> f64 {
    let dot = |one: [f64; 3], other: [f64; 3]| (0..3).map(|at| one[at] * other[at]).sum::<f64>();
    let ([x, y, z, turn @ ..], [a, b, c]) = (shape.pose, shape.size);
    let own @ [i, j, k] = to_base(turn, direction);
    dot([x, y, z], direction)
        + match &*shape.form {
            "sphere" => a,
            "capsule" => a + b * k.abs(),
            "cylinder" => a * i.hypot(j) + b * k.abs(),
            "ellipsoid" => (a * i).hypot(b * j).hypot(c * k),
            "box" => dot(shape.size, own.map(f64::abs)),
            _ => shape.points.iter().map(|&point| dot(point, own)).fold(0.0, f64::max),
        }
}
