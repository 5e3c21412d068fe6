//! A task's robot as a MuJoCo model, and where the task's joints are in it.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_task::{Bounds, Drive, Mode, Named, Task};

use crate::mujoco::{Kind, Model, escaped};

/// Every bit of its masks is set, so that it meets whatever collides at all.
const FLOOR: &str = r#"<worldbody><geom name="floor" type="plane" size="0 0 0.05" pos="0 0 0"
    condim="3" contype="2147483647" conaffinity="2147483647"/></worldbody>"#;

/// The last group that MuJoCo can turn off. The task's servos have it to themselves.
const SERVO_GROUP: u32 = 30;
/// The values of `mjtJoint`.
pub const FREE: i32 = 0;
pub const BALL: i32 = 1;
/// `mjTRN_JOINT` and `mjTRN_JOINTINPARENT` are the kinds of actuator up to this one.
pub const ON_JOINT: i32 = 1;
/// `mjBIAS_NONE`, with which a control is a torque.
pub const NO_BIAS: i32 = 0;
/// `mjBIAS_AFFINE`, which position and velocity servos have.
const AFFINE_BIAS: i32 = 1;
const MOST_NAMES_SHOWN: usize = 40;

pub fn load(task: &Task, task_file: &Path) -> Result<Model> {
    let (path, at_robot) = (task.robot_path(task_file), || format!("line {}", task.robot.line));
    // It is loaded without the servos first, so that each mistake is told in the user's own terms.
    let plain = with_floor(&path, task.adds_floor).with_context(at_robot)?;
    let mut additions = if task.adds_floor { FLOOR } else { "" }.to_owned();
    let kinds = plain.integers(c"jnt_type")?;
    for joint in &task.joints {
        ensure!(
            ![FREE, BALL].contains(&kinds[find(&plain, Kind::Joint, joint)?]),
            "line {}: '{}' is a free or a ball joint; list only hinges and slides",
            joint.line,
            joint.name
        );
    }
    write!(additions, "<option timestep=\"{:e}\"", task.timestep_s)?;
    if let Some(integrator) = task.integrator {
        write!(additions, " integrator=\"{integrator}\"")?;
    }
    match &task.drive {
        Drive::Actuators(_) => additions += "/>",
        Drive::Servos { kp, kd, torque_limit } => {
            let others: String = (0..SERVO_GROUP).map(|group| format!("{group} ")).collect();
            write!(additions, " actuatorgroupdisable=\"{}\"/><actuator>", others.trim_end())?;
            for (at, joint) in task.joints.iter().enumerate() {
                additions +=
                    &servo(&joint.name, task.modes[at], [kp[at], kd[at], torque_limit[at]]);
            }
            additions += "</actuator>";
        }
    }
    Model::load(&path, &additions).with_context(at_robot)
}

