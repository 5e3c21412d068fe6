//! What people call a robot's sensors in a log, and whether the names say all that is needed.

use anyhow::{Result, bail, ensure};
use rldb_arrays::Series;
use rldb_replay::sensors::{
    ANGLES, COMMAND, GRAVITY, GYRO, JOINT_POS, JOINT_VEL, LINEAR_VELOCITY, Orientation,
    QuaternionOrder, observed_joints,
};
use rldb_task::{Quantity, Task};

use super::Log;

/// Its order is in its columns' names, or else not known.
const QUATERNION: &str = "quat";
const W_FIRST: &str = "quat_wxyz";
const W_LAST: &str = "quat_xyzw";

/// It is no sensor, and only shows that the log may be of observations.
const LAST_ACTION: &str = "last_action";

const QUATERNIONS: &str = "quat quaternion orientation imu_quat imu_quaternion imu_orientation \
    imu_data_orientation imu_state_quaternion base_quat base_quaternion base_orientation root_quat \
    field_orientation";

/// Names that could mean two things are not among them, such as `gx` and a bare `vx`.
pub fn series(task: &Task) -> Vec<Series> {
    let words = |labels: &str| labels.split(' ').map(String::from).collect();
    let [angles, speeds] = observed_joints(task).map(|joints| {
        joints.iter().map(|&joint| task.joints[joint].name.clone()).collect::<Vec<_>>()
    });
    let in_order = |key: &'static str| {
        let ending = key.trim_start_matches(QUATERNION);
        let stems = QUATERNIONS.split(' ').map(|stem| format!("{stem}{ending}")).collect();
        Series { key, stems, size: Some(4), labels: Vec::new() }
    };
    let mut all = vec![
        Series::new(
            JOINT_POS,
            "joint_pos joint_position joint_positions joint_angle joint_angles dof_pos joint_q \
             motor_q q qj qpos pos position positions angle angles joint_states_position \
             joint_states_*_position joint_*_pos joint_*_position",
            angles,
        ),
        Series::new(
            JOINT_VEL,
            "joint_vel joint_velocity joint_velocities joint_speed joint_speeds dof_vel joint_dq \
             motor_dq dq dqj qd qdot qvel vel velocity velocities speed speeds joint_states_velocity \
             joint_states_*_velocity joint_*_vel joint_*_velocity",
            speeds,
        ),
        in_order(W_FIRST),
        in_order(W_LAST),
        Series::new(QUATERNION, &format!("{QUATERNIONS} q* imu_q* base_q*"), words("w x y z")),
        Series::new(
            GRAVITY,
            "gravity projected_gravity proj_gravity gravity_vec grav",
            words("x y z"),
        ),
        Series::new(
            ANGLES,
            "rpy imu_rpy imu_state_rpy base_rpy imu* base* *",
            words("roll pitch yaw"),
        ),
        Series::new(
            GYRO,
            "gyro gyroscope base_ang_vel ang_vel angular_velocity base_angular_velocity omega \
             imu_gyro imu_gyroscope imu_ang_vel imu_angular_velocity imu_data_angular_velocity \
             imu_state_gyroscope field_angular_velocity w* imu_w*",
            words("x y z"),
        ),
        Series::new(
            LINEAR_VELOCITY,
            "base_lin_vel lin_vel linear_velocity base_linear_velocity base_vel base_velocity \
             odom_twist_twist_linear base_v*",
            words("x y z"),
        ),
        Series::new(
            COMMAND,
            "command commands cmd cmd_vel vel_cmd velocity_command velocity_commands",
            words(
                "vx|x|linear_x|lin_x|lin_vel_x vy|y|linear_y|lin_y|lin_vel_y \
                 yaw_rate|wz|vyaw|yaw|angular_z|ang_z|ang_vel_z|ang_vel_yaw|omega|w|z",
            ),
        ),
        Series::new(
            LAST_ACTION,
            "last_action last_actions prev_action prev_actions previous_action",
            task.action_joints(),
        ),
    ];
    // A task that observes no joint has no use for their columns.
    all.retain(|series| !series.labels.is_empty() || series.size == Some(4));
    all
}

/// Whether the log has any sensor. A command alone is none: a model may have an input of that name.
pub fn has_any(log: &Log) -> bool {
    let keys = [JOINT_POS, JOINT_VEL, GYRO, LINEAR_VELOCITY];
    keys.into_iter().chain(ORIENTATIONS).any(|key| log.has(key))
}

