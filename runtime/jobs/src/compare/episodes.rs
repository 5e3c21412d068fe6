//! One policy's episodes on consecutive seeds, and how they compare with the reference's.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use rldb_env::Space;
use rldb_measure::judge::{compare_episodes, episodes_wanted};
use rldb_measure::rollout::{EpisodeResult, Schedule};
use rldb_record::{Delay, RewardComparison, Warning};

use super::{Criteria, PolicyUnderTest};
use crate::Job;
use crate::closed_loop::{Goal, Outcome, Rollouts};
use crate::job::inserted;

pub struct SeededEpisodes {
    pub outcome: Outcome,
    pub space: Space,
    env_id: String,
    /// Where it is not the robot task's own.
    push_speed: Option<f64>,
    first_seed: u64,
    /// The number of episodes that was asked for. An unclear result adds as many again.
    batch: u64,
}

/// What a candidate showed in the environment.
pub struct ClosedLoopResult {
    /// `None` where its action held NaN.
    pub reward: Option<RewardComparison>,
    /// The values of the action that ever left their bounds: the reference's, and the candidate's.
    pub left_bounds: [BTreeSet<usize>; 2],
    pub delay: Option<Delay>,
    pub warnings: Vec<Warning>,
}

impl SeededEpisodes {
    /// The reference's, which must be sound.
    pub fn of_reference(
        job: &mut Job,
        reference: &PolicyUnderTest,
        criteria: &Criteria,
        first_seed: u64,
    ) -> Result<SeededEpisodes> {
        let environment = reference.environment.as_ref().context("there is no environment")?;
        let episodes =
            SeededEpisodes::play(job, reference, first_seed, criteria.episodes_in(environment))?;
        episodes.outcome.check_sound(first_seed)?;
        Ok(episodes)
    }

    /// From here on, the job's errors are about this model.
    fn play(
        job: &mut Job,
        side: &PolicyUnderTest,
        first_seed: u64,
        batch: u64,
    ) -> Result<SeededEpisodes> {
        job.model = Some(side.model.id.clone());
        let environment = side.environment.as_ref().context("there is no environment")?;
        let rollouts = Rollouts::start(environment, side.actor(), batch)
            .map_err(|error| environment.with_way_out(error))?;
        let (env_id, space) = (rollouts.env_id.clone(), rollouts.spec.action.clone());
        let name = side.model.id.path.rsplit('/').next().unwrap_or_default();
        let label = format!("{name} on {}", side.runner.backend.id.name);
        let schedule = Schedule { first_seed, ..Schedule::default() };
        let outcome = rollouts.play(&label, schedule, Goal::episodes(batch))?;
        let push_speed = environment.robot().and_then(|robot| robot.push_speed);
        Ok(SeededEpisodes { outcome, space, env_id, push_speed, first_seed, batch })
    }

    /// Plays the next seeds, unless there are `count` episodes already.
    fn extend_to(&mut self, job: &mut Job, side: &PolicyUnderTest, count: u64) -> Result<()> {
        let have = self.outcome.episodes.len() as u64;
        if have < count {
            let more =
                SeededEpisodes::play(job, side, self.first_seed.wrapping_add(have), count - have)?;
            let renumbered =
                |played: EpisodeResult| EpisodeResult { index: have + played.index, ..played };
            self.outcome.episodes.extend(more.outcome.episodes.into_iter().map(renumbered));
        }
        Ok(())
    }

    /// Plays the candidate on the seeds of these episodes, the reference's. Both play more
    /// while an excess of failures may be chance.
    pub fn play_candidate(
        &mut self,
        job: &mut Job,
        [reference, candidate]: [&PolicyUnderTest; 2],
        criteria: &Criteria,
    ) -> Result<ClosedLoopResult> {
        let mut own = SeededEpisodes::play(job, candidate, self.first_seed, self.batch)?;
        let mut reward = self.compare(&own.outcome.episodes, criteria);
        while let Some(count) = reward.as_ref().and_then(|it| episodes_wanted(it, self.batch)) {
            self.extend_to(job, reference, count)?;
            self.outcome.check_sound(self.first_seed)?;
            own.extend_to(job, candidate, count)?;
            reward = self.compare(&own.outcome.episodes, criteria);
        }
        let left_bounds = [&*self, &own].map(|episodes| {
            inserted(
                episodes.outcome.episodes.iter().flat_map(|played| &played.left_bounds).copied(),
            )
        });
        let Outcome { delay, warnings, .. } = own.outcome;
        Ok(ClosedLoopResult { reward, left_bounds, delay, warnings })
    }

    /// The reference against itself. The usual interval allows for a collapse that was not seen,
    /// and here none can happen.
    pub fn against_itself(&self, criteria: &Criteria) -> Option<RewardComparison> {
        let mut reward = self.compare(&self.outcome.episodes[..self.batch as usize], criteria)?;
        reward.interval = [0.0; 2];
        Some(reward)
    }

    /// `None` where the candidate's action held NaN.
    fn compare(
        &self,
        candidate: &[EpisodeResult],
        criteria: &Criteria,
    ) -> Option<RewardComparison> {
        if candidate.iter().any(|played| played.is_broken) {
            return None;
        }
        let reference = &self.outcome.episodes[..candidate.len()];
        let mut reward = compare_episodes(reference, candidate, criteria.reward_tolerance);
        reward.env_id = self.env_id.clone();
        reward.push_speed = self.push_speed;
        reward.first_seed = self.first_seed;
        Some(reward)
    }
}
