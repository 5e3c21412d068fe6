//! How long a measurement goes on.

/// Candidates that run back to back take this many turns each.
pub const ROUNDS: u64 = 10;

/// A number of runs and a time. As a goal, both are minimums.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Length {
    pub runs: u64,
    pub ns: u64,
}

impl Length {
    /// 500 runs and at least a second, unless either is given.
    pub fn requested(runs: Option<u64>, seconds: Option<f64>) -> Length {
        match (runs, seconds) {
            (None, None) => Length { runs: 500, ns: 1_000_000_000 },
            _ => Length { runs: runs.unwrap_or(1), ns: (seconds.unwrap_or(0.0) * 1e9) as u64 },
        }
    }

    #[inline]
    pub fn reaches(self, goal: Length) -> bool {
        self.runs >= goal.runs && self.ns >= goal.ns
    }

    /// What should be done once `rounds` of the [`ROUNDS`] are over.
    pub fn after_rounds(self, rounds: u64) -> Length {
        let share =
            |whole: u64| (u128::from(whole) * u128::from(rounds) / u128::from(ROUNDS)) as u64;
        Length { runs: share(self.runs), ns: share(self.ns) }
    }

    pub fn left_after(self, done: Length) -> Length {
        Length { runs: self.runs.saturating_sub(done.runs), ns: self.ns.saturating_sub(done.ns) }
    }

    /// The ticks that a control loop needs to reach this.
    pub fn ticks_at(self, rate_hz: f64) -> u64 {
        self.runs.max((self.ns as f64 * rate_hz / 1e9).round() as u64)
    }
}
