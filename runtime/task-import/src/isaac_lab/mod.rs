//! Isaac Lab's manager-based tasks: `env.yaml`, the IO descriptors, or both.
//!
//! The descriptors name the joints in order, where `env.yaml` has only patterns. `env.yaml` alone has
//! the commands' ranges, the torque limits, and the gains of explicit actuators.

pub mod descriptors;
pub mod env;
mod patterns;

use anyhow::Result;
use rldb_task::Mode;

use crate::Draft;
use crate::field::{Field, shown};
use crate::terms::{Kind, Names};

/// By the name of each term's function. The clocks are unitree_rl_lab's and robot_lab's, and so is
/// the term that hides the wheels.
const TERMS: &Names = &[
    ("base_lin_vel", Kind::BaseLinVel),
    ("base_ang_vel", Kind::BaseAngVel),
    ("projected_gravity", Kind::Gravity),
    ("generated_commands locomotion_command velocity_commands", Kind::Command),
    ("joint_pos_rel joint_pos_rel_without_wheel", Kind::JointPos),
    ("joint_vel_rel joint_vel", Kind::JointVel),
    ("last_action", Kind::LastAction),
    ("gait_phase phase", Kind::Clock),
];

/// The name at the end of `module:name` or `module.name`.
fn last_name(path: &str) -> &str {
    path.rsplit([':', '.']).next().unwrap_or(path)
}

/// What each action term drives, given the names of their classes.
pub fn action_modes(actions: Field<'_>, classes: &[&str]) -> Result<Vec<Mode>> {
    actions.require(!classes.is_empty(), "has no terms; give the file as its tool wrote it")?;
    let mode = |class: &&str| match last_name(class) {
        "JointPositionAction" => Ok(Mode::Position),
        "JointVelocityAction" => Ok(Mode::Velocity),
        other => Err(actions.error(&format_args!(
            "has a term that a task cannot apply: '{}'. A task has JointPositionAction and \
             JointVelocityAction; use a policy that needs only those",
            shown(other)
        ))),
    };
    classes.iter().map(mode).collect()
}

/// The observations that the policy gets. The other groups are its critic's or its teacher's.
fn policy_group(file: Field<'_>) -> Result<Field<'_>> {
    let groups = file.need("observations")?;
    groups.get("actor").filter(|_| !groups.has("policy")).map_or_else(|| groups.need("policy"), Ok)
}

/// The robot among the things of a scene.
fn robot_in<'a>(things: Field<'a>, mark: &str) -> Result<Field<'a>> {
    match things.entries().into_iter().filter(|thing| thing.has(mark)).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        _ => things.need("robot"),
    }
}

fn has_modifiers(term: Field<'_>, path: &str) -> bool {
    Field { ..term }.get(path).is_some_and(|modifiers| !modifiers.items().is_empty())
}

/// Histories that are not flattened are joined along their last axis, and so lie step by step.
fn is_by_step(group: Field<'_>, are_flat: &[bool], draft: &Draft) -> Result<bool> {
    let terms = &draft.inputs[0].terms;
    let is_unflattened = |at: &usize| !are_flat[*at] && terms[*at].history.length > 1;
    let count = (0..terms.len()).filter(is_unflattened).count();
    let is_even = count == terms.len() && terms.iter().all(|it| it.history == terms[0].history);
    let complaint = "has histories that are not flattened, and differ; write its task by hand";
    group.require(count == 0 || is_even, complaint)?;
    Ok(count > 0)
}

fn place_imu(draft: &mut Draft) {
    if draft.observes_lin_vel() {
        draft.imu_position = draft.robot.base_centre;
        let text = "From the MJCF: Isaac Lab gives the velocity of the base's centre of mass.";
        draft.note("imu_position", text);
    }
}
