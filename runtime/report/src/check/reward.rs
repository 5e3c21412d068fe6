//! Whether the mean return is lower.

use std::collections::BTreeMap;

use super::finding::{Change, Finding, Status, counts};
use super::noise::SignificanceLevel;
use crate::statistics::{mean, variance_of_mean, welch};
use crate::units;

#[derive(Debug, Clone, Copy)]
pub enum Tolerance {
    /// Of the size of the baseline's mean, whichever its sign.
    Share(f64),
    Return(f64),
}

/// The episodes of one run. Episode `i` had the first seed plus `i`.
#[derive(Debug, Clone, Copy)]
pub struct Returns<'a> {
    pub first_seed: Option<u64>,
    pub values: &'a [f64],
}

/// Each side has an episode.
pub fn judge(
    sides: [&[Returns<'_>]; 2],
    tolerance: Tolerance,
    alpha: SignificanceLevel,
) -> Finding {
    let [(old_seeded, old), (new_seeded, new)] = sides.map(episodes);
    let shared = old_seeded.iter().filter_map(|(seed, old)| Some((*old, *new_seeded.get(seed)?)));
    // Without seeds, two lists of one length are paired by place. If their episodes have nothing
    // in common, the differences are that much wider, so the test stays fair.
    let is_by_place = old_seeded.is_empty() && new_seeded.is_empty() && old.len() == new.len();
    let (old_shared, new_shared): (Vec<f64>, Vec<f64>) =
        if is_by_place { (old.clone(), new.clone()) } else { shared.unzip() };
    let evidence = counts(old.len() as u64, new.len() as u64, "episode");
    let noise =
        welch(&old, &new).map_or(f64::INFINITY, |(error, freedom)| alpha.student(freedom) * error);
    let unpaired = finding(&old, &new, noise, tolerance, evidence);
    if old_shared.len() < 2 {
        return unpaired;
    }
    let losses: Vec<f64> = old_shared.iter().zip(&new_shared).map(|(old, new)| old - new).collect();
    let noise = alpha.student(losses.len() as f64 - 1.0) * variance_of_mean(&losses).sqrt();
    let noun = if is_by_place { "paired episode" } else { "paired seed" };
    let evidence = counts(losses.len() as u64, losses.len() as u64, noun);
    let paired = finding(&old_shared, &new_shared, noise, tolerance, evidence);
    // A loss on the seeds that the baseline lacks is a loss too.
    let is_worse_elsewhere =
        (is_by_place || losses.len() < new.len()) && unpaired.status == Status::Worse;
    if is_worse_elsewhere && paired.status != Status::Worse { unpaired } else { paired }
}

/// The return of each seed, and all the returns. A seed that was run again is still one episode.
fn episodes(runs: &[Returns<'_>]) -> (BTreeMap<u64, f64>, Vec<f64>) {
    let mut repeats = BTreeMap::<u64, Vec<f64>>::new();
    let mut all = Vec::new();
    for run in runs {
        for (index, &value) in (0..).zip(run.values) {
            match run.first_seed {
                Some(first) => repeats.entry(first.wrapping_add(index)).or_default().push(value),
                None => all.push(value),
            }
        }
    }
    let seeded: BTreeMap<u64, f64> = repeats.iter().map(|(seed, all)| (*seed, mean(all))).collect();
    all.extend(seeded.values());
    (seeded, all)
}

fn finding(
    old: &[f64],
    new: &[f64],
    noise: f64,
    tolerance: Tolerance,
    evidence: String,
) -> Finding {
    let [old, new] = [old, new].map(mean);
    let tolerance = match tolerance {
        Tolerance::Share(share) => share * old.abs(),
        Tolerance::Return(amount) => amount,
    };
    Finding {
        measure: "reward",
        status: Change { worsening: old - new, noise, tolerance }.status(),
        old: units::reward(old),
        new: units::reward(new),
        amounts: Some([
            format!("{}{}", if new > old { "+" } else { "" }, units::reward(new - old)),
            units::reward(tolerance),
            if noise.is_finite() { units::reward(noise) } else { "unknown".to_owned() },
        ]),
        evidence,
    }
}
