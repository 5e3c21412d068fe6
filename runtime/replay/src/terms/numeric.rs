//! Two searches for a number in an interval.

use anyhow::Result;

/// The number with the fewest digits from `low` to `high`, which are finite.
pub fn roundest(low: f64, high: f64) -> f64 {
    let middle = (low + high) / 2.0;
    let rounded = (0..12).map(|decimals| {
        let power = 10f64.powi(decimals);
        (middle * power).round() / power
    });
    rounded.into_iter().find(|value| (low..=high).contains(value)).unwrap_or(middle)
}

/// Golden-section search: where the cost is least from `low` to `high`, and that cost. The cost must
/// have only one minimum there.
pub fn minimum(
    (mut low, mut high): (f64, f64),
    steps: usize,
    cost: &mut dyn FnMut(f64) -> Result<f64>,
) -> Result<(f64, f64)> {
    const GOLDEN: f64 = 0.381_966_011_250_105;
    let mut best = low + GOLDEN * (high - low);
    let mut least = cost(best)?;
    for _ in 0..steps {
        let far_end = if high - best > best - low { high } else { low };
        let tried = best + GOLDEN * (far_end - best);
        let found = cost(tried)?;
        let worse = if found < least { std::mem::replace(&mut best, tried) } else { tried };
        least = least.min(found);
        *(if worse < best { &mut low } else { &mut high }) = worse;
    }
    Ok((best, least))
}
