//! The policy's episodes under a disturbance, judged against its undisturbed ones on the same seeds.

use anyhow::{Result, ensure};
use rldb_env::Spec;
use rldb_measure::judge::{
    RewardTolerance, against_standing, by_reward, compare_episodes, episodes_wanted, hopeless,
};
use rldb_measure::rollout::{EpisodeResult, Schedule};
use rldb_record::{MarginTrial, RewardComparison, Verdict, Warning, WarningCode, fill};

use super::Settings;
use crate::closed_loop::{Actor, Environment, Goal, Rollouts};

/// A trial is looked at this many times in a batch, to see whether it can still pass.
const LOOKS: u64 = 10;
/// Fewer would make too rough a point for the report's curves.
const FEWEST_EPISODES: usize = 20;

pub struct Trials<'a> {
    pub spec: Spec,
    pub env_id: String,
    pub warnings: Vec<Warning>,
    environment: &'a Environment,
    actor: Actor<'a>,
    first_seed: u64,
    tolerance: RewardTolerance,
    /// The episodes that a pass needs. An excess of failures that may be chance adds as many again.
    batch: u64,
    undisturbed: Vec<EpisodeResult>,
}

impl<'a> Trials<'a> {
    /// Plays the undisturbed episodes.
    pub fn begin(
        environment: &'a Environment,
        actor: Actor<'a>,
        settings: &Settings,
        batch: u64,
    ) -> Result<Trials<'a>> {
        let mut trials = Trials {
            spec: Spec::default(),
            env_id: String::new(),
            warnings: Vec::new(),
            environment,
            actor,
            first_seed: settings.seed,
            tolerance: settings.reward_tolerance,
            batch,
            undisturbed: Vec::new(),
        };
        trials.extend_undisturbed(batch)?;
        let itself = trials.compare(&trials.undisturbed);
        ensure!(
            against_standing(&itself, "it").is_some()
                || by_reward(&itself).verdict == Verdict::Pass,
            "{batch} episodes are too few for even the undisturbed policy to pass within {}; raise \
             --n-episodes or --reward-tolerance",
            trials.tolerance
        );
        Ok(trials)
    }

    fn extend_undisturbed(&mut self, count: u64) -> Result<()> {
        let have = self.undisturbed.len() as u64;
        if have < count {
            let rollouts = Rollouts::start(self.environment, self.actor, count - have)?;
            (self.spec, self.env_id) = (rollouts.spec.clone(), rollouts.env_id.clone());
            let first_seed = self.first_seed.wrapping_add(have);
            let schedule = Schedule { first_seed, ..Schedule::default() };
            let outcome = rollouts.play("undisturbed", schedule, Goal::episodes(count - have))?;
            outcome.check_sound(first_seed)?;
            self.undisturbed.extend(outcome.episodes);
            if have == 0 {
                self.warnings = outcome.warnings;
            }
        }
        Ok(())
    }

    /// In units of return.
    pub fn tolerance(&self) -> f64 {
        self.compare(&self.undisturbed).tolerance
    }

    pub fn undisturbed(&self) -> MarginTrial {
        let itself = self.compare(&self.undisturbed);
        let (verdict, reason) = match against_standing(&itself, "it") {
            Some(ruling) => {
                let remedy = ruling.caution.map(|(_, remedy)| remedy).unwrap_or_default();
                (ruling.verdict, format!("{}. {remedy}", ruling.grounds))
            }
            None => (Verdict::Pass, "the others are judged against it".to_owned()),
        };
        describe(("none", 0.0), verdict, reason, itself)
    }

    /// The verdict is that of `compare`, but a trial stops as soon as it is hopeless.
    pub fn play(
        &mut self,
        disturbed: &Environment,
        name: &str,
        amount: f64,
    ) -> Result<MarginTrial> {
        let (mut own, mut wanted) = (Vec::<EpisodeResult>::new(), self.batch);
        loop {
            self.extend_undisturbed(wanted)?;
            let have = own.len() as u64;
            let schedule =
                Schedule { first_seed: self.first_seed.wrapping_add(have), ..Schedule::default() };
            let between_looks = self.batch.div_ceil(LOOKS) as usize;
            let outcome = Rollouts::start(disturbed, self.actor, wanted - have)?.play_until(
                &format!("{name} {amount}"),
                schedule,
                Goal::episodes(wanted - have),
                &mut |played| {
                    own.push(played.clone());
                    let is_due =
                        own.len() >= FEWEST_EPISODES && own.len().is_multiple_of(between_looks);
                    Ok(is_due && hopeless(&self.compare(&own)).is_some())
                },
            )?;
            let is_about_delay = |warning: &Warning| warning.code == WarningCode::Delay;
            self.warnings.extend(outcome.warnings.into_iter().filter(is_about_delay));
            let reward = self.compare(&own);
            if own.iter().any(|played| played.is_broken) {
                let reason = "its action held NaN or infinity".to_owned();
                return Ok(describe((name, amount), Verdict::Fail, reason, reward));
            }
            let ruling = match (hopeless(&reward), episodes_wanted(&reward, self.batch)) {
                (Some(ruling), _) => ruling,
                (None, None) => by_reward(&reward),
                (None, Some(more)) => {
                    wanted = more;
                    continue;
                }
            };
            return Ok(describe((name, amount), ruling.verdict, ruling.grounds, reward));
        }
    }

    fn compare(&self, episodes: &[EpisodeResult]) -> RewardComparison {
        compare_episodes(&self.undisturbed[..episodes.len()], episodes, self.tolerance)
    }
}

fn describe(
    (disturbance, amount): (&str, f64),
    verdict: Verdict,
    reason: String,
    reward: RewardComparison,
) -> MarginTrial {
    fill!(MarginTrial {
        disturbance: disturbance.to_owned(),
        amount,
        verdict,
        reason,
        episodes: reward.episodes,
        mean_reward: reward.candidate_mean,
        undisturbed_reward: reward.reference_mean,
        interval: (disturbance != "none").then_some(reward.interval),
        tolerance: Some(reward.tolerance),
        failures: reward.candidate_failures.unwrap_or(0),
        locomotion: reward.candidate_locomotion,
    })
}
