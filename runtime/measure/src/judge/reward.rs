//! What two policies' episodes on the same seeds show.

use std::fmt;

use rldb_record::{RewardComparison, fill};

use super::failures::paired_failures;
use crate::locomotion;
use crate::moments::{deviation, mean, mean_interval};
use crate::rollout::EpisodeResult;

/// An excess of failures or collapses is shown at this p-value, and likely at the next.
const SHOWN: f64 = 0.01;
const LIKELY: f64 = 0.05;
/// An excess of one seed has a p-value of a half, and a tie has more.
const ANY_EXCESS: f64 = 0.5 + 1e-9;
/// A search wants this much room, for the luck of other seeds.
const UNSUSPICIOUS: f64 = 0.2;
/// An excess of failures that may be chance gets up to this many times the episodes.
const MOST_BATCHES: u64 = 5;
/// Advice to play more episodes goes up to this many times as many, or as many in all.
const ADVISED_FACTOR: usize = 16;
const ADVISED_EPISODES: usize = 2000;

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

/// Both have one episode for each seed, and at least one.
pub fn compare_episodes(
    reference: &[EpisodeResult],
    candidate: &[EpisodeResult],
    tolerance: RewardTolerance,
) -> RewardComparison {
    let mut failures = paired_failures(reference, candidate);
    let [reference_locomotion, candidate_locomotion] =
        [reference, candidate].map(locomotion::summarise);
    let [reference, candidate] = [reference, candidate]
        .map(|episodes| episodes.iter().map(|played| played.reward).collect::<Vec<f64>>());
    let scale = mean(&reference).abs();
    let differences = differences(&reference, &candidate);
    let collapse = scale.max(deviation(&reference)) / 2.0;
    let mut collapses = [0, 0];
    for (failed, difference) in failures.iter_mut().zip(&differences) {
        if difference.abs() > collapse {
            let loser = usize::from(*difference < 0.0);
            collapses[loser] += 1;
            // A robot's failures are its falls, which are known.
            failed[loser] = failed[loser].max(reference_locomotion.is_none().into());
        }
    }
    let seeds_where =
        |holds: fn(&[u8; 2]) -> bool| failures.iter().filter(|both| holds(both)).count() as u64;
    let [reference_collapses, candidate_collapses] = collapses;
    fill!(RewardComparison {
        episodes: reference.len() as u64,
        reference_mean: mean(&reference),
        candidate_mean: mean(&candidate),
        mean_difference: mean(&differences),
        interval: interval(differences, scale),
        tolerance: match tolerance {
            RewardTolerance::Percent(percent) => scale * percent / 100.0,
            RewardTolerance::Absolute(amount) => amount,
        },
        reference_failures: Some(seeds_where(|[reference, _]| *reference > 0)),
        candidate_failures: Some(seeds_where(|[_, candidate]| *candidate > 0)),
        failure_p_value: Some(sign_test(
            seeds_where(|[reference, candidate]| candidate > reference),
            seeds_where(|[reference, candidate]| reference > candidate)
        )),
        reference_collapses,
        candidate_collapses,
        collapse_p_value: sign_test(candidate_collapses, reference_collapses),
        reference_locomotion,
        candidate_locomotion,
        reference_returns: reference,
        candidate_returns: candidate,
    })
}

fn differences(reference: &[f64], candidate: &[f64]) -> Vec<f64> {
    candidate.iter().zip(reference).map(|(candidate, reference)| candidate - reference).collect()
}

/// One imagined episode loses all of `scale`, since a collapse that has not been seen yet would
/// otherwise leave no trace.
fn interval(mut differences: Vec<f64>, scale: f64) -> [f64; 2] {
    differences.push(-scale);
    mean_interval(&differences).unwrap_or([-scale; 2])
}

/// From worst to best.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Finding {
    Lost,
    FailsMore,
    LikelyFailsMore,
    CollapsesMore,
    /// It surely loses something, and on these episodes more than the tolerance.
    LikelyLost,
    Unclear,
    Kept,
}

pub(super) fn finding(reward: &RewardComparison) -> Finding {
    let ([low, high], allowed) = (reward.interval, -reward.tolerance);
    match failure_p_value(reward) {
        _ if high < allowed => Finding::Lost,
        ..SHOWN => Finding::FailsMore,
        ..LIKELY => Finding::LikelyFailsMore,
        _ if reward.collapse_p_value < SHOWN => Finding::CollapsesMore,
        _ if low >= allowed => Finding::Kept,
        _ if high < 0.0 && reward.mean_difference < allowed => Finding::LikelyLost,
        _ => Finding::Unclear,
    }
}

fn failure_p_value(reward: &RewardComparison) -> f64 {
    reward.failure_p_value.unwrap_or(1.0)
}

/// How many episodes to have played before the next look, if these leave an excess of failures
/// that may be chance. `batch` is the number that was asked for.
///
/// Once more are being played, that goes on until the excess is shown or gone. To stop as soon as it
/// was likely would leave most failing candidates at `caution`, and more good ones too.
pub fn episodes_wanted(reward: &RewardComparison, batch: u64) -> Option<u64> {
    let settles =
        if reward.episodes > batch { Finding::FailsMore } else { Finding::LikelyFailsMore };
    // Beside a reference that does not walk, no number of episodes would lead to a pass.
    let doubt = locomotion::hardly_walks(
        reward.reference_mean,
        reward.episodes,
        reward.reference_locomotion.as_ref(),
    );
    let is_open =
        failure_p_value(reward) < ANY_EXCESS && finding(reward) > settles && doubt.is_none();
    (is_open && reward.episodes < batch.saturating_mul(MOST_BATCHES))
        .then(|| reward.episodes + batch)
}

