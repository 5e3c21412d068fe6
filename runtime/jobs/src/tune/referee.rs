//! Judges candidates against the reference. Calibration, the search and the final verdict each
//! have their own seeds, or their own part of the observations.

use anyhow::{Context, Result, ensure};
use rldb_arrays::Arrays;
use rldb_measure::judge::would_pass_again;
use rldb_record::{ActionError, RewardComparison, Verdict, fill};

use crate::Job;
use crate::closed_loop::World;
use crate::compare::{Contender, Criteria, Difference, Season, act_soundly, blind_spots, verdict};
use crate::noise::noise_for;
use crate::observations::{MASKS, ObservationFile, STARTS};
use crate::quantize::{SEED_BLOCK, calibration_in};

const NOISE_ROWS: usize = 1000;
const MIN_ROWS: usize = 8;

#[derive(Clone, Copy)]
pub enum Round {
    Search,
    Final,
}

pub struct Judgement {
    pub verdict: Verdict,
    /// It passes, and with room for the luck of other seeds.
    pub is_safe: bool,
    pub is_by_reward: bool,
    pub is_reference: bool,
    pub reward: Option<RewardComparison>,
    pub actions: ActionError,
}

pub struct Referee {
    reference: Contender,
    criteria: Criteria,
    /// Absent where there is only noise.
    pub calibration: Option<ObservationFile>,
    /// For each round, without an environment.
    held_out: Vec<ObservationFile>,
    /// For each round, once it is needed.
    seasons: [Option<Season>; 2],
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
            (true, Some(file)) => (Some(file), Vec::new()),
            (true, None) => {
                (Some(calibration_in(job, &reference, None, criteria.seed)?), Vec::new())
            }
            (false, Some(file)) => {
                (Some(quarters(&file, 0, 2)?), vec![quarters(&file, 2, 3)?, quarters(&file, 3, 4)?])
            }
            (false, None) => {
                warnings.push(
                    "all was calibrated and judged on noise, which the policy may never meet; add \
                     --env or --observations"
                        .to_owned(),
                );
                let noise =
                    |round| noise_for(&reference.runner, NOISE_ROWS, seed_of(round, &criteria));
                (None, vec![noise(Round::Search)?, noise(Round::Final)?])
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
        if let Some(file) = held_out.last() {
            let rows = act_soundly((&mut reference, file), None, usize::MAX)?.actions.len();
            warnings.extend(blind_spots(&reference.runner, file, rows));
        }
        Ok(Referee { reference, criteria, calibration, held_out, seasons: [None, None], warnings })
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

    /// The reference's episodes. An error here is not a candidate's, and ends the tuning.
    pub fn prepare(&mut self, job: &mut Job, round: Round) -> Result<()> {
        if self.world().is_some() && self.seasons[round as usize].is_none() {
            let seed = seed_of(round, &self.criteria);
            let season = self.reference.play(job, &self.criteria, seed)?;
            season.outcome.check_sound(seed)?;
            self.seasons[round as usize] = Some(season);
        }
        Ok(())
    }

    pub fn judge(
        &mut self,
        job: &mut Job,
        candidate: &mut Contender,
        round: Round,
    ) -> Result<Judgement> {
        let (reward, actions) = match &self.seasons[round as usize] {
            Some(baseline) => {
                let played = candidate.play(job, &self.criteria, seed_of(round, &self.criteria))?;
                let reward = played.against(baseline, &self.criteria);
                let non_finite_samples = reward.is_none().then_some(1);
                (reward, fill!(ActionError { non_finite_samples }))
            }
            None => {
                let file =
                    self.held_out.get(round as usize).context("the round was not prepared")?;
                let both = Difference::of(
                    (&mut self.reference, file),
                    (candidate, file),
                    None,
                    usize::MAX,
                )?;
                (None, both.error)
            }
        };
        let verdict = verdict(reward.as_ref(), &actions, &self.criteria);
        let is_safe = verdict == Verdict::Pass && reward.as_ref().is_none_or(would_pass_again);
        let is_by_reward = self.world().is_some();
        Ok(Judgement { verdict, is_safe, is_by_reward, is_reference: false, reward, actions })
    }

    /// It passes by definition, however few the episodes are.
    pub fn judge_itself(&self, round: Round) -> Judgement {
        let season = self.seasons[round as usize].as_ref();
        let mut reward = season.and_then(|season| season.against(season, &self.criteria));
        // The usual interval allows for a collapse that was not seen. Here none can happen.
        reward.iter_mut().for_each(|reward| reward.interval = [0.0; 2]);
        Judgement {
            verdict: Verdict::Pass,
            is_safe: true,
            is_by_reward: season.is_some(),
            is_reference: true,
            reward,
            actions: fill!(ActionError { action_mse: season.is_none().then_some(0.0) }),
        }
    }
}

/// Calibration has the first block. The user's own seed is left fresh, for `rldb compare`.
fn seed_of(round: Round, criteria: &Criteria) -> u64 {
    criteria.seed.wrapping_add((2 + round as u64) * SEED_BLOCK)
}

/// Neighbouring rows of a log are near copies, so each part is one stretch of it.
fn quarters(file: &ObservationFile, from: usize, to: usize) -> Result<ObservationFile> {
    let mut arrays = Vec::new();
    for key in file.arrays.keys() {
        let is_input = ["obs", "in.", STARTS, MASKS].iter().any(|start| key.starts_with(start));
        let Some(all) = is_input.then(|| file.arrays.get(key)).transpose()?.flatten() else {
            continue;
        };
        let count = all.shape().first().copied().unwrap_or(0);
        ensure!(
            count >= MIN_ROWS,
            "{} has {count} rows, which cannot be split into calibration, search and verdict; log more",
            file.path.display()
        );
        arrays.push((
            key.to_owned(),
            all.take(0, &Vec::from_iter(count * from / 4..count * to / 4))?,
        ));
    }
    Ok(ObservationFile { path: file.path.clone(), arrays: Arrays::from(arrays) })
}
