//! From a model's outputs to the action that the environment gets.

use anyhow::{Result, bail, ensure};
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rldb_onnx::metadata::NOISE_INPUT;
use rldb_onnx::signature::OutputRole;
use serde::{Deserialize, Serialize};

use crate::internal::{ActionSpace, Policy};

/// How an agent strays from its policy's best action, so that a learner has something to learn from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Exploration {
    /// The policy's own action.
    #[default]
    Off,
    /// Draws a discrete action from the softmax of the scores, or feeds standard normal values to
    /// a model that has the input `action_noise`.
    Sample,
    /// Takes a random discrete action, among those allowed, with this chance.
    Epsilon(f64),
    /// Adds normal noise of this deviation to a continuous action, and clips it to its bounds.
    Noise(f64),
}

/// What a model gives for one observation.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outputs {
    pub actions: usize,
    pub are_floats: bool,
    /// The user says that the action outputs hold scores, and not the choice.
    pub are_scores: bool,
    pub scores: usize,
    pub takes_noise: bool,
}

impl Outputs {
    pub fn of<H>(policy: &Policy<H>) -> Outputs {
        let heads = policy.output_indices(OutputRole::Action);
        Outputs {
            actions: policy.output_width(OutputRole::Action),
            are_floats: heads.iter().all(|&at| policy.outputs[at].data_type.is_float()),
            are_scores: heads
                .iter()
                .any(|&at| policy.signature.outputs[at].is_scores_in_place_of_action()),
            scores: policy.output_width(OutputRole::Scores),
            takes_noise: policy.inputs.iter().any(|input| input.name == NOISE_INPUT),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Scores {
    Absent,
    /// They are all that the model gives.
    InPlaceOfAction,
    Beside,
    /// Each is the logit of 1 against 0.
    OneForEachSwitch,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Choice {
    /// Absent for whole numbers of no known range.
    space: Option<ActionSpace>,
    width: usize,
    scores: Scores,
    exploration: Exploration,
    samples_scores: bool,
}

impl Choice {
    pub fn new(space: Option<ActionSpace>, outputs: Outputs, how: Exploration) -> Result<Choice> {
        let Outputs { actions, are_floats, takes_noise, .. } = outputs;
        let space = space.or_else(|| match (are_floats, actions, outputs.scores) {
            (_, 1, count @ 2..) => Some(ActionSpace::Discrete(vec![(count, 0)])),
            (true, ..) => {
                Some(ActionSpace::Continuous(vec![(f64::NEG_INFINITY, f64::INFINITY); actions]))
            }
            _ => None,
        });
        let width = space.as_ref().map_or(actions, ActionSpace::width);
        let scores = match &space {
            Some(ActionSpace::Discrete(parts)) => find_scores(parts, outputs)?,
            Some(ActionSpace::Continuous(bounds)) => {
                ensure!(
                    are_floats && !outputs.are_scores,
                    "its actions are discrete, and the action space is continuous"
                );
                ensure!(bounds.iter().all(|(low, high)| low <= high), "its bounds are reversed");
                Scores::Absent
            }
            None => Scores::Absent,
        };
        ensure!(
            actions == width || scores == Scores::InPlaceOfAction,
            "it gives {actions} action values, and the action space has {width}"
        );
        match (how, &space) {
            (Exploration::Off, _) => {}
            (Exploration::Sample, _) => ensure!(
                takes_noise || scores != Scores::Absent,
                "it holds no distribution to sample from; explore with noise or epsilon instead"
            ),
            (Exploration::Epsilon(chance), Some(ActionSpace::Discrete(_))) => {
                ensure!((0.0..=1.0).contains(&chance), "epsilon must be from 0 to 1")
            }
            (Exploration::Noise(deviation), Some(ActionSpace::Continuous(_))) => {
                ensure!(deviation.is_finite() && deviation >= 0.0, "noise must be 0 or more")
            }
            (Exploration::Epsilon(_), _) => bail!("epsilon needs a discrete action space"),
            (Exploration::Noise(_), _) => bail!("action noise needs a continuous action space"),
        }
        let samples_scores = how == Exploration::Sample && !takes_noise;
        Ok(Choice { space, width, scores, exploration: how, samples_scores })
    }

    /// The best of each part's scores, for a model that gives those in place of its action.
    pub fn best_of(counts: &[usize]) -> Choice {
        let space = Some(ActionSpace::Discrete(counts.iter().map(|&count| (count, 0)).collect()));
        let scores = Scores::InPlaceOfAction;
        Choice {
            space,
            width: counts.len(),
            scores,
            exploration: Exploration::Off,
            samples_scores: false,
        }
    }

    /// Whether the model gives scores and nothing else, so that the choice is made here.
    pub fn is_from_scores(&self) -> bool {
        self.scores == Scores::InPlaceOfAction
    }

    pub fn has_scores(&self) -> bool {
        self.scores != Scores::Absent
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn space(&self) -> Option<&ActionSpace> {
        self.space.as_ref()
    }

    pub fn is_discrete(&self) -> bool {
        !matches!(self.space, Some(ActionSpace::Continuous(_)))
    }

    pub fn samples_scores(&self) -> bool {
        self.samples_scores
    }

    /// How many flags of a mask can be applied to the scores.
    pub fn mask_width(&self) -> usize {
        match (&self.space, self.scores) {
            (Some(ActionSpace::Discrete(parts)), scores) if scores != Scores::Absent => {
                parts.iter().map(|part| part.0).sum()
            }
            _ => 0,
        }
    }

    /// As [`Self::apply`], for a policy that is being judged. Where it gave NaN, which an argmax
    /// would hide, so is its action.
    pub fn apply_unmasked(
        &self,
        (given, beside): (&[f64], &[f64]),
        random: &mut Pcg64,
        action: &mut Vec<f64>,
    ) -> Result<()> {
        let is_broken =
            |value: &f64| value.is_nan() || (value.is_infinite() && !self.is_from_scores());
        if self.is_discrete()
            && (given.iter().any(is_broken) || beside.iter().any(|score| score.is_nan()))
        {
            *action = vec![f64::NAN; self.width];
            return Ok(());
        }
        self.apply((given, beside), &[], random, action).map(drop)
    }

    /// The action for one row of action outputs, where nothing is left to chance.
    pub fn without_exploring(&self, given: &[f64]) -> Result<Vec<f64>> {
        let mut action = Vec::new();
        self.apply_unmasked((given, &[]), &mut Pcg64::seed_from_u64(0), &mut action)
            .map(|()| action)
    }

    /// Returns the log of the action's chance, if it was drawn from the scores. The values are
    /// finite, and `mask` is empty or has a flag for each choice.
    pub fn apply(
        &self,
        (given, beside): (&[f64], &[f64]),
        mut mask: &[bool],
        random: &mut Pcg64,
        action: &mut Vec<f64>,
    ) -> Result<f64> {
        action.clear();
        let parts = match (&self.space, self.exploration) {
            (Some(ActionSpace::Discrete(parts)), _) => parts,
            (Some(ActionSpace::Continuous(bounds)), Exploration::Noise(deviation)) => {
                action.extend(given.iter().zip(bounds).map(|(value, &(low, high))| {
                    let noisy = value + deviation * random.sample::<f64, _>(StandardNormal);
                    // The trajectory holds float32, and must hold what the environment got.
                    f64::from(noisy.clamp(low, high) as f32)
                }));
                return Ok(0.0);
            }
            _ => {
                action.extend(given);
                return Ok(0.0);
            }
        };
        let is_random =
            matches!(self.exploration, Exploration::Epsilon(chance) if random.random_bool(chance));
        let mut all_scores = if self.scores == Scores::InPlaceOfAction { given } else { beside };
        let mut log_chance = 0.0;
        for (part, &(count, first)) in parts.iter().enumerate() {
            let flags = mask.split_off(..count).unwrap_or_default();
            let allowed = || (0..count).filter(|&at| flags.get(at) != Some(&false));
            ensure!(allowed().next().is_some(), "the mask allows no action");
            let scores = match self.scores {
                Scores::OneForEachSwitch => &[0.0, beside[part]],
                _ => all_scores.split_off(..count).unwrap_or_default(),
            };
            let best = || allowed().reduce(|a, b| if scores[b] > scores[a] { b } else { a });
            let chosen = if is_random && flags.is_empty() {
                Some(random.random_range(0..count))
            } else if is_random {
                allowed().nth(random.random_range(0..allowed().count()))
            } else if self.samples_scores {
                // The best score under Gumbel's noise is a draw from the softmax.
                let noisy =
                    allowed().map(|at| (at, scores[at] - (-random.random::<f64>().ln()).ln()));
                let drawn = noisy.reduce(|a, b| if b.1 > a.1 { b } else { a }).map(|(at, _)| at);
                let top = best().map_or(0.0, |at| scores[at]);
                let total: f64 = allowed().map(|at| (scores[at] - top).exp()).sum();
                drawn.inspect(|&at| log_chance += scores[at] - top - total.ln())
            } else if self.scores == Scores::InPlaceOfAction {
                best()
            } else {
                let own = given[part] - first as f64;
                ensure!(
                    (0.0..count as f64).contains(&own) && own.fract() == 0.0,
                    "its action {given:?} is not in the action space; use the environment that it \
                     was trained in"
                );
                match flags.get(own as usize) {
                    Some(false) if scores.is_empty() => None,
                    Some(false) => best(),
                    _ => Some(own as usize),
                }
            };
            let Some(chosen) = chosen else { bail!("it chose an action that the mask forbids") };
            action.push(first as f64 + chosen as f64);
        }
        Ok(log_chance)
    }
}

fn find_scores(parts: &[(usize, i64)], outputs: Outputs) -> Result<Scores> {
    ensure!(parts.iter().all(|part| part.0 > 0), "the action space has a part with no choices");
    let total = parts.iter().fold(0, |total: usize, part| total.saturating_add(part.0));
    Ok(match outputs.scores {
        _ if outputs.are_floats && outputs.actions == total && total != parts.len() => {
            Scores::InPlaceOfAction
        }
        _ if outputs.are_floats && outputs.actions != parts.len() => {
            bail!("it chooses among {} actions, and the action space has {total}", outputs.actions)
        }
        0 => Scores::Absent,
        count if count == total => Scores::Beside,
        count if count == parts.len() && parts.iter().all(|part| part.0 == 2) => {
            Scores::OneForEachSwitch
        }
        count => bail!("it chooses among {count} actions, and the action space has {total}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCORES: [f64; 3] = [0.0, 1.0986122886681098, 5.0];

    /// The share of each of three actions, and the last one's chance as it was reported.
    fn shares(exploration: Exploration, mask: &[bool]) -> ([f64; 3], f64) {
        let outputs = Outputs { actions: 1, scores: 3, ..Outputs::default() };
        let choice = Choice::new(None, outputs, exploration).unwrap();
        let (mut random, mut action) = (Pcg64::seed_from_u64(1), Vec::new());
        let (mut counts, mut chance_of_one) = ([0.0; 3], 0.0);
        for _ in 0..4000 {
            let log = choice.apply((&[2.0], &SCORES), mask, &mut random, &mut action).unwrap();
            counts[action[0] as usize] += 1.0;
            chance_of_one = if action[0] == 1.0 { log.exp() } else { chance_of_one };
        }
        (counts.map(|count| count / 4000.0), chance_of_one)
    }

    #[test]
    fn without_exploration_the_best_allowed_action_is_taken() {
        assert_eq!(shares(Exploration::Off, &[]).0, [0.0, 0.0, 1.0]);
        assert_eq!(shares(Exploration::Off, &[true, true, false]).0, [0.0, 1.0, 0.0]);
    }

    #[test]
    fn a_sample_follows_the_softmax_of_what_is_allowed() {
        let (shares, chance) = shares(Exploration::Sample, &[true, true, false]);
        assert!((shares[1] - 0.75).abs() < 0.03 && shares[2] == 0.0, "{shares:?}");
        assert!((chance - 0.75).abs() < 1e-9);
    }

    #[test]
    fn epsilon_takes_each_allowed_action_alike() {
        let (shares, _) = shares(Exploration::Epsilon(0.5), &[true, false, true]);
        assert!((shares[0] - 0.25).abs() < 0.03 && shares[1] == 0.0, "{shares:?}");
    }

    #[test]
    fn noise_stays_within_the_bounds() {
        let outputs = Outputs { actions: 1, are_floats: true, ..Outputs::default() };
        let space = Some(ActionSpace::Continuous(vec![(-1.0, 1.0)]));
        assert!(Choice::new(space.clone(), outputs, Exploration::Sample).is_err());
        let choice = Choice::new(space, outputs, Exploration::Noise(0.1)).unwrap();
        let (mut random, mut action) = (Pcg64::seed_from_u64(1), Vec::new());
        let draw =
            |_| choice.apply((&[1.0], &[]), &[], &mut random, &mut action).map(|_| action[0]);
        let drawn: Vec<f64> = (0..100).map(draw).collect::<Result<_>>().unwrap();
        assert!(drawn.iter().all(|value| (0.5..=1.0).contains(value)));
        assert!((30..70).contains(&drawn.iter().filter(|&&value| value == 1.0).count()));
    }
}
