//! Logged actions beside replayed ones, with how far apart they may be.

use crate::{Portion, Rounding};

/// Rounded observations may move an action this many times as far as any jitter did in its portion.
const OF_PORTION: f64 = 1.25;
/// They may also move it this many times as far as any jitter did in its own row, since a policy may
/// be far more sensitive in a few rows.
const OF_ROW: f64 = 4.0;
/// A row whose action is this many times the usual size has blown up. Significant digits round it
/// so coarsely that it would excuse anything in the other rows.
const BLOWN_UP: f64 = 30.0;
/// A jitter is always half a step, and a rounding error is spread evenly up to that.
const VARIANCE_OF_JITTER: f64 = 1.0 / 3.0;
/// An action that moves by this many deviations has new rounding errors behind it.
const MOVING_DEVIATIONS: f64 = 6.0;

/// Floats agree within `absolute + relative * |logged|`, beside the log's rounding.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub absolute: f64,
    pub relative: f64,
    /// This share of the largest value in a row replaces `absolute` where it is more.
    pub of_row: f64,
}

/// What the policy gave for a portion's rows, end to end.
#[derive(Debug, Default)]
pub struct Outputs {
    pub actions: Vec<f64>,
    /// Empty unless the action is one index, and the model gives what it was chosen by.
    pub scores: Vec<f64>,
}

/// One value of the action, in one row.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cell {
    pub logged: f64,
    pub replayed: f64,
    /// A discrete action that ties with the replayed one. Where none does, it is that one again.
    pub rival: f64,
    /// What arithmetic and the logged action's own rounding may add.
    pub tolerance: f64,
    /// The part of that which is rounding.
    pub rounding: f64,
    /// The most that the rounding of the observations may have moved `replayed`.
    pub slack: f64,
    /// The variance of that.
    pub variance: f64,
    /// Whether its error is independent of that in the row before.
    pub is_moving: bool,
}

#[derive(Debug, Clone)]
pub struct Row {
    pub number: usize,
    /// How many episodes have started after the log's first row.
    pub episode: usize,
    pub cells: Vec<Cell>,
}

/// Pairs the logged actions with the replayed ones, for one pass over a log.
pub struct Comparer {
    limits: Limits,
    rounding: Rounding,
    is_discrete: bool,
    episode: usize,
    /// The last row's replayed action.
    before: Vec<f64>,
    /// For each value, the most that a jitter moved it in the last portion, and then the same for
    /// the rows that have blown up.
    earlier_most: Vec<f64>,
}

impl Comparer {
    /// `rounding` is that of the logged actions.
    pub fn new(limits: Limits, rounding: Rounding, is_discrete: bool) -> Comparer {
        let (before, earlier_most) = (Vec::new(), Vec::new());
        Comparer { limits, rounding, is_discrete, episode: 0, before, earlier_most }
    }

