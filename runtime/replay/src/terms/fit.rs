//! The orders, signs, scales and offsets that would turn a term's readings into its logged values.
//!
//! Each row narrows what is possible, so whatever is left has fitted the newest step of all of them.

use super::NamedTerm;
use super::frames::Interpretation;
use super::mistake::Change;
use super::numeric::roundest;
use super::recipe::Cell;
use super::scan::Row;
use super::suspects::COMMON_FACTORS;

/// Every pair of a term's values is tried, up to this many values.
const MAX_ORDERED: usize = 200;
/// A number is fitted only to readings that differ by this many times their error, since any scale
/// and any offset fit one that never changes.
const MIN_SPREAD: f64 = 20.0;

/// What is still possible for one term, given the rows so far.
pub struct Fit {
    term: usize,
    named: NamedTerm,
    /// The newest step's values, each with its column. Those that the task hides are left out.
    cells: Vec<(usize, Cell)>,
    elements: Vec<Element>,
    /// Those that no row has ruled out yet.
    moves: Vec<Move>,
}

#[derive(Clone, Copy)]
struct Element {
    /// The factors that still fit: on the reading less its default, and on the raw one.
    factors: [Interval; 2],
    offset: Interval,
    /// The range of the reading's magnitude, while that is not zero.
    sizes: Interval,
    /// The range of the reading itself.
    readings: Interval,
    error: f64,
}

/// The value of `cells[to]` may be the reading `from`, times `sign`.
#[derive(Clone, Copy)]
struct Move {
    to: usize,
    from: usize,
    sign: f64,
    is_raw: bool,
}

#[derive(Clone, Copy)]
struct Interval(f64, f64);

impl Interval {
    const ALL: Interval = Interval(f64::NEG_INFINITY, f64::INFINITY);
    const EMPTY: Interval = Interval(f64::INFINITY, f64::NEG_INFINITY);

    /// The intersection of the two.
    fn within(self, other: Interval) -> Interval {
        Interval(self.0.max(other.0), self.1.min(other.1))
    }

    /// The smallest interval that holds both.
    fn around(self, other: Interval) -> Interval {
        Interval(self.0.min(other.0), self.1.max(other.1))
    }

    fn has(self, value: f64) -> bool {
        self.0 <= value && value <= self.1
    }

    fn roundest(self) -> Option<f64> {
        (self.0 <= self.1 && (self.1 - self.0).is_finite()).then(|| roundest(self.0, self.1))
    }
}

impl Fit {
    pub fn new(term: usize, named: &NamedTerm, all: &[Cell]) -> Fit {
        let is_own = |cell: &Cell| cell.term == term && cell.age == 0 && cell.value.gain != 0.0;
        let cells: Vec<(usize, Cell)> =
            all.iter().copied().enumerate().filter(|it| is_own(&it.1)).collect();
        let mut moves = Vec::new();
        let has_defaults = named.has_defaults();
        for (to, (_, cell)) in cells.iter().enumerate() {
            for from in 0..named.size() {
                for (sign, is_raw) in [(1.0, false), (-1.0, false), (1.0, true), (-1.0, true)] {
                    if (has_defaults || !is_raw)
                        && (named.size() <= MAX_ORDERED || from == cell.element)
                    {
                        moves.push(Move { to, from, sign, is_raw });
                    }
                }
            }
        }
        let element = Element {
            factors: [Interval::ALL; 2],
            offset: Interval::ALL,
            sizes: Interval::EMPTY,
            readings: Interval::EMPTY,
            error: 0.0,
        };
        Fit { term, named: named.clone(), elements: vec![element; cells.len()], cells, moves }
    }

    pub fn add(&mut self, row: &Row<'_>) {
        let Fit { term, named, cells, .. } = self;
        let reading =
            |at: usize| row.frames.value(0, Interpretation::Right, *term, named.first + at);
        let error = reading(0).1;
        if (0..named.size()).any(|at| reading(at).1 == f64::INFINITY) {
            return;
        }
        self.moves.retain(|&Move { to, from, sign, is_raw }| {
            let (column, cell) = &cells[to];
            let [added, taken] =
                [from, cell.element].map(|at| if is_raw { named.defaults[at] } else { 0.0 });
            let value = cell.value.gain * (sign * (reading(from).0 + added) - taken);
            row.admits(*column, (cell.clip(value), error * cell.value.gain.abs()))
        });
        for ((column, cell), element) in cells.iter().zip(&mut self.elements) {
            let (logged, scale) = (row.logged[*column], cell.value.gain);
            let slack = row.slack(logged);
            // A value at its clip does not say what it was.
            if [logged - slack, logged + slack].iter().any(|&end| cell.clip(end) != end) {
                continue;
            }
            let (right, found, slack) =
                (reading(cell.element).0, logged / scale, slack / scale.abs());
            element.offset = element
                .offset
                .within(Interval(found - right - slack - error, found - right + slack + error));
            for (factor, added) in
                element.factors.iter_mut().zip([0.0, named.defaults[cell.element]])
            {
                let (right, found) = (right + added, found + added);
                if right.abs() > 2.0 * error {
                    let mut possible = Interval::EMPTY;
                    for (up, down) in
                        [(slack, error), (slack, -error), (-slack, error), (-slack, -error)]
                    {
                        let corner = (found + up) / (right + down);
                        possible = possible.around(Interval(corner, corner));
                    }
                    *factor = factor.within(possible);
                }
            }
            element.readings = element.readings.around(Interval(right, right));
            if right.abs() > 2.0 * error {
                element.sizes = element.sizes.around(Interval(right.abs(), right.abs()));
            }
            element.error = element.error.max(error + 1e-5);
        }
    }

