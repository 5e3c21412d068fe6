//! What can be said of a log that no one known fault accounts for.

use rldb_record::{Diagnosis, DiagnosisCode};

use super::Subject;
use super::sample::Sample;
use super::trial::Trial;
use super::words::{self, diagnosis, number};
use crate::phrases::{listed, rows};

/// The `how` of rows that hold NaN or infinity.
pub const NOT_FINITE: &str = "not_finite";
/// Errors under this share of the actions' size may come of arithmetic with fewer bits.
const SMALL: f64 = 0.02;

fn unknown(how: Option<&str>, summary: String) -> Diagnosis {
    diagnosis(DiagnosisCode::Unknown, how, summary)
}

pub fn not_finite(trial: &Trial, sample: &Sample) -> Option<Diagnosis> {
    let tally = Some(trial.not_finite).filter(|tally| tally.count > 0)?;
    let first = sample.rows().into_iter().find(|row| row.number == tally.first);
    let whose = match first.map(|row| row.cells.iter().all(|cell| cell.replayed.is_finite())) {
        Some(true) => "The logged action",
        Some(false) => "The observation, or the policy's answer to it,",
        None => "The observation or the action",
    };
    let summary = format!(
        "{whose} is NaN or infinite in row {}, and {} of {} cannot be compared. Find what gave \
         that value.",
        tally.first,
        tally.count,
        rows(trial.rows)
    );
    let mut fault = unknown(Some(NOT_FINITE), summary);
    (fault.first_row, fault.last_row) = (Some(tally.first as u64), Some(tally.last as u64));
    Some(fault)
}

pub fn too_coarse(trial: &Trial) -> Diagnosis {
    let summary = format!(
        "The log is rounded too coarsely to judge: it would hide a fault of about {:.0}% of the \
         actions' size. Log more digits.",
        100.0 * trial.blur()
    );
    unknown(Some("too_coarse"), summary)
}

/// Its faults, as they would follow "the actions are".
fn in_short(trial: &Trial, subject: &Subject) -> String {
    let first = |fault: &Diagnosis| match (fault.code, fault.shift_rows) {
        (DiagnosisCode::Late, Some(count)) => format!("{} late", rows(count as usize)),
        (DiagnosisCode::Early, Some(count)) => format!("{} early", rows(count as usize)),
        (DiagnosisCode::Order, _) => "in another joint order".to_owned(),
        (DiagnosisCode::Scale, _) => "scaled or offset".to_owned(),
        (DiagnosisCode::Clip, _) => "clipped".to_owned(),
        _ => "from another state".to_owned(),
    };
    listed(&words::faults(trial, subject).iter().map(first).collect::<Vec<_>>())
}

pub fn ambiguous(trials: &[Trial], subject: &Subject) -> Diagnosis {
    let each: Vec<String> = trials.iter().map(|trial| in_short(trial, subject)).collect();
    let summary = format!(
        "The actions are not the policy's, and the log cannot tell whether they are {}. Log the \
         robot in more varied motion.",
        each.join(", or ")
    );
    unknown(Some("ambiguous"), summary)
}

pub fn unexplained(trial: &Trial, in_part: Option<&Trial>, subject: &Subject) -> Diagnosis {
    let (tally, mut joints, mut stuck) = (trial.mismatched, Vec::new(), Vec::new());
    let scattered = trial.scattered();
    for (at, joint) in trial.joints.iter().enumerate() {
        if joint.mismatches > trial.not_finite.count || scattered.contains(&at) {
            joints.push(subject.names[at].clone());
            let is_stuck = trial.has_moved && joint.extent.is_some_and(|[low, high]| low == high);
            stuck.extend(is_stuck.then(|| subject.names[at].clone()));
        }
    }
    let which = match joints.len() {
        0 => String::new(),
        count if count == subject.names.len() && count > 1 => ", in all joints".to_owned(),
        _ => format!(", in {}", listed(&joints)),
    };
    let place = match tally.count {
        0 => "on the whole by more than the log's rounding explains".to_owned(),
        1 => format!("in row {} alone", tally.first),
        count => format!(
            "in {count} of {}, from row {} to {}",
            rows(trial.rows),
            tally.first,
            tally.last
        ),
    };
    let has_jump = subject.is_recurrent && tally.first > 0 && trial.episodes == 1;
    let (how, hint) = match in_part {
        Some(part) => {
            ("in_part", format!(" In those rows alone they are {}.", in_short(part, subject)))
        }
        None if subject.draws_noise => (
            "noise",
            " The policy draws noise, so only a log of rldb's own library can match, from the start \
             of an episode and with its seed."
                .to_owned(),
        ),
        None if !stuck.is_empty() => ("stuck", format!(" The log never changes for {}.", listed(&stuck))),
        None if !trial.has_moved && trial.rows > 1 => (
            "still",
            " The policy's action never changes, so the log cannot tell a scale from an offset or a \
             wrong observation; log the robot in motion.".to_owned(),
        ),
        None if tally.count > 1 && trial.repeated == tally.count && !subject.is_discrete => (
            "held",
            " In each of them the log repeats its last action, as when the policy misses a tick or \
             runs more slowly than the log.".to_owned(),
        ),
        None if trial.largest_error() < SMALL * trial.action_size() => (
            "small",
            " That is small, as when the robot runs the model with fewer bits; if it does, replay \
             that very file and backend, or allow a larger tolerance.".to_owned(),
        ),
        None if subject.is_recurrent && !subject.starts_episode && tally.first == 0 => (
            "",
            " If the log begins in the middle of a run, the state that it lacks may never settle; \
             log from the start of an episode."
                .to_owned(),
        ),
        None if has_jump => (
            "",
            " If the controller reset the state there, or the log has lost rows, that would do it; \
             mark each reset in a column episode_starts.".to_owned(),
        ),
        None => ("", " Check that the robot runs this very model, on these very observations.".to_owned()),
    };
    let summary = format!(
        "The actions differ from the policy's {place}{which}, by up to {}, and no known fault \
         accounts for all rows.{hint}",
        number(trial.largest_error())
    );
    let mut fault = unknown(Some(how).filter(|how| !how.is_empty()), summary);
    fault.joints = joints;
    fault
}