/// As an actuator, a servo acts at every physics step, and an implicit integrator sees its damping.
/// Each setting is written out, since any other would come from the MJCF's defaults for actuators.
fn servo(joint: &str, mode: Mode, [kp, kd, limit]: [f64; 3]) -> String {
    let (gain, stiffness) = if mode == Mode::Position { (kp, kp) } else { (kd, 0.0) };
    let force = match limit.is_finite() {
        true => format!(r#"forcelimited="true" forcerange="-{limit:e} {limit:e}""#),
        false => r#"forcelimited="false""#.to_owned(),
    };
    let joint = escaped(joint);
    format!(
        r#"<general name="task/{joint}" joint="{joint}" group="{SERVO_GROUP}" gear="1" dyntype="none"
        gaintype="fixed" gainprm="{gain:e}" biastype="affine" biasprm="0 -{stiffness:e} -{kd:e}"
        ctrllimited="false" actlimited="false" actrange="0 0" actdim="0" delay="0" nsample="0"
        armature="0" damping="0" {force}/>"#
    )
}

fn with_floor(path: &Path, adds_floor: bool) -> Result<Model> {
    let own = Model::load(path, "");
    if adds_floor {
        // A robot's contact pairs may name a floor that it lacks, so that it does not load alone.
        let has_one = own.and_then(|own| has_floor(&own)).unwrap_or(false);
        ensure!(!has_one, "the robot has a floor already; remove add_floor");
        return Model::load(path, FLOOR);
    }
    let own = own?;
    ensure!(
        has_floor(&own)?,
        "the robot has no floor that collides; name a scene that has one, or write add_floor: true"
    );
    Ok(own)
}

/// Whether anything that is fixed in the world collides.
fn has_floor(model: &Model) -> Result<bool> {
    // A body that is welded to body 0 is fixed in the world.
    let welds = model.integers(c"body_weldid")?;
    let mut geoms = model.integers(c"geom_bodyid")?.into_iter().zip(model.colliding_geoms()?);
    Ok(geoms.any(|(body, collides)| collides && welds[body as usize] == 0))
}

fn find(model: &Model, kind: Kind, Named { name, line }: &Named) -> Result<usize> {
    if let Some(id) = model.id(kind, name) {
        return Ok(id);
    }
    let (what, field) = match kind {
        Kind::Actuator => ("actuator", c"actuator_group"),
        _ => ("joint", c"jnt_type"),
    };
    let ids = 0..model.integers(field)?.len();
    let mut known: Vec<String> = ids.filter_map(|id| model.name(kind, id)).collect();
    if known.len() > MOST_NAMES_SHOWN {
        known.splice(MOST_NAMES_SHOWN.., ["and more".to_owned()]);
    }
    ensure!(
        !known.is_empty(),
        "line {line}: the robot has no named {what}s; name them in the MJCF"
    );
    bail!("line {line}: the robot has no {what} '{name}'; use one of {}", known.join(", "))
}

pub struct Addresses {
    pub base_body: usize,
    /// The first of the free joint's seven positions, and of its six velocities.
    pub base_qpos: usize,
    pub base_qvel: usize,
    /// In the task's order.
    pub joints: Vec<JointAddress>,
}

pub struct JointAddress {
    pub qpos: usize,
    pub qvel: usize,
    pub ctrl: usize,
    /// Its actuator's place among the forces.
    pub force: usize,
    pub force_limit: Option<Bounds>,
    /// The joint's own limit on all its actuators together.
    pub torque_limit: Option<Bounds>,
}

impl Addresses {
    pub fn of(task: &Task, model: &Model) -> Result<Addresses> {
        let (qpos, qvel) = (model.places(c"jnt_qposadr")?, model.places(c"jnt_dofadr")?);
        let (ctrl, force) = (model.places(c"actuator_ctrladr")?, model.places(c"actuator_outadr")?);
        let force_limits = model.limits(c"actuator_forcelimited", c"actuator_forcerange")?;
        let torque_limits = model.limits(c"jnt_actfrclimited", c"jnt_actfrcrange")?;
        let mut joints = Vec::new();
        for (at, named) in task.joints.iter().enumerate() {
            let joint = find(model, Kind::Joint, named)?;
            let actuator = match &task.drive {
                Drive::Actuators(listed) => {
                    own_actuator(model, &listed[at], (joint, named), task.modes[at])?
                }
                Drive::Servos { .. } => model
                    .id(Kind::Actuator, &format!("task/{}", named.name))
                    .context("a servo is lost")?,
            };
            joints.push(JointAddress {
                qpos: qpos[joint],
                qvel: qvel[joint],
                ctrl: ctrl[actuator],
                force: force[actuator],
                force_limit: force_limits[actuator],
                torque_limit: torque_limits[joint],
            });
        }

        let bodies = model.places(c"jnt_bodyid")?;
        let base_body =
            model.places(c"body_rootid")?[bodies[find(model, Kind::Joint, &task.joints[0])?]];
        let mut all = model.integers(c"jnt_type")?.into_iter().zip(bodies);
        let free = all.position(|joint| joint == (FREE, base_body)).with_context(|| {
            let line = task.robot.line;
            format!("line {line}: the robot's base is fixed; give its first body a <freejoint/>")
        })?;
        Ok(Addresses { base_body, base_qpos: qpos[free], base_qvel: qvel[free], joints })
    }
}

/// One of the MJCF's, which must take that joint's target.
fn own_actuator(
    model: &Model,
    actuator: &Named,
    (joint, named): (usize, &Named),
    mode: Mode,
) -> Result<usize> {
    let (id, Named { name, line }) = (find(model, Kind::Actuator, actuator)?, actuator);
    let is_on_a_joint = model.integers(c"actuator_trntype")?[id] <= ON_JOINT;
    ensure!(
        !is_on_a_joint || model.integers(c"actuator_trnid")?[2 * id] as usize == joint,
        "line {line}: the actuator '{name}' does not move '{}'; list them in the order of joints",
        named.name
    );
    let bias = model.integers(c"actuator_biastype")?[id];
    ensure!(
        bias != NO_BIAS,
        "line {line}: the actuator '{name}' is a motor, which takes a torque and no target; write \
         kp and kd in place of actuators"
    );
    const BIAS_PARAMETERS: usize = 10;
    let is_stiff = model.reals(c"actuator_biasprm")?[BIAS_PARAMETERS * id + 1] != 0.0;
    ensure!(
        bias != AFFINE_BIAS || is_stiff == (mode == Mode::Position),
        "line {line}: the actuator '{name}' takes a {}; make that its joint's mode",
        if is_stiff { "position" } else { "velocity" }
    );
    let gear = model.reals(c"actuator_gear")?[6 * model.integers(c"actuator_outadr")?[id] as usize];
    ensure!(
        gear == 1.0,
        "line {line}: the actuator '{name}' has a gear of {gear}, so its target is not the joint's \
         own; write kp and kd in place of actuators"
    );
    Ok(id)
}
