//! The `deploy.yaml` of unitree_rl_lab and unitree_rl_mjlab, read as their C++ controller reads it.
//!
//! The gains are in the SDK's order, and every other list is in the policy's. Joint i of the policy
//! is motor `joint_ids_map[i]`.

use anyhow::Result;
use rldb_task::{Mode, Term};
use rldb_yaml::Node;

use crate::field::{Field, MAX_JOINTS};
use crate::sources::GetRobot;
use crate::terms::{self, Kind, Names};
use crate::{Draft, isaac_lab, mjlab};

/// `joint_pos` is not here, since in this file it is the angle itself, with no default taken off.
const TERMS: &Names = &[
    ("base_lin_vel", Kind::BaseLinVel),
    ("base_ang_vel", Kind::BaseAngVel),
    ("projected_gravity", Kind::Gravity),
    ("velocity_commands keyboard_velocity_commands", Kind::Command),
    ("joint_pos_rel wheel_joint_pos_rel", Kind::JointPos),
    ("joint_vel_rel wheel_joint_vel_rel", Kind::JointVel),
    ("last_action", Kind::LastAction),
    ("gait_phase", Kind::Clock),
];
const SETTINGS: [&str; 2] = ["scale_first", "use_gym_history"];

/// `metadata` is mjlab's, whose names settle the joints where the policy has it.
pub fn read(file: Field<'_>, metadata: Option<Field<'_>>, robot: GetRobot<'_>) -> Result<Draft> {
    let groups = groups(file.need("observations")?);
    let mut kinds = Vec::new();
    for &group in &groups {
        let named = |term: &Field| (term.key.to_owned(), terms::kind_of(TERMS, term.key));
        kinds
            .push(terms::all_known(group, &terms_of(group).iter().map(named).collect::<Vec<_>>())?);
    }
    let actions = file.need("actions")?;
    let names: Vec<_> = actions.entries().iter().map(|action| action.key).collect();
    let modes = isaac_lab::action_modes(actions, &names)?;

    let robot = robot()?;
    let map = file.need("joint_ids_map")?;
    let motors = map.indices(MAX_JOINTS)?;
    let named = metadata.and_then(|it| it.get("joint_names")).map(Field::items);
    let named = named.filter(|named| named.len() == motors.len());
    let joints = match &named {
        Some(named) => robot.find_all(named)?,
        None => robot.motors(map, &motors)?,
    };
    let mut draft = Draft::new(robot, map, joints)?;
    let is_mjlab = draft.robot.is_depth_first(&draft.joints);
    if named.is_some() {
        draft.note("joints", "From the model's metadata.");
    } else {
        draft.note_sdk_order();
        if is_mjlab && draft.robot.actuated.is_empty() && !motors.is_sorted() {
            let text = "joint_ids_map reorders the joints, and the MJCF has no actuators to show \
                        the SDK's order. If the legs are swapped, give the MJCF of unitree_mujoco.";
            draft.doubt("joints", text);
        }
        let mut in_physx = draft.robot.breadth_first();
        in_physx.retain(|joint| draft.joints.contains(joint));
        if !is_mjlab && draft.joints != in_physx {
            let text = format!(
                "The joints are not in Isaac Lab's order, so the MJCF's motors may not be in the \
                 SDK's order; if the robot walks badly, try: {}.",
                draft.robot.names(&in_physx)
            );
            draft.doubt("joints", &text);
        }
    }
    draft.set_step(file.need("step_dt")?.seconds()?);
    draft.default_pose = file.need("default_joint_pos")?.numbers(motors.len())?;
    draft.kp = gains(file.need("stiffness")?, &motors)?;
    draft.kd = gains(file.need("damping")?, &motors)?;
    draft.note(
        "kp",
        "By convention: kp and kd were in the SDK's order, and are now in the policy's.",
    );
    if let Some(ranges) = file.get("commands.base_velocity.ranges") {
        draft.read_commands(ranges)?;
    }
    for (action, mode) in actions.entries().into_iter().zip(modes) {
        let joints = some_joints(action.get("joint_ids"), &draft)?;
        let count = joints.len();
        draft.check_offsets(action, &joints, mode, &action.numbers_or("offset", count, 0.0)?)?;
        let scale = action.numbers_or("scale", count, 1.0)?;
        draft.drive(&joints, mode, &scale, &action.bounds_of_each("clip", count)?);
    }
    // One setting serves all the groups.
    let mut is_by_step = false;
    for group in &groups {
        is_by_step = group.flag_or("use_gym_history", is_by_step)?;
    }
    for (&group, kinds) in groups.iter().zip(kinds) {
        let terms = read_terms(group, &kinds, is_mjlab, &mut draft)?;
        let is_even = terms.iter().all(|term| term.history == terms[0].history);
        let complaint = "has use_gym_history with histories of several lengths; make them alike";
        group.require(is_even || !is_by_step, complaint)?;
        draft.observe(terms, is_by_step);
    }
    if groups.len() > 1 {
        draft.inputs.iter_mut().zip(&groups).for_each(|(it, own)| it.name = Some(own.key.into()));
    }
    if draft.modes.iter().all(|&mode| mode == Mode::Position) {
        mjlab::apply_motor_recipe(&mut draft);
    }
    Ok(draft)
}

