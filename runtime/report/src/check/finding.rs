//! What became of one measure of one result.

use crate::units;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Better,
    Within,
    TooNoisy,
    /// Beyond the tolerance, with nothing to judge the noise from.
    Untestable,
    Worse,
    /// A verdict that fails the gate, whatever it was in the baseline.
    NotPassed,
    /// A `caution` under `--allow-caution`.
    Allowed,
}

/// Three amounts in one unit. A positive `worsening` is bad, whatever the measure.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    pub worsening: f64,
    /// The most that chance would plausibly give. Infinite when there is no telling.
    pub noise: f64,
    pub tolerance: f64,
}

impl Change {
    pub fn status(self) -> Status {
        let Change { worsening, noise, tolerance } = self;
        if worsening > tolerance.max(noise) && !noise.is_nan() {
            Status::Worse
        } else if -worsening > tolerance.max(noise) && !noise.is_nan() {
            Status::Better
        } else if worsening > tolerance && noise == f64::INFINITY {
            Status::Untestable
        } else if worsening <= tolerance && (noise <= tolerance || worsening + noise <= tolerance) {
            Status::Within
        } else {
            Status::TooNoisy
        }
    }
}

/// A row of the table.
#[derive(Debug)]
pub struct Finding {
    pub measure: &'static str,
    pub status: Status,
    pub old: String,
    pub new: String,
    /// The change, the tolerance and the noise.
    pub amounts: Option<[String; 3]>,
    /// What the noise was judged from.
    pub evidence: String,
}

impl Finding {
    /// For a measure that is a share, whose changes are in percentage points.
    pub fn of_shares(
        measure: &'static str,
        status: Status,
        [old, new]: [f64; 2],
        [tolerance, noise]: [f64; 2],
        evidence: String,
    ) -> Finding {
        Finding {
            measure,
            status,
            old: units::share(old),
            new: units::share(new),
            amounts: Some([
                format!("{:+.2} pt", 100.0 * (new - old)),
                format!("{:.2} pt", 100.0 * tolerance),
                format!("{:.2} pt", 100.0 * noise),
            ]),
            evidence,
        }
    }
}

/// Such as `10 rounds`, or `1 and 3 runs` where the sides differ.
pub fn counts(old: u64, new: u64, noun: &str) -> String {
    let plural = if (old, new) == (1, 1) { "" } else { "s" };
    let [old, new] = [old, new].map(crate::units::count);
    if old == new { format!("{old} {noun}{plural}") } else { format!("{old} and {new} {noun}s") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(worsening: f64, noise: f64, expected: Status) {
        assert_eq!(Change { worsening, noise, tolerance: 10.0 }.status(), expected);
    }

    #[test]
    fn a_regression_exceeds_both_the_tolerance_and_the_noise() {
        check(11.0, 5.0, Status::Worse);
        check(9.0, 5.0, Status::Within);
        check(11.0, 12.0, Status::TooNoisy);
        check(-11.0, 5.0, Status::Better);
    }

    #[test]
    fn noise_that_could_hide_a_regression_is_not_called_a_pass() {
        check(0.0, 12.0, Status::TooNoisy);
        check(-5.0, 12.0, Status::Within);
        check(11.0, f64::INFINITY, Status::Untestable);
        check(f64::NAN, 1.0, Status::TooNoisy);
        check(0.0, f64::NAN, Status::TooNoisy);
    }
}
