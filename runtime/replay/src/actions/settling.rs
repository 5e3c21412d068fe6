//! A log that begins in the middle of a run lacks the state and the history that the policy had.
//!
//! How long that matters is measured: the policy runs over the first rows again from other states,
//! and the log may differ only where, and about as much as, those runs differ.

use anyhow::Result;

use super::explanation::Variant;
use super::trial::Trial;
use super::{Replays, Subject};

/// The true state may be this many times as far off as those that were tried.
const MARGIN: f64 = 10.0;
/// A state that still matters after so many rows, or values, is taken never to settle.
const MAX_ROWS: usize = 20_000;
const MAX_VALUES: usize = 1 << 21;
/// Fewer settled rows than this show too little for a pass.
pub const MIN_SETTLED_ROWS: usize = 20;
/// A state fades, so its last trace is at most this many times what is allowed.
const LAST_TRACE: f64 = 30.0;
/// In a log that is too short, the errors at its end are at most this share of those at its start,
/// and those are at least this share of what another state did.
const FADED: f64 = 0.6;
const LIKE_A_STATE: f64 = 0.1;

/// For each of the first rows, how far an unknown start may have moved its action.
#[derive(Debug, Clone, Default)]
pub struct Doubt {
    amounts: Vec<f64>,
    warm_up_rows: usize,
}

impl Doubt {
    /// Runs the policy over the first rows from several wrong states, and sees how far they move
    /// it.
    pub fn measure(
        replays: &mut dyn Replays,
        variant: Variant,
        subject: &Subject,
    ) -> Result<Doubt> {
        let variant = Variant { jitters: false, ..variant };
        let width = subject.names.len();
        let mut usual: Vec<f64> = Vec::new();
        let mut first_row = None;
        replays.run(variant, MAX_ROWS.min(MAX_VALUES / width), &mut |row| {
            first_row.get_or_insert(row.number);
            usual.extend(row.cells.iter().map(|cell| cell.replayed));
        })?;
        let first_row = first_row.unwrap_or_default();
        let rows = first_row + usual.len() / width;
        let mut amounts = vec![0f64; rows];
        // Each run leaves the state that the next begins with: from the end, and from further up.
        for length in [rows, rows / 3 + 1, rows] {
            replays.run(
                Variant { is_disturbed: true, ..variant },
                length.min(rows),
                &mut |row| {
                    for (cell, usual) in
                        row.cells.iter().zip(&usual[(row.number - first_row) * width..])
                    {
                        let moved = MARGIN * (cell.replayed - usual).abs();
                        // Less than this is only arithmetic, which never dies away.
                        if moved > cell.tolerance / 2.0 {
                            amounts[row.number] = amounts[row.number].max(moved);
                        }
                    }
                },
            )?;
        }
        // A row is in as much doubt as any that follows it.
        for row in (1..rows).rev() {
            amounts[row - 1] = amounts[row - 1].max(amounts[row]);
        }
        // A history that is wrong for its first rows disturbs the state anew in each of them.
        let warm_up_rows = if subject.starts_episode { 0 } else { subject.warm_up_rows };
        let mut all = vec![f64::MAX; warm_up_rows];
        all.extend(amounts);
        Ok(Doubt { amounts: all, warm_up_rows })
    }

    /// Whether it has hardly faded by the last row that was tried.
    pub fn lasts(&self) -> bool {
        self.amounts.last().is_some_and(|&last| last > FADED * self.at(self.warm_up_rows))
    }

    pub fn at(&self, row: usize) -> f64 {
        self.amounts.get(row).copied().unwrap_or(0.0)
    }
}

/// Whether the rows that a trial has excused differ as a state that settles would make them: from
/// the first row on, and less and less. Otherwise they are a fault that only lies near the start.
pub fn has_faded(trial: &Trial, subject: &Subject) -> bool {
    let Some(settled) = trial.settled_row() else { return true };
    let (doubt, errors) = (&trial.scope.doubt, &trial.early_errors);
    let largest = |errors: &[f64]| errors.iter().fold(0f64, |most, &error| most.max(error));
    let shift = trial.explanation.shift.unsigned_abs();
    if errors.is_empty() || settled <= doubt.warm_up_rows + shift {
        return true;
    }
    // A discrete action is right or wrong, and shows nothing of how far off the state is.
    if subject.is_discrete {
        return has_settled(trial);
    }
    // A controller that fades its actions in scales all joints alike, which no state does. One or
    // two joints are in proportion by chance.
    let is_faded_in =
        trial.joints.len() > 2 && trial.in_proportion > (trial.unsettled.count / 4).max(2);
    if is_faded_in || trial.unsettled.first > doubt.warm_up_rows + shift + 1 {
        return false;
    }
    if has_settled(trial) {
        // A state that is only the last few observations ends all at once, as does an episode.
        let last = errors.iter().rfind(|&&error| error > 1.0);
        return doubt.at(settled + 1) == 0.0 || last.is_none_or(|&error| error <= LAST_TRACE);
    }
    let quarter = errors.len().div_ceil(4);
    let is_fading =
        largest(&errors[errors.len() - quarter..]) <= FADED * largest(&errors[..quarter]);
    is_fading && trial.excused_error >= LIKE_A_STATE * doubt.at(doubt.warm_up_rows) / MARGIN
}

/// Whether enough rows were judged after those that were excused.
pub fn has_settled(trial: &Trial) -> bool {
    trial.settled_row().is_none_or(|settled| trial.rows >= settled + MIN_SETTLED_ROWS)
}
