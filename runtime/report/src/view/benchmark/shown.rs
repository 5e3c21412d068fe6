//! The rows that a section's charts draw: more lines than colours could not be told apart.

use super::Row;
use crate::chart::{Chart, Series, Style};
use crate::units::count;
use crate::view::{grouped, listed};

const FASTEST: usize = 6;
const WORST: usize = 2;
pub const MOST: usize = FASTEST + WORST;

pub struct ChartRows<'a> {
    pub rows: Vec<&'a Row<'a>>,
    pub names: Vec<String>,
    /// What was left out.
    pub note: Option<String>,
    has_repeats: bool,
}

impl<'a> ChartRows<'a> {
    pub fn of(all: impl IntoIterator<Item = &'a Row<'a>>) -> ChartRows<'a> {
        let mut rows: Vec<&Row<'_>> = all.into_iter().collect();
        let note = (rows.len() > MOST).then(|| {
            let total = count(rows.len() as u64);
            rows.sort_by(|a, b| a.body.latency.p50_ms.total_cmp(&b.body.latency.p50_ms));
            rows[FASTEST..].sort_by(|a, b| b.body.latency.max_ms.total_cmp(&a.body.latency.max_ms));
            rows.truncate(MOST);
            format!(
                "Of {total} results, this shows the {FASTEST} fastest, and of the others the \
                 {WORST} with the slowest run."
            )
        });
        let name = |(at, row): (usize, &&Row<'_>)| match rows[..at]
            .iter()
            .filter(|earlier| earlier.name == row.name)
            .count()
        {
            0 => row.name.clone(),
            earlier => format!("{} #{}", row.name, earlier + 1),
        };
        let names = rows.iter().enumerate().map(name).collect();
        let has_repeats = grouped(&rows, |row| row.place % MOST).len() < rows.len();
        ChartRows { rows, names, note, has_repeats }
    }

    /// A setup keeps its colour from chart to chart, wherever no other then has the same.
    pub fn series(
        &self,
        at: usize,
        style: Style,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Series {
        let colour = Some(if self.has_repeats { at } else { self.rows[at].place % MOST });
        Series { colour, ..Series::new(&self.names[at], style, points) }
    }

    pub fn note_absent(&self, chart: &mut Chart, what: &str) {
        let absent =
            self.names.iter().filter(|name| chart.series.iter().all(|it| it.name != **name));
        let absent = listed(absent.cloned());
        chart.notes.extend(absent.map(|names| format!("No {what} were recorded for {names}.")));
    }

    pub fn noted(&self, mut chart: Chart) -> Chart {
        chart.notes.extend(self.note.clone());
        chart
    }
}
