//! Puts an explanation that fits into a diagnosis for each of its faults.

use rldb_record::{Diagnosis, DiagnosisCode, fill};

use super::Subject;
use super::explanation::{Mapping, State};
use super::settling::MIN_SETTLED_ROWS;
use super::trial::Trial;
use crate::phrases::{listed, rows};

/// Limits and scales that are closer than this, as a share, are the same but for rounding.
const ALIKE: f64 = 2e-3;

pub fn diagnosis(code: DiagnosisCode, how: Option<&str>, summary: String) -> Diagnosis {
    fill!(Diagnosis { code, how: how.map(String::from), summary })
}

/// There are none if the log is just what the policy gives, once its state has settled.
pub fn faults(trial: &Trial, subject: &Subject) -> Vec<Diagnosis> {
    let all = [state, shift, order, scale, clip];
    all.iter().filter_map(|fault: &fn(&Trial, &Subject) -> _| fault(trial, subject)).collect()
}

fn state(trial: &Trial, subject: &Subject) -> Option<Diagnosis> {
    let (how, summary) = match trial.explanation.variant.state {
        State::NeverCarried => (
            "never_carried",
            "The policy's state is never carried: each action is what it gives at the start of an \
             episode. Feed each step's state outputs into the next step.",
        ),
        State::NeverReset => (
            "never_reset",
            "The policy's state is never reset: it goes on from one episode into the next. Zero it \
             when an episode starts.",
        ),
        State::Carried if subject.starts_episode && trial.settled_row().is_some() => (
            "not_reset",
            "The log says that an episode starts at its first row, but the policy's state was not \
             reset there. Zero it when an episode starts or, if the log begins in the middle of a \
             run, do not mark that row.",
        ),
        State::Carried => return None,
    };
    Some(diagnosis(DiagnosisCode::State, Some(how), summary.to_owned()))
}

fn shift(trial: &Trial, _: &Subject) -> Option<Diagnosis> {
    let shift = Some(trial.explanation.shift).filter(|&shift| shift != 0)?;
    let rows = rows(shift.unsigned_abs());
    let (code, summary) = match shift > 0 {
        true => (
            DiagnosisCode::Late,
            format!(
                "The actions are {rows} late: each row has the policy's answer to the observation \
                 {rows} before. Either the controller acts on old readings, or it logs a row before \
                 the policy has run."
            ),
        ),
        false => (
            DiagnosisCode::Early,
            format!(
                "The actions are {rows} early: each row has the policy's answer to the observation \
                 {rows} after. The log most likely pairs each action with an older observation."
            ),
        ),
    };
    let mut fault = diagnosis(code, None, summary);
    fault.shift_rows = Some(shift.unsigned_abs() as u64);
    Some(fault)
}

fn order(trial: &Trial, subject: &Subject) -> Option<Diagnosis> {
    trial.explanation.is_reordered().then_some(())?;
    let (mut fault, mut moves) = (diagnosis(DiagnosisCode::Order, None, String::new()), Vec::new());
    for (joint, Mapping { source, .. }) in trial.explanation.mappings.iter().enumerate() {
        if *source != joint {
            let (place, held) = (&subject.names[joint], &subject.names[*source]);
            moves.push(format!("{held} in place of {place}"));
            fault.joints.push(place.clone());
            fault.holds.push(held.clone());
        }
    }
    fault.summary = format!(
        "The actions are in another joint order: the log has {}. Check the map between the policy's \
         joints and the robot's.",
        listed(&moves)
    );
    Some(fault)
}

fn scale(trial: &Trial, subject: &Subject) -> Option<Diagnosis> {
    let explanation = Some(&trial.explanation).filter(|it| it.has_lines())?;
    let how = explanation.is_targets.then_some("targets");
    let (mut fault, mut lines) = (diagnosis(DiagnosisCode::Scale, how, String::new()), Vec::new());
    for (mapping, name) in explanation.mappings.iter().zip(&subject.names) {
        if mapping.has_line() {
            let sign = if mapping.offset < 0.0 { '-' } else { '+' };
            let (scale, offset) = (number(mapping.scale), number(mapping.offset.abs()));
            lines.push(match (mapping.scale == 1.0, mapping.offset == 0.0) {
                (true, _) => format!("action {sign} {offset}"),
                (_, true) => format!("{scale} x action"),
                _ => format!("{scale} x action {sign} {offset}"),
            });
            fault.joints.push(name.clone());
            fault.scale.push(mapping.scale);
            fault.offset.push(mapping.offset);
        }
    }
    let lines = by_joint(&lines, &fault.joints, subject);
    fault.summary = match (explanation.is_targets, subject.targets.is_empty()) {
        (true, _) => format!(
            "The log has the task's joint targets, and not the policy's actions: {lines}. They are \
             the right targets, and pass if they are named or chosen as `targets`."
        ),
        (_, true) => format!(
            "The actions have a scale or an offset, as joint targets would: {lines}. Log the \
             policy's own output, or give the task to check them against."
        ),
        _ => format!(
            "The actions have a scale or an offset that does not make the task's targets: {lines}. \
             Check the controller's action scale, signs and default pose."
        ),
    };
    Some(fault)
}

