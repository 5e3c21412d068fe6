//! rl_sar's `base.yaml` for a robot and `config.yaml` for a policy, whose keys override the first's.
//!
//! Joint i of the policy is `joint_names[joint_mapping[i]]`. All lists of `config.yaml` are in the
//! policy's order.

use anyhow::Result;
use rldb_task::{Bounds, History, Mode, Term};

use crate::field::{Field, MAX_JOINTS, shown};
use crate::sources::GetRobot;
use crate::terms::{self, Kind, Names};
use crate::{Draft, Robot};

/// `ang_vel_world` is turned into the base's frame before the policy sees it.
const TERMS: &Names = &[
    ("lin_vel", Kind::BaseLinVel),
    ("ang_vel ang_vel_body ang_vel_world", Kind::BaseAngVel),
    ("gravity_vec", Kind::Gravity),
    ("commands", Kind::Command),
    ("dof_pos", Kind::JointPos),
    ("dof_vel", Kind::JointVel),
    ("actions", Kind::LastAction),
    ("phase g1_phase", Kind::Clock),
];

/// Each is the mapping under its file's one key, such as `go2/himloco` and `go2`.
pub fn read(config: Field<'_>, base: Option<Field<'_>>, robot: GetRobot<'_>) -> Result<Draft> {
    let listed = config.need("observations")?;
    let mut named = Vec::new();
    for term in listed.items() {
        named.push((term.text()?.to_owned(), terms::kind_of(TERMS, term.text()?)));
    }
    let kinds = terms::all_known(listed, &named)?;
    if let Some(base) = base.filter(|base| config.key.split('/').next() != Some(base.key)) {
        let (theirs, file) = (shown(config.key), config.file);
        return Err(base.error(&format_args!(
            "is not the robot of {file}, which is for {theirs}; give that robot's base.yaml"
        )));
    }
    let get = |key| config.get(key).or_else(|| base?.get(key));

    let mut draft = joints(config, base, robot()?)?;
    let (all, count) = (draft.all(), draft.joints.len());
    match get("dt").zip(get("decimation")) {
        Some((timestep, decimation)) => draft.set_timestep(timestep, decimation)?,
        None => draft.doubt(
            "timestep",
            "The rate is in base.yaml, so rl_sar's usual 5 ms x 4 is used; give that file too.",
        ),
    }
    draft.default_pose = config.need("default_dof_pos")?.numbers(count)?;
    draft.kp = config.need("rl_kp")?.numbers(count)?;
    draft.kd = config.need("rl_kd")?.numbers(count)?;
    if let Some(limits) = get("torque_limits") {
        draft.torque_limit = limits.numbers(count)?;
    }
    let wheels = get("wheel_indices").map_or(Ok(Vec::new()), |it| it.indices(count))?;
    read_action(config, &wheels, &mut draft)?;

    let history = history(config, &mut draft)?;
    let mut terms: Vec<Term> = Vec::new();
    for (&kind, (name, _)) in kinds.iter().zip(&named) {
        let periods_s: &[f64] = if name == "phase" { &[4.0, 8.0, 16.0] } else { &[0.8] };
        for &period_s in periods_s {
            let mut term = terms::plain(kind, &all, count, terms::clock(period_s, false));
            if let Some(key) = scale_key(kind) {
                term.scale = config.need(key)?.numbers(term.scale.len())?;
            }
            if kind == Kind::JointPos && !wheels.is_empty() {
                wheels.iter().for_each(|&wheel| term.scale[wheel] = 0.0);
                draft.note("observation", "By convention: a wheel's angle is hidden.");
            }
            terms.push(Term { history, ..term });
        }
        if kind == Kind::Clock {
            draft.note("observation", "By convention: the clock's rate is that in rl_sar's code.");
        }
    }
    let is_by_step = match config.get("observations_history_priority") {
        Some(it) if !matches!(it.text()?, "time" | "term") => return Err(it.is_not("time or term")),
        Some(it) => it.text()? == "time",
        None => true,
    };
    // Its clocks are one term there, and three here.
    let is_split = !is_by_step && history.length > 1 && terms.len() > kinds.len();
    listed.require(!is_split, "has phase with a history by term; write its task by hand")?;
    draft.observe(terms, is_by_step);
    if let Some(clip) = config.get("clip_obs") {
        draft.inputs[0].clip = Bounds { low: -clip.limit()?, high: clip.limit()? };
    }
    Ok(draft)
}

