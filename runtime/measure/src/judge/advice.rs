//! A comparison in words.

use rldb_record::{Comparison, Verdict};

use super::diagnosis::short;
use super::verdict::Ruling;

/// A smaller gain or loss is within what two starts of one process differ by.
const NOTICEABLE_RATIO: f64 = 1.05;

pub fn recommendation(comparison: &Comparison, ruling: &Ruling) -> String {
    let (speed, is_faster) = speed(comparison);
    let is_smaller = comparison.size_ratio.is_some_and(|ratio| ratio > NOTICEABLE_RATIO);
    let delay = comparison.delay.as_ref().and_then(|delay| delay.ms);
    let is_late_self = comparison.reference_delayed == Some(false);
    let answer = match &ruling.caution {
        Some((cause, _)) if is_late_self => {
            &format!("The delay may be too long, as {}", cause.in_words())
        }
        None if is_late_self && ruling.verdict != Verdict::Pass => "The delay is too long",
        None if is_late_self => "The policy takes the delay",
        Some((cause, _)) => &format!("Do not rely on the candidate yet, as {}", cause.in_words()),
        None if ruling.verdict != Verdict::Pass => "Do not deploy the candidate",
        None if is_faster || is_smaller => "The candidate can replace the reference",
        None => "The candidate can replace the reference, with nothing gained",
    };
    let whose = if is_late_self { "" } else { " on both" };
    let condition = delay.map_or(String::new(), |ms| format!("with {ms} ms of delay{whose}, "));
    let mut sentences = vec![format!("{answer}: {condition}{}", ruling.grounds)];
    if let Some((_, remedy)) = &ruling.caution {
        sentences.push(format!("{remedy}. To accept it as it is, add --allow-caution"));
    }
    if let Some(found) =
        comparison.actions.diagnosis.as_ref().filter(|_| comparison.faults.is_empty())
    {
        sentences.push(format!("One difference is plain, though too small to fail it: {found}"));
    }
    let size = comparison.size_ratio.map(|ratio| match ratio {
        _ if is_smaller => format!("{} times smaller", short(ratio)),
        _ if ratio < 1.0 / NOTICEABLE_RATIO => format!("{} times larger", short(1.0 / ratio)),
        _ => "of about the same size".to_owned(),
    });
    let traits: Vec<String> = speed.into_iter().chain(size).filter(|_| !is_late_self).collect();
    sentences.extend((!traits.is_empty()).then(|| format!("It is {}", traits.join(", and "))));
    if comparison.basis == "actions" && ruling.verdict == Verdict::Pass {
        sentences.push("Reward was not checked, and only it shows a fall: add --env".to_owned());
    }
    let is_robot = comparison.reward.as_ref().is_some_and(|it| it.reference_locomotion.is_some());
    if is_robot && ruling.verdict == Verdict::Pass {
        let limit = "Both ran in the same task, so a mild mistake in the task itself does not show";
        sentences.push(limit.to_owned());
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

#[cfg(test)]
mod tests {
    use rldb_record::fill;

    use super::*;

    fn advice(speedup: f64, interval: [f64; 2]) -> String {
        let comparison = fill!(Comparison {
            basis: "actions".to_owned(),
            speedup: Some(speedup),
            speedup_interval: Some(interval),
        });
        recommendation(&comparison, &Ruling::pass(String::new()))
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
