//! How many times faster one model is than another that took turns with it.

use rldb_record::Latency;

use crate::moments::mean_interval;

/// The ratio of the medians, and its 95% interval. That is Student's, on the logarithms of the
/// ratios of the rounds' medians, since the two shared the machine's mood in each round.
pub fn speedup(reference: &Latency, candidate: &Latency) -> (f64, Option<[f64; 2]>) {
    let ratio = reference.p50_ms / candidate.p50_ms;
    let rounds =
        reference.round_p50_ms.iter().flatten().zip(candidate.round_p50_ms.iter().flatten());
    let logs: Vec<f64> =
        rounds.map(|(reference, candidate)| (reference / candidate).ln()).collect();
    let interval = mean_interval(&logs).filter(|ends| ends.iter().all(|end| end.is_finite()));
    (ratio, interval.map(|[low, high]| [low.exp().min(ratio), high.exp().max(ratio)]))
}
