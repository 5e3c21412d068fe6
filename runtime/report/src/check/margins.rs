//! Whether a policy takes less of a disturbance.

use rldb_record::{Margin, Verdict};

use super::finding::{Finding, Status, counts};
use crate::disturbances::Disturbance;

/// Repeats count with their smallest margin. It is `None` unless both sides have this margin.
pub fn judge(disturbance: Disturbance, sides: [&[&Margin]; 2], tolerance: f64) -> Option<Finding> {
    let [old, new] = sides.map(|runs| {
        let found = runs.iter().filter_map(|run| Some((disturbance.margin(run)?, *run)));
        found.min_by(|a, b| a.0.total_cmp(&b.0))
    });
    let ((old, _), (new, run)) = old.zip(new)?;
    // Each trial's verdict has allowed for chance. Where the one that set the margin is only a
    // caution, it might have passed, and the margin would then be its amount.
    let doubtful = disturbance.next_trial(run).filter(|next| next.verdict == Verdict::Caution);
    let noise = doubtful.map_or(0.0, |next| next.amount - new);
    let tolerance = tolerance * old;
    // The amounts are multiples of a step, whose rounding must not decide.
    let exceeds = |change: f64, limit: f64| change > limit + 1e-9 * old.abs();
    let status = match old - new {
        loss if exceeds(loss, tolerance.max(noise)) => Status::Worse,
        loss if exceeds(loss, tolerance) => Status::TooNoisy,
        loss if exceeds(-loss, tolerance) => Status::Better,
        _ => Status::Within,
    };
    let change = format!("{}{}", if new > old { "+" } else { "" }, disturbance.shown(new - old));
    Some(Finding {
        measure: disturbance.measure,
        status,
        old: disturbance.shown(old),
        new: disturbance.shown(new),
        amounts: Some([change, disturbance.shown(tolerance), disturbance.shown(noise)]),
        evidence: counts(sides[0].len() as u64, sides[1].len() as u64, "run"),
    })
}
