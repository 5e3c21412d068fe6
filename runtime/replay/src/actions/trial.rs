//! Holds an explanation against every row of a log.

use std::collections::VecDeque;
use std::ops::Range;

use super::explanation::{Explanation, Mapping, Scatter};
use super::rows::Row;
use super::settling::Doubt;
use crate::Tally;

/// A row is a multiple of the policy's action if that leaves under this share of its squared error.
const IN_PROPORTION: f64 = 0.0025;

/// The rows that an explanation has to account for.
#[derive(Clone)]
pub struct Scope {
    pub rows: Range<usize>,
    pub doubt: Doubt,
}

impl Scope {
    pub fn all() -> Scope {
        Scope { rows: 0..usize::MAX, doubt: Doubt::default() }
    }

    /// A shifted action at the edge of an episode has nothing to be compared with.
    pub fn takes(&self, logged: &Row, source: &Row) -> bool {
        self.rows.contains(&logged.number) && logged.episode == source.episode
    }
}

#[derive(Debug, Clone, Default)]
pub struct JointTrial {
    pub mismatches: usize,
    pub largest_error: f64,
    /// The least and the most that is logged.
    pub extent: Option<[f64; 2]>,
    /// How many values were cut off at each end of its range.
    pub clipped: [usize; 2],
    scatter: Scatter,
}

/// An explanation, and how the rows that it has been given so far bear it out.
pub struct Trial {
    pub explanation: Explanation,
    pub scope: Scope,
    /// The last rows, as far back as the shift reaches.
    window: VecDeque<Row>,
    pub joints: Vec<JointTrial>,
    /// How many rows and episodes it was given, whether or not they were judged.
    pub rows: usize,
    pub episodes: usize,
    /// How many rows were in scope, and had a row to be compared with.
    pub judged: usize,
    pub mismatched: Tally,
    pub not_finite: Tally,
    /// The rows that differ by no more than an unknown state at the start could make them.
    pub unsettled: Tally,
    /// How many of those are only a multiple of the policy's action.
    pub in_proportion: usize,
    /// For each row that is in doubt, its largest error as a multiple of what is allowed.
    pub early_errors: Vec<f64>,
    /// The largest error that was excused in those rows.
    pub excused_error: f64,
    /// Whether a clip cut off any value, even in a row that is in doubt.
    pub needs_clip: bool,
    /// The rows that fit, and would not without the shift.
    pub mended: usize,
    /// The mismatched rows in which the log has the same action as in the row before.
    pub repeated: usize,
    /// The rows that fit only by a tie of discrete actions.
    pub ties: usize,
    /// Whether any replayed action differs from the first by more than is allowed.
    pub has_moved: bool,
    first_action: Vec<f64>,
    last_logged: Vec<f64>,
    squared_actions: f64,
    /// The sum of the variances that rounding gives, in observations and actions.
    variances: f64,
}

impl Trial {
    pub fn new(explanation: Explanation, scope: Scope) -> Trial {
        Trial {
            joints: vec![JointTrial::default(); explanation.mappings.len()],
            last_logged: vec![f64::NAN; explanation.mappings.len()],
            explanation,
            scope,
            window: VecDeque::new(),
            rows: 0,
            episodes: 0,
            judged: 0,
            mismatched: Tally::default(),
            not_finite: Tally::default(),
            unsettled: Tally::default(),
            in_proportion: 0,
            early_errors: Vec::new(),
            excused_error: 0.0,
            needs_clip: false,
            mended: 0,
            repeated: 0,
            ties: 0,
            has_moved: false,
            first_action: Vec::new(),
            squared_actions: 0.0,
            variances: 0.0,
        }
    }

    pub fn add(&mut self, row: &Row) {
        (self.rows, self.episodes) = (row.number + 1, row.episode + 1);
        let shift = self.explanation.shift;
        if shift == 0 {
            return self.judge(row, row);
        }
        self.window.push_back(row.clone());
        if self.window.len() > shift.unsigned_abs()
            && let Some(oldest) = self.window.pop_front()
        {
            if shift > 0 { self.judge(row, &oldest) } else { self.judge(&oldest, row) }
        }
    }

