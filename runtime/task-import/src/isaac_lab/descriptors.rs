//! The IO descriptors that Isaac Lab exports from a running task, with every pattern resolved.

use anyhow::Result;
use rldb_task::Mode;

use super::{TERMS, env, last_name, policy_group, robot_in};
use crate::Draft;
use crate::field::Field;
use crate::sources::GetRobot;
use crate::terms::{self, Kind};

pub fn read(file: Field<'_>, env_file: Option<Field<'_>>, robot: GetRobot<'_>) -> Result<Draft> {
    let group = policy_group(file)?;
    let kinds = terms::all_known(group, &group.items().into_iter().map(named).collect::<Vec<_>>())?;
    if let Some(env_file) = env_file
        && env::terms_of(env_file)?.len() != kinds.len()
    {
        // The export passes over a term whose function has no descriptor.
        env::kinds(env_file)?;
        let complaint = "has other terms than the env.yaml; give the two files of one training \
                         run, or the env.yaml alone";
        return Err(group.error(&complaint));
    }
    let listed = file.need("actions")?;
    // A term of no width moves joints by itself in training, and is none of the policy's.
    let actions: Vec<_> = listed.items().into_iter().filter(|&it| width(it) != Some(0)).collect();
    let classes: Vec<_> = actions.iter().map(|action| action.text_at("full_path")).collect();
    let modes = super::action_modes(listed, &classes)?;

    let robot = robot()?;
    let asset = robot_in(file.need("articulations")?, "joint_names")?;
    let names = asset.need("joint_names")?;
    let joints = robot.find_all(&names.items())?;
    let mut draft = Draft::new(robot, names, joints)?;
    let count = draft.joints.len();
    draft.note_other_spellings(&names.items());
    draft.set_timestep(file.need("scene.physics_dt")?, file.need("scene.decimation")?)?;
    draft.default_pose = asset.need("default_joint_pos")?.numbers(count)?;
    draft.kp = asset.need("default_joint_stiffness")?.numbers(count)?;
    draft.kd = asset.need("default_joint_damping")?.numbers(count)?;
    if let Some(env_file) = env_file {
        env::add_to(env_file, &mut draft)?;
    }
    for (action, mode) in actions.into_iter().zip(modes) {
        let joints = some_joints(action, &draft)?;
        let count = joints.len();
        draft.check_offsets(action, &joints, mode, &action.numbers_or("offset", count, 0.0)?)?;
        let scale = action.numbers_or("scale", count, 1.0)?;
        draft.drive(&joints, mode, &scale, &action.bounds_of_each("clip", count)?);
    }
    let has_gain = |&joint: &usize| draft.kp[joint] > 0.0 || draft.kd[joint] > 0.0;
    let complaint = "has gains of zero for joints that the policy drives, as Isaac Lab writes for \
                     explicit and learned actuators; give the env.yaml too, or write the gains there";
    asset.require(draft.action.joints.iter().all(has_gain), complaint)?;

    let (mut terms, mut are_flat) = (Vec::new(), Vec::new());
    for (entry, kind) in group.items().into_iter().zip(kinds) {
        let joints = some_joints(entry, &draft)?;
        if let Some(offsets) = entry.get("joint_pos_offsets") {
            draft.check_offsets(
                offsets,
                &joints,
                Mode::Position,
                &offsets.numbers(joints.len())?,
            )?;
        }
        let mut term =
            terms::plain(kind, &joints, draft.action.joints.len(), terms::clock(1.0, false));
        if let Some(shape) = entry.get("shape").filter(|_| width(entry) != Some(term.scale.len())) {
            let (name, ours) = (term.quantity.name(), term.scale.len());
            return Err(shape.error(&format_args!(
                "is not [{ours}], which a task's {name} has; write this policy's task by hand"
            )));
        }
        terms::read_settings(&mut term, entry.need("overloads")?, false)?;
        are_flat.push(entry.flag_or("overloads.flatten_history_dim", true)?);
        terms.push(term);
    }
    // Only env.yaml tells of a group whose history is laid out by time.
    if let Some(env_group) = env_file.map(policy_group).transpose()?
        && env_group.has("history_length")
        && env_group.text_at("history_order") == "time"
    {
        are_flat.fill(false);
    }
    draft.observe(terms, false);
    draft.inputs[0].is_by_step = super::is_by_step(group, &are_flat, &draft)?;
    super::place_imu(&mut draft);
    Ok(draft)
}

fn named(term: Field<'_>) -> (String, Option<Kind>) {
    let name = match last_name(term.text_at("full_path")) {
        "" => term.text_at("name"),
        function => function,
    };
    if super::has_modifiers(term, "extras.modifiers") {
        return (format!("{name} (with modifiers)"), None);
    }
    // A descriptor has none of its term's parameters, such as a clock's period.
    let kind = terms::kind_of(TERMS, name).filter(|kind| match kind {
        Kind::Command => width(term) == Some(3),
        Kind::Clock => false,
        _ => !name.ends_with("without_wheel"),
    });
    (name.to_owned(), kind)
}

fn width(term: Field<'_>) -> Option<usize> {
    let [only] = term.get("shape")?.items()[..] else { return None };
    only.count().ok()
}

fn some_joints(term: Field<'_>, draft: &Draft) -> Result<Vec<usize>> {
    let Some(listed) = term.get("joint_names") else { return Ok(draft.all()) };
    let place = |joint| draft.joints.iter().position(|&own| own == joint);
    let places: Option<_> = draft.robot.find_all(&listed.items())?.into_iter().map(place).collect();
    places.ok_or_else(|| {
        listed.error(&"has a joint that the articulation lacks; export the file again")
    })
}
