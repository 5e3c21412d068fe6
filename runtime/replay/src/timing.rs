//! How a control loop really ran, from its time stamps.

use rldb_record::{LoopTiming, fill};

use crate::Tally;

/// Each unit's name, and how many of it make a second.
pub const UNITS: [(&str, f64); 4] = [("s", 1.0), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)];

/// Seconds since 1970, from 2008 to 2049.
const EPOCH_S: std::ops::Range<f64> = 1.2e9..2.5e9;
/// No clock counts further than this, in seconds.
const LATEST_S: f64 = 1e20;
/// A time between two rows that is this many times the usual one is a gap.
const GAP: f64 = 1.5;
/// Times are counted in buckets that are under 1% wide, from a nanosecond to half a year.
const BUCKET_BITS: u32 = 7;
const SHORTEST_S: f64 = 1.0 / (1u64 << 30) as f64;
const BUCKETS: u64 = 54 << BUCKET_BITS;

/// The place in [`UNITS`] for stamps whose name gives none, and whether that is beyond doubt.
/// There is none for what does not rise as time does, or only counts the rows.
pub fn unit_of(stamps: &[f64], step_s: Option<f64>) -> Option<(usize, bool)> {
    let mut steps: Vec<f64> = stamps.windows(2).map(|pair| pair[1] - pair[0]).collect();
    let count = steps.len();
    steps.retain(|step| *step > 0.0 && step.is_finite());
    steps.sort_unstable_by(f64::total_cmp);
    let usual = *steps.get(steps.len() / 2)?;
    let is_epoch = |&(_, per_s): &(&str, f64)| {
        EPOCH_S.contains(&(stamps[count / 2] / per_s)) && usual <= 2.0 * per_s
    };
    if let Some(unit) = UNITS.iter().position(is_epoch) {
        return Some((unit, true));
    }
    // A column that goes up by one counts the rows, unless the task's step is one second or one
    // millisecond.
    if usual == 1.0 && steps.len() * 2 > count && step_s.is_none_or(|it| it != 1.0 && it != 1e-3) {
        return None;
    }
    // The units are a thousand times apart, and control loops run at 2 to 2,000 Hz.
    let expected_s = step_s.unwrap_or(0.016);
    let unit = ((usual / expected_s).log10() / 3.0).round().clamp(0.0, 3.0) as usize;
    let is_as_expected =
        step_s.is_some_and(|it| (0.2..5.0).contains(&(usual / UNITS[unit].1 / it)));
    Some((unit, unit == 0 || is_as_expected))
}

/// Periods of nearly the same length.
#[derive(Default)]
struct Bucket {
    index: u64,
    count: f64,
    sum_s: f64,
    sum_of_squares: f64,
}

/// A histogram of the times between a log's rows, so that a log of any length takes little memory.
pub struct Periods {
    /// Only those that hold any period, in the order of their indices.
    buckets: Vec<Bucket>,
    last_s: f64,
    /// The stamp before the last, if the last went backwards.
    before_s: Option<f64>,
    /// The longest period in seconds, and the row that ends it.
    longest: (f64, usize),
    /// The rows whose stamps are no number, repeat the one before, or go backwards.
    pub missing: Tally,
    pub repeated: Tally,
    pub backwards: Tally,
}

impl Default for Periods {
    fn default() -> Periods {
        Periods {
            buckets: Vec::new(),
            last_s: f64::NAN,
            before_s: None,
            longest: (0.0, 0),
            missing: Tally::default(),
            repeated: Tally::default(),
            backwards: Tally::default(),
        }
    }
}

impl Periods {
    /// The pause before an episode is no part of the loop, and its clock may begin anew.
    pub fn add(&mut self, row: usize, stamp_s: f64, is_start: bool) {
        let stamp_s = if stamp_s.abs() < LATEST_S { stamp_s } else { f64::NAN };
        let last_s = std::mem::replace(&mut self.last_s, stamp_s);
        // One stamp that is far too early would otherwise leave a long gap behind it.
        let has_recovered = self.before_s.take().is_some_and(|before_s| stamp_s > before_s);
        let period_s = stamp_s - last_s;
        match () {
            _ if stamp_s.is_nan() => self.missing.add(row),
            _ if is_start || has_recovered || period_s.is_nan() => {}
            _ if period_s.abs() < SHORTEST_S => self.repeated.add(row),
            _ if period_s < 0.0 => {
                self.before_s = Some(last_s);
                self.backwards.add(row);
            }
            _ => self.add_period(row, period_s),
        }
    }

    fn add_period(&mut self, row: usize, period_s: f64) {
        // A positive float's bits rise with its value, and the top ones are nearly its logarithm.
        let above = period_s.to_bits().saturating_sub(SHORTEST_S.to_bits());
        let index = (above >> (52 - BUCKET_BITS)).min(BUCKETS - 1);
        let place = self.buckets.partition_point(|bucket| bucket.index < index);
        if self.buckets.get(place).is_none_or(|bucket| bucket.index != index) {
            self.buckets.insert(place, Bucket { index, ..Bucket::default() });
        }
        let bucket = &mut self.buckets[place];
        bucket.count += 1.0;
        bucket.sum_s += period_s;
        bucket.sum_of_squares += period_s * period_s;
        if period_s > self.longest.0 {
            self.longest = (period_s, row);
        }
    }

    /// There is none if so many stamps repeat that the clock must be coarser than the loop, since
    /// the times between the others would then be the clock's and not the loop's.
    pub fn timing(&self) -> Option<LoopTiming> {
        let total: f64 = self.buckets.iter().map(|bucket| bucket.count).sum();
        if total == 0.0 || self.repeated.count as f64 > total / 4.0 {
            return None;
        }
        let mut below = 0.0;
        let median = self.buckets.iter().find(|bucket| {
            below += bucket.count;
            below >= total / 2.0
        })?;
        // Gaps are counted on their own, and left out of the rate and the jitter.
        let (limit_s, mut usual) = (GAP * median.sum_s / median.count, Bucket::default());
        for bucket in self.buckets.iter().filter(|bucket| bucket.sum_s <= limit_s * bucket.count) {
            usual.count += bucket.count;
            usual.sum_s += bucket.sum_s;
            usual.sum_of_squares += bucket.sum_of_squares;
        }
        let mean_s = usual.sum_s / usual.count;
        Some(fill!(LoopTiming {
            rate_hz: 1.0 / mean_s,
            jitter_ms: 1e3 * (usual.sum_of_squares / usual.count - mean_s * mean_s).max(0.0).sqrt(),
            gaps: (total - usual.count) as u64,
            longest_gap_ms: 1e3 * self.longest.0,
            longest_gap_row: self.longest.1 as u64,
        }))
    }
}
