//! Holds a log's actions against the policy's, and finds what explains any difference.
//!
//! One pass compares every row, and keeps a [`Sample`]. If they differ, explanations are fitted to
//! the sample, and another pass tries them on every row. One is named only if it accounts for them
//! all, and no other does so as simply.
//!
//! `rows` pairs each logged value with the replayed one, and says how far apart they may be. `fit`
//! proposes each [`Explanation`], `trial` holds one against the whole log, and `search` chooses
//! among those that fit. `settling` excuses the first rows of a log that begins in the middle of a
//! run. `words` and `unknown` write the diagnosis.

mod explanation;
mod fit;
mod rows;
mod sample;
mod search;
mod settling;
#[cfg(test)]
mod tests;
mod trial;
mod unknown;
mod words;

use anyhow::Result;
use rldb_record::{JointActions, Replay, Warning, WarningCode, fill};

pub use self::explanation::{Explanation, Mapping, State, Variant};
pub use self::rows::{Comparer, Limits, Outputs, Row};
use self::sample::Sample;
use self::search::{Finding, Search};
use self::trial::{Scope, Trial};
pub use self::unknown::NOT_FINITE;

const MAX_SHOWN_JOINTS: usize = 64;
/// This many rows are tried first, to see whether a pass over all of a long log is worth its time.
const GLANCE_ROWS: usize = 200;
/// Rounding that could hide a fault of this share of the actions' size is worth a warning.
const NOTICEABLE_BLUR: f64 = 0.02;
/// If it could hide one of this share, the log shows too little to pass.
const MAX_BLUR: f64 = 0.1;

/// Runs the policy over the log.
pub trait Replays {
    /// Hands over the log's first rows, in order.
    fn run(&mut self, variant: Variant, max_rows: usize, take: &mut dyn FnMut(Row)) -> Result<()>;

    /// From now on, a variant that feeds its own action takes it from the log by this explanation.
    fn guide(&mut self, _: Option<Explanation>) {}
}

/// What is known of the policy and its log beforehand.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    /// One for each value of the action.
    pub names: Vec<String>,
    pub is_discrete: bool,
    pub is_recurrent: bool,
    pub draws_noise: bool,
    /// Its observations are rebuilt from raw sensors.
    pub is_rebuilt: bool,
    /// How many of those are wrong at first, if the log begins in the middle of a run.
    pub warm_up_rows: usize,
    /// The log says that an episode starts at its first row.
    pub starts_episode: bool,
    /// What the policy is given has lost digits.
    pub has_rounded_inputs: bool,
    /// With a task: how each value of the action becomes a joint's target.
    pub targets: Vec<Mapping>,
    /// With a task: its clip on each value of the action.
    pub clips: Vec<[f64; 2]>,
}

/// One pass over the log, in which it is taken to be just what the variant gives.
struct Pass {
    trial: Trial,
    sample: Sample,
}

impl Pass {
    fn run(
        replays: &mut dyn Replays,
        variant: Variant,
        max_rows: usize,
        subject: &Subject,
    ) -> Result<Pass> {
        let mut trial = Trial::new(Explanation::plain(variant, subject.names.len()), Scope::all());
        let mut sample = Sample::default();
        replays.run(variant, max_rows, &mut |row| {
            trial.add(&row);
            sample.add(row);
        })?;
        Ok(Pass { trial, sample })
    }
}

