//! The metadata that mjlab writes into an ONNX model. Each value is a list, joined by commas.

use std::f64::consts::TAU;

use anyhow::Result;
use rldb_task::{Bounds, Mode};
use rldb_yaml::{Node, Value};

use crate::Draft;
use crate::field::Field;
use crate::sources::GetRobot;
use crate::terms::{self, Kind, Names};

/// These are the user's labels, so only those of mjlab's and Isaac Lab's own tasks are known.
const TERMS: &Names = &[
    ("base_lin_vel", Kind::BaseLinVel),
    ("base_ang_vel", Kind::BaseAngVel),
    ("projected_gravity", Kind::Gravity),
    ("command commands twist velocity_command velocity_commands", Kind::Command),
    ("joint_pos joint_pos_rel", Kind::JointPos),
    ("joint_vel joint_vel_rel", Kind::JointVel),
    ("actions last_action", Kind::LastAction),
    ("phase gait_phase", Kind::Clock),
];
/// All that is read of a model's metadata.
pub const METADATA_KEYS: &[&str] = &[
    "joint_names",
    "joint_stiffness",
    "joint_damping",
    "default_joint_pos",
    "action_scale",
    "command_names",
    "observation_names",
    "observation_terms_scale",
    "observation_terms_clip",
    "observation_terms_history_length",
    "observation_terms_flatten_history_dim",
    "observation_history_lengths",
];
/// unitree_rl_mjlab's, which is where the term comes from.
const CLOCK_PERIOD_S: f64 = 0.6;

/// The metadata as if it were YAML, if it is mjlab's.
pub fn document(metadata: &[(String, String)]) -> Option<Node> {
    let entry = |(key, text): &(String, String)| (key.clone(), node(Value::List(items(text))));
    let document = node(Value::Map(metadata.iter().map(entry).collect()));
    document.get("observation_names").is_some().then_some(document)
}

fn node(value: Value) -> Node {
    Node { line: 0, value }
}

/// An item that is a list itself is `1;2` or, from earlier versions, `[1, 2]`.
fn items(text: &str) -> Vec<Node> {
    let mut is_within = false;
    let ends_item = |c| {
        is_within = c == '[' || (is_within && c != ']');
        c == ',' && !is_within
    };
    let word = |word: &str| node(Value::Text(word.trim_matches(['[', ']', ' ']).to_owned()));
    let item = |item: &str| match item.contains([';', ',']) {
        true => node(Value::List(item.split([';', ',']).map(word).collect())),
        false => word(item),
    };
    text.split(ends_item).map(item).collect()
}

