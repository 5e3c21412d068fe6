//! A task as a converter leaves it, with a note for each value that its files did not give.

use anyhow::{Result, bail};
use rldb_task::{Action, Bounds, Input, Mode, Quantity, Term};

use crate::field::{Field, MAX_JOINTS, shown};
use crate::{Policy, Robot};

/// MuJoCo's contacts need steps this short, and most ecosystems train at it.
const LONGEST_TIMESTEP_S: f64 = 0.005;
/// As a share of kd.
const NOTABLE_DAMPING: f64 = 0.25;
/// Stiff enough for a humanoid's waist.
const HOLDING_GAINS: (f64, f64) = (200.0, 5.0);

/// Each list has a value for each of `joints`.
#[derive(Debug)]
pub struct Draft {
    pub(crate) robot: Robot,
    /// The ecosystem, and the files that were read.
    pub(crate) origin: String,
    pub(crate) timestep_s: f64,
    pub(crate) decimation: usize,
    pub(crate) is_implicit: bool,
    /// Places in [`Robot::joints`].
    pub(crate) joints: Vec<usize>,
    pub(crate) default_pose: Vec<f64>,
    pub(crate) kp: Vec<f64>,
    pub(crate) kd: Vec<f64>,
    pub(crate) torque_limit: Vec<f64>,
    pub(crate) action: Action,
    /// For each action.
    pub(crate) modes: Vec<Mode>,
    pub(crate) imu_position: [f64; 3],
    pub(crate) inputs: Vec<Input>,
    pub(crate) commands: Option<[Bounds; 3]>,
    /// Each is written above its key.
    pub(crate) notes: Vec<(&'static str, String)>,
    /// Warnings of what may well be wrong.
    pub doubts: Vec<String>,
}

impl Draft {
    pub(crate) fn new(robot: Robot, listed: Field<'_>, joints: Vec<usize>) -> Result<Draft> {
        let count = joints.len();
        if !(1..=MAX_JOINTS).contains(&count) {
            return Err(listed.is_not(&format!("a list of 1 to {MAX_JOINTS} joints")));
        }
        Ok(Draft {
            robot,
            origin: String::new(),
            timestep_s: LONGEST_TIMESTEP_S,
            decimation: 4,
            is_implicit: true,
            joints,
            default_pose: vec![0.0; count],
            kp: vec![0.0; count],
            kd: vec![0.0; count],
            torque_limit: vec![f64::INFINITY; count],
            action: Action {
                line: 0,
                joints: Vec::new(),
                scale: Vec::new(),
                clip: Vec::new(),
                target_clip: Vec::new(),
            },
            modes: Vec::new(),
            imu_position: [0.0; 3],
            inputs: Vec::new(),
            commands: None,
            notes: Vec::new(),
            doubts: Vec::new(),
        })
    }

    /// The default angle of each joint that the task has, by its place in [`Robot::joints`].
    pub fn pose(&self) -> Vec<(usize, f64)> {
        self.joints.iter().copied().zip(self.default_pose.iter().copied()).collect()
    }

    pub fn check_fits(&self, policy: &Policy) -> Result<()> {
        match (&self.inputs[..], policy.observation_width) {
            ([only], Some(width)) if only.width() != width => bail!(
                "{} takes {width} values, but the observation of {} has {} ({})",
                policy.file,
                self.origin,
                only.width(),
                only.makeup()
            ),
            _ => Ok(()),
        }
    }

    /// The places of all the joints so far.
    pub(crate) fn all(&self) -> Vec<usize> {
        (0..self.joints.len()).collect()
    }

    pub(crate) fn note(&mut self, key: &'static str, text: &str) {
        if !self.notes.iter().any(|(own, said)| *own == key && said == text) {
            self.notes.push((key, text.to_owned()));
        }
    }

    pub(crate) fn doubt(&mut self, key: &'static str, text: &str) {
        self.note(key, text);
        // A warning is no sentence of its own.
        let mut warning = text.trim_end_matches('.').to_owned();
        warning[..1].make_ascii_lowercase();
        self.doubts.push(warning);
    }

    pub(crate) fn note_sdk_order(&mut self) {
        let (order, kind) = self.robot.sdk_order();
        if order.first().is_some_and(|&it| self.robot.joints[it].name.starts_with("FL")) {
            let text = "The MJCF's motors begin at the front left leg, and those of Unitree's SDK \
                        at the front right, so left and right may be swapped; give the MJCF of \
                        unitree_mujoco, or mend the joints in the task.";
            self.doubt("joints", text);
        }
        self.note(
            "joints",
            &format!("From the MJCF: its {kind} are taken to be in the SDK's order."),
        );
    }

    /// A term is known by its name, and a parameter that is passed over may make it another.
    pub(crate) fn doubt_parameters(&mut self, term: Field<'_>, also_read: &str) {
        let known = ["asset_cfg", "command_name", "period", "cycle_time", also_read];
        for parameter in term.get("params").map(Field::entries).unwrap_or_default() {
            if !known.contains(&parameter.key) {
                let (term, parameter) = (shown(term.key), shown(parameter.key));
                let text = format!(
                    "The term {term} has the parameter {parameter}, which was not read; if it \
                     changes the term, make that change in the task."
                );
                self.doubt("observation", &text);
            }
        }
    }

