//! How large a tensor's values get, in fixed memory.

/// The low bits of a float that a bin ignores. The rest resolve a magnitude to under 1%.
const IGNORED_BITS: u32 = 16;

/// The bins between two powers of two.
const OCTAVE: usize = 1 << (23 - IGNORED_BITS);

#[derive(Clone)]
pub struct Magnitudes {
    /// One for each exponent. Most are never met.
    octaves: Vec<Option<Box<[u64; OCTAVE]>>>,
    count: u64,
    peak: f32,
}

impl Default for Magnitudes {
    fn default() -> Magnitudes {
        Magnitudes { octaves: vec![None; 256], count: 0, peak: 0.0 }
    }
}

impl Magnitudes {
    /// The values must be finite.
    pub fn add(&mut self, values: &[f32]) {
        self.peak = self.peak.max(super::peak(values));
        self.count += values.len() as u64;
        for value in values {
            let bin = (value.abs().to_bits() >> IGNORED_BITS) as usize;
            self.octaves[bin / OCTAVE].get_or_insert_with(|| Box::new([0; OCTAVE]))
                [bin % OCTAVE] += 1;
        }
    }

    /// The magnitude that `percent` of the values stay within, or the peak if those are all zero.
    pub fn percentile(&self, percent: f64) -> f32 {
        let (wanted, mut seen) = (self.count as f64 * percent / 100.0, 0);
        let last = self.octaves.iter().enumerate().find_map(|(exponent, counts)| {
            let within = counts.as_ref()?.iter().position(|count| {
                seen += count;
                seen as f64 >= wanted
            });
            Some(exponent * OCTAVE + within?)
        });
        match last {
            Some(bin @ 1..) if wanted > 0.0 => {
                f32::from_bits((bin as u32 + 1) << IGNORED_BITS).min(self.peak)
            }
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
