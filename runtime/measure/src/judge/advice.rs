//! A comparison in words.

use rldb_record::{ActionError, Comparison, RewardComparison, Verdict};

use super::diagnosis::short;
use super::reward::collapses_more;

/// A smaller gain or loss is within what two starts of one process differ by.
const NOTICEABLE_RATIO: f64 = 1.05;

pub fn recommendation(comparison: &Comparison) -> String {
    let Comparison { verdict, actions, reward, .. } = comparison;
    let (speed, is_faster) = speed(comparison);
    let is_smaller = comparison.size_ratio.is_some_and(|ratio| ratio > NOTICEABLE_RATIO);
    let answer = match verdict {
        Verdict::Fail => "Do not deploy the candidate",
        _ if actions.diagnosis.is_some() => "Mend the export before you deploy the candidate",
        Verdict::Caution => "Do not rely on the candidate yet",
        _ if is_faster || is_smaller => "The candidate can replace the reference",
        _ => "The candidate can replace the reference, with nothing gained",
    };
    let mut sentences = vec![format!("{answer}: {}", grounds(*verdict, reward.as_ref(), actions))];
    sentences
        .extend(actions.diagnosis.iter().map(|found| format!("That is a broken export: {found}")));
    let size = comparison.size_ratio.map(|ratio| match ratio {
        _ if is_smaller => format!("{} times smaller", short(ratio)),
        _ if ratio < 1.0 / NOTICEABLE_RATIO => format!("{} times larger", short(1.0 / ratio)),
        _ => "of about the same size".to_owned(),
    });
    let traits: Vec<String> = speed.into_iter().chain(size).collect();
    sentences.extend((!traits.is_empty()).then(|| format!("It is {}", traits.join(", and "))));
    if comparison.basis == "actions" {
        let unchecked = "Reward was not checked, and action error predicts it poorly: add --env";
        sentences.push(unchecked.to_owned());
    }
    sentences.join(". ") + "."
}

fn speed(comparison: &Comparison) -> (Option<String>, bool) {
    let Some(ratio) = comparison.speedup else { return (None, false) };
    match comparison.speedup_interval {
        Some([low, _]) if low > 1.0 && ratio > NOTICEABLE_RATIO => {
            (Some(format!("{} times faster", short(ratio))), true)
        }
        Some([_, high]) if high < 1.0 && ratio < 1.0 / NOTICEABLE_RATIO => {
            (Some(format!("{} times slower", short(1.0 / ratio))), false)
        }
        _ if ratio < 1.0 / NOTICEABLE_RATIO => {
            (Some(format!("{} times slower, though that may be noise", short(1.0 / ratio))), false)
        }
        _ => (Some("of the same speed, within the noise".to_owned()), false),
    }
}

/// Why a verdict is what it is, as a clause about the candidate.
pub fn grounds(
    verdict: Verdict,
    reward: Option<&RewardComparison>,
    actions: &ActionError,
) -> String {
    match (reward, actions.action_agreement) {
        _ if actions.non_finite_samples > Some(0) => "actions hold NaN or infinity".to_owned(),
        (Some(reward), _) => reward_grounds(verdict, reward),
        (None, Some(agreement)) => {
            format!("it agrees on {:.1}% of the actions", (agreement * 1000.0).floor() / 10.0)
        }
        (None, None) => format!(
            "its actions have an MSE of {}{}",
            actions.action_mse.map_or("no finite value".to_owned(), short),
            actions
                .action_cosine_similarity
                .map_or(String::new(), |cosine| format!(" and a cosine similarity of {cosine:.4}"))
        ),
    }
}

fn reward_grounds(verdict: Verdict, reward: &RewardComparison) -> String {
    let figures = format!(
        "{} against {} over {} episodes; the difference is between {} and {}, and the tolerance {}",
        short(reward.candidate_mean),
        short(reward.reference_mean),
        reward.episodes,
        short(reward.interval[0]),
        short(reward.interval[1]),
        short(reward.tolerance)
    );
    match verdict {
        Verdict::Pass => format!("it keeps the reward ({figures})"),
        Verdict::Fail => format!("it loses reward ({figures})"),
        _ if collapses_more(reward) => format!(
            "it collapses in {} episodes, and the reference in {} ({figures})",
            reward.candidate_collapses, reward.reference_collapses
        ),
        _ => format!("it may lose reward, and more --n-episodes would tell ({figures})"),
    }
}

#[cfg(test)]
mod tests {
    use rldb_record::fill;

    use super::*;

    fn advice(speedup: f64, interval: [f64; 2]) -> String {
        recommendation(&fill!(Comparison {
            verdict: Verdict::Pass,
            basis: "actions".to_owned(),
            speedup: Some(speedup),
            speedup_interval: Some(interval),
        }))
    }

    #[test]
    fn only_a_clear_gain_is_called_faster() {
        assert!(advice(2.0, [1.8, 2.2]).contains("2 times faster"));
        assert!(advice(0.5, [0.4, 0.6]).contains("2 times slower"));
        for unclear in
            [advice(0.5, [0.4, 1.6]), advice(1.3, [0.9, 1.7]), advice(1.02, [1.01, 1.03])]
        {
            assert!(!unclear.contains("faster") && unclear.contains("Reward was not checked"));
        }
    }
}
