//! How many times slower one benchmark is than another, and how sure that is.

use std::fmt;

use rldb_record::Latency;

use crate::statistics::{student, welch};
use crate::units::significant;

#[derive(Debug, PartialEq)]
pub struct Ratio {
    pub value: f64,
    /// 95%. Absent when a record has fewer than two rounds.
    pub interval: Option<(f64, f64)>,
}

impl Ratio {
    /// The ratio of the medians. Its interval is Welch's (1947), on the logarithms of the rounds'
    /// medians: single samples follow each other too closely to count as independent.
    pub fn of(latency: &Latency, baseline: &Latency) -> Option<Ratio> {
        let value = Some(latency.p50_ms / baseline.p50_ms).filter(|value| value.is_finite())?;
        let logs =
            |of: &Latency| Vec::from_iter(of.round_p50_ms.iter().flatten().map(|ms| ms.ln()));
        let interval = welch(&logs(latency), &logs(baseline)).map(|(error, freedom)| {
            let factor = (student(0.975, freedom) * error).exp();
            (value / factor, value * factor)
        });
        Some(Ratio { value, interval })
    }

    pub fn is_within_noise(&self) -> bool {
        self.interval.is_some_and(|(low, high)| low <= 1.0 && 1.0 <= high)
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}×", significant(self.value))?;
        match self.interval {
            Some((low, high)) => write!(f, " ({}–{})", significant(low), significant(high))?,
            None => f.write_str(" (no interval)")?,
        }
        f.write_str(if self.is_within_noise() { ", a tie" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use rldb_record::fill;

    use super::*;

    fn check(rounds: &[f64], baseline_rounds: &[f64], expected: &str) {
        let latency = |rounds: &[f64]| {
            fill!(Latency { p50_ms: rounds[rounds.len() / 2], round_p50_ms: Some(rounds.to_vec()) })
        };
        assert_eq!(
            Ratio::of(&latency(rounds), &latency(baseline_rounds)).unwrap().to_string(),
            expected
        );
    }

    #[test]
    fn the_interval_follows_the_spread_between_rounds() {
        check(&[2.0, 2.0, 2.0], &[1.0, 1.0, 1.0], "2.00× (2.00–2.00)");
        // Logarithms 0.1 apart: 4.303 * 0.1 / sqrt(3) is 0.248, a factor of 1.282.
        check(
            &[2.0 / 0.1f64.exp(), 2.0, 2.0 * 0.1f64.exp()],
            &[1.0, 1.0, 1.0],
            "2.00× (1.56–2.56)",
        );
    }

    #[test]
    fn a_difference_within_the_noise_is_a_tie() {
        check(
            &[1.1 / 0.1f64.exp(), 1.1, 1.1 * 0.1f64.exp()],
            &[1.0, 1.0],
            "1.10× (0.86–1.41), a tie",
        );
    }

    #[test]
    fn one_round_gives_no_interval() {
        check(&[3.0], &[1.0, 1.1], "2.73× (no interval)");
    }
}