/// Fills in the figures and the series of the actions, and adds their faults. Returns what casts
/// doubt on a pass.
pub fn judge(
    replays: &mut dyn Replays,
    subject: &Subject,
    replay: &mut Replay,
) -> Result<Vec<Warning>> {
    let pass = usual_pass(replays, subject)?;
    let mut search = Search::new(replays, subject, &pass);
    let finding = if pass.trial.fits() { None } else { Some(search.run()?) };
    // `shown` is the trial whose figures go into the record.
    let (mut faults, mut shown) = (Vec::new(), &pass.trial);
    // A log of shifted actions may have NaN in the rows that it has no action for.
    let best = if let Some(Finding::Explained(trial)) = &finding { trial } else { &pass.trial };
    faults.extend(unknown::not_finite(best, &pass.sample));
    match &finding {
        None => {}
        Some(Finding::Explained(trial)) => {
            faults.extend(words::faults(trial, subject));
            shown = search.unsettled.as_ref().unwrap_or(shown);
            shown = if faults.is_empty() { trial } else { shown };
        }
        Some(Finding::TooShort(trial)) => faults.push(words::too_short(trial, subject)),
        Some(Finding::Ambiguous(trials)) => faults.push(unknown::ambiguous(trials, subject)),
        Some(Finding::Unexplained { in_part }) => {
            shown = search.unsettled.as_ref().unwrap_or(shown);
            faults.push(unknown::unexplained(shown, in_part.as_deref(), subject));
        }
    }
    let mut warnings = Vec::new();
    if faults.is_empty() && shown.blur() > MAX_BLUR {
        faults.push(unknown::too_coarse(shown));
    } else if faults.is_empty() {
        replay.summary = words::pass(shown, subject, !replay.rounding.is_empty());
        warnings = doubts_of_pass(shown);
    }
    for mut fault in faults {
        if fault.first_row.is_none() && shown.mismatched.count > 0 {
            fault.first_row = Some(shown.mismatched.first as u64);
            fault.last_row = Some(shown.mismatched.last as u64);
        }
        replay.add_fault(fault);
    }
    describe(shown, &pass.sample, subject, replay);
    Ok(warnings)
}

/// Jitters take time, and observations that only look rounded must excuse nothing that needs no
/// excuse. So there are none if the log fits without them.
fn usual_pass(replays: &mut dyn Replays, subject: &Subject) -> Result<Pass> {
    let exact = Variant::default();
    if !subject.has_rounded_inputs {
        return Pass::run(replays, exact, usize::MAX, subject);
    }
    if Pass::run(replays, exact, GLANCE_ROWS, subject)?.trial.fits() {
        let pass = Pass::run(replays, exact, usize::MAX, subject)?;
        if pass.trial.fits() {
            return Ok(pass);
        }
    }
    Pass::run(replays, Variant { jitters: true, ..exact }, usize::MAX, subject)
}

/// The warnings for a log that passes, but on weak evidence.
fn doubts_of_pass(trial: &Trial) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if trial.blur() > NOTICEABLE_BLUR {
        warnings.push(WarningCode::WeakEvidence.with(format!(
            "the log's rounding would hide a fault of about {:.0}% of the actions' size; log more digits",
            100.0 * trial.blur()
        )));
    }
    if !trial.has_moved {
        warnings.push(WarningCode::WeakEvidence.with(
            "the action never changes, so one that is early or late would not show; log the robot \
             in motion",
        ));
    }
    warnings
}

/// Puts the trial's figures into the record, with the rows to draw of the joints that differ most.
fn describe(trial: &Trial, sample: &Sample, subject: &Subject, replay: &mut Replay) {
    let rows = sample.shown();
    replay.rows = trial.rows as u64;
    replay.settled_row = trial.settled_row().map(|row| row as u64);
    replay.mismatched_rows = (trial.mismatched.count + trial.not_finite.count) as u64;
    replay.max_abs_diff = Some(trial.largest_error()).filter(|error| error.is_finite());
    replay.shown_rows = rows.iter().map(|row| row.number as u64).collect();
    replay.joints.clear();
    let rank = |at: usize| (trial.joints[at].largest_error, usize::MAX - at);
    for (at, joint) in trial.joints.iter().enumerate() {
        if (0..trial.joints.len()).filter(|&other| rank(other) > rank(at)).count()
            >= MAX_SHOWN_JOINTS
        {
            continue;
        }
        let series = |of: fn(&rows::Cell) -> f64| {
            let values = rows.iter().map(|row| of(&row.cells[at]) as f32);
            values.map(|value| value.is_finite().then_some(value)).collect()
        };
        replay.joints.push(fill!(JointActions {
            name: subject.names[at].clone(),
            mismatches: joint.mismatches as u64,
            max_abs_diff: Some(joint.largest_error).filter(|error| error.is_finite()),
            logged: series(|cell| cell.logged),
            replayed: series(|cell| cell.replayed),
        }));
    }
}
