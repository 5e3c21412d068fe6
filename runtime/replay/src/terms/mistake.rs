//! The mistakes that a controller is suspected of.

use rldb_task::{Bounds, Mode, Task};

use super::NamedTerm;
use super::frames::{Frames, Interpretation};
use super::recipe::{Cell, Older, Part, Recipe};
use crate::Rebuilder;
use crate::sensors::Readings;

/// The most rows by which a term is suspected to be late.
pub const MAX_LAG: usize = 3;

#[derive(Debug, Clone)]
pub struct Mistake {
    /// Places among the terms of all inputs.
    pub(crate) terms: Vec<usize>,
    pub(crate) change: Change,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    /// Each place has its factor times the reading of its source. Where that `is_raw`, it happens
    /// to an angle before the default pose is taken away.
    Linear {
        sources: Vec<usize>,
        factors: Vec<f64>,
        is_raw: bool,
    },
    /// Added to each reading.
    Offsets(Vec<f64>),
    /// The default pose is not taken away from the joints' angles.
    NoDefaultPose,
    /// The task's scale is left out.
    Unscaled,
    /// The last action is the joint's target.
    Targets,
    Misread(Interpretation),
    /// By so many rows. With `true` the first reading stands for those before it, and otherwise
    /// zeros do.
    Late(usize, bool),
    /// The history runs the other way in time.
    Reversed,
    /// The history is laid out by term where it should be by step, or the reverse. With `true` it
    /// also runs the other way in time.
    OtherLayout(bool),
    /// The history's older steps hold something else than the past.
    NotKept(Older),
    /// The history begins with zeros where it should have copies of the first step, or the reverse.
    OtherFill,
    /// All the terms of one input, in the controller's order.
    TermOrder(Vec<usize>),
}

impl Change {
    pub fn scaled(factors: Vec<f64>, is_raw: bool) -> Change {
        Change::Linear { sources: (0..factors.len()).collect(), factors, is_raw }
    }

    pub fn ordered(sources: Vec<usize>, is_raw: bool) -> Change {
        Change::Linear { factors: vec![1.0; sources.len()], sources, is_raw }
    }
}

impl Mistake {
    /// It concerns no term, so it leaves a recipe as it is.
    pub(crate) fn none() -> Mistake {
        Mistake { terms: Vec::new(), change: Change::Unscaled }
    }

    pub(crate) fn applied_to(&self, recipe: &Recipe, task: &Task, terms: &[NamedTerm]) -> Recipe {
        let mut changed = recipe.clone();
        for part in changed.parts.iter_mut().filter(|part| self.terms.contains(&part.term)) {
            self.edit(part, task, &terms[part.term]);
            if let Change::OtherLayout(_) = self.change {
                changed.inputs[part.input].0 = !recipe.inputs[part.input].0;
            }
        }
        if let Change::TermOrder(order) = &self.change {
            let places = changed.parts.iter_mut().filter(|part| order.contains(&part.term));
            for (place, term) in places.zip(order) {
                let moved = recipe.parts.iter().find(|part| part.term == *term);
                *place = moved.unwrap_or(place).clone();
            }
        }
        changed
    }

    fn edit(&self, part: &mut Part, task: &Task, named: &NamedTerm) {
        let Part { history, handling, values, .. } = part;
        match self.change {
            Change::Misread(how) => handling.interpretation = how,
            Change::Late(rows, fills) => (handling.lag, handling.lags_with_first) = (rows, fills),
            Change::Reversed | Change::OtherLayout(true) => history.is_newest_first ^= true,
            Change::NotKept(older) => handling.older = older,
            Change::OtherFill => history.fills_with_first ^= true,
            Change::Targets => handling.has_free_start = true,
            _ => {}
        }
        for (at, value) in values.iter_mut().enumerate() {
            let (scale, default) = (value.gain, named.defaults[at]);
            match &self.change {
                Change::Linear { sources, factors, is_raw } => {
                    value.place = named.first + sources[at];
                    value.gain *= factors[at];
                    if *is_raw {
                        value.offset =
                            scale * (factors[at] * named.defaults[sources[at]] - default);
                    }
                }
                Change::Offsets(offsets) => value.offset = scale * offsets[at],
                Change::NoDefaultPose => value.offset = scale * default,
                Change::Unscaled => value.gain = 1.0,
                Change::Targets => {
                    let joint = task.action.joints[at];
                    value.gain *= task.action.scale[at];
                    if task.modes[joint] == Mode::Position {
                        value.offset = scale * task.default_pose[joint];
                    }
                    let Bounds { low, high } = task.action.target_clip[at];
                    let ends = [low, high].map(|end| value.clip.clip(scale * end));
                    if scale != 0.0 {
                        value.clip =
                            Bounds { low: ends[0].min(ends[1]), high: ends[0].max(ends[1]) };
                    }
                }
                _ => {}
            }
        }
    }

    /// A rebuilder that makes this mistake.
    pub fn made_by(&self, rebuilder: &Rebuilder) -> Rebuilder {
        let (task, terms) = (&rebuilder.task, NamedTerm::all(&rebuilder.task));
        let cells = self.applied_to(&Recipe::of(task, &terms), task, &terms).cells();
        let frames = Frames::new(task, depth(&terms), true);
        let lag = if let Change::Late(rows, _) = self.change { rows } else { 0 };
        let mut mistaken = rebuilder.clone();
        mistaken.mistaken =
            Some(Box::new(Mistaken { frames, cells, observation: Vec::new(), lag }));
        mistaken
    }
}

/// How many frames any recipe needs.
pub fn depth(terms: &[NamedTerm]) -> usize {
    terms.iter().map(|named| named.term.history.length).max().unwrap_or(1) + MAX_LAG
}

/// A controller that makes a mistake.
#[derive(Clone)]
pub struct Mistaken {
    frames: Frames,
    cells: Vec<Cell>,
    observation: Vec<f64>,
    pub lag: usize,
}

impl Mistaken {
    pub fn observe(&mut self, readings: &Readings, first_s: Option<f64>, is_start: bool) -> &[f64] {
        self.frames.add(readings, first_s, is_start);
        self.observation.clear();
        self.observation.extend(self.cells.iter().map(|cell| cell.at(&self.frames, 0).0));
        &self.observation
    }

    pub fn act(&mut self, action: &[f64]) {
        self.frames.act(action, 0.0);
    }
}
