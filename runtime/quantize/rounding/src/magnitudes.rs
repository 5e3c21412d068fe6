//! How large a tensor's values get, in fixed memory.

/// The low bits of a float that a bin ignores. The rest resolve a magnitude to under 1%.
const IGNORED_BITS: u32 = 16;

pub struct Magnitudes {
    counts: Vec<u64>,
    peak: f32,
}

impl Default for Magnitudes {
    fn default() -> Magnitudes {
        Magnitudes { counts: vec![0; 1 << (31 - IGNORED_BITS)], peak: 0.0 }
    }
}

impl Magnitudes {
    /// The values must be finite.
    #[inline(never)]
    pub fn add(&mut self, values: &[f32]) {
        self.peak = self.peak.max(crate::peak(values));
        for value in values {
            self.counts[(value.abs().to_bits() >> IGNORED_BITS) as usize] += 1;
        }
    }

    /// The magnitude that `percent` of the values stay within, or the peak if those are all zero.
    pub fn percentile(&self, percent: f64) -> f32 {
        let wanted = self.counts.iter().sum::<u64>() as f64 * percent / 100.0;
        let mut seen = 0;
        let last = self.counts.iter().position(|count| {
            seen += count;
            seen as f64 >= wanted
        });
        match last {
            Some(bin @ 1..) => f32::from_bits((bin as u32 + 1) << IGNORED_BITS).min(self.peak),
            _ => self.peak,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_leaves_the_outliers_out_and_the_hundredth_is_the_peak() {
        let mut magnitudes = Magnitudes::default();
        magnitudes.add(&(1..1000).map(|value| -value as f32).collect::<Vec<_>>());
        magnitudes.add(&[1e6]);
        assert!((900.0..909.0).contains(&magnitudes.percentile(90.0)));
        assert_eq!(magnitudes.percentile(100.0), 1e6);
    }
}
