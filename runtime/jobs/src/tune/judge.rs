//! Judges candidates against the reference. Calibration, the search and the final verdict each
//! have their own seeds, or their own part of the observations.

use anyhow::{Context, Result, ensure};
use rldb_measure::judge::{Evidence, Ruling, against_standing, is_constant, would_pass_again};
use rldb_measure::rollout::Schedule;
use rldb_record::{ActionError, Verdict, Warning, WarningCode, fill};

use crate::closed_loop::{Environment, Samples};
use crate::compare::{
    Criteria, Difference, PolicyUnderTest, SeededEpisodes, USUAL_SAMPLES, act_soundly,
    warning_of_few,
};
use crate::held_out::quarters;
use crate::noise::noise_for;
use crate::observations::ObservationFile;
use crate::quantize::{SEED_BLOCK, calibration_in};
use crate::{Job, self_check};

#[derive(Clone, Copy)]
pub enum Round {
    Search,
    Final,
}

pub struct Judgement {
    pub ruling: Ruling,
    pub evidence: Evidence,
    /// It passes, and with room for the luck of other seeds.
    pub is_safe: bool,
    pub is_by_reward: bool,
}

pub struct Judge {
    reference: PolicyUnderTest,
    criteria: Criteria,
    /// Absent where there is only noise.
    pub calibration: Option<ObservationFile>,
    /// The observations that actions are compared on in each round. Those from an environment are
    /// collected once they are needed.
    held_out: [Option<ObservationFile>; 2],
    /// For each round, once it is needed.
    reference_episodes: [Option<SeededEpisodes>; 2],
    /// What the reference shows by itself. No form of it can pass then.
    pub faults: Vec<String>,
    warnings: Vec<Warning>,
}

impl Judge {
    pub fn new(
        mut reference: PolicyUnderTest,
        file: Option<ObservationFile>,
        criteria: Criteria,
    ) -> Result<Judge> {
        let mut warnings = reference.runner.warnings.clone();
        warnings.extend(file.iter().flat_map(ObservationFile::warnings));
        let (calibration, held_out) = match (reference.environment.is_some(), file) {
            (true, Some(file)) => (Some(file), [None, None]),
            (true, None) => (Some(calibration_in(&reference, None, criteria.seed)?), [None, None]),
            (false, Some(file)) => {
                let held_out = [Some(quarters(&file, 2..3)?), Some(quarters(&file, 3..4)?)];
                (Some(quarters(&file, 0..2)?), held_out)
            }
            (false, None) => {
                warnings.push(WarningCode::Noise.with(
                    "all was judged on noise, which the policy may never meet, so no INT8 form was \
                     tried; add --env or --observations",
                ));
                let noise =
                    |round| noise_for(&reference.runner, USUAL_SAMPLES, seed_of(round, &criteria));
                (None, [Some(noise(Round::Search)?), Some(noise(Round::Final)?)])
            }
        };
        ensure!(
            reference.environment.is_some() || criteria.n_episodes.is_none(),
            "--n-episodes needs an environment; add --env"
        );
        // A file that does not fit is the user's to mend, and no candidate's fault.
        if let Some(file) = &calibration {
            file.as_calls(&mut reference.runner)?;
        }
        let mut has_varied = false;
        if let Some(file) = &held_out[Round::Final as usize] {
            let actions = act_soundly((&mut reference, file), None, usize::MAX)?.actions;
            warnings.extend(warning_of_few(actions.len()));
            has_varied = !is_constant(&actions);
        }
        let faults = self_check::faults(&mut reference.runner, &reference.model, has_varied)?;
        let reference_episodes = [None, None];
        Ok(Judge {
            reference,
            criteria,
            calibration,
            held_out,
            reference_episodes,
            faults,
            warnings,
        })
    }

    pub fn is_on_noise(&self) -> bool {
        self.calibration.is_none()
    }

    pub fn allows_caution(&self) -> bool {
        self.criteria.allows_caution
    }

    pub fn environment(&self) -> Option<&Environment> {
        self.reference.environment.as_ref()
    }

    pub fn reference(&self) -> &PolicyUnderTest {
        &self.reference
    }

    pub fn backend_name(&self) -> &str {
        &self.reference.runner.backend.id.name
    }

    pub fn seed(&self) -> u64 {
        self.criteria.seed
    }

    pub fn warnings(&self) -> Vec<Warning> {
        let played = self
            .reference_episodes
            .iter()
            .flatten()
            .next()
            .map(|episodes| &episodes.outcome.warnings[..]);
        [&self.warnings[..], played.unwrap_or_default()].concat()
    }