/// Whether its sensors may be the terms of an observation, which has no quaternion.
pub fn may_be_terms(log: &Log) -> bool {
    let has_turn = ORIENTATIONS.into_iter().any(|key| key != GRAVITY && log.has(key));
    log.has(LAST_ACTION) && !has_turn && !log.has_observations()
}

/// Where a log has several, the rawest is taken.
const ORIENTATIONS: [&str; 5] = [W_FIRST, W_LAST, QUATERNION, ANGLES, GRAVITY];

/// The keys of the sensors that the task observes and the log lacks.
pub fn missing(log: &Log, task: &Task) -> Vec<&'static str> {
    let mut missing = Vec::new();
    for term in task.inputs.iter().flat_map(|input| &input.terms) {
        let key = match term.quantity {
            Quantity::BaseLinVel => LINEAR_VELOCITY,
            Quantity::BaseAngVel => GYRO,
            Quantity::Gravity => {
                ORIENTATIONS.into_iter().find(|key| log.has(key)).unwrap_or(W_FIRST)
            }
            Quantity::Command | Quantity::Clock { standing: Some(_), .. } => COMMAND,
            Quantity::JointPos(_) => JOINT_POS,
            Quantity::JointVel(_) => JOINT_VEL,
            Quantity::LastAction | Quantity::Clock { .. } => continue,
        };
        if !log.has(key) && !missing.contains(&key) {
            missing.push(key);
        }
    }
    missing
}

/// A log in an SDK's order would pass beside a controller that has forgotten to sort its joints,
/// which is the commonest mistake of all. So only the user may say that they are in the task's.
pub fn check_joints_are_named(log: &Log, task: &Task) -> Result<()> {
    for (key, joints) in [JOINT_POS, JOINT_VEL].into_iter().zip(observed_joints(task)) {
        let Some(stem) = log.stem(key).filter(|_| !log.is_labelled(key) && joints.len() > 1) else {
            continue;
        };
        let joint = &task.joints[joints[0]].name;
        bail!(
            "'{stem}' does not say which joint each value is of. Name its columns as in \
             '{stem}_{joint}', or save the joints' names in the array 'joint_names'. If it is in \
             the task's order, say so by choosing it, as in FILE:{key}=COLUMNS. {}",
            log.contents()
        );
    }
    Ok(())
}

/// It adds to `doubts` what the user should know of the quaternion.
pub fn orientation(log: &mut Log, doubts: &mut Vec<String>) -> Result<Orientation> {
    let key = match ORIENTATIONS.into_iter().find(|key| log.has(key)) {
        Some(ANGLES) => return Ok(Orientation::Angles),
        Some(GRAVITY) | None => return Ok(Orientation::Gravity),
        Some(key) => key,
    };
    let named = (key != QUATERNION || log.is_labelled(key)).then_some(key != W_LAST);
    let mut order = QuaternionOrder::default();
    log.rewind();
    while let Some(portion) = log.next(None)? {
        order.add(&portion, key);
        if order.is_mostly_sound() && (named.is_some() || order.is_w_first().is_some()) {
            break;
        }
    }
    ensure!(
        order.is_mostly_sound(),
        "the length of its quaternion is far from 1 in most rows; choose the right columns, as in \
         FILE:{W_FIRST}=COLUMNS. {}",
        log.contents()
    );
    doubts.extend((order.broken.count > 0).then(|| {
        let row = order.broken.first;
        format!("the length of its quaternion is far from 1 in row {row}; wait for the IMU's first reading")
    }));
    let Some(is_w_first) = order.is_w_first().or(named) else {
        bail!(
            "its names do not say whether the quaternion's w comes first or last, and the gyro does \
             not prove it; say which, as in FILE:{W_FIRST}=COLUMNS or FILE:{W_LAST}=COLUMNS. {}",
            log.contents()
        );
    };
    let [first, last] = if log.is_labelled(key) {
        ["its w", "its z"]
    } else {
        ["its first value", "its last value"]
    };
    if named != Some(is_w_first) {
        doubts.push(format!(
            "the quaternion turns as the gyro says only if {} is w, so it is read in that way{}",
            if is_w_first { first } else { last },
            if named.is_some() { ", despite its names" } else { "" }
        ));
    }
    Ok(Orientation::Quaternion { key, is_w_first })
}
