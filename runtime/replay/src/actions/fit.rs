//! Finds the explanations that fit a sample of a log. Each is then tried on the whole log.

use super::Subject;
use super::explanation::{Explanation, Mapping, Scatter, Variant};
use super::rows::{Cell, Row};
use super::trial::{Scope, Trial};

/// The furthest that actions are looked for, early or late.
const MAX_SHIFT: isize = 32;
/// Finding an order takes the square of the action's size.
const MAX_REORDERED: usize = 256;
/// A line fits anything that has fewer rows than this, or fewer levels.
const MIN_ROWS: usize = 8;
const MIN_LEVELS: usize = 4;
/// A joint must move by this many times its allowance before a line through it is believed.
const MOVING: f64 = 8.0;
/// A small piece of any curve is straight. So a joint that moves by less than `SHARE_OF_DISTANCE` of
/// how far it is from the policy's action must move by this many allowances.
const CLEARLY_MOVING: f64 = 50.0;
const SHARE_OF_DISTANCE: f64 = 0.2;

/// How a joint's values may be changed, from the least freedom to the most.
#[derive(Clone, Copy, PartialEq)]
enum Change {
    None,
    /// By the task's own scale and offset, which make a joint's target.
    ToTarget,
    /// By a scale and an offset that are fitted.
    Line,
    /// For a joint that moves too little to show a line.
    WeakLine,
}

struct Fitter<'a> {
    subject: &'a Subject,
    /// Each logged row, and the replayed one that it should come from.
    pairs: Vec<(&'a Row, &'a Row)>,
    /// What each logged joint may have been held between.
    ranges: &'a [[f64; 2]],
}

/// At most one for each shift, the smallest shifts first. `plain` has seen the whole log.
pub fn explanations(
    rows: &[&Row],
    plain: &Trial,
    scope: &Scope,
    variant: Variant,
    subject: &Subject,
) -> Vec<Explanation> {
    let ranges = ranges(rows, plain, subject);
    let mut found = Vec::new();
    // The shifts come in the order 0, 1, -1, 2, -2 and so on.
    for shift in (0..=2 * MAX_SHIFT).map(|at| if at % 2 == 1 { (at + 1) / 2 } else { -at / 2 }) {
        let mut pairs = Vec::new();
        for (at, &logged) in rows.iter().enumerate() {
            let Some(&source) = rows.get(at.wrapping_add_signed(-shift)) else { continue };
            if source.number.wrapping_add_signed(shift) == logged.number
                && scope.takes(logged, source)
            {
                pairs.push((logged, source));
            }
        }
        // Rows that are in doubt would bend a line, but a short log may have no others.
        let is_sure = |row: &Row| scope.doubt.at(row.number) <= row.cells[0].tolerance;
        let sure = pairs.iter().filter(|(_, source)| is_sure(source)).count();
        pairs.drain(..pairs.len() - sure.max(MIN_ROWS).min(pairs.len()));
        if pairs.len() < if shift == 0 { 1 } else { MIN_ROWS } {
            continue;
        }
        let fitter = Fitter { subject, pairs, ranges: &ranges };
        let ways: [&[Change]; 3] =
            [&[Change::None], &[Change::ToTarget], &[Change::None, Change::Line, Change::WeakLine]];
        found.extend(ways.iter().find_map(|changes| {
            let (mappings, is_targets) = (fitter.assign(changes)?, changes[0] == Change::ToTarget);
            Some(Explanation { variant, shift, mappings, is_targets })
        }));
    }
    found
}

/// A clip leaves its limits as the least and the most in the log. That says nothing of a joint that
/// never moves, unless it rests at a limit that another joint has too.
fn ranges(rows: &[&Row], plain: &Trial, subject: &Subject) -> Vec<[f64; 2]> {
    let open = Mapping::plain(0).range;
    let range = |at: usize| {
        let [low, high] = plain.joints[at].extent.filter(|_| !subject.is_discrete)?;
        let tolerance = tolerance_of(rows, at);
        if high - low > 2.0 * tolerance {
            return Some([low, high]);
        }
        let others = plain.joints.iter().enumerate().filter(|(other, _)| *other != at);
        let mut limits = others.filter_map(|(_, joint)| joint.extent).flatten();
        let is_shared = limits.any(|limit| (limit.abs() - low.abs()).abs() <= tolerance);
        (is_shared && low.abs() > tolerance).then_some(if low > 0.0 {
            [open[0], high]
        } else {
            [low, open[1]]
        })
    };
    (0..plain.joints.len()).map(|at| range(at).unwrap_or(open)).collect()
}

/// A joint's usual tolerance, which a few wild values do not move.
fn tolerance_of(rows: &[&Row], joint: usize) -> f64 {
    let least = rows.iter().fold(f64::INFINITY, |least, row| row.cells[joint].tolerance.min(least));
    if least.is_finite() { least } else { 0.0 }
}