    pub(crate) fn note_other_spellings(&mut self, named: &[Field<'_>]) {
        let is_exact = |it: &Field| {
            self.robot.joints.iter().any(|joint| it.text().is_ok_and(|name| name == joint.name))
        };
        if !named.iter().all(is_exact) {
            self.note(
                "joints",
                "From the MJCF: the spelling of some names, such as wheel for foot.",
            );
        }
    }

    /// For a file that gives only the time between two actions.
    pub(crate) fn set_step(&mut self, step_s: f64) {
        self.decimation = (step_s / LONGEST_TIMESTEP_S - 1e-6).ceil() as usize;
        self.timestep_s = step_s / self.decimation as f64;
        self.note(
            "timestep",
            "By convention: the time between actions, cut into steps of at most 5 ms.",
        );
    }

    pub(crate) fn set_timestep(
        &mut self,
        timestep: Field<'_>,
        decimation: Field<'_>,
    ) -> Result<()> {
        (self.timestep_s, self.decimation) = (timestep.seconds()?, decimation.count()?);
        decimation
            .require(self.decimation > 0, "is 0; make it the physics steps for each action")?;
        if self.timestep_s > LONGEST_TIMESTEP_S * 1.001 {
            self.set_step(self.timestep_s * self.decimation as f64);
        }
        Ok(())
    }

    /// Adds actions for these of the task's joints.
    pub(crate) fn drive(&mut self, joints: &[usize], mode: Mode, scale: &[f64], clip: &[Bounds]) {
        self.action.joints.extend(joints);
        self.action.scale.extend(scale);
        self.action.target_clip.extend(clip);
        self.action.clip.resize(self.action.joints.len(), Bounds::NONE);
        self.modes.resize(self.action.joints.len(), mode);
    }

    /// A task adds an action to the default pose, or to a speed of zero, and to nothing else.
    pub(crate) fn check_offsets(
        &self,
        field: Field<'_>,
        joints: &[usize],
        mode: Mode,
        offsets: &[f64],
    ) -> Result<()> {
        for (&joint, offset) in joints.iter().zip(offsets) {
            let ours = if mode == Mode::Position { self.default_pose[joint] } else { 0.0 };
            if (offset - ours).abs() > 1e-6 {
                let name = self.robot.names(&[self.joints[joint]]);
                return Err(field.error(&format_args!(
                    "has an offset of {offset} for {name}, where a task can only have {ours}; \
                     use a policy whose offsets are its default pose"
                )));
            }
        }
        Ok(())
    }

    pub(crate) fn observe(&mut self, terms: Vec<Term>, is_by_step: bool) {
        let clip = Bounds::NONE;
        self.inputs.push(Input { name: None, line: 0, terms, is_by_step, clip });
    }

    pub(crate) fn observes_lin_vel(&self) -> bool {
        self.inputs.iter().flat_map(|it| &it.terms).any(|it| it.quantity == Quantity::BaseLinVel)
    }

    pub(crate) fn has_torque_limits(&self) -> bool {
        self.torque_limit.iter().any(|limit| limit.is_finite())
    }

    /// Reads ranges under Isaac Lab's keys.
    pub(crate) fn read_commands(&mut self, ranges: Field<'_>) -> Result<()> {
        let range = |key| ranges.need(key)?.bounds();
        self.commands = Some([range("lin_vel_x")?, range("lin_vel_y")?, range("ang_vel_z")?]);
        Ok(())
    }

    /// Gives the MJCF's limit to each joint that has none yet.
    pub(crate) fn limit_torques(&mut self) {
        for at in self.all() {
            let limit = self.robot.joints[self.joints[at]].torque_limit;
            if self.torque_limit[at].is_infinite() && limit.is_finite() {
                self.torque_limit[at] = limit;
                self.note("torque_limit", "From the MJCF, where the files give none.");
            }
        }
    }

    pub(crate) fn hold(&mut self, joint: usize, angle: f64, (kp, kd): (f64, f64)) {
        self.joints.push(joint);
        self.default_pose.push(angle);
        self.kp.push(kp);
        self.kd.push(kd);
        self.torque_limit.push(f64::INFINITY);
        // A light wrist would shake itself apart under explicit damping.
        self.is_implicit = true;
    }

    /// Takes from the MJCF what every ecosystem leaves to it.
    pub(crate) fn complete(&mut self) {
        // A joint with no actuator in an MJCF that has some is passive, as in a linkage.
        let mut others = self.robot.sdk_order().0;
        others.retain(|joint| !self.joints.contains(joint));
        if !others.is_empty() {
            others.iter().for_each(|&joint| self.hold(joint, 0.0, HOLDING_GAINS));
            let names = self.robot.names(&others);
            let text = format!(
                "The files do not mention these joints of the MJCF, so they are held stiffly at \
                 0, as if fixed: {names}."
            );
            self.doubt("joints", &text);
        }
        self.limit_torques();
        if !self.has_torque_limits() {
            let text = "Neither the files nor the MJCF give torque limits, so the robot is \
                        stronger than a real one; add torque_limit to the task.";
            self.doubt("kp", text);
        }
        let mut servos = self.joints.iter().zip(&self.kd);
        if servos.any(|(&joint, kd)| self.robot.joints[joint].damping > NOTABLE_DAMPING * kd) {
            let text = "The MJCF's joints have damping of their own, which adds to kd and slows \
                        the robot; unless the real joints have it, take it out of the MJCF.";
            self.doubt("kp", text);
        }
        if self.robot.obstacles > 0 {
            let text = "The MJCF has shapes beside the robot and the floor, which the robot may \
                        run into; give the robot's own MJCF, and not a scene's.";
            self.doubt("robot", text);
        }
    }
}
