//! The verdict from two policies' returns on the same seeds.

use std::fmt;

use rldb_record::{RewardComparison, Verdict, fill};

use crate::moments::{deviation, mean, mean_interval};

const COLLAPSE_P_VALUE: f64 = 0.01;

/// The loss of mean return that is accepted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RewardTolerance {
    /// Of the reference's absolute mean.
    Percent(f64),
    Absolute(f64),
}

impl fmt::Display for RewardTolerance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RewardTolerance::Percent(percent) => write!(f, "{percent}%"),
            RewardTolerance::Absolute(amount) => write!(f, "{amount}"),
        }
    }
}

/// Both have one return for each seed, and at least one.
pub fn compare_returns(
    reference: &[f64],
    candidate: &[f64],
    tolerance: RewardTolerance,
) -> RewardComparison {
    let scale = mean(reference).abs();
    let mut differences = differences(reference, candidate);
    let collapse = scale.max(deviation(reference)) / 2.0;
    let count = |sign: f64| differences.iter().filter(|&&d| sign * d > collapse).count() as u64;
    let (reference_collapses, candidate_collapses) = (count(1.0), count(-1.0));
    let mean_difference = mean(&differences);
    // A collapse that has not been seen yet would otherwise leave no trace in the interval.
    differences.push(-scale);
    fill!(RewardComparison {
        episodes: reference.len() as u64,
        reference_mean: mean(reference),
        candidate_mean: mean(candidate),
        mean_difference,
        interval: mean_interval(&differences).unwrap_or([-scale; 2]),
        tolerance: match tolerance {
            RewardTolerance::Percent(percent) => scale * percent / 100.0,
            RewardTolerance::Absolute(amount) => amount,
        },
        reference_collapses,
        candidate_collapses,
        collapse_p_value: sign_test(candidate_collapses, reference_collapses),
        reference_returns: reference.to_vec(),
        candidate_returns: candidate.to_vec(),
    })
}

fn differences(reference: &[f64], candidate: &[f64]) -> Vec<f64> {
    candidate.iter().zip(reference).map(|(candidate, reference)| candidate - reference).collect()
}

pub fn reward_verdict(reward: &RewardComparison) -> Verdict {
    match reward.interval {
        [_, high] if high < -reward.tolerance => Verdict::Fail,
        [low, _] if low >= -reward.tolerance && !collapses_more(reward) => Verdict::Pass,
        _ => Verdict::Caution,
    }
}

pub(super) fn collapses_more(reward: &RewardComparison) -> bool {
    reward.collapse_p_value < COLLAPSE_P_VALUE
}

/// Whether a pass has room for the luck of other seeds. A search that stopped at the first pass
/// would otherwise stop at a lucky one.
pub fn would_pass_again(reward: &RewardComparison) -> bool {
    let seen = differences(&reward.reference_returns, &reward.candidate_returns);
    let luck = mean_interval(&seen).map_or(0.0, |[low, high]| (high - low) / 2.0);
    reward.interval[0] - luck >= -reward.tolerance && reward.collapse_p_value >= 0.2
}

/// The chance of at least `heads` in `heads + tails` tosses of a fair coin.
fn sign_test(heads: u64, tails: u64) -> f64 {
    let tosses = (heads + tails) as f64;
    let (mut chance, mut log_term) = (0.0, -tosses * std::f64::consts::LN_2);
    for fewer in 0..=tails {
        chance += log_term.exp();
        log_term += ((tosses - fewer as f64) / (fewer + 1) as f64).ln();
    }
    chance.min(1.0)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_distr::StandardNormal;
    use rand_pcg::Pcg64;

    use super::*;

    const USUAL: RewardTolerance = RewardTolerance::Percent(5.0);

    /// Against a reference that always returns 500.
    fn verdict(losses: impl Iterator<Item = f64>) -> Verdict {
        let candidate: Vec<f64> = losses.map(|loss| 500.0 - loss).collect();
        reward_verdict(&compare_returns(&vec![500.0; candidate.len()], &candidate, USUAL))
    }

    #[test]
    fn a_few_equal_episodes_cannot_pass_and_a_hundred_do() {
        assert_eq!(verdict([0.0; 1].into_iter()), Verdict::Caution);
        assert_eq!(verdict([0.0; 20].into_iter()), Verdict::Caution);
        assert_eq!(verdict([0.0; 100].into_iter()), Verdict::Pass);
    }

    #[test]
    fn a_loss_wholly_beyond_the_tolerance_fails() {
        assert_eq!(verdict([40.0; 100].into_iter()), Verdict::Fail);
        assert_eq!(verdict([25.0; 100].into_iter()), Verdict::Caution);
    }

    #[test]
    fn seven_collapses_to_none_spoil_a_pass() {
        let with =
            |collapses| verdict((0..1000).map(|at| if at < collapses { 300.0 } else { 0.0 }));
        assert_eq!((with(6), with(7)), (Verdict::Pass, Verdict::Caution));
    }

    #[test]
    fn the_sign_test_is_the_binomial_tail() {
        assert_eq!(sign_test(0, 0), 1.0);
        assert!((sign_test(8, 2) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((sign_test(2000, 2000) - 0.5063).abs() < 1e-4);
    }

    #[test]
    fn a_true_loss_at_the_tolerance_passes_at_most_one_time_in_twenty() {
        let mut random = Pcg64::seed_from_u64(0);
        // The loss of a collapse, and the deviation of normal noise. Each case loses 25 on average.
        let cases = [
            (0, 1),
            (0, 25),
            (0, 100),
            (0, 500),
            (50, 0),
            (125, 5),
            (240, 0),
            (500, 0),
            (500, 25),
            (750, 0),
        ];
        for (episodes, (collapse, noise)) in
            [100, 1000].into_iter().flat_map(|n| cases.map(|c| (n, c)))
        {
            let (collapse, noise) = (f64::from(collapse), f64::from(noise));
            let mut loss = || {
                let normal = noise * random.sample::<f64, _>(StandardNormal);
                let collapses = random.random::<f64>() * collapse < 25.0;
                normal + if collapse == 0.0 { 25.0 } else { collapse * f64::from(collapses) }
            };
            let trials = (0..2000).map(|_| verdict((0..episodes).map(|_| loss())));
            let percent = trials.filter(|verdict| *verdict == Verdict::Pass).count() as f64 / 20.0;
            println!("{episodes} episodes, collapse {collapse}, noise {noise}: {percent}% pass");
            assert!(percent <= 5.0);
        }
    }
}
