//! Holds a controller's own observations against those that its sensors give.

use anyhow::Result;
use rldb_record::Diagnosis;

use super::describe::{describe, unknown};
use super::fit::Fit;
use super::mistake::{Change, Mistake};
use super::recipe::{Cell, Recipe};
use super::scan::{Row, Scan};
use super::{NamedTerm, Ranges, suspects};
use crate::Tally;

/// Where one term differs.
#[derive(Clone, Default)]
pub struct Mismatches {
    pub rows: Tally,
    /// For each of its values, whether that differs in any row.
    pub elements: Vec<bool>,
    pub largest: f64,
}

impl Mismatches {
    fn each(terms: &[NamedTerm]) -> Vec<Mismatches> {
        terms
            .iter()
            .map(|it| Mismatches { elements: vec![false; it.size()], ..Mismatches::default() })
            .collect()
    }

    fn add(&mut self, row: usize, element: usize, off: f64) {
        // Several values of one row may differ.
        if self.rows.count == 0 || self.rows.last != row {
            self.rows.add(row);
        }
        self.elements[element] = true;
        self.largest = self.largest.max(off.abs());
    }
}

/// Gives a fault for each term that differs, and shows `ranges` what the policy was given. For a
/// log without observations it does only the latter.
pub fn compare(scan: &mut Scan<'_>, mut ranges: Option<&mut Ranges>) -> Result<Vec<Diagnosis>> {
    let (cells, mut tallies) = (scan.recipe.cells(), Mismatches::each(&scan.terms));
    // The logged values and the right ones, in the last of the rows in which the most differ.
    let (mut most, mut example) = (1, [Vec::new(), Vec::new()]);
    scan.rows(false, &mut |row| {
        if let Some(ranges) = &mut ranges {
            ranges.add(if row.logged.is_empty() { row.rebuilt } else { row.logged });
        }
        let mut count = 0;
        for (column, (logged, &rebuilt)) in row.logged.iter().zip(row.rebuilt).enumerate() {
            let cell = &cells[column];
            if !row.admits(column, (rebuilt, 0.0))
                && !row.admits(column, (rebuilt, cell.at(row.frames, 0).1))
            {
                tallies[cell.term].add(row.number, cell.element, logged - rebuilt);
                count += 1;
            }
        }
        if count >= most {
            (most, example) = (count, [row.logged.to_vec(), row.rebuilt.to_vec()]);
        }
        true
    })?;
    let mut faults = Vec::new();
    let mut recipe = scan.recipe.clone();
    for input in 0..recipe.inputs.len() {
        let is_wrong = |at: &usize| scan.terms[*at].input == input && tallies[*at].rows.count > 0;
        let wrong: Vec<usize> = (0..tallies.len()).filter(is_wrong).collect();
        if wrong.is_empty() {
            continue;
        }
        let mut suspects = suspects::of_input(&scan.terms, input);
        suspects.extend(order_of_terms(&recipe, input, &example));
        let fits = try_out(scan, &recipe, &suspects, &tallies, false)?;
        if let Some((best, mended)) = only_best(&suspects, &fits, &wrong) {
            recipe = best.applied_to(&recipe, &scan.rebuilder.task, &scan.terms);
            let mut fault =
                describe(&Mistake { terms: mended.clone(), ..best.clone() }, &scan.terms);
            fault.first_row = mended.iter().map(|&at| tallies[at].rows.first as u64).min();
            fault.last_row = mended.iter().map(|&at| tallies[at].rows.last as u64).max();
            faults.push(fault);
            mended.iter().for_each(|&at| tallies[at].rows.count = 0);
        }
    }
    if tallies.iter().any(|tally| tally.rows.count > 0) {
        let wrong: Vec<usize> =
            (0..tallies.len()).filter(|&at| tallies[at].rows.count > 0).collect();
        faults.extend(term_by_term(scan, &recipe, &wrong)?);
    }
    Ok(faults)
}

/// The mistake that mends the most of the `wrong` terms and breaks no other, and those terms. One
/// term alone may fit by chance, as zeros fit zeros, so it counts only if nothing else is wrong.
fn only_best<'a>(
    suspects: &'a [Mistake],
    fits: &[Vec<bool>],
    wrong: &[usize],
) -> Option<(&'a Mistake, Vec<usize>)> {
    let mut best: Option<(&Mistake, Vec<usize>)> = None;
    let mut is_tied = false;
    for (mistake, fits) in suspects.iter().zip(fits) {
        let mended: Vec<usize> = wrong.iter().copied().filter(|&at| fits[at]).collect();
        let most = best.as_ref().map_or(wrong.len().min(2), |(_, terms)| terms.len());
        if mended.len() < most || mistake.terms.iter().any(|at| !fits[*at] && !wrong.contains(at)) {
            continue;
        }
        is_tied = best.is_some() && mended.len() == most;
        best = Some((mistake, mended));
    }
    // What is wrong with a lone term is weighed against all else that may be wrong with it.
    best.filter(|(mistake, mended)| {
        !is_tied && (mended.len() > 1 || matches!(mistake.change, Change::TermOrder(_)))
    })
}