/// The terms stand right under `observations`, or under the name of each of the model's inputs.
fn groups(observations: Field<'_>) -> Vec<Field<'_>> {
    let is_term = |it: &Field| ["params", "scale", "history_length"].iter().any(|key| it.has(key));
    match terms_of(observations) {
        groups if groups.is_empty() || groups.iter().any(is_term) => vec![observations],
        groups => groups,
    }
}

fn terms_of(group: Field<'_>) -> Vec<Field<'_>> {
    group.entries().into_iter().filter(|entry| !SETTINGS.contains(&entry.key)).collect()
}

fn read_terms(
    group: Field<'_>,
    kinds: &[Kind],
    is_mjlab: bool,
    draft: &mut Draft,
) -> Result<Vec<Term>> {
    let (mut terms, mut is_scaled_first) = (Vec::new(), false);
    for entry in group.entries() {
        // The controller applies it only to the terms after it.
        if entry.key == "scale_first" {
            is_scaled_first = entry.flag()?;
        }
        if SETTINGS.contains(&entry.key) {
            continue;
        }
        let (kind, mut period_s) = (kinds[terms.len()], 1.0);
        if kind == Kind::Clock {
            period_s = entry.need("params.period")?.seconds()?;
            draft.note(
                "observation",
                match is_mjlab {
                    true => {
                        "By convention: the clock is zero when standing, as in unitree_rl_mjlab."
                    }
                    false => "By convention: the clock never stops, as in unitree_rl_lab.",
                },
            );
        }
        let joints = some_joints(entry.get("params.asset_cfg.joint_ids"), draft)?;
        let clock = terms::clock(period_s, is_mjlab);
        let mut term = terms::plain(kind, &joints, draft.action.joints.len(), clock);
        terms::read_settings(&mut term, entry, is_scaled_first)?;
        draft.doubt_parameters(entry, "");
        terms.push(term);
    }
    Ok(terms)
}

/// Python's `slice(None)` is written as a list of three nulls, and means all the joints.
pub fn some_joints(listed: Option<Field<'_>>, draft: &Draft) -> Result<Vec<usize>> {
    let is_all = |it: &Field| it.node.as_list().is_some_and(|ids| ids.iter().all(Node::is_null));
    listed.filter(|it| !is_all(it)).map_or(Ok(draft.all()), |it| it.indices(draft.joints.len()))
}

fn gains(listed: Field<'_>, motors: &[usize]) -> Result<Vec<f64>> {
    let end = motors.iter().max().map_or(0, |last| last + 1);
    let given = listed.items().len();
    // Some files leave out the motors that their robot lacks.
    let gains = listed.numbers(if given == motors.len() { given } else { given.max(end) })?;
    let rank = |motor: usize| motors.iter().filter(|&&other| other < motor).count();
    Ok(motors.iter().map(|&it| gains[if gains.len() < end { rank(it) } else { it }]).collect())
}
