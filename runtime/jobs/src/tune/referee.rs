//! Judges candidates against the reference. Calibration, the search and the final verdict each
//! have their own seeds, or their own part of the observations.

use anyhow::{Context, Result, ensure};
use rldb_measure::judge::{Evidence, Ruling, is_constant, would_pass_again};
use rldb_measure::rollout::Schedule;
use rldb_record::{ActionError, Verdict, fill};

use crate::closed_loop::{Samples, World};
use crate::compare::{
    Contender, Criteria, Difference, Season, USUAL_SAMPLES, act_soundly, warning_of_few,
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

pub struct Referee {
    reference: Contender,
    criteria: Criteria,
    /// Absent where there is only noise.
    pub calibration: Option<ObservationFile>,
    /// The observations that actions are compared on in each round. Those from an environment are
    /// collected once they are needed.
    held_out: [Option<ObservationFile>; 2],
    /// For each round, once it is needed.
    seasons: [Option<Season>; 2],
    /// What the reference shows by itself. No form of it can pass then.
    pub faults: Vec<String>,
    warnings: Vec<String>,
}

impl Referee {
    pub fn new(
        job: &mut Job,
        mut reference: Contender,
        file: Option<ObservationFile>,
        criteria: Criteria,
    ) -> Result<Referee> {
        let mut warnings = reference.runner.warnings.clone();
        warnings.extend(file.iter().flat_map(ObservationFile::warnings));
        let (calibration, held_out) = match (reference.world.is_some(), file) {
            (true, Some(file)) => (Some(file), [None, None]),
            (true, None) => {
                (Some(calibration_in(job, &reference, None, criteria.seed)?), [None, None])
            }
            (false, Some(file)) => {
                let held_out = [Some(quarters(&file, 2..3)?), Some(quarters(&file, 3..4)?)];
                (Some(quarters(&file, 0..2)?), held_out)
            }
            (false, None) => {
                warnings.push(
                    "all was judged on noise, which the policy may never meet, so no INT8 form was \
                     tried; add --env or --observations"
                        .to_owned(),
                );
                let noise =
                    |round| noise_for(&reference.runner, USUAL_SAMPLES, seed_of(round, &criteria));
                (None, [Some(noise(Round::Search)?), Some(noise(Round::Final)?)])
            }
        };
        ensure!(
            reference.world.is_some() || criteria.n_episodes.is_none(),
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
        let seasons = [None, None];
        Ok(Referee { reference, criteria, calibration, held_out, seasons, faults, warnings })
    }

    pub fn is_on_noise(&self) -> bool {
        self.calibration.is_none()
    }

    pub fn allows_caution(&self) -> bool {
        self.criteria.allows_caution
    }

    pub fn world(&self) -> Option<&World> {
        self.reference.world.as_ref()
    }

    pub fn reference(&self) -> &Contender {
        &self.reference
    }

    pub fn backend_name(&self) -> &str {
        &self.reference.runner.backend.id.name
    }

    pub fn seed(&self) -> u64 {
        self.criteria.seed
    }

    pub fn warnings(&self) -> Vec<String> {
        let played =
            self.seasons.iter().flatten().next().map(|season| &season.outcome.warnings[..]);
        [&self.warnings[..], played.unwrap_or_default()].concat()
    }

    /// The reference's episodes and states. An error here is not a candidate's, and ends the tuning.
    pub fn prepare(&mut self, job: &mut Job, round: Round) -> Result<()> {
        let (reference, at) = (&self.reference, round as usize);
        let Some(world) = reference.world.as_ref().filter(|_| self.seasons[at].is_none()) else {
            return Ok(());
        };
        let first_seed = seed_of(round, &self.criteria);
        self.seasons[at] = Some(Season::of_reference(job, reference, &self.criteria, first_seed)?);
        let schedule = Schedule { first_seed, ..Schedule::default() };
        let is_ordered = reference.runner.signature.is_recurrent();
        let states = Samples::collect(
            job,
            (world, reference.player()),
            USUAL_SAMPLES,
            is_ordered,
            schedule,
        )?;
        self.held_out[at] = Some(states.as_file_for(&reference.runner)?);
        Ok(())
    }

    pub fn judge(
        &mut self,
        job: &mut Job,
        candidate: &mut Contender,
        round: Round,
    ) -> Result<Judgement> {
        let is_on_noise = self.is_on_noise();
        let file = self.held_out[round as usize].as_ref().context("the round was not prepared")?;
        let season = &mut self.seasons[round as usize];
        let showing = season
            .as_mut()
            .map(|season| season.challenge(job, [&self.reference, candidate], &self.criteria))
            .transpose()?;
        let space = season.as_ref().map(|season| &season.space);
        let difference =
            Difference::of((&mut self.reference, file), (candidate, file), space, usize::MAX)?;
        let evidence = difference.into_evidence(showing.as_ref(), is_on_noise);
        let ruling = evidence.ruling(self.criteria.mse_threshold);
        let is_safe = ruling.verdict == Verdict::Pass
            && evidence.reward.as_ref().is_none_or(would_pass_again);
        Ok(Judgement { ruling, evidence, is_safe, is_by_reward: showing.is_some() })
    }

    /// Unless it has a fault, it passes by definition, however few the episodes are.
    pub fn judge_itself(&self, round: Round) -> Judgement {
        let season = self.seasons[round as usize].as_ref();
        let evidence = Evidence {
            actions: fill!(ActionError { action_mse: Some(0.0), worst_dimension_error: Some(0.0) }),
            reward: season.and_then(|season| season.against_itself(&self.criteria)),
            faults: self.faults.clone(),
            ..Evidence::default()
        };
        let is_safe = self.faults.is_empty();
        let ruling = match is_safe {
            true => Ruling::pass("it is the reference itself".to_owned()),
            false => evidence.ruling(self.criteria.mse_threshold),
        };
        Judgement { ruling, evidence, is_safe, is_by_reward: season.is_some() }
    }
}

/// Calibration has the first block. The user's own seed is left fresh, for `rldb compare`.
fn seed_of(round: Round, criteria: &Criteria) -> u64 {
    criteria.seed.wrapping_add((2 + round as u64) * SEED_BLOCK)
}
