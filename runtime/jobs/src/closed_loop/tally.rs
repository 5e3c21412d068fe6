//! Puts finished episodes in order, and says when there are enough.

use std::collections::VecDeque;

use rldb_measure::rollout::EpisodeResult;

/// Episodes count in the order of their seeds, never of their ends, since that would favour the
/// short ones. Whichever limit comes first holds.
#[derive(Debug, Clone, Copy)]
pub struct Goal {
    pub episodes: u64,
    /// The episodes that fit in this many steps, and at least one.
    pub steps: u64,
    /// The episodes that it takes to keep this many values.
    pub kept_values: u64,
}

impl Goal {
    pub const NONE: Goal = Goal { episodes: u64::MAX, steps: u64::MAX, kept_values: u64::MAX };

    pub fn episodes(episodes: u64) -> Goal {
        Goal { episodes, ..Goal::NONE }
    }
}

pub struct Tally {
    /// What is still wanted after the episodes that were released.
    left: Goal,
    goal: Goal,
    released: u64,
    /// From the first episode that was not released. One that is still running is `None`.
    waiting: VecDeque<Option<EpisodeResult>>,
}

impl Tally {
    pub fn new(goal: Goal) -> Tally {
        Tally { left: goal, goal, released: 0, waiting: VecDeque::new() }
    }

    pub fn add(&mut self, played: EpisodeResult) {
        let place = (played.index - self.released) as usize;
        if self.waiting.len() <= place {
            self.waiting.resize(place + 1, None);
        }
        self.waiting[place] = Some(played);
    }

    /// The next episode that counts, if it has finished.
    pub fn release(&mut self) -> Option<EpisodeResult> {
        let played = self.waiting.pop_front_if(|next| next.is_some() && !is_met(self.left))??;
        let fits = played.length <= self.left.steps || self.released == 0;
        self.left = after(self.left, Some(&played));
        self.released += 1;
        fits.then_some(played)
    }

    /// No episode from this one on can count.
    pub fn end(&self) -> u64 {
        let (mut left, mut end) = (self.left, self.released);
        for played in &self.waiting {
            if is_met(left) {
                break;
            }
            (left, end) = (after(left, played.as_ref()), end + 1);
        }
        if is_met(left) { end } else { self.goal.episodes }
    }

    pub fn is_complete(&self) -> bool {
        is_met(self.left)
    }

    /// `steps` counts those of unfinished episodes too.
    pub fn share_done(&self, steps: u64) -> f64 {
        let finished = self.released + self.waiting.iter().flatten().count() as u64;
        let kept = self.goal.kept_values - self.left.kept_values;
        let shares = [
            (finished, self.goal.episodes),
            (steps, self.goal.steps),
            (kept, self.goal.kept_values),
        ];
        shares.iter().fold(0.0, |most, &(done, all)| (done as f64 / all as f64).clamp(most, 1.0))
    }
}

fn is_met(left: Goal) -> bool {
    left.episodes == 0 || left.steps == 0 || left.kept_values == 0
}

fn after(left: Goal, played: Option<&EpisodeResult>) -> Goal {
    Goal {
        episodes: left.episodes - 1,
        steps: left.steps.saturating_sub(played.map_or(0, |played| played.length)),
        kept_values: left.kept_values.saturating_sub(played.map_or(0, |p| p.kept.len() as u64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(tally: &mut Tally, index: u64, length: u64) -> Vec<u64> {
        tally.add(EpisodeResult { index, length, ..EpisodeResult::default() });
        std::iter::from_fn(|| tally.release()).map(|played| played.index).collect()
    }

    #[test]
    fn short_episodes_that_end_early_do_not_displace_a_long_one() {
        let mut tally = Tally::new(Goal { steps: 100, ..Goal::NONE });
        assert!(add(&mut tally, 2, 10).is_empty() && add(&mut tally, 3, 95).is_empty());
        assert_eq!(tally.end(), 4);
        assert_eq!(add(&mut tally, 0, 60), [0]);
        assert_eq!(add(&mut tally, 1, 35), [1]);
        assert!(tally.is_complete());
    }

    #[test]
    fn the_first_episode_counts_however_long_it_is() {
        assert_eq!(add(&mut Tally::new(Goal { steps: 5, ..Goal::NONE }), 0, 60), [0]);
    }
}
