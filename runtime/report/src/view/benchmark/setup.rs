//! One way of running a policy, which may have been measured several times.

use rldb_record::{Benchmark, Deadline};

use super::Row;
use crate::units::count;
use crate::view::warnings;

/// Every run of one setup. Each figure is the worst of them.
pub struct Setup<'a> {
    pub runs: Vec<&'a Row<'a>>,
    /// It failed a verification or a comparison, or its actions were not finite.
    pub is_wrong: bool,
}

impl<'a> Setup<'a> {
    pub fn row(&self) -> &'a Row<'a> {
        let slowest =
            self.runs.iter().max_by(|a, b| a.body.latency.p50_ms.total_cmp(&b.body.latency.p50_ms));
        slowest.unwrap_or(&self.runs[0])
    }

    pub fn name(&self) -> String {
        let backend = self.row().backend.as_deref().unwrap_or("an unnamed backend");
        self.row().label.as_ref().map_or(backend.to_owned(), |label| format!("{backend} ({label})"))
    }

    pub fn p50_ms(&self) -> f64 {
        self.row().body.latency.p50_ms
    }

    pub fn worst(&self, figure: fn(&Benchmark) -> Option<f64>) -> Option<f64> {
        self.runs.iter().filter_map(|row| figure(row.body)).reduce(f64::max)
    }

    fn total(&self, of: fn(&Deadline) -> u64) -> u64 {
        let deadlines = self.runs.iter().filter_map(|row| row.body.deadline.as_ref());
        deadlines.map(of).fold(0, u64::saturating_add)
    }

    pub fn miss_share(&self) -> f64 {
        self.total(|it| it.misses) as f64 / self.total(|it| it.ticks).max(1) as f64
    }

    pub fn missed(&self) -> Option<String> {
        let (misses, ticks) = (self.total(|it| it.misses), self.total(|it| it.ticks));
        (ticks > 0).then(|| format!("{} of {}", count(misses), count(ticks)))
    }

    /// Whether a call for a chunk ever took longer than one tick.
    pub fn blocks(&self) -> bool {
        self.total(|it| it.blocking_misses.unwrap_or(0)) > 0
    }

    pub fn over_one_tick(&self) -> Option<String> {
        self.row().body.deadline.as_ref()?.blocking_misses?;
        let over = self.total(|it| it.blocking_misses.unwrap_or(0));
        Some(format!("{} of {}", count(over), count(self.total(|it| it.ticks))))
    }

    pub fn warnings(&self) -> Vec<String> {
        warnings::messages(self.runs.iter().map(|row| row.record))
    }
}
