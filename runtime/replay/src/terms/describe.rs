//! A mistake in words.

use rldb_record::{Diagnosis, DiagnosisCode, fill};
use rldb_task::Quantity;

use super::NamedTerm;
use super::frames::Interpretation;
use super::logged::Mismatches;
use super::mistake::{Change, Mistake};
use super::numeric::roundest;
use super::recipe::Older;
use super::suspects::DEGREES;
use crate::phrases::{self, with_commas};

pub fn describe(mistake: &Mistake, terms: &[NamedTerm]) -> Diagnosis {
    let named = &terms[mistake.terms[0]];
    let names = |places: &[usize]| {
        places.iter().map(|&at| terms[at].name.as_str()).collect::<Vec<&str>>().join(", ")
    };
    let history = named.term.history;
    let mut fault = fill!(Diagnosis { code: DiagnosisCode::Term });
    let fixed = |how, what: &str| (how, what.to_owned());
    let (how, what) = match &mistake.change {
        Change::Linear { sources, factors, is_raw } => {
            linear(&mut fault, named, sources, factors, *is_raw)
        }
        Change::Offsets(offsets) => {
            let mut items = Vec::new();
            for (at, &offset) in offsets.iter().enumerate().filter(|(_, offset)| **offset != 0.0) {
                fault.joints.push(named.elements[at].clone());
                fault.scale.push(1.0);
                fault.offset.push(offset * named.term.scale[at]);
                items.push(format!("{} by {}", named.elements[at], number(offset)));
            }
            let cause = match named.term.quantity {
                Quantity::JointPos(_) => "as with another default pose",
                _ => "before its scale",
            };
            ("offset", format!("is off by a constant, {cause}: {}", with_commas(&items)))
        }
        Change::NoDefaultPose => fixed(
            "default_pose",
            "is the logged angle with no default pose taken away; take it away, unless the log's \
             angles already lack it",
        ),
        Change::Unscaled => {
            for (element, &scale) in named.elements.iter().zip(&named.term.scale) {
                if scale != 1.0 {
                    fault.joints.push(element.clone());
                    fault.scale.push(1.0 / scale);
                }
            }
            // No factor undoes a scale of zero.
            if named.term.scale.contains(&0.0) {
                fault.scale.clear();
            }
            fixed("scale", "is not scaled as the task says")
        }
        Change::Targets => {
            fixed("targets", "holds the joints' targets, and should hold the policy's own output")
        }
        Change::Misread(Interpretation::AsWxyz) => fixed(
            "quaternion_order",
            "comes from a quaternion in the order x, y, z, w that is read as w, x, y, z",
        ),
        Change::Misread(Interpretation::AsXyzw) => fixed(
            "quaternion_order",
            "comes from a quaternion in the order w, x, y, z that is read as x, y, z, w",
        ),
        Change::Misread(Interpretation::ToWorld) if named.term.quantity == Quantity::Gravity => {
            fixed("frame", "is turned by the inverse of the right rotation")
        }
        Change::Misread(Interpretation::ToWorld) => {
            fixed("frame", "is in the world's frame, and should be in the base's")
        }
        Change::Misread(Interpretation::ToBase) => fixed(
            "frame",
            "is the logged vector turned into the base's frame; leave that out, unless the log has \
             the vector in the world's frame",
        ),
        Change::Misread(Interpretation::Ahead) => {
            fixed("early", "is one step ahead; it should begin at 0")
        }
        Change::Misread(_) => {
            fixed("never_reset", "carries on into each new episode, and should be reset")
        }
        &Change::Late(rows, _) => {
            fault.shift_rows = Some(rows as u64);
            ("late", format!("is {} late", phrases::rows(rows)))
        }
        Change::Reversed => {
            let [has, wanted] = either(history.is_newest_first, ["oldest", "newest"]);
            (
                "history_order",
                format!("has its history {has} first, and the task has it {wanted} first"),
            )
        }
        &Change::OtherLayout(is_reversed) => {
            let order = either(history.is_newest_first == is_reversed, ["oldest", "newest"])[0];
            let what = format!(
                "has its history in the other layout than the task's (by_term or by_step), with the \
                 {order} step first"
            );
            ("history_layout", what)
        }
        &Change::NotKept(older) => {
            let filling = if older == Older::Zeros { "zeros" } else { "copies of the newest" };
            ("history_not_kept", format!("keeps no history: its older steps are {filling}"))
        }
        Change::OtherFill => {
            let [has, wanted] =
                either(history.fills_with_first, ["zeros", "copies of the first step"]);
            ("history_fill", format!("begins its history with {has}, and the task with {wanted}"))
        }
        Change::TermOrder(order) => {
            ("term_order", format!("is out of place: the terms are in the order {}", names(order)))
        }
    };
    let term = names(&mistake.terms);
    fault.summary = match mistake.terms.len() {
        1 => format!("The controller's {term} {what}."),
        _ => format!("Each of the controller's {term} {what}."),
    };
    (fault.term, fault.how) = (Some(term), Some(how.to_owned()));
    fault
}

