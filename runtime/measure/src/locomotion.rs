//! How a robot walked, over many episodes.

use rldb_env::robot::Gait;
use rldb_record::{Locomotion, fill};

use crate::judge::short;
use crate::moments::mean;
use crate::rollout::EpisodeResult;

/// Standing still earns half of a good return or more, so a policy counts as walking only from this
/// multiple of that. Eleven public policies earned 1.35 times it or more.
const WALKING: f64 = 1.2;

/// `None` outside a robot task.
pub fn summarise(episodes: &[EpisodeResult]) -> Option<Locomotion> {
    let gaits: Vec<Gait> = episodes.iter().map(|played| played.gait).collect::<Option<_>>()?;
    let rms = |squares: fn(&Gait) -> f64| {
        let each = gaits.iter().zip(episodes);
        mean(&Vec::from_iter(each.map(|(gait, it)| (squares(gait) / it.length as f64).sqrt())))
    };
    let limited: u64 = gaits.iter().map(|gait| gait.limited_torques).sum();
    let saturated: u64 = gaits.iter().map(|gait| gait.saturated_torques).sum();
    Some(fill!(Locomotion {
        falls: episodes.iter().filter(|played| played.fell).count() as u64,
        speed_error_m_per_s: rms(|gait| gait.squared_speed_error),
        yaw_rate_error_rad_per_s: rms(|gait| gait.squared_yaw_rate_error),
        action_jitter: rms(|gait| gait.squared_action_change),
        torque_saturation: (limited > 0).then(|| saturated as f64 / limited as f64),
        standing_reward: mean(&Vec::from_iter(gaits.iter().map(|gait| gait.standing_reward))),
    }))
}

/// A clause, with no subject, about a policy that earns too little or falls too often to count as
/// walking. Beside one that mostly falls, another's falls would not show.
pub fn hardly_walks(
    mean_reward: f64,
    episodes: u64,
    locomotion: Option<&Locomotion>,
) -> Option<String> {
    let Locomotion { falls, standing_reward, .. } = *locomotion?;
    if 2 * falls > episodes {
        return Some(format!("falls in {falls} of {episodes} episodes"));
    }
    (mean_reward < WALKING * standing_reward).then(|| {
        format!(
            "earns {}, which is under {WALKING} times the {} that standing still would",
            short(mean_reward),
            short(standing_reward)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn walking_needs_both_a_return_and_most_episodes_without_a_fall() {
        let walks = |mean_reward, falls| {
            let locomotion = fill!(Locomotion { falls, standing_reward: 5.0 });
            hardly_walks(mean_reward, 10, Some(&locomotion)).is_none()
        };
        assert_eq!([walks(6.0, 5), walks(5.9, 0), walks(14.0, 6)], [true, false, false]);
    }
}