fn are_alike(one: f64, other: f64) -> bool {
    (one - other).abs() <= ALIKE * one.abs()
}

/// The limits that a joint's values were cut off at. The task's own are part of making a target.
pub fn clip_of(trial: &Trial, joint: usize, subject: &Subject) -> [Option<f64>; 2] {
    let mapping = &trial.explanation.mappings[joint];
    let target = subject.targets.get(mapping.source).filter(|_| trial.explanation.is_targets);
    [0, 1].map(|end| {
        let limit = mapping.range[end];
        let is_own = target.is_some_and(|target| are_alike(limit, target.range[end]));
        (trial.joints[joint].clipped[end] > 0 && !is_own).then_some(limit)
    })
}

fn clip(trial: &Trial, subject: &Subject) -> Option<Diagnosis> {
    let (mut fault, mut limits) = (diagnosis(DiagnosisCode::Clip, None, String::new()), Vec::new());
    let (mut is_tasks, mut sizes) = (!trial.explanation.has_lines(), Vec::new());
    for (joint, name) in subject.names.iter().enumerate() {
        let ends = clip_of(trial, joint, subject);
        let own = subject.clips.get(trial.explanation.mappings[joint].source);
        let mut shown = Vec::new();
        for (end, limit) in ends.iter().enumerate() {
            let Some(limit) = *limit else { continue };
            is_tasks &= own.is_some_and(|own| are_alike(limit, own[end]));
            sizes.push(if end == 0 { -limit } else { limit });
            shown.push(number(limit));
        }
        if !shown.is_empty() {
            limits.push(shown.join(" and "));
            fault.joints.push(name.clone());
            fault.low.push(ends[0]);
            fault.high.push(ends[1]);
        }
    }
    let size = *sizes.first()?;
    let limits = match size > 0.0 && sizes.len() > 1 && sizes.iter().all(|&it| are_alike(size, it))
    {
        true => format!("±{}, which cuts off {}", number(size), listed(&fault.joints)),
        false => by_joint(&limits, &fault.joints, subject),
    };
    let advice = match is_tasks {
        true => "That is the task's own clip, so log the action before it.",
        false => "Check that the policy was trained with that clip.",
    };
    fault.how = is_tasks.then(|| "task".to_owned());
    fault.summary = format!("The actions are clipped at {limits}. {advice}");
    Some(fault)
}

pub fn too_short(trial: &Trial, subject: &Subject) -> Diagnosis {
    let what = if subject.is_recurrent { "state" } else { "history" };
    let summary = format!(
        "The log seems to begin in the middle of a run, and its {} are too few to judge: the {what} \
         that it lacks still shows in row {}, and {MIN_SETTLED_ROWS} settled rows are needed. Log \
         for longer, or from the start of an episode.",
        rows(trial.rows),
        trial.unsettled.last
    );
    diagnosis(DiagnosisCode::State, Some("unsettled"), summary)
}

pub fn pass(trial: &Trial, subject: &Subject, is_rounded: bool) -> String {
    let within = if is_rounded { ", to within the log's rounding" } else { "" };
    let what = if subject.is_recurrent { "state" } else { "history" };
    match trial.settled_row() {
        None => format!("The actions are the policy's in all {}{within}.", rows(trial.judged)),
        Some(row) => format!(
            "The actions are the policy's from row {row} to the last, {}{within}. The log seems to \
             begin in the middle of a run, so the rows before that, in which the {what} settles, are not \
             judged. If it begins an episode, mark its first row in 'episode_starts'.",
            trial.rows - 1
        ),
    }
}

/// One text if it holds for all joints, and otherwise each with its joint.
fn by_joint(texts: &[String], joints: &[String], subject: &Subject) -> String {
    if texts.iter().all(|text| *text == texts[0]) {
        let is_all = joints.len() == subject.names.len();
        return if is_all {
            texts[0].clone()
        } else {
            format!("{} for {}", texts[0], listed(joints))
        };
    }
    let each = texts.iter().zip(joints).map(|(text, joint)| format!("{text} for {joint}"));
    listed(&each.collect::<Vec<_>>())
}

/// With three significant digits.
pub fn number(value: f64) -> String {
    let text = format!("{value:.2e}");
    let plain = text.parse::<f64>().ok().filter(|it| *it == 0.0 || (1e-4..1e6).contains(&it.abs()));
    plain.map_or(text, |value| value.to_string())
}
