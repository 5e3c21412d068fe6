//! A short stretch of a log, on which many guesses can be tried at little cost.

use anyhow::Result;

use super::frames::Frames;
use super::mistake::MAX_LAG;
use super::recipe::Cell;
use super::scan::{LOGGED, Scan, acted};
use crate::Portion;

const JUDGED_ROWS: usize = 24;
/// After so many rows, a recurrent policy has all but forgotten the state that it began with.
const SETTLING_ROWS: usize = 64;
/// Beside those that fill the history.
pub const MAX_ROWS: usize = JUDGED_ROWS + SETTLING_ROWS + MAX_LAG;

/// Gives the actions for rows of observations, from a fresh state that is reset at each start.
pub type Act<'a> = dyn FnMut(&[f64], &[bool]) -> Result<Vec<f64>> + 'a;

pub struct Policy<'a> {
    pub act: &'a mut Act<'a>,
    pub is_recurrent: bool,
}

pub struct Window {
    rows: Portion,
    /// The rows before this one only fill the history and settle the state.
    first_judged: usize,
    /// How many rows of its episode come before it, and whether that is the log's first episode.
    elapsed: usize,
    is_in_first_episode: bool,
    frames: Frames,
}

impl Window {
    /// It judges the rows from `at` on, or as soon after that as enough rows have come before.
    pub fn at(scan: &mut Scan<'_>, at: usize, is_recurrent: bool) -> Result<Window> {
        let warm_up = scan.rebuilder.warm_up_rows() + MAX_LAG;
        let lead = warm_up + if is_recurrent { SETTLING_ROWS } else { 0 };
        let first_row = at.saturating_sub(lead);
        let end = first_row + lead + JUDGED_ROWS;
        let mut rows = Portion { first_row, ..Portion::default() };
        let mut last_start = None;
        scan.portions(&mut |portion| {
            rows.arrays.resize(portion.arrays.len(), Default::default());
            for row in 0..portion.rows.min(end - portion.first_row) {
                let number = portion.first_row + row;
                if number < first_row {
                    last_start = if portion.starts[row] { Some(number) } else { last_start };
                    continue;
                }
                rows.rows += 1;
                rows.starts.push(portion.starts[row]);
                for ((key, _), (own_key, values)) in portion.arrays.iter().zip(&mut rows.arrays) {
                    own_key.clone_from(key);
                    values.extend_from_slice(portion.row(key, row).unwrap_or_default());
                }
            }
            portion.first_row + portion.rows < end
        })?;
        // From an episode's start on, all is known.
        let has_start = rows.starts.iter().take(at - first_row + 1).any(|&is_start| is_start);
        let latest = rows.rows.saturating_sub(JUDGED_ROWS).max(warm_up.min(rows.rows / 2));
        let mut window = Window {
            first_judged: if has_start { at - first_row } else { lead.min(latest) },
            elapsed: first_row - last_start.unwrap_or(0),
            is_in_first_episode: last_start.is_none(),
            frames: Frames::new(&scan.rebuilder.task, rows.rows.max(1), true),
            rows,
        };
        window.set_start(scan, scan.rebuilder.start_s);
        Ok(window)
    }

    /// Whether the clock's time at the log's first row has any bearing on it.
    pub fn depends_on_start(&self) -> bool {
        self.is_in_first_episode
            && !self.rows.starts.iter().take(self.first_judged + 1).any(|it| *it)
    }

    /// Takes the clock to have stood at `start_s` in the log's first row.
    pub fn set_start(&mut self, scan: &Scan<'_>, start_s: f64) {
        let mut readings = scan.rebuilder.readings.clone();
        let start_s = if self.is_in_first_episode { start_s } else { 0.0 };
        let first_s = start_s + self.elapsed as f64 * scan.rebuilder.task.step_s();
        for row in 0..self.rows.rows {
            readings.read(&self.rows, row);
            self.frames.add(&readings, (row == 0).then_some(first_s), self.rows.starts[row]);
            let (action, error) = acted(&self.rows, row);
            self.frames.act(action, error);
        }
    }

    /// The sum of the squared differences between the logged observations and these cells', each of
    /// which comes with its column.
    pub fn observation_cost(&self, cells: &[(usize, Cell)]) -> f64 {
        let mut cost = 0.0;
        for row in self.first_judged..self.rows.rows {
            let logged = self.rows.row(LOGGED, row).unwrap_or_default();
            for (column, cell) in cells {
                cost +=
                    squared(logged[*column] - cell.at(&self.frames, self.rows.rows - 1 - row).0);
            }
        }
        cost
    }

    /// The same for the logged actions and the policy's. The policy's action at each place is held
    /// against the logged one at its place in `order`, unless that is empty.
    pub fn action_cost(
        &self,
        cells: &[Cell],
        order: &[usize],
        policy: &mut Policy<'_>,
    ) -> Result<f64> {
        let count = self.rows.rows;
        let first = if policy.is_recurrent { 0 } else { self.first_judged };
        if self.first_judged >= count {
            return Ok(0.0);
        }
        let mut observations = Vec::new();
        for back in (0..count - first).rev() {
            for cell in cells {
                let value = cell.at(&self.frames, back).0;
                observations.push(if value.is_finite() { value } else { 0.0 });
            }
        }
        let actions = (policy.act)(&observations, &self.rows.starts[first..])?;
        let (mut cost, size) = (0.0, actions.len() / (count - first));
        for row in self.first_judged..count {
            let logged = acted(&self.rows, row).0;
            for (at, &action) in actions[(row - first) * size..][..size].iter().enumerate() {
                let logged = logged[order.get(at).copied().unwrap_or(at)];
                cost += if action.is_finite() { squared(logged - action) } else { 1e12 };
            }
        }
        Ok(cost)
    }
}

/// What the log does not tell counts for nothing.
fn squared(difference: f64) -> f64 {
    if difference.is_finite() { difference * difference } else { 0.0 }
}
