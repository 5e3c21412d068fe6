//! Which episodes failed. A late fall costs little of the return, so failures are counted beside it.

use crate::moments::mean;
use crate::rollout::EpisodeResult;

/// For each seed, how badly the reference failed and how badly the candidate did: 1 for having no
/// success, and 1 for a bad ending. So a fall still shows in a task that neither ever solves.
///
/// Most environments do not say whether terminating is a fall or an arrival. So an ending is taken
/// for a failure when it is unlike the reference's usual one, and earns less.
pub(super) fn paired_failures(
    reference: &[EpisodeResult],
    candidate: &[EpisodeResult],
) -> Vec<[u8; 2]> {
    let reports_success = reports_success(reference) || reports_success(candidate);
    let usually_terminates =
        2 * reference.iter().filter(|played| played.terminated).count() > reference.len();
    let usual_return = mean_return(reference, usually_terminates);
    let is_usual = |played: &EpisodeResult| played.terminated == usually_terminates;
    let fails = |own: &EpisodeResult, other: &EpisodeResult| {
        // Where both end alike, the one that earns a little less has failed no more than the other.
        let earns_less = match is_usual(other) {
            true => own.reward < other.reward,
            false => Some(own.reward.max(other.reward)) < usual_return,
        };
        let ends_badly = own.fell || (own.gait.is_none() && !is_usual(own) && earns_less);
        u8::from(lacks_success(own, reports_success)) + u8::from(ends_badly)
    };
    reference.iter().zip(candidate).map(|(a, b)| [fails(a, b), fails(b, a)]).collect()
}

/// One policy's failures. With no reference, the worse of its own two endings counts, and where it
/// has only one ending and the environment says nothing, there is no telling.
pub fn count_failures(episodes: &[EpisodeResult], terminates_by_falling: bool) -> Option<u64> {
    let reports_success = reports_success(episodes);
    let means = mean_return(episodes, true).zip(mean_return(episodes, false));
    let terminating_is_worse = match terminates_by_falling {
        true => Some(true),
        // Where success ends an episode, it may well earn less than lingering does.
        false if episodes.iter().any(|it| it.terminated && it.success == Some(true)) => None,
        false => means.map(|(terminated, timed_out)| terminated < timed_out),
    };
    let fails = |played: &&EpisodeResult| {
        lacks_success(played, reports_success) || terminating_is_worse == Some(played.terminated)
    };
    let can_tell = reports_success || terminating_is_worse.is_some();
    can_tell.then(|| episodes.iter().filter(fails).count() as u64)
}

fn reports_success(episodes: &[EpisodeResult]) -> bool {
    episodes.iter().any(|played| played.success.is_some())
}

/// An episode that reports nothing, where others do, has not succeeded.
fn lacks_success(played: &EpisodeResult, reports_success: bool) -> bool {
    reports_success && played.success != Some(true)
}

fn mean_return(episodes: &[EpisodeResult], terminated: bool) -> Option<f64> {
    let alike = episodes.iter().filter(|played| played.terminated == terminated);
    let returns: Vec<f64> = alike.map(|played| played.reward).collect();
    (!returns.is_empty()).then(|| mean(&returns))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(terminated: bool, reward: f64) -> EpisodeResult {
        EpisodeResult { terminated, reward, ..EpisodeResult::default() }
    }

    /// The failures on one seed, after three on which both have the `usual` episode.
    fn after(usual: EpisodeResult, reference: EpisodeResult, candidate: EpisodeResult) -> [u8; 2] {
        let all = |last| vec![usual.clone(), usual.clone(), usual.clone(), last];
        paired_failures(&all(reference), &all(candidate))[3]
    }

    #[test]
    fn an_unusual_ending_fails_only_if_it_earns_less() {
        let (walks, arrives) = (ended(false, 500.0), ended(true, -90.0));
        assert_eq!(after(walks.clone(), walks.clone(), ended(true, 490.0)), [0, 1]);
        assert_eq!(after(walks.clone(), ended(true, 490.0), walks.clone()), [1, 0]);
        assert_eq!(after(walks.clone(), walks, ended(true, 510.0)), [0, 0]);
        assert_eq!(after(arrives.clone(), arrives.clone(), ended(false, -200.0)), [0, 1]);
        assert_eq!(after(arrives.clone(), arrives, ended(true, -120.0)), [0, 0]);
    }

    #[test]
    fn a_seed_on_which_both_end_badly_favours_neither() {
        assert_eq!(after(ended(true, 95.0), ended(false, -0.69), ended(false, -0.7)), [1, 1]);
    }

    #[test]
    fn no_success_and_a_bad_ending_each_count() {
        let told = |success, played| EpisodeResult { success: Some(success), ..played };
        let usual = told(true, ended(false, 5.0));
        assert_eq!(after(usual.clone(), usual.clone(), told(false, ended(false, 6.0))), [0, 1]);
        assert_eq!(after(usual.clone(), usual, told(true, ended(true, 4.0))), [0, 1]);
        let unsolved = told(false, ended(false, 5.0));
        assert_eq!(after(unsolved.clone(), unsolved, told(false, ended(true, 4.0))), [1, 2]);
        let fall = EpisodeResult { fell: true, ..ended(true, 20.0) };
        assert_eq!(after(fall.clone(), ended(false, 500.0), fall), [0, 1]);
    }

    #[test]
    fn one_policys_failures_are_counted_only_where_they_can_be_told() {
        let mostly_short = [ended(true, 20.0), ended(true, 30.0), ended(false, 500.0)];
        assert_eq!(count_failures(&mostly_short, false), Some(2));
        assert_eq!(count_failures(&[ended(true, -90.0), ended(false, -200.0)], false), Some(1));
        assert_eq!(count_failures(&mostly_short[..2], false), None);
        assert_eq!(count_failures(&mostly_short[2..], true), Some(0));
    }
}
