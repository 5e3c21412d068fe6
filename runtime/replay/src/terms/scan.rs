//! One pass over a log, which shows each row beside what its sensors give.

use anyhow::Result;

use super::NamedTerm;
use super::frames::{Frames, Roundings};
use super::mistake::depth;
use super::recipe::{Cell, Recipe};
use crate::sensors::{COMMAND, GYRO, JOINT_POS, JOINT_VEL, LINEAR_VELOCITY};
use crate::{Digits, Portion, Rebuilder, Rounding};

/// The key of the controller's own observations, with the task's inputs end to end.
pub const LOGGED: &str = "logged observation";
/// The key of the action that the next row's `last_action` should be, and then of how far the
/// controller's may be from it. Where that is not known, they are NaN.
pub const ACTED: &str = "acted";

/// So many values show how an array is rounded.
const ENOUGH_VALUES: usize = 500_000;
/// Commands that seem to be rounded by more than this are set in steps, as by a keyboard.
const MAX_COMMAND_ROUNDING: f64 = 0.01;

/// Shows each portion of the log in turn, for as long as the answer is true.
pub type Pass<'a> = dyn FnMut(&mut dyn FnMut(&mut Portion) -> bool) -> Result<()> + 'a;

pub struct Scan<'a> {
    pub rebuilder: Rebuilder,
    pub(crate) terms: Vec<NamedTerm>,
    pub(crate) recipe: Recipe,
    pass: &'a mut Pass<'a>,
    /// Whether the log says where its episodes start.
    has_starts: bool,
    /// How far an observation may be off beside any rounding.
    tolerance: f64,
    /// Of each array that `rows` has in its `keys`, and last of the command and the joints' angles
    /// together.
    digits: [Digits; 8],
    studied_rows: usize,
    /// The first row after the log's own first at which the controller was reset, if the log does
    /// not say so itself.
    pub unmarked_start: Option<usize>,
    /// The key of a sensor that the log has, but not for every row or joint.
    pub patchy_sensor: Option<&'static str>,
}

pub(crate) struct Row<'a> {
    pub number: usize,
    pub frames: &'a Frames,
    /// Empty if the log has no observations.
    pub logged: &'a [f64],
    pub rebuilt: &'a [f64],
    rounding: Rounding,
    tolerance: f64,
}

impl Row<'_> {
    /// How far a logged value may be from the one that the controller had.
    pub fn slack(&self, logged: f64) -> f64 {
        self.rounding.error(logged) + self.tolerance + 1e-6 * logged.abs()
    }

    /// Whether the logged value in this column can be one that is `error` from `expected`.
    pub fn admits(&self, column: usize, (expected, error): (f64, f64)) -> bool {
        let logged = self.logged[column];
        let off = (logged - expected).abs();
        off <= self.tolerance
            || error == f64::INFINITY
            || (logged.is_finite() && off <= error + self.slack(logged))
    }
}

