//! Counts the ticks that were answered too late.

use rldb_record::{Deadline, fill};

use crate::distribution::Distribution;
use crate::{Pace, Tick, to_ms};

pub struct Deadlines {
    deadline_ns: u64,
    misses: u64,
    /// The length of one tick, where a call serves several.
    tick_ns: Option<u64>,
    blocking_misses: u64,
    lateness: Distribution,
    response: Distribution,
}

impl Deadlines {
    pub fn new(deadline_ns: u64, pace: Option<Pace>) -> Deadlines {
        let tick_ns = pace.filter(|it| it.chunk_steps > 1).map(|it| (1e9 / it.rate_hz) as u64);
        let (lateness, response) = Default::default();
        Deadlines { deadline_ns, misses: 0, tick_ns, blocking_misses: 0, lateness, response }
    }

    pub fn add(&mut self, tick: Tick) {
        let response_ns = tick.lateness_ns + tick.compute_ns;
        self.misses += u64::from(response_ns > self.deadline_ns);
        self.blocking_misses += u64::from(self.tick_ns.is_some_and(|ns| response_ns > ns));
        self.lateness.add(tick.lateness_ns);
        self.response.add(response_ns);
    }

    /// Needs at least one tick. Without a pace, the ticks were runs back to back.
    pub fn summary(&self, pace: Option<Pace>) -> Deadline {
        let (served, response) = (self.response.count(), self.response.spread());
        let unserved_ticks = pace.map(|pace| pace.ticks - served);
        fill!(Deadline {
            rate_hz: pace.map(|pace| pace.rate_hz),
            deadline_ms: Some(to_ms(self.deadline_ns)),
            ticks: served + unserved_ticks.unwrap_or(0),
            misses: self.misses + unserved_ticks.unwrap_or(0),
            blocking_misses: self
                .tick_ns
                .map(|_| self.blocking_misses + unserved_ticks.unwrap_or(0)),
            unserved_ticks,
            worst_response_ms: Some(response.max_ms),
            lateness: pace.map(|_| self.lateness.spread()),
            response: pace.map(|_| response),
        })
    }
}