    /// The changes that fit each row's newest step. They have yet to be tried on the older ones.
    pub fn changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for is_raw in [false, true] {
            changes.extend(self.order(is_raw));
            changes.extend(self.factors(is_raw).map(|factors| Change::scaled(factors, is_raw)));
        }
        let is_pose = |((_, cell), element): (&(usize, Cell), &Element)| {
            element.offset.has(self.named.defaults[cell.element])
        };
        if !self.cells.iter().zip(&self.elements).all(is_pose) {
            let offset = |it: &Element| it.offset.roundest().filter(|_| it.varies(it.readings));
            changes.extend(self.each(0.0, &|it| it.offset, &offset).map(Change::Offsets));
        }
        changes
    }

    /// A reading keeps its place where it can, and no two places share one.
    fn order(&self, is_raw: bool) -> Option<Change> {
        let size = self.named.size();
        let (mut sources, mut factors) = (vec![usize::MAX; size], vec![1.0; size]);
        for (stays, sign) in [(true, 1.0), (false, 1.0), (true, -1.0), (false, -1.0)] {
            for it in self.moves.iter().filter(|it| it.is_raw == is_raw && it.sign == sign) {
                let to = self.cells[it.to].1.element;
                if (it.from == to) == stays
                    && sources[to] == usize::MAX
                    && !sources.contains(&it.from)
                {
                    (sources[to], factors[to]) = (it.from, sign);
                }
            }
        }
        if self.cells.iter().any(|(_, cell)| sources[cell.element] == usize::MAX) {
            return None;
        }
        for hidden in 0..size {
            if sources[hidden] == usize::MAX {
                sources[hidden] =
                    (hidden..size).chain(0..hidden).find(|it| !sources.contains(it))?;
            }
        }
        Some(Change::Linear { sources, factors, is_raw })
    }

    /// One factor for the whole term if that will do, else one for those that differ, else one each.
    fn factors(&self, is_raw: bool) -> Option<Vec<f64>> {
        let of = |it: &Element| it.factors[usize::from(is_raw)];
        let chosen = |it: &Element| {
            let known = COMMON_FACTORS.into_iter().find(|&known| of(it).has(known));
            known.or(of(it).roundest().filter(|_| it.varies(it.sizes)))
        };
        for takes_all in [true, false] {
            let mut members = self.elements.iter().filter(|it| takes_all || !of(it).has(1.0));
            let mut pooled = *members.next()?;
            for member in members {
                pooled.factors[usize::from(is_raw)] = of(&pooled).within(of(member));
                pooled.sizes = pooled.sizes.around(member.sizes);
                pooled.error = pooled.error.max(member.error);
            }
            if let Some(factor) = chosen(&pooled) {
                let whole = takes_all.then(|| vec![factor; self.named.size()]);
                return whole.or_else(|| self.each(1.0, &of, &|_| Some(factor)));
            }
        }
        self.each(1.0, &of, &chosen)
    }

    /// For each value, `usual` if that is `possible`, or else the number that is `chosen` for it.
    fn each(
        &self,
        usual: f64,
        possible: &dyn Fn(&Element) -> Interval,
        chosen: &dyn Fn(&Element) -> Option<f64>,
    ) -> Option<Vec<f64>> {
        let mut numbers = vec![usual; self.named.size()];
        for ((_, cell), element) in self.cells.iter().zip(&self.elements) {
            if !possible(element).has(usual) {
                numbers[cell.element] = chosen(element)?;
            }
        }
        Some(numbers)
    }
}

impl Element {
    fn varies(&self, Interval(least, most): Interval) -> bool {
        most - least > MIN_SPREAD * self.error
    }
}
