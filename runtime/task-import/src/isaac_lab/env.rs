//! The `params/env.yaml` that Isaac Lab's training scripts write: the whole configuration, with its
//! patterns not yet matched against the robot.

use anyhow::Result;
use rldb_task::{Bounds, Mode, Term};

use super::patterns::Joints;
use super::{TERMS, last_name, policy_group, robot_in};
use crate::field::{Field, shown};
use crate::sources::GetRobot;
use crate::terms::{self, Kind};
use crate::{Draft, Robot};

/// Isaac Lab has renamed them over the years. Each that is given limits the torque.
const LIMITS: [&str; 4] =
    ["effort_limit", "effort_limit_sim", "actuator_effort_limit", "joint_effort_limit"];

pub fn read(file: Field<'_>, robot: GetRobot<'_>) -> Result<Draft> {
    let complaint =
        "is of a direct task, whose observations are in its code; write its task by hand";
    file.require(file.has("observations"), complaint)?;
    let kinds = kinds(file)?;
    let actions = file.need("actions")?;
    let classes: Vec<_> = actions.entries().iter().map(|it| it.text_at("class_type")).collect();
    let modes = super::action_modes(actions, &classes)?;

    let robot = robot()?;
    let asset = asset(file)?;
    let groups = asset.need("actuators")?.entries();
    let mut draft = Draft::new(robot.clone(), asset, order(file, asset, &groups, &robot)?)?;
    if !asset.get("joint_ordering").is_some_and(Field::is_list) {
        let text = "By convention: the MJCF's joints in PhysX's order, breadth first. The IO \
                    descriptors would confirm it.";
        draft.note("joints", text);
    }
    let joints = Joints::new(&robot, &draft.joints, &groups);
    draft.set_timestep(file.need("sim.dt")?, file.need("decimation")?)?;
    draft.default_pose = joints.numbers(asset.get("init_state.joint_pos"), &joints.all(), 0.0)?;
    add_to(file, &mut draft)?;
    for (action, mode) in actions.entries().into_iter().zip(modes) {
        read_action(action, mode, &joints, &mut draft)?;
    }

    let group = policy_group(file)?;
    let (mut terms, mut are_flat) = (Vec::new(), Vec::new());
    for (entry, kind) in terms_of(file)?.into_iter().zip(kinds) {
        let mut term = read_term(entry, kind, &joints, &mut draft)?;
        // The group's history, where it has one, replaces each term's.
        let length = group.get("history_length");
        if let Some(length) = length {
            term.history = terms::oldest_first(length.count()?);
        }
        let owner = if length.is_some() { group } else { entry };
        let is_time_major = length.is_some() && group.text_at("history_order") == "time";
        are_flat.push(owner.flag_or("flatten_history_dim", true)? && !is_time_major);
        terms.push(term);
    }
    let complaint = "keeps its terms apart, as inputs of their own; write its task by hand";
    group.require(group.flag_or("concatenate_terms", true)?, complaint)?;
    draft.observe(terms, false);
    draft.inputs[0].is_by_step = super::is_by_step(group, &are_flat, &draft)?;
    super::place_imu(&mut draft);
    Ok(draft)
}

