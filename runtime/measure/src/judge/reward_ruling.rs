//! From what two policies' episodes show to a verdict in words.

use rldb_record::RewardComparison;

use super::diagnosis::short;
use super::reward::{self, Finding};
use super::verdict::{Caution, Ruling};
use crate::locomotion::hardly_walks;

/// Two policies that both stand still, or both fall, earn the same, so matching such a reference shows nothing.
pub fn against_standing(reward: &RewardComparison, subject: &str) -> Option<Ruling> {
    let clause =
        hardly_walks(reward.reference_mean, reward.episodes, reward.reference_locomotion.as_ref())?;
    let remedy = "Check that the task has the policy's own joints, terms, scales and gains, commands \
                  that standing cannot follow, and pushes that the robot can take";
    Some(Ruling::caution(Caution::TooLittleEvidence, format!("{subject} {clause}"), remedy))
}

/// The ruling on a trial that a search can give up, however many episodes were still to come.
pub fn hopeless(reward: &RewardComparison) -> Option<Ruling> {
    /// Against none, this many leave a pass to luck.
    const TELLING_FAILURES: u64 = 3;
    let failures = reward.candidate_failures.unwrap_or(0);
    match reward::finding(reward) {
        Finding::Lost | Finding::FailsMore => Some(by_reward(reward)),
        _ if reward.reference_failures == Some(0) && failures >= TELLING_FAILURES => {
            let verb = if reward.reference_locomotion.is_some() { "falls" } else { "fails" };
            let grounds = format!(
                "it {verb} in {failures} of {} episodes, and the reference in none",
                reward.episodes
            );
            Some(Ruling::caution(Caution::Harm, grounds, "Play more episodes"))
        }
        _ => None,
    }
}

pub fn by_reward(reward: &RewardComparison) -> Ruling {
    let figures = format!(
        "{} against {} over {} episodes; the difference is between {} and {}, and the tolerance {}",
        short(reward.candidate_mean),
        short(reward.reference_mean),
        reward.episodes,
        short(reward.interval[0]),
        short(reward.interval[1]),
        short(reward.tolerance)
    );
    let excess = |verb: &str, candidate: u64, reference: u64| {
        format!("it {verb} in {candidate} episodes, and the reference in {reference} ({figures})")
    };
    let [candidate_failures, reference_failures] =
        [reward.candidate_failures, reward.reference_failures].map(Option::unwrap_or_default);
    let failures = match candidate_failures > reference_failures {
        true if reward.reference_locomotion.is_some() => {
            excess("falls", candidate_failures, reference_failures)
        }
        true => excess("fails", candidate_failures, reference_failures),
        false => format!("where both fail, it ends badly more often ({figures})"),
    };
    let more_episodes = |count: u64| format!("Play more episodes, as with --n-episodes {count}");
    let unsettled = |cause, finding: &str| {
        let remedy = match reward::episodes_to_settle(reward) {
            Some(count) => more_episodes(count),
            None => "The loss is so near the tolerance that more --n-episodes will hardly tell; \
                     choose a closer candidate, or another --reward-tolerance"
                .to_owned(),
        };
        Ruling::caution(cause, format!("{finding} ({figures})"), &remedy)
    };
    let three_times_as_many = more_episodes(3 * reward.episodes);
    let finding = reward::finding(reward);
    if let Some(ruling) =
        against_standing(reward, "the reference").filter(|_| finding > Finding::FailsMore)
    {
        return ruling;
    }
    match finding {
        Finding::Kept => Ruling::pass(format!("it keeps the reward ({figures})")),
        Finding::Lost => Ruling::fail(format!("it loses reward ({figures})")),
        Finding::FailsMore => Ruling::fail(failures),
        Finding::LikelyFailsMore => Ruling::caution(Caution::Harm, failures, &three_times_as_many),
        Finding::CollapsesMore => Ruling::caution(
            Caution::Harm,
            excess("collapses", reward.candidate_collapses, reward.reference_collapses),
            &three_times_as_many,
        ),
        Finding::LikelyLost => {
            unsettled(Caution::Harm, "it loses reward, and probably more than the tolerance")
        }
        Finding::Unclear => unsettled(Caution::TooLittleEvidence, "it may lose too much reward"),
    }
}