/// About how many episodes like these would move the interval to one side of the tolerance.
pub(super) fn episodes_to_settle(reward: &RewardComparison) -> Option<u64> {
    let seen = differences(&reward.reference_returns, &reward.candidate_returns);
    let most = ADVISED_EPISODES.max(ADVISED_FACTOR * seen.len());
    let factors = (1..).map(|doublings| 1 << doublings);
    let settles = |factor: &usize| {
        let [low, high] = interval(seen.repeat(*factor), reward.reference_mean.abs());
        low >= -reward.tolerance || high < -reward.tolerance
    };
    let factor = factors.take_while(|factor| factor * seen.len().max(1) <= most).find(settles)?;
    Some((factor * seen.len()) as u64)
}

/// Whether a pass has room for the luck of other seeds. A search that stopped at the first pass
/// would otherwise stop at a lucky one.
pub fn would_pass_again(reward: &RewardComparison) -> bool {
    let seen = differences(&reward.reference_returns, &reward.candidate_returns);
    let luck = mean_interval(&seen).map_or(0.0, |[low, high]| (high - low) / 2.0);
    reward.interval[0] - luck >= -reward.tolerance
        && reward.collapse_p_value.min(failure_p_value(reward)) >= UNSUSPICIOUS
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

    use rldb_record::Verdict;

    use super::*;
    use crate::judge::Evidence;

    const USUAL: RewardTolerance = RewardTolerance::Percent(5.0);

    fn verdict_of(reward: RewardComparison) -> Verdict {
        Evidence { reward: Some(reward), ..Evidence::default() }.ruling(0.0).verdict
    }

    /// Against a reference that always returns 500.
    fn against_500(losses: impl Iterator<Item = f64>) -> RewardComparison {
        let played = |loss: f64| EpisodeResult { reward: 500.0 - loss, ..EpisodeResult::default() };
        let candidate: Vec<EpisodeResult> = losses.map(played).collect();
        compare_episodes(&vec![played(0.0); candidate.len()], &candidate, USUAL)
    }

    fn verdict(losses: impl Iterator<Item = f64>) -> Verdict {
        verdict_of(against_500(losses))
    }

    /// The shares of `fail` and of `pass`, where each policy falls at its own rate. It falls so
    /// late that the return does not show it.
    fn simulated(rates: [f64; 2], batch: u64) -> (f64, f64) {
        const TRIALS: usize = 3000;
        let mut random = Pcg64::seed_from_u64(0);
        let mut trial = || {
            let (mut sides, mut count) = ([Vec::new(), Vec::new()], batch);
            loop {
                for (episodes, rate) in sides.iter_mut().zip(rates) {
                    episodes.resize_with(count as usize, || {
                        let terminated = random.random::<f64>() < rate;
                        let reward = if terminated { 480.0 } else { 500.0 };
                        EpisodeResult { terminated, reward, ..EpisodeResult::default() }
                    });
                }
                let reward = compare_episodes(&sides[0], &sides[1], USUAL);
                match episodes_wanted(&reward, batch) {
                    Some(more) => count = more,
                    None => return verdict_of(reward),
                }
            }
        };
        let verdicts: Vec<Verdict> = (0..TRIALS).map(|_| trial()).collect();
        let share = |of| verdicts.iter().filter(|own| **own == of).count() as f64 / TRIALS as f64;
        let (fails, passes) = (share(Verdict::Fail), share(Verdict::Pass));
        println!("{batch} episodes, falls at {rates:?}: {fails:.3} fail, {passes:.3} pass");
        (fails, passes)
    }

    #[test]
    fn a_candidate_that_fails_3_percent_of_its_episodes_passes_at_most_6_percent_of_the_time() {
        for batch in [100, 1000] {
            assert!(simulated([0.0, 0.03], batch).1 <= 0.06);
        }
    }

    #[test]
    fn a_policy_as_good_as_its_reference_fails_at_most_3_percent_of_the_time() {
        for (rate, batch) in [(0.01, 100), (0.05, 100), (0.2, 100), (0.5, 100), (0.2, 1000)] {
            assert!(simulated([rate; 2], batch).0 <= 0.03);
        }
    }

    #[test]
    fn a_small_excess_gets_up_to_five_times_the_episodes() {
        let wanted = |failures: usize, episodes: usize| {
            let losses = (0..episodes).map(|at| if at < failures { 300.0 } else { 0.0 });
            episodes_wanted(&against_500(losses), 100)
        };
        assert_eq!([0, 1, 4, 5].map(|n| wanted(n, 100)), [None, Some(200), Some(200), None]);
        assert_eq!([wanted(5, 400), wanted(7, 400), wanted(1, 500)], [Some(500), None, None]);
    }

    #[test]
    fn the_episodes_that_are_advised_do_settle_it() {
        let advised = episodes_to_settle(&against_500([0.0; 10].into_iter())).unwrap();
        assert_eq!((advised, verdict([0.0; 80].into_iter())), (80, Verdict::Pass));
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
    fn collapses_count_as_failures() {
        let with =
            |collapses| verdict((0..1000).map(|at| if at < collapses { 300.0 } else { 0.0 }));
        let expected = [Verdict::Pass, Verdict::Caution, Verdict::Caution, Verdict::Fail];
        assert_eq!([4, 5, 6, 7].map(with), expected);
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
            let trials = (0..2000).map(|_| finding(&against_500((0..episodes).map(|_| loss()))));
            let percent = trials.filter(|found| *found == Finding::Kept).count() as f64 / 20.0;
            println!("{episodes} episodes, collapse {collapse}, noise {noise}: {percent}% pass");
            assert!(percent <= 5.0);
        }
    }
}