/// A fault for each of the `wrong` terms. It is named only if all mistakes that fit are of one
/// kind.
fn term_by_term(scan: &mut Scan<'_>, recipe: &Recipe, wrong: &[usize]) -> Result<Vec<Diagnosis>> {
    let (cells, mut tallies) = (recipe.cells(), Mismatches::each(&scan.terms));
    let mut fits: Vec<Fit> =
        wrong.iter().map(|&at| Fit::new(at, &scan.terms[at], &cells)).collect();
    scan.rows(true, &mut |row| {
        for (column, cell) in cells.iter().enumerate().filter(|it| wrong.contains(&it.1.term)) {
            let expected = cell.at(row.frames, 0);
            if !row.admits(column, expected) {
                tallies[cell.term].add(row.number, cell.element, row.logged[column] - expected.0);
            }
        }
        fits.iter_mut().for_each(|fit| fit.add(row));
        true
    })?;
    let mut suspects = Vec::new();
    for (&at, fit) in wrong.iter().zip(&fits) {
        for change in fit.changes().into_iter().chain(suspects::of_term(&scan.terms[at])) {
            suspects.push(Mistake { terms: vec![at], change });
        }
    }
    let fitting = try_out(scan, recipe, &suspects, &tallies, true)?;
    let mut faults = Vec::new();
    for &at in wrong.iter().filter(|&&at| tallies[at].rows.count > 0) {
        let (tally, mut named) = (&tallies[at], Vec::new());
        for (mistake, fits) in suspects.iter().zip(&fitting) {
            if mistake.terms[0] == at && fits[at] {
                named.push(describe(mistake, &scan.terms));
            }
        }
        let is_certain = !named.is_empty() && named.iter().all(|other| other.how == named[0].how);
        let mut fault = match is_certain {
            true => named.swap_remove(0),
            false => unknown(&scan.terms[at], tally, &named),
        };
        (fault.first_row, fault.last_row) =
            (Some(tally.rows.first as u64), Some(tally.rows.last as u64));
        faults.push(fault);
    }
    Ok(faults)
}

/// For each mistake and each of its terms, whether the term then fits every row. Unless each
/// mistake `is_alone` in its term, one that breaks a sound term is given up.
fn try_out(
    scan: &mut Scan<'_>,
    recipe: &Recipe,
    suspects: &[Mistake],
    tallies: &[Mismatches],
    is_alone: bool,
) -> Result<Vec<Vec<bool>>> {
    let usual = recipe.cells();
    let (mut fits, mut alive) = (Vec::new(), Vec::new());
    for mistake in suspects {
        fits.push((0..tallies.len()).map(|at| mistake.terms.contains(&at)).collect::<Vec<bool>>());
        let cells = mistake.applied_to(recipe, &scan.rebuilder.task, &scan.terms).cells();
        let own = cells.into_iter().enumerate().filter(|it| mistake.terms.contains(&it.1.term));
        alive.push(own.collect::<Vec<(usize, Cell)>>());
    }
    let is_fit = |row: &Row<'_>, column: usize, cell: &Cell| {
        let (value, error) = cell.at(row.frames, 0);
        // A mistake explains nothing by saying that the faulty row cannot be known.
        let evades = error == f64::INFINITY
            && tallies[cell.term].rows.count > 0
            && row.number == tallies[cell.term].rows.last
            && usual[column].at(row.frames, 0).1.is_finite();
        // A fitted number may lie at the very edge of what the rounding allows.
        let extra = if is_alone { 0.5 * (error + row.slack(value)) } else { 0.0 };
        !evades && (error == f64::INFINITY || row.admits(column, (value, error + extra)))
    };
    scan.rows(true, &mut |row| {
        for (cells, fits) in alive.iter_mut().zip(&mut fits) {
            let mut has_changed = false;
            for (column, cell) in cells.iter() {
                if fits[cell.term] && !is_fit(row, *column, cell) {
                    (fits[cell.term], has_changed) = (false, true);
                }
            }
            if has_changed
                && !fits.iter().zip(tallies).any(|(fits, tally)| *fits && tally.rows.count > 0)
            {
                cells.clear();
            }
        }
        alive.iter().any(|cells| !cells.is_empty())
    })?;
    Ok(fits)
}

/// The order in which one row has an input's terms, if that is another than the recipe's. A term
/// that is nowhere in the row takes the first place that no other fits.
fn order_of_terms(
    recipe: &Recipe,
    input: usize,
    [logged, right]: &[Vec<f64>; 2],
) -> Option<Mistake> {
    let cells = recipe.cells();
    let terms: Vec<usize> =
        recipe.parts.iter().filter(|part| part.input == input).map(|part| part.term).collect();
    // A term's first stretch of columns: one step of it, or all of them.
    let stretch = |term: usize| {
        let start = cells.iter().position(|cell| cell.term == term).unwrap_or(0);
        start..start + cells[start..].iter().take_while(|cell| cell.term == term).count()
    };
    // This only proposes, so it need not know the log's rounding.
    let distance = |term: usize, place: usize| {
        let Some(logged) = logged.get(place..place + stretch(term).len()) else { return f64::MAX };
        let pairs = logged.iter().zip(&right[stretch(term)]);
        pairs.map(|(a, b)| (a - b).abs() / (1.0 + b.abs())).fold(0.0, f64::max)
    };
    const NEAR: f64 = 0.01;
    let (mut left, mut order, mut place) = (terms.clone(), Vec::new(), stretch(terms[0]).start);
    while !left.is_empty() {
        let nearest = (0..left.len())
            .min_by(|&a, &b| distance(left[a], place).total_cmp(&distance(left[b], place)))?;
        let is_lost = |&term: &usize| (place..logged.len()).all(|at| distance(term, at) > NEAR);
        let next = match distance(left[nearest], place) <= NEAR {
            true => nearest,
            false => left.iter().position(is_lost)?,
        };
        place += stretch(left[next]).len();
        order.push(left.remove(next));
    }
    (order != terms).then_some(Mistake { terms, change: Change::TermOrder(order) })
}