/// `width` is that of the model's observation.
pub fn read(file: Field<'_>, width: Option<usize>, robot: GetRobot<'_>) -> Result<Draft> {
    let labels = file.need("observation_names")?;
    // A motion to track is a `command` too.
    let is_velocity =
        |it: &Field| it.text().is_ok_and(|it| it.contains("twist") || it.contains("vel"));
    let has_velocity =
        file.get("command_names").is_none_or(|it| it.items().iter().any(is_velocity));
    let mut named = Vec::new();
    for label in labels.items() {
        let kind = terms::kind_of(TERMS, label.text()?);
        named.push((label.text()?.into(), kind.filter(|&it| it != Kind::Command || has_velocity)));
    }
    let kinds = terms::all_known(labels, &named)?;

    let robot = robot()?;
    let names = file.need("joint_names")?;
    let joints = robot.find_all(&names.items())?;
    let mut draft = Draft::new(robot, names, joints)?;
    let all = draft.all();
    draft.note_other_spellings(&names.items());
    draft.note("timestep", "By convention: mjlab's 5 ms x 4, since its metadata has no rate.");
    draft.default_pose = file.need("default_joint_pos")?.numbers(all.len())?;
    let driven = read_gains(file, &mut draft)?;
    let scale = match file.need("action_scale")? {
        scale if scale.items().len() == 1 => vec![scale.items()[0].number()?; driven.len()],
        scale => scale.numbers(driven.len())?,
    };
    draft.drive(&driven, Mode::Position, &scale, &vec![Bounds::NONE; driven.len()]);
    apply_motor_recipe(&mut draft);

    let column = |key| file.get(key).map(|it| it.each(kinds.len())).transpose();
    let scales = column("observation_terms_scale")?;
    let clips = column("observation_terms_clip")?;
    let lengths = match column("observation_terms_history_length")? {
        None => column("observation_history_lengths")?,
        lengths => lengths,
    };
    let mut terms = Vec::new();
    for (at, &kind) in kinds.iter().enumerate() {
        let mut term = terms::plain(kind, &all, driven.len(), terms::clock(CLOCK_PERIOD_S, true));
        let columns = [("scale", &scales), ("clip", &clips), ("history_length", &lengths)];
        let own = columns.map(|(key, it)| Some((key.to_owned(), it.as_ref()?[at].node.clone())));
        let settings = node(Value::Map(own.into_iter().flatten().collect()));
        terms::read_settings(&mut term, Field { node: &settings, ..labels }, false)?;
        terms.push(term);
    }
    draft.note("observation", "By convention: each label means what it does in mjlab's own tasks.");
    if scales.is_none() {
        draft
            .note("observation", "By convention: no scales or clips, since the metadata has none.");
    }
    let step_width: usize = terms.iter().map(|term| term.scale.len()).sum();
    if let Some(width) =
        width.filter(|it| lengths.is_none() && *it > step_width && it % step_width == 0)
    {
        terms.iter_mut().for_each(|term| term.history = terms::oldest_first(width / step_width));
        draft.note("observation", "From the model's width: the length of the history.");
    }
    if kinds.contains(&Kind::Clock) {
        let text = "The metadata has no period for the clock, so it is unitree_rl_mjlab's 0.6 s; \
                    check hz in the task.";
        draft.doubt("observation", text);
    }
    let mut is_by_step = terms.iter().all(|term| term.history == terms[0].history);
    match column("observation_terms_flatten_history_dim")? {
        Some(flags) => {
            for flag in flags {
                is_by_step &= !flag.flag()?;
            }
        }
        None => is_by_step = false,
    }
    draft.observe(terms, is_by_step);
    if let Some(imu) = draft.robot.imu.filter(|_| draft.observes_lin_vel()) {
        draft.imu_position = imu;
        draft.note("imu_position", "From the MJCF: mjlab measures the velocity at the IMU's site.");
    }
    let most = |high: f64| Bounds { low: -high, high };
    draft.commands = Some([most(1.0), most(0.5), most(0.5)]);
    draft.note("commands", "By convention: within the ranges that mjlab's training starts with.");
    Ok(draft)
}

/// Gives the joints that the policy drives. The gains leave out passive joints, and do not say which.
fn read_gains(file: Field<'_>, draft: &mut Draft) -> Result<Vec<usize>> {
    let stiffness = file.need("joint_stiffness")?;
    let mut driven = draft.all();
    if stiffness.items().len() < driven.len() {
        driven.retain(|&at| draft.robot.actuated.contains(&draft.joints[at]));
        let complaint = "leaves out some joints, and does not say which; give an MJCF with an \
                         actuator for each joint that is driven, and for no other";
        stiffness.require(driven.len() == stiffness.items().len(), complaint)?;
        draft.note("kp", "From the MJCF: which joints are passive.");
    }
    let kp = stiffness.numbers(driven.len())?;
    let kd = file.need("joint_damping")?.numbers(driven.len())?;
    for (at, &joint) in driven.iter().enumerate() {
        (draft.kp[joint], draft.kd[joint]) = (kp[at], kd[at]);
    }
    Ok(driven)
}

/// mjlab's robots get their gains from each motor's armature, for 10 Hz and a damping ratio of 2, and
/// their action scales from a quarter of its torque. Where the gains show that, the limits follow.
pub fn apply_motor_recipe(draft: &mut Draft) {
    const KD_FOR_EACH_KP: f64 = 2.0 * 2.0 / (10.0 * TAU);
    let follows = |&at: &usize| (draft.kd[at] / draft.kp[at] / KD_FOR_EACH_KP - 1.0).abs() < 0.05;
    if !draft.action.joints.iter().all(follows) {
        return;
    }
    if draft.joints.iter().all(|&joint| draft.robot.joints[joint].armature == 0.0) {
        let text = "The MJCF's joints have no armature, which mjlab adds in Python; give each \
                    joint an armature of its kp / 3948 in the MJCF.";
        draft.doubt("robot", text);
    }
    draft.limit_torques();
    if !draft.has_torque_limits() && draft.action.scale.iter().all(|&scale| scale > 0.0) {
        for (&joint, scale) in draft.action.joints.iter().zip(&draft.action.scale) {
            draft.torque_limit[joint] = (40.0 * scale * draft.kp[joint]).round().max(1.0) / 10.0;
        }
        let text =
            "By convention: 4 x kp x the action's scale, which is how mjlab sets that scale.";
        draft.note("torque_limit", text);
    }
}
