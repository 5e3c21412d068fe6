//! Reads a task file. Whatever would change an action has no default, and must be written.

mod episode;
mod fields;
mod observation;

use anyhow::Result;

use self::fields::{ANY, Field, Fields, NOT_NEGATIVE, quoted};
use crate::{Action, Drive, Mode, Named, Task};

const MAX_JOINTS: usize = 1000;
const MAX_DECIMATION: u32 = 10_000;

const KEYS: &[&str] = &[
    "robot",
    "add_floor",
    "timestep",
    "decimation",
    "integrator",
    "joints",
    "default_pose",
    "kp",
    "kd",
    "torque_limit",
    "actuators",
    "action",
    "imu_position",
    "observation",
    "episode",
];

impl Task {
    /// Each error begins with the number of its line.
    pub fn parse(text: &str) -> Result<Task> {
        let document = rldb_yaml::parse(text)?;
        let file = Field::new("the task", &document).fields(KEYS)?;
        let robot = file.required("robot")?.name()?;
        let timestep_s = file.required("timestep")?.number(1e-6..=1.0)?;
        let decimation = file.required("decimation")?.whole_number(MAX_DECIMATION)?;
        let joints = file.required("joints")?.names(MAX_JOINTS)?;
        let (action, modes) = action(file, &joints)?;
        let integrator = |it: Field| it.choice(&["Euler", "RK4", "implicit", "implicitfast"]);
        let mut imu_position = [0.0; 3];
        if let Some(field) = file.optional("imu_position") {
            for (value, item) in imu_position.iter_mut().zip(field.exactly((3, "axis"))?) {
                *value = item.number(ANY)?;
            }
        }
        Ok(Task {
            robot,
            adds_floor: file.optional("add_floor").map_or(Ok(false), Field::flag)?,
            timestep_s,
            decimation,
            integrator: file.optional("integrator").map(integrator).transpose()?,
            default_pose: file.required("default_pose")?.numbers((joints.len(), "joint"), ANY)?,
            drive: drive(file, joints.len())?,
            imu_position,
            inputs: observation::inputs(file.required("observation")?, &joints, &action)?,
            episode: episode::read(file.required("episode")?, timestep_s * f64::from(decimation))?,
            joints,
            modes,
            action,
        })
    }
}

fn drive(file: Fields<'_>, joints: usize) -> Result<Drive> {
    let count = (joints, "joint");
    if let Some(actuators) = file.optional("actuators") {
        if let Some(gain) = ["kp", "kd", "torque_limit"].iter().find_map(|key| file.optional(key)) {
            return Err(gain.error("does nothing beside actuators; remove one of the two"));
        }
        actuators.exactly(count)?;
        return Ok(Drive::Actuators(actuators.names(MAX_JOINTS)?));
    }
    Ok(Drive::Servos {
        kp: file.required("kp")?.numbers(count, NOT_NEGATIVE)?,
        kd: file.required("kd")?.numbers(count, NOT_NEGATIVE)?,
        torque_limit: match file.optional("torque_limit") {
            Some(limits) => limits.numbers(count, 1e-9..=f64::INFINITY)?,
            None => vec![f64::INFINITY; joints],
        },
    })
}

/// With the mode of each of the task's joints.
fn action(file: Fields<'_>, all: &[Named]) -> Result<(Action, Vec<Mode>)> {
    let keys = ["joints", "scale", "clip", "target_clip", "mode"];
    let fields = file.required("action")?.fields(&keys)?;
    let joints = some_joints(fields, all)?;
    let count = (joints.len(), "action");
    let mut modes = vec![Mode::Position; all.len()];
    if let Some(listed) = fields.optional("mode") {
        for (&joint, mode) in joints.iter().zip(listed.each(count)?) {
            if mode.choice(&["position", "velocity"])? == "velocity" {
                modes[joint] = Mode::Velocity;
            }
        }
    }
    let action = Action {
        line: fields.optional("joints").map_or(file.required("joints"), Ok)?.line(),
        scale: fields.required("scale")?.numbers(count, ANY)?,
        clip: fields.clip("clip", count)?,
        target_clip: fields.clip("target_clip", count)?,
        joints,
    };
    Ok((action, modes))
}

/// The places in `all` of the `joints` that a mapping lists, which by default are all in order.
fn some_joints(fields: Fields<'_>, all: &[Named]) -> Result<Vec<usize>> {
    let Some(listed) = fields.optional("joints") else { return Ok((0..all.len()).collect()) };
    let place = |Named { name, line }: Named| {
        all.iter().position(|joint| joint.name == name).ok_or_else(|| {
            let name = quoted(&name);
            anyhow::anyhow!("line {line}: {name} is not among the task's joints; add it there")
        })
    };
    listed.names(MAX_JOINTS)?.into_iter().map(place).collect()
}
