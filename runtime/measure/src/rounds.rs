//! Latency samples, grouped into the rounds that they were taken in.

use rldb_record::Latency;

use crate::distribution::Distribution;

#[derive(Default)]
pub struct Rounds {
    all: Distribution,
    current: Distribution,
    medians_ms: Vec<f64>,
}

impl Rounds {
    pub fn add(&mut self, ns: u64) {
        self.all.add(ns);
        self.current.add(ns);
    }

    pub fn count(&self) -> u64 {
        self.all.count()
    }

    pub fn end_round(&mut self) {
        let round = std::mem::take(&mut self.current);
        if round.count() > 0 {
            self.medians_ms.extend(round.percentiles_ms([50.0]));
        }
    }

    /// Needs at least one sample.
    pub fn finish(mut self, batch_size: usize) -> Latency {
        self.end_round();
        let mut latency = self.all.latency(batch_size);
        latency.round_p50_ms = Some(self.medians_ms);
        latency
    }
}