    /// The reference's episodes and states. An error here is not a candidate's, and ends the tuning.
    pub fn prepare(&mut self, job: &mut Job, round: Round) -> Result<()> {
        let at = round as usize;
        let Some(own) = self.environment().filter(|_| self.reference_episodes[at].is_none()) else {
            return Ok(());
        };
        let first_seed = seed_of(round, &self.criteria);
        for environment in environments_for(round, own) {
            self.reference.environment = Some(environment);
            let episodes =
                SeededEpisodes::of_reference(job, &self.reference, &self.criteria, first_seed)?;
            self.reference_episodes[at] = Some(episodes);
            if self.doubt_about_walking(round).is_none() {
                break;
            }
        }
        let is_as_written = self
            .environment()
            .and_then(Environment::robot)
            .is_some_and(|it| it.push_speed.is_none());
        if is_as_written && matches!(round, Round::Final) {
            self.warnings.push(WarningCode::WeakEvidence.with(
                "the reference does not walk under harder pushes, so the final verdict is under the task's own",
            ));
        }
        let doubt = self.doubt_about_walking(round);
        self.warnings.extend(doubt.map(|ruling| WarningCode::NotWalking.with(ruling.grounds)));
        let reference = &self.reference;
        let environment = reference.environment.as_ref().context("there is no environment")?;
        let schedule = Schedule { first_seed, ..Schedule::default() };
        let is_ordered = reference.runner.signature.is_recurrent();
        let states = Samples::collect(
            (environment, reference.actor()),
            USUAL_SAMPLES,
            is_ordered,
            schedule,
        )?;
        self.held_out[at] = Some(states.as_file_for(&reference.runner)?);
        Ok(())
    }

    /// In a robot task, once the round is prepared.
    pub fn doubt_about_walking(&self, round: Round) -> Option<Ruling> {
        let episodes = self.reference_episodes[round as usize].as_ref()?;
        against_standing(&episodes.against_itself(&self.criteria)?, "the reference")
    }

    pub fn judge(
        &mut self,
        job: &mut Job,
        candidate: &mut PolicyUnderTest,
        round: Round,
    ) -> Result<Judgement> {
        let is_on_noise = self.is_on_noise();
        candidate.environment.clone_from(&self.reference.environment);
        let file = self.held_out[round as usize].as_ref().context("the round was not prepared")?;
        let episodes = &mut self.reference_episodes[round as usize];
        let closed_loop = episodes
            .as_mut()
            .map(|episodes| {
                episodes.play_candidate(job, [&self.reference, candidate], &self.criteria)
            })
            .transpose()?;
        let space = episodes.as_ref().map(|episodes| &episodes.space);
        let difference =
            Difference::of((&mut self.reference, file), (candidate, file), space, usize::MAX)?;
        let evidence = difference.into_evidence(closed_loop.as_ref(), is_on_noise);
        let ruling = evidence.ruling(self.criteria.mse_threshold);
        let is_safe = ruling.verdict == Verdict::Pass
            && evidence.reward.as_ref().is_none_or(would_pass_again);
        Ok(Judgement { ruling, evidence, is_safe, is_by_reward: closed_loop.is_some() })
    }

    /// Unless it has a fault or does not walk, it passes by definition, however few the episodes are.
    pub fn judge_itself(&self, round: Round) -> Judgement {
        let episodes = self.reference_episodes[round as usize].as_ref();
        let evidence = Evidence {
            actions: fill!(ActionError { action_mse: Some(0.0), worst_dimension_error: Some(0.0) }),
            reward: episodes.and_then(|episodes| episodes.against_itself(&self.criteria)),
            faults: self.faults.clone(),
            ..Evidence::default()
        };
        let ruling = match self.doubt_about_walking(round) {
            _ if !self.faults.is_empty() => evidence.ruling(self.criteria.mse_threshold),
            Some(doubt) => doubt,
            None => Ruling::pass("it is the reference itself".to_owned()),
        };
        let is_safe = ruling.verdict == Verdict::Pass;
        Judgement { ruling, evidence, is_safe, is_by_reward: episodes.is_some() }
    }
}

/// A robot's final verdict is under harder pushes than its calibration saw, since that is where INT8
/// ranges give out. The first of these in which the reference still walks is used.
fn environments_for(round: Round, own: &Environment) -> Vec<Environment> {
    let harder = own.under_harder_pushes().filter(|_| matches!(round, Round::Final));
    let halfway = harder.as_ref().and_then(|harder| {
        let speed = own.push_speed()?.midpoint(harder.push_speed()?);
        Some(own.with_robot(|robot| robot.push_speed = Some(speed)))
    });
    [harder, halfway, Some(own.clone())].into_iter().flatten().collect()
}

/// Calibration has the first block. The user's own seed is left fresh, for `rldb compare`.
fn seed_of(round: Round, criteria: &Criteria) -> u64 {
    criteria.seed.wrapping_add((2 + round as u64) * SEED_BLOCK)
}
