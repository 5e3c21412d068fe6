//! Stretches of a log that stand for the whole: its start, its first mismatch, its worst rows, and
//! some from all along it.

use super::explanation::Mapping;
use super::rows::Row;

const MAX_STRETCHES: usize = 24;
/// This many stretches are always kept from the log's start, and about `SPREAD_OUT` more at even
/// distances along it.
const AT_START: usize = 4;
const SPREAD_OUT: usize = 8;
/// A stretch has this many rows, or fewer if they would have more values than this.
const STRETCH_ROWS: usize = 100;
const STRETCH_VALUES: usize = 1 << 14;
const MIN_STRETCH_ROWS: usize = 4;
const SHOWN_STRETCHES: usize = 6;

#[derive(Default)]
pub struct Sample {
    stretches: Vec<Stretch>,
    first_mismatch: Option<usize>,
}

struct Stretch {
    /// How many stretches of the log come before it.
    index: usize,
    /// Its worst error, as a multiple of what is allowed.
    badness: f64,
    rows: Vec<Row>,
}

impl Sample {
    pub fn add(&mut self, row: Row) {
        let length = (STRETCH_VALUES / row.cells.len()).clamp(MIN_STRETCH_ROWS, STRETCH_ROWS);
        let index = row.number / length;
        if self.stretches.last().is_none_or(|last| last.index != index) {
            self.make_room(index);
            self.stretches.push(Stretch { index, badness: 0.0, rows: Vec::new() });
        }
        let Some(last) = self.stretches.last_mut() else { return };
        let plain = Mapping::plain(0);
        for cell in &row.cells {
            let badness =
                plain.error(cell, cell) / (plain.allowance(cell, cell) + f64::MIN_POSITIVE);
            last.badness = last.badness.max(if cell.is_finite() { badness } else { f64::INFINITY });
        }
        if last.badness > 1.0 {
            self.first_mismatch.get_or_insert(index);
        }
        last.rows.push(row);
    }

    /// If the sample is full, drops the stretch with the smallest errors among those that may go.
    /// `count` stretches have been seen so far.
    fn make_room(&mut self, count: usize) {
        let stride = count.div_ceil(SPREAD_OUT).next_power_of_two();
        let is_kept = |index: usize| {
            let follows_first = self.first_mismatch.is_some_and(|at| (at..at + 2).contains(&index));
            index < AT_START || index.is_multiple_of(stride) || follows_first
        };
        let mut mildest: Option<(usize, f64)> = None;
        for (at, stretch) in self.stretches.iter().enumerate() {
            if !is_kept(stretch.index) && mildest.is_none_or(|(_, least)| stretch.badness <= least)
            {
                mildest = Some((at, stretch.badness));
            }
        }
        if let Some((at, _)) = mildest.filter(|_| self.stretches.len() >= MAX_STRETCHES) {
            self.stretches.remove(at);
        }
    }

    /// In the log's order.
    pub fn rows(&self) -> Vec<&Row> {
        self.stretches.iter().flat_map(|stretch| &stretch.rows).collect()
    }

    /// The rows to draw, in the log's order.
    pub fn shown(&self) -> Vec<&Row> {
        let is_needed = |it: &Stretch| it.index < 2 || Some(it.index) == self.first_mismatch;
        let rank = |it: &Stretch| (is_needed(it), it.badness, usize::MAX - it.index);
        let is_shown = |one: &&Stretch| {
            self.stretches.iter().filter(|other| rank(other) > rank(one)).count() < SHOWN_STRETCHES
        };
        self.stretches.iter().filter(is_shown).flat_map(|stretch| &stretch.rows).collect()
    }
}