fn scale_key(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::BaseLinVel => Some("lin_vel_scale"),
        Kind::BaseAngVel => Some("ang_vel_scale"),
        Kind::Command => Some("commands_scale"),
        Kind::JointPos => Some("dof_pos_scale"),
        Kind::JointVel => Some("dof_vel_scale"),
        Kind::Gravity | Kind::LastAction | Kind::Clock => None,
    }
}

fn joints(config: Field<'_>, base: Option<Field<'_>>, robot: Robot) -> Result<Draft> {
    // Before `joint_mapping`, each policy's file had the names in its own order.
    let own = config.get("joint_names").or_else(|| config.get("joint_controller_names"));
    let is_early = !config.has("joint_mapping") && !config.has("state_mapping");
    if let Some(framework) = config.get("framework").filter(|_| is_early) {
        let complaint = "is one whose lists an early rl_sar transposes; write the file as today's \
                         rl_sar has it, with a joint_mapping";
        framework.require(framework.text()? == "isaacgym", complaint)?;
    }
    let (listed, named) =
        match own.filter(|_| config.has("state_mapping") || config.has("framework")) {
            Some(own) if !config.has("joint_mapping") => (own, own.items()),
            _ => {
                let mapping = config.need("joint_mapping")?;
                let Some(names) = own.or_else(|| base?.get("joint_names")) else {
                    let joints = robot.motors(mapping, &mapping.indices(MAX_JOINTS)?)?;
                    let mut draft = Draft::new(robot, mapping, joints)?;
                    draft.note_sdk_order();
                    return Ok(draft);
                };
                let names = names.items();
                let places = mapping.indices(names.len().min(MAX_JOINTS))?;
                (mapping, places.into_iter().map(|at| names[at]).collect())
            }
        };
    let joints = robot.find_all(&named)?;
    let mut draft = Draft::new(robot, listed, joints)?;
    draft.note_other_spellings(&named);
    Ok(draft)
}

fn read_action(config: Field<'_>, wheels: &[usize], draft: &mut Draft) -> Result<()> {
    let count = draft.joints.len();
    let mut scale = config.need("action_scale")?.numbers(count)?;
    // Earlier files have one scale, with others for the hips and the wheels.
    if let Some(hips) = config.get("hip_scale_reduction_indices") {
        let factor = config.need("hip_scale_reduction")?.number()?;
        hips.indices(count)?.into_iter().for_each(|hip| scale[hip] *= factor);
    }
    if let Some(own) = config.get("action_scale_wheel").map(Field::number).transpose()? {
        wheels.iter().for_each(|&wheel| scale[wheel] = own);
    }
    draft.drive(&draft.all(), Mode::Position, &scale, &vec![Bounds::NONE; count]);
    wheels.iter().for_each(|&wheel| draft.modes[wheel] = Mode::Velocity);
    // An empty list turns the clip off.
    let end = |key| config.get(key).filter(|it| !it.items().is_empty());
    if let Some((low, high)) = end("clip_actions_lower").zip(end("clip_actions_upper")) {
        let ends = low.numbers(count)?.into_iter().zip(high.numbers(count)?);
        draft.action.clip = ends.map(|(low, high)| Bounds { low, high }).collect();
    }
    Ok(())
}

/// The file lists the age of each step, with 0 for the newest.
fn history(config: Field<'_>, draft: &mut Draft) -> Result<History> {
    let Some(listed) = config.get("observations_history") else { return Ok(History::NONE) };
    let ages = listed.indices(1000)?;
    let (length, is_newest_first) = (ages.len(), ages.first() == Some(&0));
    let age = |place| if is_newest_first { place } else { length - 1 - place };
    let complaint = "skips or reorders steps, and a task's history has each step in turn; use a \
                     policy whose history is such as [0, 1, 2] or [2, 1, 0]";
    listed.require(ages.iter().copied().eq((0..length).map(age)), complaint)?;
    if length <= 1 {
        return Ok(History::NONE);
    }
    if !config.has("observations_history_priority") {
        let text = "The file is from an early rl_sar, and some of those read the history's list \
                    backwards. If the robot falls, try the other order in the task.";
        draft.doubt("observation", text);
    }
    Ok(History { length, is_newest_first, fills_with_first: false })
}
