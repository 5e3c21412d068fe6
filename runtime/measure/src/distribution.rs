//! Summarises any number of times in bounded memory.

use hdrhistogram::Histogram;
use rldb_record::{Latency, Spread, fill};

use crate::to_ms;

const MAX_KEPT_SAMPLES: usize = 100_000;

pub struct Distribution {
    samples: Samples,
    count: u64,
    sum_ns: u128,
    sum_of_squares: u128,
    min_ns: u64,
    max_ns: u64,
}

enum Samples {
    Kept(Vec<u64>),
    Counted(Histogram<u64>),
}

impl Default for Distribution {
    fn default() -> Distribution {
        Distribution {
            samples: Samples::Kept(Vec::new()),
            count: 0,
            sum_ns: 0,
            sum_of_squares: 0,
            min_ns: u64::MAX,
            max_ns: 0,
        }
    }
}

impl Distribution {
    pub fn add(&mut self, ns: u64) {
        self.count += 1;
        self.sum_ns += u128::from(ns);
        self.sum_of_squares += u128::from(ns).pow(2);
        self.min_ns = self.min_ns.min(ns);
        self.max_ns = self.max_ns.max(ns);
        let count = |histogram: &mut Histogram<u64>, ns| {
            histogram.record(ns).expect("the histogram grows to fit any time");
        };
        match &mut self.samples {
            Samples::Kept(kept) if kept.len() < MAX_KEPT_SAMPLES => kept.push(ns),
            Samples::Kept(kept) => {
                let mut histogram = Histogram::new(3).expect("three digits are within its range");
                kept.iter().chain([&ns]).for_each(|&ns| count(&mut histogram, ns));
                self.samples = Samples::Counted(histogram);
            }
            Samples::Counted(histogram) => count(histogram, ns),
        }
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Each distinct time with its count, rising. A bucket stands at its upper edge, so that no
    /// figure comes out lower than it was.
    fn buckets(&self) -> Vec<(u64, u64)> {
        match &self.samples {
            Samples::Kept(kept) => {
                let mut times = kept.clone();
                times.sort_unstable();
                times.into_iter().map(|ns| (ns, 1)).collect()
            }
            Samples::Counted(histogram) => (histogram.iter_recorded())
                .map(|bucket| {
                    (bucket.value_iterated_to().min(self.max_ns), bucket.count_at_value())
                })
                .collect(),
        }
    }

    /// Linear between the two nearest ranks: definition 7 of Hyndman and Fan (1996), as in NumPy.
    pub fn percentiles_ms<const N: usize>(&self, percents: [f64; N]) -> [f64; N] {
        let buckets = self.buckets();
        let at_rank = |rank: f64| {
            let mut seen = 0;
            let found = buckets.iter().find(|(_, count)| {
                seen += count;
                seen > rank as u64
            });
            to_ms(found.map_or(self.max_ns, |&(ns, _)| ns))
        };
        percents.map(|percent| {
            let rank = percent / 100.0 * self.count.saturating_sub(1) as f64;
            let (below, above) = (at_rank(rank.floor()), at_rank(rank.ceil()));
            below + (above - below) * rank.fract()
        })
    }

    fn mean_ms(&self) -> f64 {
        self.sum_ns as f64 / self.count as f64 / 1e6
    }

    /// Needs at least one sample.
    pub fn spread(&self) -> Spread {
        let [p50_ms, p99_ms] = self.percentiles_ms([50.0, 99.0]);
        fill!(Spread { mean_ms: self.mean_ms(), p50_ms, p99_ms, max_ms: to_ms(self.max_ns) })
    }

    /// Needs at least one sample.
    pub fn latency(&self, batch_size: usize) -> Latency {
        let [p50_ms, p90_ms, p95_ms, p99_ms, p999_ms] =
            self.percentiles_ms([50.0, 90.0, 95.0, 99.0, 99.9]);
        // In integers, where taking the squared mean away loses nothing.
        let squared_deviations = self.sum_of_squares - self.sum_ns.pow(2) / u128::from(self.count);
        let mut latency = fill!(Latency {
            runs: Some(self.count),
            mean_ms: self.mean_ms(),
            std_ms: (squared_deviations as f64 / self.count as f64).sqrt() / 1e6,
            min_ms: to_ms(self.min_ns),
            max_ms: to_ms(self.max_ns),
            p50_ms,
            p90_ms,
            p95_ms,
            p99_ms,
            p999_ms,
            throughput_fps: self.count as f64 * batch_size as f64 * 1e9 / self.sum_ns.max(1) as f64,
        });
        match &self.samples {
            Samples::Kept(kept) => {
                latency.latencies_ms = Some(kept.iter().copied().map(to_ms).collect())
            }
            Samples::Counted(_) => {
                let buckets = self.buckets().into_iter();
                latency.histogram = Some(buckets.map(|(ns, count)| (to_ms(ns), count)).collect());
            }
        }
        latency
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn latency(samples_ns: impl IntoIterator<Item = u64>, batch_size: usize) -> Latency {
        let mut distribution = Distribution::default();
        samples_ns.into_iter().for_each(|ns| distribution.add(ns));
        distribution.latency(batch_size)
    }

    #[test]
    fn figures_agree_with_numpy() {
        let latency = latency([4, 1, 10, 2, 3].map(|ms| ms * 1_000_000), 2);
        let figures = [latency.p50_ms, latency.p90_ms, latency.p99_ms, latency.std_ms];
        for (figure, numpy) in figures.into_iter().zip([3.0, 7.6, 9.76, 10f64.sqrt()]) {
            assert!((figure - numpy).abs() < 1e-9, "{figure} is not {numpy}");
        }
        assert_eq!(latency.throughput_fps, 500.0);
        assert_eq!(latency.latencies_ms.unwrap(), [4.0, 1.0, 10.0, 2.0, 3.0]);
    }

    #[test]
    fn past_100_000_samples_a_histogram_takes_over_and_never_flatters() {
        assert!(latency(0..100_000, 1).histogram.is_none());
        let latency = latency((0..=200_000).map(|step| step * 10), 1);
        assert!(latency.latencies_ms.is_none());
        assert_eq!(latency.histogram.unwrap().iter().map(|(_, count)| count).sum::<u64>(), 200_001);
        assert!((1.0..=1.001).contains(&latency.p50_ms), "{}", latency.p50_ms);
        assert!((1.98..=1.982).contains(&latency.p99_ms), "{}", latency.p99_ms);
        assert_eq!((latency.mean_ms, latency.max_ms), (1.0, 2.0));
    }
}
