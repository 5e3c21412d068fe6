//! The random numbers of an episode. Their order is part of the task format, so that any two
//! policies, and any two programs, meet the same commands and pushes for a seed.

use rldb_task::{Bounds, Episode};

/// SplitMix64 (Steele, Lea and Flood, 2014).
#[derive(Clone, Default)]
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed)
    }

    /// Another sequence for the same seed, so that noise or a payload moves no command.
    pub fn apart(seed: u64, purpose: u64) -> Random {
        Random(Random(Random(seed).next() ^ purpose).next())
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut mixed = self.0;
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn within(&mut self, Bounds { low, high }: Bounds) -> f64 {
        low + (high - low) * ((self.next() >> 11) as f64 / (1_u64 << 53) as f64)
    }

    pub fn up_to(&mut self, most: f64) -> f64 {
        self.within(Bounds { low: -most, high: most })
    }

    /// Replaces `command` if one is due at this step, and gives the push if one is.
    pub fn events(
        &mut self,
        episode: &Episode,
        step: u64,
        command: &mut [f64; 3],
    ) -> Option<[f64; 2]> {
        if step.is_multiple_of(episode.steps_between_commands) {
            *command = episode.commands.map(|range| self.within(range));
        }
        let is_pushed = step > 0 && step.is_multiple_of(episode.steps_between_pushes);
        is_pushed.then(|| [episode.push_speed; 2].map(|most| self.up_to(most)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seed_0_begins_as_the_format_says() {
        assert_eq!(Random::new(0).within(Bounds { low: 0.0, high: 1.0 }), 0.883_310_808_213_642_6);
    }
}
