//! Power from energy counters, which step, wrap and are reset.

use std::time::Instant;

use crate::reading::{Quantity, Sample};

/// More than any package or GPU draws. A fall that would mean this much is a reset, not a wrap.
const IMPLAUSIBLE_WATTS: f64 = 2000.0;

/// For each counter: its joules, and where it wraps.
type Counts = Vec<(f64, Option<f64>)>;

#[derive(Default)]
pub(crate) struct EnergyCounter {
    last: Option<(Instant, Counts)>,
}

impl EnergyCounter {
    /// Gives the counters' power together since they last moved, and nothing until they move again.
    pub fn update(
        &mut self,
        counts: Option<Counts>,
        quantity: Quantity,
        sample: &mut Sample,
    ) -> Option<()> {
        let counts = counts?;
        sample.put(Quantity::HasCounter, "", 1.0);
        if self.last.as_ref().is_some_and(|(_, before)| *before == counts) {
            return None;
        }
        let (then, before) = self.last.replace((Instant::now(), counts.clone()))?;
        let span_s = then.elapsed().as_secs_f64();
        sample.put_over(quantity, "", watts(&before, &counts, span_s)?, span_s);
        Some(())
    }
}

fn watts(before: &Counts, now: &Counts, span_s: f64) -> Option<f64> {
    let mut watts = 0.0;
    for (&(before, _), &(now, range)) in before.iter().zip(now) {
        watts += match (now - before) / span_s {
            risen @ 0.0.. => risen,
            fallen => Some(fallen + range? / span_s)
                .filter(|wrapped| (0.0..IMPLAUSIBLE_WATTS).contains(wrapped))?,
        };
    }
    (before.len() == now.len()).then_some(watts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_is_counted_through_and_a_reset_gives_no_reading() {
        let check = |before, now, range| watts(&vec![(before, range)], &vec![(now, range)], 0.5);
        assert_eq!(check(10.0, 30.0, None), Some(40.0));
        assert_eq!(check(262_140.0, 16.0, Some(262_144.0)), Some(40.0));
        assert_eq!(check(100_000.0, 16.0, Some(262_144.0)), None);
        assert_eq!(check(30.0, 10.0, None), None);
    }

    #[test]
    fn a_counter_that_stands_still_is_not_zero_watts() {
        let (mut counter, mut sample) = (EnergyCounter::default(), Sample::default());
        for _ in 0..3 {
            counter.update(Some(vec![(5.0, None)]), Quantity::CpuCounterWatts, &mut sample);
        }
        assert_eq!(sample.cpu_watts(), None);
    }
}
