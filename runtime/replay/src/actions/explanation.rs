//! A way in which a log's actions may have come from the policy's.

use super::rows::Cell;
use crate::Portion;

/// A scale and an offset that were fitted have an error of their own, so they widen the tolerance by
/// this factor.
const FITTED_LINE: f64 = 1.5;
/// The root mean square of a joint's errors may be this many times what rounding gives. A fitted
/// line is held closer, since it can take up part of a fault of another kind.
const USUAL_EXCESS: f64 = 2.0;
const FITTED_EXCESS: f64 = 1.5;
/// With fewer independent errors than this, their mean says too little.
const MIN_ERRORS: f64 = 20.0;

/// What a controller does with a recurrent policy's state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Carried,
    NeverCarried,
    NeverReset,
}

/// One way to run the policy over a log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Variant {
    pub state: State,
    /// Rebuilt observations get the policy's own last action, and not the logged one.
    pub feeds_own_action: bool,
    /// It also runs on observations that are jittered by their rounding.
    pub jitters: bool,
    /// It begins with the state that the run before has left, and a wrong last action.
    pub is_disturbed: bool,
}

/// How one logged value comes from the policy's action. Its scale and its offset are its "line".
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mapping {
    /// The place in the policy's action.
    pub source: usize,
    pub scale: f64,
    pub offset: f64,
    /// The line was fitted to the log, and not known beforehand.
    pub is_fitted: bool,
    /// It is then held between these, which may be infinite.
    pub range: [f64; 2],
}

impl Mapping {
    pub fn plain(source: usize) -> Mapping {
        let range = [f64::NEG_INFINITY, f64::INFINITY];
        Mapping { source, scale: 1.0, offset: 0.0, is_fitted: false, range }
    }

    pub fn has_line(&self) -> bool {
        self.scale != 1.0 || self.offset != 0.0
    }

    pub fn unclipped(&self, action: f64) -> f64 {
        self.scale * action + self.offset
    }

    /// NaN stays NaN, so that a clip never hides it.
    pub fn apply(&self, action: f64) -> f64 {
        let [low, high] = self.range;
        let value = self.unclipped(action);
        if value.is_nan() { value } else { value.max(low).min(high) }
    }

    /// How far the value of `logged` may be from what comes of `source`.
    pub fn allowance(&self, logged: &Cell, source: &Cell) -> f64 {
        let widening = if self.is_fitted { FITTED_LINE } else { 1.0 };
        logged.tolerance * self.scale.abs().max(widening) + self.scale.abs() * source.slack
    }

    /// How far the value of `logged` is from what comes of `source`, or of a discrete action that
    /// ties with it.
    pub fn error(&self, logged: &Cell, source: &Cell) -> f64 {
        let error = |action| (logged.logged - self.apply(action)).abs();
        error(source.replayed).min(error(source.rival))
    }
}

/// Row `t` of the log is each of `mappings`, applied to row `t - shift` of the variant's actions.
#[derive(Debug, Clone, PartialEq)]
pub struct Explanation {
    pub variant: Variant,
    pub shift: isize,
    pub mappings: Vec<Mapping>,
    /// Its lines are those that make the task's joint targets.
    pub is_targets: bool,
}

impl Explanation {
    /// The log is just what the policy gives.
    pub fn plain(variant: Variant, width: usize) -> Explanation {
        let mappings = (0..width).map(Mapping::plain).collect();
        Explanation { variant, shift: 0, mappings, is_targets: false }
    }

    /// Puts into the policy's `action` for this row what the array `key` says that it was. Values
    /// that the portion does not tell, such as clipped ones, are left as they are.
    pub fn recover(&self, portion: &Portion, key: &str, row: usize, action: &mut [f64]) {
        let at = row.wrapping_add_signed(self.shift);
        if at >= portion.rows || portion.starts[row.min(at) + 1..=row.max(at)].contains(&true) {
            return;
        }
        for (mapping, &value) in self.mappings.iter().zip(portion.row(key, at).unwrap_or_default())
        {
            let (own, [low, high]) = (mapping.unclipped(action[mapping.source]), mapping.range);
            let recovered = (value - mapping.offset) / mapping.scale;
            if (low..=high).contains(&own) && recovered.is_finite() {
                action[mapping.source] = recovered;
            }
        }
    }

    pub fn is_reordered(&self) -> bool {
        self.mappings.iter().enumerate().any(|(joint, mapping)| mapping.source != joint)
    }

    pub fn has_lines(&self) -> bool {
        self.mappings.iter().any(Mapping::has_line)
    }
}

/// Whether a joint's errors are larger on the whole than rounding makes them. Each row may be within
/// its slack, which must allow for the worst case, while a small fault shows in them all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scatter {
    errors: f64,
    tolerances: f64,
    variances: f64,
    squared_variances: f64,
}

impl Scatter {
    pub fn add(&mut self, mapping: &Mapping, logged: &Cell, source: &Cell) {
        if source.is_moving && source.slack > 0.0 {
            let variance = source.variance * mapping.scale * mapping.scale;
            self.errors += mapping.error(logged, source).powi(2);
            self.tolerances += (logged.tolerance * mapping.scale.abs().max(1.0)).powi(2);
            self.variances += variance;
            self.squared_variances += variance * variance;
        }
    }

    pub fn is_excessive(&self, mapping: &Mapping) -> bool {
        let excess = if mapping.is_fitted { FITTED_EXCESS } else { USUAL_EXCESS };
        // A few rows in which the policy is very sensitive count for no more than a few.
        let has_enough = self.variances.powi(2) > MIN_ERRORS * self.squared_variances;
        has_enough && self.errors > excess * excess * self.variances + self.tolerances
    }
}
