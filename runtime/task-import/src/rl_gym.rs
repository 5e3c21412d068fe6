//! The configs of unitree_rl_gym, for `deploy_mujoco` or `deploy_real`. The order of the terms and
//! the clock are only in those scripts.

use anyhow::Result;
use rldb_task::{Bounds, Mode};

use crate::field::{Field, MAX_JOINTS};
use crate::sources::GetRobot;
use crate::terms::{self, Kind};
use crate::{Draft, Robot};

const CLOCK_PERIOD_S: f64 = 0.8;
/// In the scripts' order, each with the key of its scale.
const TERMS: [(Kind, Option<&str>); 7] = [
    (Kind::BaseAngVel, Some("ang_vel_scale")),
    (Kind::Gravity, None),
    (Kind::Command, Some("cmd_scale")),
    (Kind::JointPos, Some("dof_pos_scale")),
    (Kind::JointVel, Some("dof_vel_scale")),
    (Kind::LastAction, None),
    (Kind::Clock, None),
];

pub fn read(file: Field<'_>, robot: GetRobot<'_>) -> Result<Draft> {
    let actions = file.need("num_actions")?;
    let (count, width) = (actions.count()?, file.need("num_obs")?);
    let has_clock = width.count()? == 11 + 3 * count;
    if !has_clock && width.count()? != 9 + 3 * count {
        return Err(width.error(&format_args!(
            "is {}, but unitree_rl_gym's script gives {} values, or {} with no clock. This \
             policy's terms are in a script of its own; write its task by hand",
            width.count()?,
            11 + 3 * count,
            9 + 3 * count
        )));
    }

    let robot = robot()?;
    let joints = legs(file, actions, &robot)?;
    let mut draft = Draft::new(robot, actions, joints)?;
    draft.note_sdk_order();
    if !file.has("leg_joint2motor_idx") && !draft.joints.is_sorted() {
        let text = "The MJCF's actuators are in another order than its joints, and the file has \
                    no names. The actuators' order is used; check it against the training's.";
        draft.doubt("joints", text);
    }
    match file.get("control_dt") {
        Some(step) => draft.set_step(step.seconds()?),
        None => {
            draft.set_timestep(file.need("simulation_dt")?, file.need("control_decimation")?)?;
            // The script works out the torques itself, under the MJCF's own integrator.
            draft.is_implicit = false;
        }
    }
    draft.default_pose = file.need("default_angles")?.numbers(count)?;
    draft.kp = file.need("kps")?.numbers(count)?;
    draft.kd = file.need("kds")?.numbers(count)?;
    let (all, scale) = (draft.all(), file.need("action_scale")?.numbers(count)?);
    draft.drive(&all, Mode::Position, &scale, &vec![Bounds::NONE; count]);

    let mut terms = Vec::new();
    for (kind, key) in TERMS.into_iter().filter(|it| has_clock || it.0 != Kind::Clock) {
        let mut term = terms::plain(kind, &all, count, terms::clock(CLOCK_PERIOD_S, false));
        if let Some(key) = key {
            term.scale = file.need(key)?.numbers(term.scale.len())?;
        }
        terms.push(term);
    }
    draft.observe(terms, false);
    draft.note("observation", "By convention: the terms and their order are those of the script.");
    if has_clock {
        draft.note("observation", "By convention: the script's clock of 0.8 s, sine first.");
    }
    if let Some(most) = file.get("max_cmd") {
        let most = most.numbers(3)?;
        draft.commands = Some([0, 1, 2].map(|at| Bounds { low: -most[at], high: most[at] }));
    }
    hold_arms(file, &mut draft)?;
    Ok(draft)
}

fn legs(file: Field<'_>, actions: Field<'_>, robot: &Robot) -> Result<Vec<usize>> {
    let count = actions.count()?;
    if let Some(listed) = file.get("leg_joint2motor_idx") {
        listed.each(count)?;
        let motors = listed.indices(MAX_JOINTS)?;
        // The project's own MJCFs have only the legs, in the policy's order.
        let order = robot.sdk_order().0;
        if order.len() != count || motors.iter().all(|&motor| motor < count) {
            return robot.motors(listed, &motors);
        }
    }
    actions.require((1..=MAX_JOINTS).contains(&count), "is not from 1 to 1000; mend it")?;
    robot.motors(actions, &(0..count).collect::<Vec<_>>())
}

/// On the real robot, the joints above the legs have gains and a pose of their own.
fn hold_arms(file: Field<'_>, draft: &mut Draft) -> Result<()> {
    let Some(listed) = file.get("arm_waist_joint2motor_idx") else { return Ok(()) };
    let (motors, order) = (listed.indices(MAX_JOINTS)?, draft.robot.sdk_order().0);
    let column = |key| file.need(key)?.numbers(motors.len());
    let (kp, kd) = (column("arm_waist_kps")?, column("arm_waist_kds")?);
    let angles = column("arm_waist_target")?;
    for (at, &motor) in motors.iter().enumerate() {
        if let Some(&joint) = order.get(motor).filter(|joint| !draft.joints.contains(joint)) {
            draft.hold(joint, angles[at], (kp[at], kd[at]));
        }
    }
    Ok(())
}
