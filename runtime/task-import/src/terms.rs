//! Observation terms: the names that each ecosystem has for ours, and how they scale and clip.

use anyhow::{Result, bail};
use rldb_task::{Bounds, History, Quantity, Term};

use crate::field::{Field, shown};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    BaseLinVel,
    BaseAngVel,
    Gravity,
    Command,
    JointPos,
    JointVel,
    LastAction,
    Clock,
}

/// Each name is an ecosystem's, and several are joined by spaces.
pub type Names = [(&'static str, Kind)];

pub fn kind_of(names: &Names, name: &str) -> Option<Kind> {
    names.iter().find(|(known, _)| known.split(' ').any(|it| it == name)).map(|it| it.1)
}

/// The kinds of terms, given each one's name. It fails with the names of all that have none.
pub fn all_known(observation: Field<'_>, terms: &[(String, Option<Kind>)]) -> Result<Vec<Kind>> {
    let lacking: Vec<_> = terms.iter().filter(|it| it.1.is_none()).map(|it| shown(&it.0)).collect();
    if !lacking.is_empty() {
        let all: Vec<_> = terms.iter().map(|it| shown(&it.0)).collect();
        bail!(observation.error(&format_args!(
            "has terms that a task cannot give: {}. The policy observes {}. A task has the base's \
             velocities, gravity, a velocity command, joint angles from the default pose, joint \
             speeds, the last action and a clock; use a policy that needs only those, such as one \
             for flat ground",
            lacking.join(", "),
            all.join(", ")
        )));
    }
    observation.require(!terms.is_empty(), "has no terms; give the file as its tool wrote it")?;
    Ok(terms.iter().filter_map(|it| it.1).collect())
}

/// A clock's sine, and then its cosine.
pub fn clock(period_s: f64, is_zero_when_standing: bool) -> Quantity {
    Quantity::Clock {
        hz: 1.0 / period_s,
        phases: vec![0.0, 0.25],
        standing: is_zero_when_standing.then(|| vec![0.0; 2]),
        // That of unitree_rl_mjlab, which alone has such a clock.
        standing_below: 0.1,
    }
}

/// With no scale, clip or history. `joints` counts only for their angles and speeds, and `clock`
/// only for a clock.
pub fn plain(kind: Kind, joints: &[usize], actions: usize, clock: Quantity) -> Term {
    let (quantity, width) = match kind {
        Kind::BaseLinVel => (Quantity::BaseLinVel, 3),
        Kind::BaseAngVel => (Quantity::BaseAngVel, 3),
        Kind::Gravity => (Quantity::Gravity, 3),
        Kind::Command => (Quantity::Command, 3),
        Kind::JointPos => (Quantity::JointPos(joints.to_vec()), joints.len()),
        Kind::JointVel => (Quantity::JointVel(joints.to_vec()), joints.len()),
        Kind::LastAction => (Quantity::LastAction, actions),
        Kind::Clock => (clock, 2),
    };
    let (scale, clip) = (vec![1.0; width], vec![Bounds::NONE; width]);
    Term { quantity, scale, clip, history: History::NONE }
}

/// Reads `scale`, `clip` and `history_length` as Isaac Lab means them, and its descendants after it.
pub fn read_settings(term: &mut Term, settings: Field<'_>, is_scaled_first: bool) -> Result<()> {
    let width = term.scale.len();
    term.scale = settings.numbers_or("scale", width, 1.0)?;
    term.clip = settings.bounds_of_each("clip", width)?;
    if !is_scaled_first {
        // Our clips come after the scale, so the ends are scaled too.
        for (clip, &scale) in term.clip.iter_mut().zip(&term.scale) {
            let (one, other) = (clip.low * scale, clip.high * scale);
            *clip = match scale == 0.0 {
                true => Bounds::NONE,
                false => Bounds { low: one.min(other), high: one.max(other) },
            };
        }
    }
    term.history = oldest_first(settings.get("history_length").map_or(Ok(1), Field::count)?);
    Ok(())
}

/// Isaac Lab's history, in which a length of 0 means none.
pub fn oldest_first(length: usize) -> History {
    match length {
        0 | 1 => History::NONE,
        _ => History { length, is_newest_first: false, fills_with_first: true },
    }
}
