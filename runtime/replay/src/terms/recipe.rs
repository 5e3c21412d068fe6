//! How a controller makes each value of its observation from the latest frames.

use rldb_task::{Bounds, History, Task};

use super::NamedTerm;
use super::frames::{Frames, Interpretation};

/// It begins as what the task says, and a mistake edits it.
#[derive(Clone)]
pub struct Recipe {
    /// The terms, in the order that the observation has them.
    pub parts: Vec<Part>,
    /// For each input, whether its layout is by step, and its clip.
    pub inputs: Vec<(bool, Bounds)>,
}

#[derive(Clone)]
pub struct Part {
    pub term: usize,
    pub input: usize,
    pub history: History,
    pub values: Vec<Value>,
    pub handling: Handling,
}

/// `gain` times the value at `place` in a frame, plus `offset`.
#[derive(Clone, Copy)]
pub struct Value {
    pub place: usize,
    pub gain: f64,
    pub offset: f64,
    pub clip: Bounds,
}

#[derive(Clone, Copy)]
pub struct Handling {
    pub interpretation: Interpretation,
    /// By how many rows the term is late, and whether it is the first reading until then, or zero.
    pub lag: usize,
    pub lags_with_first: bool,
    pub older: Older,
    /// What it holds at an episode's first row is not known.
    pub has_free_start: bool,
}

/// What a history holds beside the present step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Older {
    Kept,
    Copies,
    Zeros,
}

/// One value of the observation.
#[derive(Clone, Copy)]
pub struct Cell {
    pub term: usize,
    pub element: usize,
    /// How many steps old it is meant to be.
    pub age: usize,
    pub value: Value,
    handling: Handling,
    fills_with_first: bool,
    input_clip: Bounds,
}

impl Recipe {
    pub fn of(task: &Task, terms: &[NamedTerm]) -> Recipe {
        let mut parts = Vec::new();
        for (number, NamedTerm { term, first, input, .. }) in terms.iter().enumerate() {
            let mut values = Vec::new();
            for (at, (&gain, &clip)) in term.scale.iter().zip(&term.clip).enumerate() {
                values.push(Value { place: first + at, gain, offset: 0.0, clip });
            }
            let handling = Handling {
                interpretation: Interpretation::Right,
                lag: 0,
                lags_with_first: false,
                older: Older::Kept,
                has_free_start: false,
            };
            parts.push(Part {
                term: number,
                input: *input,
                history: term.history,
                values,
                handling,
            });
        }
        Recipe { parts, inputs: task.inputs.iter().map(|it| (it.is_by_step, it.clip)).collect() }
    }

    pub fn cells(&self) -> Vec<Cell> {
        let mut cells = Vec::new();
        for parts in self.parts.chunk_by(|one, next| one.input == next.input) {
            let (is_by_step, input_clip) = self.inputs[parts[0].input];
            for together in parts.chunks(if is_by_step { parts.len() } else { 1 }) {
                for step in 0..together[0].history.length {
                    for &Part { term, history, ref values, handling, .. } in together {
                        let History { length, is_newest_first, fills_with_first } = history;
                        let age = if is_newest_first { step } else { length - 1 - step };
                        for (element, &value) in values.iter().enumerate() {
                            cells.push(Cell {
                                term,
                                element,
                                age,
                                value,
                                handling,
                                fills_with_first,
                                input_clip,
                            });
                        }
                    }
                }
            }
        }
        cells
    }
}

impl Cell {
    /// Its value `back` rows before the latest frame, and how far a controller's may be from that.
    pub fn at(&self, frames: &Frames, back: usize) -> (f64, f64) {
        let Handling { interpretation, lag, lags_with_first, older, has_free_start } =
            self.handling;
        let zero = (self.input_clip.clip(0.0), 0.0);
        let meant = match older {
            Older::Zeros if self.age > 0 => return zero,
            Older::Copies => 0,
            _ => self.age,
        };
        let since = frames.at(back).and_then(|frame| match interpretation {
            Interpretation::Unreset => frame.since_first,
            _ => frame.since_start,
        });
        let since = since.unwrap_or(usize::MAX);
        let (is_free, age) = (has_free_start && meant >= since, meant.min(since) + lag);
        if (meant > since && !self.fills_with_first) || (age > since && !lags_with_first) {
            return zero;
        }
        let age = age.min(since);
        let Value { place, gain, offset, .. } = self.value;
        let (value, error) = frames.value(back + age, interpretation, self.term, place);
        let error =
            if is_free || error == f64::INFINITY { f64::INFINITY } else { error * gain.abs() };
        (self.clip(gain * value + offset), error)
    }

    pub fn clip(&self, value: f64) -> f64 {
        self.input_clip.clip(self.value.clip.clip(value))
    }
}
