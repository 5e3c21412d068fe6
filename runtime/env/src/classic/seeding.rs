//! `numpy.random.default_rng(seed)`, which is what a Gymnasium environment draws its start from.

use rand::RngCore;
use rand_pcg::Pcg64;

pub struct NumpyRandom(Pcg64);

impl NumpyRandom {
    pub fn new(seed: u64) -> NumpyRandom {
        let [state_high, state_low, stream_high, stream_low] = expand(seed).map(u128::from);
        NumpyRandom(Pcg64::new(state_high << 64 | state_low, stream_high << 64 | stream_low))
    }

    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        let share = (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        low + (high - low) * share
    }
}

/// NumPy's `SeedSequence(seed).generate_state(4, uint64)`, after O'Neill's `seed_seq_fe`.
fn expand(seed: u64) -> [u64; 4] {
    let fold = |word: u32| word ^ (word >> 16);
    let hasher = |mut key: u32, step: u32| {
        move |word: u32| {
            let keyed = word ^ key;
            key = key.wrapping_mul(step);
            fold(keyed.wrapping_mul(key))
        }
    };
    let mut hash = hasher(0x43b0_d7e5, 0x931e_8875);
    let mut pool = [seed as u32, (seed >> 32) as u32, 0, 0].map(&mut hash);
    for from in 0..pool.len() {
        for to in (0..pool.len()).filter(|&to| to != from) {
            let other = hash(pool[from]).wrapping_mul(0x4973_f715);
            pool[to] = fold(pool[to].wrapping_mul(0xca01_f9dd).wrapping_sub(other));
        }
    }
    let mut hash = hasher(0x8b51_f9dd, 0x58f3_8ded);
    [0, 2, 0, 2].map(|at| u64::from(hash(pool[at])) | u64::from(hash(pool[at + 1])) << 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_draw_is_numpys_for_narrow_and_wide_seeds() {
        let first = |seed| NumpyRandom::new(seed).uniform(0.0, 1.0);
        assert_eq!(first(0), 0.6369616873214543);
        assert_eq!(first(42), 0.7739560485559633);
        assert_eq!(first((1 << 40) + 3), 0.7736560850714245);
    }
}
