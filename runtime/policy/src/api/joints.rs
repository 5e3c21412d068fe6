//! The caller's joints, in its SDK's order, against the task's.

use rldb_record::{Warning, WarningCode};
use rldb_task::{Drive, Mode, Task};

use crate::{ErrorKind, Options, Result};

/// What one motor is to do until the next step:
/// torque = `kp` × (`position` − its angle) + `kd` × (`speed` − its speed).
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct JointTarget {
    /// In radians, or metres for a slide. It is 0 for a wheel.
    pub position: f32,
    /// It is 0 for any joint but a wheel.
    pub speed: f32,
    /// The stiffness. It is 0 for a wheel.
    pub kp: f32,
    /// The damping.
    pub kd: f32,
    /// The task's limit, or infinity. The simulator kept to any in the MJCF too, which is not read.
    pub torque_limit: f32,
}

pub(super) struct Joints {
    /// For each of the task's joints, its place among the caller's.
    pub places: Vec<usize>,
    /// For each of the caller's. One that the task lacks is all zeros, and hangs free as it did in
    /// the simulator.
    pub targets: Vec<JointTarget>,
}

impl Joints {
    /// `file` is the task's path, for messages.
    pub fn of(task: &Task, file: &str, names: &[&str], options: &Options) -> Result<Joints> {
        if let Some(at) = (0..names.len()).find(|&at| names[..at].contains(&names[at])) {
            let name = names[at];
            return Err(ErrorKind::Argument.with(format!("the joint '{name}' is named twice")));
        }
        let mut places = Vec::new();
        for joint in &task.joints {
            places.push(names.iter().position(|name| *name == joint.name).ok_or_else(|| {
                ErrorKind::Task.with(format!(
                    "in {file}: line {}: '{}' is not among your joints [{}]; name each as the task \
                     spells it",
                    joint.line,
                    joint.name,
                    names.join(", ")
                ))
            })?);
        }
        let mut targets = vec![JointTarget::default(); names.len()];
        for (joint, &place) in places.iter().enumerate() {
            let given = |key, gains| given_gain(key, gains, place, names.len(), file);
            let (kp, kd, limit) = match &task.drive {
                Drive::Servos { .. } if options.kp.is_some() || options.kd.is_some() => {
                    return Err(ErrorKind::Option.with(format!(
                        "{file} has the gains that the policy was judged with; leave out the \
                         options kp and kd, or change them there"
                    )));
                }
                Drive::Servos { kp, kd, torque_limit } => {
                    (kp[joint], kd[joint], torque_limit[joint])
                }
                Drive::Actuators(_) => {
                    (given("kp", &options.kp)?, given("kd", &options.kd)?, f64::INFINITY)
                }
            };
            let kp = if task.modes[joint] == Mode::Position { kp as f32 } else { 0.0 };
            let (kd, torque_limit) = (kd as f32, limit as f32);
            if ![kp, kd, task.default_pose[joint] as f32].iter().all(|value| value.is_finite()) {
                let name = names[place];
                return Err(ErrorKind::Task.with(format!(
                    "in {file}: a gain or the default pose of '{name}' is too large for float32"
                )));
            }
            targets[place] = JointTarget { kp, kd, torque_limit, ..JointTarget::default() };
        }
        Ok(Joints { places, targets })
    }

    /// About those of the caller's joints that the task lacks.
    pub fn warning(&self, file: &str, names: &[&str]) -> Option<Warning> {
        let free = (0..names.len()).filter(|at| !self.places.contains(at));
        let free = Vec::from_iter(free.map(|at| names[at]));
        (!free.is_empty()).then(|| {
            WarningCode::Environment.with(format!(
                "{file} does not list {}, so each gets gains of 0 and hangs free; hold those joints \
                 yourself, or list them in the task",
                free.join(", ")
            ))
        })
    }

    /// Takes an angle or a speed for each of the task's joints.
    pub fn aim(&mut self, modes: &[Mode], targets: &[f64]) {
        for ((&place, mode), &value) in self.places.iter().zip(modes).zip(targets) {
            match mode {
                Mode::Position => self.targets[place].position = value as f32,
                Mode::Velocity => self.targets[place].speed = value as f32,
            }
        }
    }
}

/// The gain of the caller's joint at `place`, of `count`.
fn given_gain(
    key: &str,
    gains: &Option<Vec<f64>>,
    place: usize,
    count: usize,
    file: &str,
) -> Result<f64> {
    let gain = match gains.as_deref() {
        None => {
            return Err(ErrorKind::Task.with(format!(
                "{file} leaves its gains to the MJCF's actuators, which the library does not read; \
                 give theirs in the options kp and kd"
            )));
        }
        Some(&[only]) => Some(only),
        Some(each) => each.get(place).copied().filter(|_| each.len() == count),
    };
    gain.filter(|gain| (0.0..=f32::MAX.into()).contains(gain)).ok_or_else(|| {
        ErrorKind::Option.with(format!(
            "the option {key} needs one number of 0 or more, or one for each of your {count} joints"
        ))
    })
}