fn asset(file: Field<'_>) -> Result<Field<'_>> {
    robot_in(file.need("scene")?, "actuators")
}

pub fn terms_of(file: Field<'_>) -> Result<Vec<Field<'_>>> {
    Ok(policy_group(file)?.entries().into_iter().filter(|entry| entry.is_map()).collect())
}

/// It fails with the names of the terms that a task lacks.
pub fn kinds(file: Field<'_>) -> Result<Vec<Kind>> {
    let commands = velocity_commands(file);
    let is_velocity = |term: Field| match term.text_at("params.command_name") {
        "" => commands.len() == 1,
        name => commands.iter().any(|command| command.key == name),
    };
    let has_one_action = file.need("actions")?.entries().len() == 1;
    let named = |term: Field| {
        let function = last_name(term.text_at("func"));
        if super::has_modifiers(term, "modifiers") {
            return (format!("{} (with modifiers)", term.key), None);
        }
        let kind = terms::kind_of(TERMS, function).filter(|kind| match kind {
            Kind::Command => is_velocity(term),
            Kind::LastAction => has_one_action || !term.has("params.action_name"),
            Kind::Clock => term.has("params.period") || term.has("params.cycle_time"),
            _ => true,
        });
        let function = if function.is_empty() { "with no func" } else { function };
        match kind.is_none() && function != term.key {
            true => (format!("{} ({function})", term.key), kind),
            false => (term.key.to_owned(), kind),
        }
    };
    let named: Vec<_> = terms_of(file)?.into_iter().map(named).collect();
    terms::all_known(policy_group(file)?, &named)
}

fn velocity_commands(file: Field<'_>) -> Vec<Field<'_>> {
    let commands = file.get("commands").map(Field::entries).unwrap_or_default();
    commands.into_iter().filter(|command| command.has("ranges.lin_vel_x")).collect()
}

/// The joints of the robot that was trained. One that the MJCF drives and no group does was fixed.
fn order(
    file: Field<'_>,
    asset: Field<'_>,
    groups: &[Field<'_>],
    robot: &Robot,
) -> Result<Vec<usize>> {
    let is_physx = match asset.get("joint_ordering") {
        Some(listed) if listed.is_list() => return robot.find_all(&listed.items()),
        Some(_) => [asset.text_at("joint_ordering"), asset.text_at("joint_ordering._value_")]
            .contains(&"physx"),
        None => !file.text_at("sim.physics.class_type").contains("newton"),
    };
    let complaint = "has its joints in an order that only its USD file shows; export the IO \
                     descriptors, and give them too";
    asset.require(is_physx, complaint)?;
    let order = robot.breadth_first();
    let joints = Joints::new(robot, &order, groups);
    let mut driven = Vec::new();
    for group in groups {
        driven.extend(joints.picked(group.need("joint_names_expr")?, false)?);
    }
    let was_there =
        |&(at, joint): &(usize, usize)| driven.contains(&at) || !robot.actuated.contains(&joint);
    Ok(order.into_iter().enumerate().filter(was_there).map(|it| it.1).collect())
}

/// Adds what the descriptors lack, to a draft that has its joints.
pub fn add_to(file: Field<'_>, draft: &mut Draft) -> Result<()> {
    let (robot, groups) = (draft.robot.clone(), asset(file)?.need("actuators")?.entries());
    let joints = Joints::new(&robot, &draft.joints, &groups);
    for group in groups {
        let picked = joints.picked(group.need("joint_names_expr")?, false)?;
        let class = last_name(group.text_at("class_type"));
        let kp = joints.numbers(group.get("stiffness"), &picked, 0.0)?;
        let kd = joints.numbers(group.get("damping"), &picked, 0.0)?;
        for (at, &joint) in picked.iter().enumerate() {
            let is_known = draft.kp[joint] > 0.0 || draft.kd[joint] > 0.0;
            if group.has("stiffness") && group.has("damping") {
                (draft.kp[joint], draft.kd[joint]) = (kp[at], kd[at]);
            } else if class.starts_with("ActuatorNet") {
                return Err(group.error(&format_args!(
                    "is a learned actuator ({}), which a task cannot play; write a stiffness and \
                     a damping there that stand for it",
                    shown(class)
                )));
            } else {
                let complaint = "leaves its gains to the USD file; export the IO descriptors and \
                                 give them too, or write its stiffness and damping there";
                group.require(is_known, complaint)?;
            }
        }
        for key in LIMITS {
            let limits = joints.numbers(group.get(key), &picked, f64::INFINITY)?;
            // Isaac Lab writes 1e9 for no limit.
            for (&joint, limit) in picked.iter().zip(limits).filter(|it| it.1 < 1e9) {
                draft.torque_limit[joint] = draft.torque_limit[joint].min(limit);
            }
        }
        if !matches!(class, "" | "ImplicitActuator" | "IdealPDActuator") {
            let text = format!("By convention: a plain servo stands for {}.", shown(class));
            draft.note("kp", &text);
        }
    }
    if let Some(command) = velocity_commands(file).first() {
        // unitree_rl_lab's curriculum widens the ranges up to these.
        draft.read_commands(command.get("limit_ranges").map_or(command.need("ranges"), Ok)?)?;
    }
    Ok(())
}

fn read_action(action: Field<'_>, mode: Mode, joints: &Joints, draft: &mut Draft) -> Result<()> {
    let keeps_order = action.flag_or("preserve_order", false)?;
    let picked = joints.picked(action.need("joint_names")?, keeps_order)?;
    if !action.flag_or("use_default_offset", true)? {
        let offsets = joints.numbers(action.get("offset"), &picked, 0.0)?;
        draft.check_offsets(action, &picked, mode, &offsets)?;
    }
    let clips = joints.values(action.get("clip"), &picked)?.into_iter();
    let clips: Result<Vec<_>> =
        clips.map(|it| it.map_or(Ok(Bounds::NONE), Field::bounds)).collect();
    draft.drive(&picked, mode, &joints.numbers(action.get("scale"), &picked, 1.0)?, &clips?);
    Ok(())
}

fn read_term(entry: Field<'_>, kind: Kind, joints: &Joints, draft: &mut Draft) -> Result<Term> {
    let picked = |path| match entry.get(path) {
        Some(it) if it.has("joint_names") => {
            joints.picked(it.need("joint_names")?, it.flag_or("preserve_order", false)?)
        }
        Some(it) => crate::unitree_deploy::some_joints(it.get("joint_ids"), draft),
        None => Ok(joints.all()),
    };
    let period = entry.get("params.period").or_else(|| entry.get("params.cycle_time"));
    let clock = terms::clock(period.map_or(Ok(1.0), Field::seconds)?, false);
    let observed = picked("params.asset_cfg")?;
    let mut term = terms::plain(kind, &observed, draft.action.joints.len(), clock);
    terms::read_settings(&mut term, entry, false)?;
    let function = entry.text_at("func");
    let hides_wheels = function.ends_with("without_wheel");

    if hides_wheels {
        let wheels = picked("params.wheel_asset_cfg")?;
        for at in (0..observed.len()).filter(|&at| wheels.contains(&observed[at])) {
            (term.scale[at], term.clip[at]) = (0.0, Bounds::NONE);
        }
    }
    draft.doubt_parameters(entry, if hides_wheels { "wheel_asset_cfg" } else { "" });
    if !function.contains("lab.envs.mdp") {
        let (function, ours) = (shown(function), term.quantity.name());
        draft.note("observation", &format!("By its name: {function} is taken to be {ours}."));
    }
    Ok(term)
}
