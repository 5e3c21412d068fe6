//! Whether a robot falls more often.

use super::finding::{Change, Finding, Status, counts};
use super::noise::SignificanceLevel;

/// The falls of one run. Episode `i` had the first seed plus `i`.
#[derive(Debug, Clone, Copy)]
pub struct Falls {
    pub first_seed: Option<u64>,
    pub episodes: u64,
    pub falls: u64,
}

/// The score test of two binomials, with Yates's correction. Each side has a run, and each run has
/// episodes.
pub fn judge(sides: [&[Falls]; 2], tolerance: f64, alpha: SignificanceLevel) -> Finding {
    let [old, new] = sides.map(share);
    let [old_seeds, new_seeds] = sides.map(seed_ranges);
    let [old_count, new_count] = sides.map(different_episodes);
    let both = (old * old_count + new * new_count) / (old_count + new_count);
    let per_episode = 1.0 / old_count + 1.0 / new_count;
    let noise = alpha.normal() * (both * (1.0 - both) * per_episode).sqrt() + per_episode / 2.0;
    // The same seeds bring the same pushes, so chance cannot hide a fall among them.
    let is_paired = !old_seeds.is_empty() && old_seeds == new_seeds;
    let status = match (Change { worsening: new - old, noise, tolerance }).status() {
        Status::TooNoisy if new == 0.0 || (is_paired && new - old <= tolerance) => Status::Within,
        status => status,
    };
    let evidence = counts(old_count as u64, new_count as u64, "episode");
    Finding::of_shares("falls", status, [old, new], [tolerance, noise], evidence)
}

fn share(runs: &[Falls]) -> f64 {
    let sum = |of: fn(&Falls) -> u64| runs.iter().map(|run| of(run) as f64).sum::<f64>();
    sum(|run| run.falls) / sum(|run| run.episodes)
}

/// In order, and with no two that touch.
fn seed_ranges(runs: &[Falls]) -> Vec<[u128; 2]> {
    let range = |run: &Falls| {
        let first = u128::from(run.first_seed?);
        Some([first, first + u128::from(run.episodes)])
    };
    let mut ranges: Vec<[u128; 2]> = runs.iter().filter_map(range).collect();
    ranges.sort_unstable();
    ranges.dedup_by(|next, kept| {
        let touches = next[0] <= kept[1];
        if touches {
            kept[1] = kept[1].max(next[1]);
        }
        touches
    });
    ranges
}

/// A seed that was run again is still one episode.
fn different_episodes(runs: &[Falls]) -> f64 {
    let seeded = seed_ranges(runs).into_iter().map(|[first, end]| (end - first) as f64);
    let others = runs.iter().filter(|run| run.first_seed.is_none());
    seeded.chain(others.map(|run| run.episodes as f64)).sum()
}
