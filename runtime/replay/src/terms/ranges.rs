//! Each term in a log, against what the policy meets in simulation.

use rldb_record::{TermRange, fill};
use rldb_task::{Quantity, Task};

use super::NamedTerm;
use super::describe::number;
use super::recipe::{Cell, Recipe};
use super::scan::{LOGGED, Scan};

/// A stumble or a fall at a log's end is over sooner than this share of its rows.
const ALARMING_SHARE: f64 = 0.1;
const FEWEST_ALARMING_ROWS: usize = 10;

pub struct Ranges {
    terms: Vec<NamedTerm>,
    values: Vec<Range>,
    rows: usize,
}

/// Of one value of a term's newest step.
struct Range {
    column: usize,
    cell: Cell,
    simulated: [f64; 2],
    /// How far beyond that is still near.
    margin: f64,
    logged: [f64; 2],
    outside_rows: usize,
}

const EMPTY: [f64; 2] = [f64::INFINITY, f64::NEG_INFINITY];

fn widen(range: &mut [f64; 2], value: f64) {
    *range = [range[0].min(value), range[1].max(value)];
}

impl Ranges {
    /// `simulated` has rows of the task's observation, of which there is at least one.
    pub fn new(task: &Task, simulated: &[f64]) -> Ranges {
        let terms = NamedTerm::all(task);
        let (cells, mut values) = (Recipe::of(task, &terms).cells(), Vec::new());
        for (column, &cell) in cells.iter().enumerate().filter(|(_, cell)| cell.age == 0) {
            let (mut range, scale) = (EMPTY, cell.value.gain);
            simulated.chunks(cells.len()).for_each(|row| widen(&mut range, row[column]));
            // A real robot sags and shakes more than a simulated one, even in a joint that hardly
            // moves. These are in the sensors' own units.
            let least_margin = match terms[cell.term].term.quantity {
                Quantity::Command => {
                    // A few episodes draw few commands, and any robot is also told to stand.
                    let bounds = task.episode.commands[cell.element];
                    for end in [bounds.low, bounds.high, 0.0] {
                        widen(&mut range, cell.clip(end * scale));
                    }
                    0.3
                }
                Quantity::BaseLinVel | Quantity::LastAction => 0.5,
                Quantity::BaseAngVel => 1.0,
                Quantity::JointVel(_) => 3.0,
                _ => 0.3,
            };
            let margin = ((range[1] - range[0]) / 2.0).max(least_margin * scale.abs()) + 1e-6;
            values.push(Range {
                column,
                cell,
                simulated: range,
                margin,
                logged: EMPTY,
                outside_rows: 0,
            });
        }
        Ranges { terms, values, rows: 0 }
    }

    /// For a log that has observations and no sensors.
    pub fn read(&mut self, scan: &mut Scan<'_>) -> anyhow::Result<()> {
        let width = scan.recipe.cells().len();
        scan.portions(&mut |portion| {
            portion.get(LOGGED).unwrap_or_default().chunks(width).for_each(|row| self.add(row));
            true
        })
    }

    pub(super) fn add(&mut self, observation: &[f64]) {
        self.rows += 1;
        for range in &mut self.values {
            let value = observation[range.column];
            if value.is_finite() {
                widen(&mut range.logged, value);
                range.outside_rows += usize::from(range.excess([value; 2]) > 1.0);
            }
        }
    }

    /// One for each term that the log has, with a sentence for each that is far outside.
    pub fn finish(&self) -> (Vec<TermRange>, Vec<String>) {
        let (mut all, mut sentences) = (Vec::new(), Vec::new());
        for (at, named) in self.terms.iter().enumerate() {
            let own = self.values.iter().filter(|it| it.cell.term == at && it.logged != EMPTY);
            let worst = own.max_by(|a, b| {
                let excess = a.excess(a.logged).total_cmp(&b.excess(b.logged));
                a.outside_rows.cmp(&b.outside_rows).then(excess)
            });
            let Some(&Range { cell, simulated, logged, outside_rows, .. }) = worst else {
                continue;
            };
            let outside_share = outside_rows as f64 / self.rows as f64;
            let far_outside =
                outside_share >= ALARMING_SHARE && outside_rows >= FEWEST_ALARMING_ROWS;
            let (term, element) = (named.name.clone(), named.elements[cell.element].clone());
            if far_outside {
                sentences.push(format!(
                    "{term} is far outside what the policy meets in simulation in {}% of the rows: \
                     {element} runs from {} to {}, against {} to {}",
                    (100.0 * outside_share).round(),
                    number(logged[0]),
                    number(logged[1]),
                    number(simulated[0]),
                    number(simulated[1])
                ));
            }
            all.push(fill!(TermRange {
                term,
                element,
                logged_range: logged,
                simulated_range: simulated,
                outside_share,
                far_outside,
            }));
        }
        (all, sentences)
    }
}

impl Range {
    /// How far these ends are beyond the simulated ones, in margins.
    fn excess(&self, [least, most]: [f64; 2]) -> f64 {
        (self.simulated[0] - least).max(most - self.simulated[1]) / self.margin
    }
}