impl Fitter<'_> {
    /// Gives each logged joint a source of its own. The simplest changes go first, and a joint's own
    /// action before any other, so that joints with equal values are not said to be swapped.
    fn assign(&self, changes: &[Change]) -> Option<Vec<Mapping>> {
        let width = self.ranges.len();
        let sources =
            |joint: usize| if width > MAX_REORDERED { joint..joint + 1 } else { 0..width };
        // Most shifts fit nothing, which one joint is enough to show.
        sources(0).find(|&source| changes.iter().any(|&it| self.fit(0, source, it).is_some()))?;
        let (mut mappings, mut is_used) = (vec![None; width], vec![false; width]);
        let (mut strong, mut weak) = (0, 0);
        for &change in changes {
            for is_own in [true, false] {
                for (joint, mapping) in mappings.iter_mut().enumerate().filter(|it| it.1.is_none())
                {
                    *mapping = sources(joint)
                        .filter(|&source| (source == joint) == is_own && !is_used[source])
                        .find_map(|source| self.fit(joint, source, change));
                    if let Some(Mapping { source, .. }) = *mapping {
                        is_used[source] = true;
                        strong += usize::from(change == Change::Line);
                        weak += usize::from(change == Change::WeakLine);
                    }
                }
            }
        }
        // A weak line fits almost anything, so there must be as many strong ones beside it.
        mappings.into_iter().collect::<Option<_>>().filter(|_| weak <= strong)
    }

    /// Each logged cell of `joint` with the replayed one of `source`, where both hold numbers.
    fn cells(&self, joint: usize, source: usize) -> Vec<(&Cell, &Cell)> {
        let cells =
            self.pairs.iter().map(|(logged, from)| (&logged.cells[joint], &from.cells[source]));
        cells
            .filter(|(logged, from)| logged.logged.is_finite() && from.replayed.is_finite())
            .collect()
    }

    /// The mapping from `source` to `joint` with this kind of change, if it fits all the rows.
    fn fit(&self, joint: usize, source: usize, change: Change) -> Option<Mapping> {
        let mut mapping = Mapping { range: self.ranges[joint], ..Mapping::plain(source) };
        match change {
            Change::None => {}
            Change::ToTarget => {
                let target = self.subject.targets.get(source)?;
                (mapping.scale, mapping.offset) = (target.scale, target.offset);
                mapping.range =
                    [mapping.range[0].max(target.range[0]), mapping.range[1].min(target.range[1])];
            }
            _ => mapping = self.line(mapping, &self.cells(joint, source), change)?,
        }
        let mut scatter = Scatter::default();
        for (logged, from) in &self.pairs {
            let (logged, from) = (&logged.cells[joint], &from.cells[source]);
            if logged.logged.is_finite() && from.replayed.is_finite() {
                (mapping.error(logged, from) <= mapping.allowance(logged, from)).then_some(())?;
                scatter.add(&mapping, logged, from);
            }
        }
        (!scatter.is_excessive(&mapping)).then_some(mapping)
    }

    /// By least squares, through the values that no clip can have touched.
    fn line(&self, plain: Mapping, all: &[(&Cell, &Cell)], change: Change) -> Option<Mapping> {
        let [low, high] = plain.range;
        let mut free = all.to_vec();
        free.retain(|(cell, _)| low < cell.logged && cell.logged < high);
        let is_clipped = free.len() >= MIN_ROWS;
        let cells = if is_clipped { &free[..] } else { all };
        let mean = |of: &dyn Fn(&Cell, &Cell) -> f64| {
            cells.iter().map(|(logged, from)| of(logged, from)).sum::<f64>() / cells.len() as f64
        };
        let (x, y) = (mean(&|_, from| from.replayed), mean(&|cell, _| cell.logged));
        let x_variance = mean(&|_, from| (from.replayed - x).powi(2));
        let slope = mean(&|cell, from| (from.replayed - x) * (cell.logged - y)) / x_variance;
        let range = if is_clipped { plain.range } else { Mapping::plain(0).range };
        let with_scale =
            |scale: f64| Mapping { scale, offset: y - scale * x, is_fitted: true, range, ..plain };
        // The distance that evenly spread values with this variance would cover.
        let travel = (12.0 * x_variance).sqrt();
        let is_still = travel <= mean(&|cell, from| plain.allowance(cell, from));
        let mut line = with_scale(if is_still || self.subject.is_discrete { 1.0 } else { slope });
        let allowance = mean(&|cell, from| line.allowance(cell, from));
        // What is too small to matter, even to the mean of so many rows, is only rounding.
        let unseen = allowance * (3.0 / (cells.len() as f64).sqrt()).clamp(0.1, 0.5);
        if (line.scale - 1.0).abs() * travel <= unseen {
            line = with_scale(1.0);
        }
        // A tie between two indices would leave a fraction in the mean.
        line.offset = if self.subject.is_discrete { line.offset.round() } else { line.offset };
        line.offset = if line.offset.abs() <= unseen { 0.0 } else { line.offset };
        // What changes nothing names no fault, so it must not pass by a fitted line's allowance.
        line.is_fitted = line.has_line();

        let logged_travel = travel * line.scale.abs();
        let mut levels: Vec<f64> = Vec::new();
        for (cell, _) in cells {
            let is_new = levels.iter().all(|level| (level - cell.logged).abs() > allowance);
            levels.extend((levels.len() < MIN_LEVELS && is_new).then_some(cell.logged));
        }
        let is_near = logged_travel > SHARE_OF_DISTANCE * (y - x).abs();
        let is_strong = logged_travel > allowance * if is_near { MOVING } else { CLEARLY_MOVING }
            && (levels.len() == MIN_LEVELS || self.subject.is_discrete);
        // A scale of zero fits a joint that is stuck, which is another fault.
        let is_stuck = !is_still && levels.len() < 2 && line.scale.abs() < 0.01;
        let is_enough = is_strong || (change == Change::WeakLine && !is_stuck);
        (cells.len() >= MIN_ROWS && is_enough && line.offset.is_finite()).then_some(line)
    }
}