    fn judge(&mut self, logged: &Row, source: &Row) {
        if !self.scope.takes(logged, source) {
            return;
        }
        if self.first_action.is_empty() {
            self.first_action = source.cells.iter().map(|cell| cell.replayed).collect();
        }
        let doubt = self.scope.doubt.at(source.number);
        let (mut is_finite, mut differs, mut is_beyond_doubt) = (true, false, false);
        let (mut is_mended, mut is_repeated, mut is_tie, mut worst) = (false, true, false, 0f64);
        // These sums give the cosine between the row's errors and its action, which is near 1 or -1
        // if the row is only a multiple of the action.
        let (mut errors, mut products, mut sizes) = (0.0, 0.0, 0.0);
        for (at, mapping) in self.explanation.mappings.iter().enumerate() {
            let (cell, from) = (&logged.cells[at], &source.cells[mapping.source]);
            let joint = &mut self.joints[at];
            is_repeated &= std::mem::replace(&mut self.last_logged[at], cell.logged) == cell.logged;
            if !(cell.logged.is_finite() && from.replayed.is_finite()) {
                is_finite = false;
                joint.mismatches += 1;
                continue;
            }
            let [low, high] = joint.extent.unwrap_or([cell.logged; 2]);
            joint.extent = Some([low.min(cell.logged), high.max(cell.logged)]);
            let (error, allowance) = (mapping.error(cell, from), mapping.allowance(cell, from));
            let (off, size) =
                (cell.logged - mapping.apply(from.replayed), mapping.scale * from.replayed);
            errors += off * off;
            products += off * size;
            sizes += size * size;
            let doubt = doubt * mapping.scale.abs();
            let is_wrong = error > allowance + doubt;
            (differs, is_beyond_doubt) =
                (differs || error > allowance, is_beyond_doubt || is_wrong);
            worst = worst.max(error / (allowance + f64::MIN_POSITIVE));
            joint.mismatches += usize::from(is_wrong);
            if is_wrong || error <= allowance {
                joint.largest_error = joint.largest_error.max(error);
            } else {
                self.excused_error = self.excused_error.max(error);
            }
            let unclipped = mapping.unclipped(from.replayed);
            let is_below = unclipped < mapping.range[0] - allowance;
            let is_above = unclipped > mapping.range[1] + allowance;
            self.needs_clip |= is_below || is_above;
            if doubt <= allowance {
                joint.scatter.add(mapping, cell, from);
                joint.clipped[0] += usize::from(is_below);
                joint.clipped[1] += usize::from(is_above);
            }
            is_mended |= mapping.error(cell, &logged.cells[mapping.source]) > 2.0 * allowance;
            is_tie |= from.rival != from.replayed && cell.logged != mapping.apply(from.replayed);
            let plain_allowance = Mapping::plain(at).allowance(from, from);
            self.has_moved |=
                (from.replayed - self.first_action[mapping.source]).abs() > plain_allowance;
            self.squared_actions += from.replayed * from.replayed;
            self.variances += from.variance + cell.rounding * cell.rounding / 3.0;
        }
        self.judged += 1;
        if doubt > 0.0 {
            self.early_errors.push(worst);
        }
        match () {
            _ if !is_finite => self.not_finite.add(logged.number),
            _ if is_beyond_doubt => {
                self.mismatched.add(logged.number);
                self.repeated += usize::from(is_repeated);
            }
            _ if differs => {
                self.unsettled.add(logged.number);
                self.in_proportion +=
                    usize::from(products * products > (1.0 - IN_PROPORTION) * errors * sizes);
            }
            _ => {
                self.mended += usize::from(is_mended);
                self.ties += usize::from(is_tie);
            }
        }
    }

    /// The joints whose errors are each within the slack, but too large on the whole.
    pub fn scattered(&self) -> Vec<usize> {
        let mappings = &self.explanation.mappings;
        (0..mappings.len())
            .filter(|&at| self.joints[at].scatter.is_excessive(&mappings[at]))
            .collect()
    }

    /// Whether it accounts for every row that holds numbers.
    pub fn fits(&self) -> bool {
        self.mismatched.count == 0 && self.scattered().is_empty()
    }

    /// The first row after those that are unsettled.
    pub fn settled_row(&self) -> Option<usize> {
        (self.unsettled.count > 0).then_some(self.unsettled.last + 1)
    }

    pub fn largest_error(&self) -> f64 {
        self.joints.iter().fold(0.0, |most, joint| joint.largest_error.max(most))
    }

    /// The root mean square of the replayed actions.
    pub fn action_size(&self) -> f64 {
        (self.squared_actions / (self.judged * self.joints.len()).max(1) as f64).sqrt()
    }

    /// How large a fault rounding could hide, as a share of the actions' size. Of discrete actions
    /// it is the share that were excused, doubled likewise.
    pub fn blur(&self) -> f64 {
        let of_ties = self.ties as f64 / self.judged.max(1) as f64;
        2.0 * (self.variances / (self.squared_actions + f64::MIN_POSITIVE)).sqrt().max(of_ties)
    }
}
