//! The mistakes that can be listed without a look at the log's values.

use rldb_task::Quantity;

use super::NamedTerm;
use super::frames::Interpretation;
use super::mistake::{Change, MAX_LAG, Mistake};
use super::recipe::Older;

/// How many make a radian.
pub const DEGREES: f64 = 180.0 / std::f64::consts::PI;
/// What a wrong sign, a sensor that is never read, and a wrong unit of angle multiply a term by.
pub const COMMON_FACTORS: [f64; 4] = [-1.0, 0.0, DEGREES, 1.0 / DEGREES];
/// Up to so many joints are tried one by one through the policy.
pub const MAX_JOINTS: usize = 40;

/// Those that concern all terms of an input: how its history is kept, and the order of its terms.
pub fn of_input(terms: &[NamedTerm], input: usize) -> Vec<Mistake> {
    let own: Vec<usize> = (0..terms.len()).filter(|&at| terms[at].input == input).collect();
    let history = terms[own[0]].term.history;
    let mut changes = vec![Change::Misread(Interpretation::Unreset)];
    if own.iter().any(|&at| terms[at].term.history.length > 1) {
        changes.extend(of_history());
        if own.len() > 1 && own.iter().all(|&at| terms[at].term.history == history) {
            changes.extend([Change::OtherLayout(false), Change::OtherLayout(true)]);
        }
    }
    changes.into_iter().map(|change| Mistake { terms: own.clone(), change }).collect()
}

fn of_history() -> [Change; 4] {
    let [copies, zeros] = [Older::Copies, Older::Zeros].map(Change::NotKept);
    [Change::Reversed, copies, zeros, Change::OtherFill]
}

/// Those that concern one term, and have no number to be fitted.
pub fn of_term(named: &NamedTerm) -> Vec<Change> {
    let mut changes = vec![Change::Unscaled];
    let wrong_ways: &[Interpretation] = match named.term.quantity {
        Quantity::Gravity => {
            &[Interpretation::AsWxyz, Interpretation::AsXyzw, Interpretation::ToWorld]
        }
        Quantity::BaseLinVel | Quantity::BaseAngVel => {
            &[Interpretation::ToWorld, Interpretation::ToBase]
        }
        Quantity::Clock { .. } => &[Interpretation::Ahead],
        _ => &[],
    };
    changes.extend(wrong_ways.iter().map(|&how| Change::Misread(how)));
    changes.push(Change::Misread(Interpretation::Unreset));
    match named.term.quantity {
        Quantity::JointPos(_) => changes.push(Change::NoDefaultPose),
        Quantity::LastAction => changes.push(Change::Targets),
        _ => {}
    }
    for rows in 1..=MAX_LAG {
        changes.extend([Change::Late(rows, true), Change::Late(rows, false)]);
    }
    if named.term.history.length > 1 {
        changes.extend(of_history());
    }
    changes
}

/// The terms that one wrong list of joints would spoil together: the angles and the speeds, and
/// those with the last action. An angle comes first in each.
pub fn joint_groups(terms: &[NamedTerm]) -> Vec<Vec<usize>> {
    let is_angle = |named: &NamedTerm| matches!(named.term.quantity, Quantity::JointPos(_));
    let Some(first) = terms.iter().position(is_angle) else { return Vec::new() };
    let (mut group, mut groups) = (vec![first], Vec::new());
    for is_action in [false, true] {
        let count = group.len();
        for (at, named) in terms.iter().enumerate() {
            if at != first
                && named.elements == terms[first].elements
                && named.is_last_action() == is_action
            {
                group.push(at);
            }
        }
        groups.extend((group.len() > count).then(|| group.clone()));
    }
    groups
}

/// The values of `is_raw` in [`Change::Linear`] that are worth trying. It makes a difference only to
/// a term that has a default pose taken away.
pub fn raw_or_not(named: &NamedTerm) -> &'static [bool] {
    if named.has_defaults() { &[false, true] } else { &[false] }
}

/// The whole term's sign, zero and degrees, and the sign of each value.
pub fn signs_and_degrees(named: &NamedTerm) -> Vec<Change> {
    let (size, mut changes) = (named.size(), Vec::new());
    for &is_raw in raw_or_not(named) {
        for factor in COMMON_FACTORS {
            changes.push(Change::scaled(vec![factor; size], is_raw));
        }
        for at in (0..size).take_while(|_| size <= MAX_JOINTS) {
            let mut factors = vec![1.0; size];
            factors[at] = -1.0;
            changes.push(Change::scaled(factors, is_raw));
        }
    }
    changes
}

/// Those of one term and more, for a log that has no observations to fit an order or a sign to.
pub fn of_sensor(named: &NamedTerm) -> Vec<Change> {
    let mut changes = signs_and_degrees(named);
    changes.extend(of_term(named));
    if named.size() == 2 {
        changes.push(Change::ordered(vec![1, 0], false));
    }
    if named.size() == 3 {
        // These are what an IMU reads that is mounted another way round, or mirrored.
        for sources in [[0, 1, 2], [1, 0, 2], [0, 2, 1], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
            for signs in 0..8 {
                let factors =
                    (0..3).map(|at| if signs >> at & 1 == 1 { -1.0 } else { 1.0 }).collect();
                changes.push(Change::Linear { sources: sources.to_vec(), factors, is_raw: false });
            }
        }
    }
    changes
}