impl<'a> Scan<'a> {
    pub fn new(
        rebuilder: Rebuilder,
        pass: &'a mut Pass<'a>,
        has_starts: bool,
        tolerance: f64,
    ) -> Scan<'a> {
        let terms = NamedTerm::all(&rebuilder.task);
        Scan {
            recipe: Recipe::of(&rebuilder.task, &terms),
            terms,
            rebuilder,
            pass,
            has_starts,
            tolerance,
            digits: Default::default(),
            studied_rows: 0,
            unmarked_start: None,
            patchy_sensor: None,
        }
    }

    /// Each portion, with the starts that its observations show.
    pub(crate) fn portions(&mut self, visit: &mut dyn FnMut(&Portion) -> bool) -> Result<()> {
        let (cells, terms) = (self.recipe.cells(), &self.terms);
        let is_last_action =
            |cell: &Cell| terms[cell.term].is_last_action() && cell.value.gain != 0.0;
        let columns: Vec<usize> =
            (0..cells.len()).filter(|&at| is_last_action(&cells[at])).collect();
        let (mut was_blank, has_starts, unmarked) =
            (true, self.has_starts, &mut self.unmarked_start);
        (self.pass)(&mut |portion| {
            // No policy gives exactly zero for every joint, so only a reset leaves that behind.
            let is_blank = |logged: &[f64]| columns.iter().all(|&column| logged[column] == 0.0);
            let logged = portion.get(LOGGED).filter(|_| columns.len() > 1).unwrap_or_default();
            let blanks: Vec<bool> = logged.chunks(cells.len()).map(is_blank).collect();
            for (row, &is_blank) in blanks.iter().enumerate() {
                let number = portion.first_row + row;
                // A controller may also have forgotten to keep its last action.
                if number == 0 && !(is_blank && blanks.get(1) == Some(&true)) {
                    portion.starts[row] |= is_blank;
                } else if is_blank && !was_blank && !has_starts {
                    portion.starts[row] = true;
                    unmarked.get_or_insert(number);
                }
                was_blank = is_blank;
            }
            visit(portion)
        })
    }

    /// The rows at which an episode starts, by the log's marks or by its observations.
    pub fn starts(&mut self) -> Result<Vec<usize>> {
        let mut starts = Vec::new();
        self.portions(&mut |portion| {
            let rows = (0..portion.rows).filter(|&row| portion.starts[row]);
            starts.extend(rows.map(|row| portion.first_row + row));
            true
        })?;
        Ok(starts)
    }

    /// Each row, for as long as the answer is true.
    ///
    /// A command is often round by design, which looks like rounding. So where `is_strict`, it is
    /// taken to be rounded only as far as the joints' angles are, and fewer mistakes fit it.
    pub(crate) fn rows(
        &mut self,
        is_strict: bool,
        visit: &mut dyn FnMut(&Row<'_>) -> bool,
    ) -> Result<()> {
        let mut rebuilder = self.rebuilder.clone();
        let mut frames = Frames::new(&rebuilder.task, depth(&self.terms), is_strict);
        let orientation = rebuilder.readings.orientation.key();
        let keys = [LINEAR_VELOCITY, GYRO, orientation, COMMAND, JOINT_POS, JOINT_VEL, LOGGED];
        let (mut digits, mut studied) = (std::mem::take(&mut self.digits), self.studied_rows);
        let (tolerance, start_s) = (self.tolerance, rebuilder.start_s);
        let (mut rebuilt, mut patchy) = (Vec::new(), self.patchy_sensor);
        let scanned = self.portions(&mut |portion| {
            if portion.first_row >= studied {
                for (at, key) in keys.into_iter().enumerate() {
                    let values = portion.get(key).unwrap_or_default();
                    if key != LOGGED && values.iter().any(|value| !value.is_finite()) {
                        patchy.get_or_insert(key);
                    }
                    if portion.first_row * (values.len() / portion.rows) < ENOUGH_VALUES
                        || key == COMMAND
                    {
                        digits[at].add(values);
                        if [COMMAND, JOINT_POS].contains(&key) {
                            digits[keys.len()].add(values);
                        }
                    }
                }
                studied = portion.first_row + portion.rows;
            }
            let [linear_velocity, gyro, orientation, own, joint_pos, joint_vel, rounding, shared] =
                digits.each_ref().map(Digits::rounding);
            let is_by_design = own == Rounding::None || own.error(1.0) > MAX_COMMAND_ROUNDING;
            let command = if is_strict || is_by_design { shared } else { own };
            frames.roundings =
                Roundings { linear_velocity, gyro, orientation, command, joint_pos, joint_vel };
            (0..portion.rows).all(|row| {
                let number = portion.first_row + row;
                rebuilt.clear();
                rebuilt.extend_from_slice(rebuilder.observe(portion, row));
                frames.add(
                    &rebuilder.readings,
                    (number == 0).then_some(start_s),
                    portion.starts[row],
                );
                let logged = portion.row(LOGGED, row).unwrap_or_default();
                let row_shown =
                    Row { number, frames: &frames, logged, rebuilt: &rebuilt, rounding, tolerance };
                let goes_on = visit(&row_shown);
                let (action, error) = acted(portion, row);
                rebuilder.act(action);
                frames.act(action, error);
                goes_on
            })
        });
        (self.digits, self.studied_rows, self.patchy_sensor) = (digits, studied, patchy);
        scanned
    }
}

/// One row of [`ACTED`]: the action, and how far the controller's may be from it.
pub fn acted(portion: &Portion, row: usize) -> (&[f64], f64) {
    let (error, action) =
        portion.row(ACTED, row).and_then(<[f64]>::split_last).unwrap_or((&0.0, &[]));
    (action, if error.is_nan() { f64::INFINITY } else { *error })
}
