//! One metric of a log: its figures, and its points.

use anyhow::{Result, ensure};
use rldb_console::printable;
use statrs::statistics::Statistics;

use super::log::{Cells, Log};
use super::warn;
use crate::statistics::standard_deviation;

pub struct Curve<'a> {
    pub log: &'a Log,
    pub name: &'a str,
    pub cells: &'a Cells,
}

impl<'a> Curve<'a> {
    /// Warns of the cells that hold no finite number.
    pub fn new(log: &'a Log, (name, cells): (&'a str, &'a Cells)) -> Curve<'a> {
        let empty = cells.iter().filter(|cell| cell.is_none() && !log.is_sparse).count();
        let odd = cells.iter().flatten().filter(|value| !value.is_finite()).count();
        for (count, fault) in [(empty, "empty, and left out"), (odd, "NaN or infinite")] {
            if count > 0 {
                let file = &log.name;
                let rows = cells.len();
                warn(&format!("{file}: in {count} of {rows} rows, {name} is {fault}"));
            }
        }
        Curve { log, name, cells }
    }

    /// The metric's name, with the letters of `monitor.csv` spelled out.
    pub fn title(&self) -> &'a str {
        match self.name {
            "r" => "return (r)",
            "l" => "length (l)",
            "t" => "seconds (t)",
            name => name,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.cells.iter().flatten().copied()
    }

    pub fn stats(&self) -> String {
        let last = |cells: &Cells| cells.iter().flatten().next_back().map(f64::to_string);
        let all: Vec<f64> = self.values().collect();
        let finite: Vec<f64> = self.values().filter(|value| value.is_finite()).collect();
        // As in NumPy, one NaN makes each figure NaN, so that of the finite values is given too.
        let figure = |of: fn(&[f64]) -> f64| match finite.len() {
            count if count == 0 || count == all.len() => Some(exact(of(&all))),
            _ => Some(format!("{} ({} of the finite values)", exact(of(&all)), exact(of(&finite)))),
        };
        let is_episodes = self.log.epoch_word == Some("episodes");
        let lines = [
            ("file", Some(self.log.name.clone())),
            ("column", Some(self.name.to_owned())),
            (if is_episodes { "last episode" } else { "last epoch" }, last(&self.log.epochs)),
            ("total steps", last(&self.log.steps)),
            ("maximum", figure(|values| Statistics::max(values))),
            ("minimum", figure(|values| Statistics::min(values))),
            ("standard deviation", figure(standard_deviation)),
        ];
        let line = |(title, value): (&str, Option<String>)| {
            format!("{title:20}{}\n", printable(value.as_deref().unwrap_or("-")))
        };
        lines.map(line).concat()
    }

    pub fn points(&self, by_steps: bool, window: usize) -> Result<Vec<(f64, f64)>> {
        let log = self.log;
        let (places, word) = if by_steps { (&log.steps, "step") } else { (&log.epochs, "epoch") };
        let places = self.cells.iter().zip(places).filter_map(|(cell, place)| cell.map(|_| *place));
        let means = trailing_means(&self.values().collect::<Vec<_>>(), window);
        let points: Vec<_> = places.zip(&means).filter_map(|(x, y)| Some((x?, *y))).collect();
        ensure!(!points.is_empty(), "{}: no row of {} has its {word}", log.name, self.name);
        if let lost @ 1.. = means.len() - points.len() {
            warn(&format!("{}: {lost} rows have no {word}, and are not drawn", log.name));
        }
        Ok(points)
    }
}

/// The shortest text that gives the number back, as in Python.
fn exact(value: f64) -> String {
    format!("{value:?}").to_lowercase()
}

/// The mean of each value and up to `window` before it.
///
/// A running sum would never recover from a NaN or a huge loss, so nothing is subtracted: a span is
/// the end of one block of its length and the start of the next.
fn trailing_means(values: &[f64], window: usize) -> Vec<f64> {
    let span = window.min(values.len()) + 1;
    let mut means = Vec::with_capacity(values.len());
    let mut endings = vec![0.0; span + 1];
    for block in values.chunks(span) {
        let mut start = 0.0;
        for (at, value) in block.iter().enumerate() {
            start += value;
            means.push((endings[at + 1] + start) / span.min(means.len() + 1) as f64);
        }
        for (at, value) in block.iter().enumerate().rev() {
            endings[at] = endings[at + 1] + value;
        }
    }
    means
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_covers_the_point_and_that_many_before_it() {
        let values = [1.0, 3.0, 8.0, 4.0, 0.0];
        assert_eq!(trailing_means(&values, 0), values);
        assert_eq!(trailing_means(&values, 1), [1.0, 2.0, 5.5, 6.0, 2.0]);
        assert_eq!(trailing_means(&values, 2), [1.0, 2.0, 4.0, 5.0, 4.0]);
        assert_eq!(trailing_means(&values, usize::MAX), [1.0, 2.0, 4.0, 4.0, 3.2]);
    }

    #[test]
    fn a_mean_recovers_once_a_wild_value_has_left_the_window() {
        for wild in [1e30, f64::NAN, f64::INFINITY] {
            assert_eq!(trailing_means(&[1.0, wild, 1.0, 2.0, 4.0], 1)[3..], [1.5, 3.0]);
        }
    }
}