    /// The first of `outputs` is for the observations as they were logged. Any others are for
    /// observations that were jittered by their rounding.
    pub fn rows(&mut self, portion: &Portion, logged: &[f64], outputs: &[Outputs]) -> Vec<Row> {
        let width = logged.len() / portion.rows;
        let (own, jittered) = (&outputs[0], &outputs[1..]);
        let of = |it: &'_ Outputs| {
            if self.is_discrete { &it.scores[..] } else { &it.actions[..] }.to_vec()
        };
        let moved = self.moved(&of(own), &Vec::from_iter(jittered.iter().map(of)), portion.rows);
        let least_size = usual_size(&own.actions, width) / 10.0;
        self.before.resize(width, f64::NAN);
        let mut rows = Vec::new();
        for (row, replayed) in own.actions.chunks(width).enumerate() {
            let number = portion.first_row + row;
            self.episode += usize::from(portion.starts[row] && number > 0);
            let floor = self.floor(size_of(replayed).max(least_size));
            let mut cells = Vec::with_capacity(width);
            for (joint, &replayed) in replayed.iter().enumerate() {
                let at = row * width + joint;
                let mut cell =
                    Cell { logged: logged[at], replayed, rival: replayed, ..Cell::default() };
                if !self.is_discrete {
                    cell.rounding = self.rounding.error(cell.logged);
                    cell.tolerance =
                        floor + self.limits.relative * size_of(&[cell.logged]) + cell.rounding;
                    (cell.slack, cell.variance) = moved.get(at).copied().unwrap_or_default();
                    let step = (replayed - self.before[joint]).abs();
                    cell.is_moving = step > MOVING_DEVIATIONS * cell.variance.sqrt();
                } else if own.scores.is_empty() {
                    for other in jittered.iter().map(|it| it.actions[at]) {
                        cell.consider_rival(other);
                    }
                } else {
                    let count = own.scores.len() / portion.rows;
                    let slack = |at: usize| moved.get(row * count + at).map_or(0.0, |it| it.0);
                    self.find_tie(&mut cell, &own.scores[row * count..][..count], &slack);
                }
                cells.push(cell);
            }
            self.before.copy_from_slice(replayed);
            rows.push(Row { number, episode: self.episode, cells });
        }
        rows
    }

    /// The absolute tolerance for a row whose largest value has this size.
    fn floor(&self, size: f64) -> f64 {
        self.limits.absolute.max(self.limits.of_row * size)
    }

    /// Gives the cell a rival if another action's score is so near the best that it might have won.
    fn find_tie(&self, cell: &mut Cell, scores: &[f64], slack: &dyn Fn(usize) -> f64) {
        let best = cell.replayed as usize;
        let Some(&top) = scores.get(best).filter(|_| cell.replayed.is_finite()) else { return };
        for (other, score) in scores.iter().enumerate() {
            if (top - score).abs() <= self.floor(top.abs()) + slack(best) + slack(other) {
                cell.consider_rival(other as f64);
            }
        }
    }

    /// The slack and the variance of each of `values`. There are none without jitters.
    fn moved(&mut self, values: &[f64], jittered: &[Vec<f64>], rows: usize) -> Vec<(f64, f64)> {
        if jittered.is_empty() || values.is_empty() {
            return Vec::new();
        }
        let width = values.len() / rows;
        let limit = BLOWN_UP * usual_size(values, width);
        let is_wild = Vec::from_iter(values.chunks(width).map(|row| size_of(row) > limit));
        let place = |at: usize| at % width + width * usize::from(is_wild[at / width]);
        let (mut moved, mut most) = (Vec::with_capacity(values.len()), vec![0f64; 2 * width]);
        for (at, value) in values.iter().enumerate() {
            let (mut largest, mut squares) = (0f64, 0.0);
            for step in jittered.iter().map(|it| (it[at] - value).abs()).filter(|it| it.is_finite())
            {
                (largest, squares) = (largest.max(step), squares + step * step);
            }
            most[place(at)] = most[place(at)].max(largest);
            moved.push((OF_ROW * largest, VARIANCE_OF_JITTER * squares / jittered.len() as f64));
        }
        // The last portion may be too short to show how far a jitter can move an action.
        self.earlier_most.resize(2 * width, 0.0);
        for (at, (slack, _)) in moved.iter_mut().enumerate() {
            for like in [at % width, place(at)] {
                *slack = slack.max(OF_PORTION * most[like].max(self.earlier_most[like]));
            }
        }
        self.earlier_most = most;
        moved
    }
}

impl Cell {
    /// Of several, the one that was logged is kept.
    fn consider_rival(&mut self, other: f64) {
        if other != self.replayed && (other == self.logged || self.rival == self.replayed) {
            self.rival = other;
        }
    }

    pub fn is_finite(&self) -> bool {
        self.logged.is_finite() && self.replayed.is_finite()
    }
}

/// The largest magnitude among a row's finite values.
fn size_of(row: &[f64]) -> f64 {
    row.iter().filter(|value| value.is_finite()).fold(0.0, |most, value| value.abs().max(most))
}

/// A row that is far smaller than the usual one is so because large terms have cancelled, and it
/// keeps their rounding. A geometric mean is hardly moved by a few rows that have blown up.
fn usual_size(values: &[f64], width: usize) -> f64 {
    let logs = values.chunks(width).map(|row| size_of(row).max(f64::EPSILON).ln());
    (logs.sum::<f64>() / (values.len() / width) as f64).exp()
}