/// The two words as they are given, or else swapped.
fn either(keeps_order: bool, [one, other]: [&str; 2]) -> [&str; 2] {
    if keeps_order { [one, other] } else { [other, one] }
}

/// Fills in the fault's joints and numbers. Gives its `how`, and the rest of its sentence.
fn linear(
    fault: &mut Diagnosis,
    named: &NamedTerm,
    sources: &[usize],
    factors: &[f64],
    is_raw: bool,
) -> (&'static str, String) {
    let is_changed =
        |&at: &usize| (sources[at] != at || factors[at] != 1.0) && named.term.scale[at] != 0.0;
    let changed: Vec<usize> = (0..sources.len()).filter(is_changed).collect();
    let is_moved = changed.iter().any(|&at| sources[at] != at);
    let mut items = Vec::new();
    for &at in &changed {
        let (own, source, factor) =
            (&named.elements[at], &named.elements[sources[at]], factors[at]);
        fault.joints.push(own.clone());
        fault.holds.extend(is_moved.then(|| source.clone()));
        fault.scale.push(factor);
        let added =
            if is_raw { factor * named.defaults[sources[at]] - named.defaults[at] } else { 0.0 };
        fault.offset.push(added * named.term.scale[at]);
        items.push(match is_moved {
            true => format!("{own} holds {}{source}", if factor < 0.0 { "minus " } else { "" }),
            false => format!("{own} {} times", number(factor)),
        });
    }
    if is_moved {
        let how = if named.is_of_joints() { "joint_order" } else { "axis_order" };
        return (how, format!("is in another order: {}", with_commas(&items)));
    }
    let factor = fault.scale.first().copied().unwrap_or(1.0);
    if fault.scale.iter().any(|&other| other != factor) {
        return ("scale", format!("has other scales than the task's: {}", with_commas(&items)));
    }
    let shown = named.term.scale.iter().filter(|&&scale| scale != 0.0).count();
    let place = match changed.len() == shown {
        true => String::new(),
        false => format!(" in {}", with_commas(&fault.joints)),
    };
    let is_angular = named.is_angular() || fault.joints == ["yaw_rate"];
    match factor {
        -1.0 => ("sign", format!("has the wrong sign{place}")),
        0.0 if fault.offset.iter().all(|&offset| offset == 0.0) => {
            ("zero", format!("is always zero{place}"))
        }
        _ if factor == DEGREES && is_angular => {
            ("degrees", format!("is in degrees{place}, and should be in radians"))
        }
        _ if factor == 1.0 / DEGREES && is_angular => (
            "degrees",
            format!(
                "is the logged reading turned from degrees into radians{place}; log radians or, if \
                 these are radians, leave that step out"
            ),
        ),
        _ => ("scale", format!("is {} times what it should be{place}", number(factor))),
    }
}

/// `rivals` are mistakes of different kinds, each of which fits every row.
pub fn unknown(named: &NamedTerm, tally: &Mismatches, rivals: &[Diagnosis]) -> Diagnosis {
    let mut joints = Vec::new();
    for (element, _) in named.elements.iter().zip(&tally.elements).filter(|(_, differs)| **differs)
    {
        joints.push(element.clone());
    }
    let how = match rivals.is_empty() {
        true => "no known mistake accounts for that",
        false => "the log varies too little to tell how",
    };
    let summary = format!(
        "The controller's {} is not what the sensors give, by up to {} in {}, in {} of the rows \
         from {} to {}; {how}.",
        named.name,
        number(tally.largest),
        with_commas(&joints),
        tally.rows.count,
        tally.rows.first,
        tally.rows.last
    );
    let (term, how) = (Some(named.name.clone()), Some("unknown".to_owned()));
    fill!(Diagnosis { code: DiagnosisCode::Term, summary, term, how, joints })
}

/// With three or four digits.
pub fn number(value: f64) -> f64 {
    let slack = value.abs() * 5e-4;
    if value.is_finite() { roundest(value - slack, value + slack) } else { value }
}
