//! What an agent's zip shows of `VecNormalize`: whether it was used, and whose a saved one is.
//!
//! `_last_obs` is what the policy saw last. `_last_original_obs` depends on the algorithm:
//!
//! | Algorithm | Under `VecNormalize` | Without it |
//! |---|---|---|
//! | On-policy, ARS | The raw observation with which training began | `None` |
//! | Off-policy | The raw form of `_last_obs` | The observation before `_last_obs` |

use rldb_tensor::Tensor;

use super::data::Data;
use super::vecnormalize::{Batch, Spaces, VecNormalize, read_batch};
use crate::archive::Budget;
use crate::space::{self, Space};

// These are distances between normalised observations, so they count standard deviations.
const ROUNDING: f64 = 1e-3;
/// Statistics move a little with each step, and a checkpoint's are a step ahead of its zip.
const ONE_STEP: f64 = 0.02;
/// A public agent's own statistics miss its last observation by 0.16.
const MOST_DRIFT: f64 = 0.25;

/// Two raw observations in a row are taken to differ by at most this share of their length.
const NEARBY: f64 = 0.25;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Training {
    /// It was never trained, or its last observation looks raw.
    NoSign,
    WithoutVecNormalize,
    /// Perhaps for its rewards alone.
    UnderVecNormalize,
    OnNormalisedObservations,
    CannotTell,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    ThisAgent,
    /// With the reason.
    Another(&'static str),
    CannotTell,
}

pub struct Evidence {
    is_on_policy: bool,
    timesteps: f64,
    /// Whether `_last_original_obs` is set, unless it was left out of the zip.
    keeps_original: Option<bool>,
    has_last: bool,
    last: Option<Batch>,
    original: Option<Batch>,
    spaces: Spaces,
}

impl Evidence {
    /// What cannot be read shows nothing. The import says what is damaged, where it matters.
    pub fn of(data: &Data, budget: &Budget) -> Evidence {
        let batch = |key: &str| {
            // The text of the pickle is longer than the arrays in it.
            let size = data.0.get(key)?[":serialized:"].as_str()?.len();
            data.unpickled(key, |saved| Ok(read_batch(saved, size))).ok()??
        };
        let observed = data.required("observation_space", |own| space::read_parts(own, budget));
        let action = data.required("action_space", |own| Space::read(own, budget));
        Evidence {
            is_on_policy: data.has("gae_lambda") || data.has("n_delta"),
            timesteps: data.number("num_timesteps").unwrap_or(0.0),
            keeps_original: data.0.get("_last_original_obs").map(|value| !value.is_null()),
            has_last: data.has("_last_obs"),
            last: batch("_last_obs"),
            original: batch("_last_original_obs"),
            spaces: Spaces { observation: observed.unwrap_or_default(), action: action.ok() },
        }
    }

    pub fn training(&self) -> Training {
        // Loading an agent with an environment clears `_last_obs`, and not the other.
        let is_trained = self.has_last || self.timesteps > 0.0;
        match (self.is_on_policy, self.keeps_original) {
            (true, Some(true)) => Training::UnderVecNormalize,
            _ if !is_trained => Training::NoSign,
            (true, Some(false)) => Training::WithoutVecNormalize,
            (true, None) => Training::CannotTell,
            (false, _) => match self.last_and_original() {
                Some(parts)
                    if parts.iter().any(|part| part.leaves_bounds() || part.is_recast()) =>
                {
                    Training::OnNormalisedObservations
                }
                Some(parts) if parts.iter().all(Part::looks_raw) => Training::NoSign,
                _ => Training::CannotTell,
            },
        }
    }

    pub fn owner_of(&self, statistics: &VecNormalize) -> Owner {
        if self.training() == Training::WithoutVecNormalize {
            return Owner::Another("the agent seems to have been trained without it");
        }
        let miss = |raw: &Option<Batch>, normalise| {
            distance(raw.as_ref()?, self.last.as_ref()?, Some(statistics).filter(|_| normalise))
        };
        // A saved VecNormalize has the raw form of what it gave last.
        if miss(&statistics.last_raw, true).is_some_and(|miss| miss <= ROUNDING) {
            return Owner::ThisAgent;
        }
        if self.spaces.contradict(&statistics.spaces) {
            return Owner::Another("it is for an environment with other spaces");
        }
        let parts = self.last_and_original().unwrap_or_default();
        if statistics.parts.is_empty() && parts.iter().any(Part::leaves_bounds) {
            return Owner::Another("it leaves observations as they are, and the agent's were not");
        }
        if !self.is_on_policy
            && let Some((with, without)) =
                miss(&self.original, true).zip(miss(&self.original, false))
        {
            if with > MOST_DRIFT || with > without + ROUNDING {
                return Owner::Another("it does not give the last observation that the agent saw");
            } else if with <= ONE_STEP {
                return Owner::ThisAgent;
            }
        }
        // ARS steps copies of its environment, so the one that is saved is still at its first reset.
        let is_at_reset = statistics.last_raw.is_some() && statistics.last_raw == self.original;
        if is_at_reset && statistics.count >= self.timesteps {
            return Owner::ThisAgent;
        }
        Owner::CannotTell
    }

    fn last_and_original(&self) -> Option<Vec<Part<'_>>> {
        let originals = self.original.as_ref()?;
        let parts = self.last.as_ref()?.iter().map(|(key, last)| {
            let space = find(&self.spaces.observation, key);
            Some(Part { last, original: find(originals, key)?, space })
        });
        parts.collect()
    }
}

fn find<'a, T>(parts: &'a [(Option<String>, T)], key: &Option<String>) -> Option<&'a T> {
    parts.iter().find(|(own, _)| own == key).map(|(_, value)| value)
}

/// An observation, or one key of it, with a row for each environment.
struct Part<'a> {
    last: &'a Tensor,
    original: &'a Tensor,
    space: Option<&'a Space>,
}

impl Part<'_> {
    /// If the raw observation leaves them too, the environment does not keep to its own space.
    fn leaves_bounds(&self) -> bool {
        let Some(Space::Box { low, high, .. }) = self.space else { return false };
        let (shape, low, high) = (low.shape(), low.to_f64(), high.to_f64());
        let is_outside = |rows: &Tensor| {
            let mut values = rows.iter_f64().zip(low.iter().zip(&high).cycle());
            values.any(|(value, (low, high))| (low - value).max(value - high) > 1e-5 * value.abs())
        };
        let fits = |rows: &Tensor| rows.shape().get(1..) == Some(shape);
        fits(self.last)
            && fits(self.original)
            && is_outside(self.last)
            && !is_outside(self.original)
    }

    /// Normalising gives floats of its own type, where two raw observations have one type.
    fn is_recast(&self) -> bool {
        self.last.data_type() != self.original.data_type()
    }

    /// Whether the two have something in common that normalising one of them would have destroyed.
    fn looks_raw(&self) -> bool {
        if !self.last.data_type().is_float() || self.last == self.original {
            return true;
        }
        let (last, original) = (self.last.to_f64(), self.original.to_f64());
        let pairs = || last.iter().zip(&original);
        let length = |values: &[f64]| values.iter().map(|value| value * value).sum::<f64>().sqrt();
        let step: Vec<f64> = pairs().map(|(last, original)| last - original).collect();
        // One value alone may be near by chance.
        let is_nearby = step.len() > 1 && length(&step) <= NEARBY * length(&original);
        // A goal or a contact flag stays as it is. So does a zero that is normalised.
        let keeps_a_value = pairs().any(|(last, original)| last == original && *last != 0.0);
        // The cosine and sine of an angle, the direction of gravity, or a quaternion.
        let is_unit = |values: &[f64]| (length(values) - 1.0).abs() < 1e-6;
        let keeps_a_unit_vector = (2..=4).any(|size| {
            let mut runs = last.windows(size).zip(original.windows(size));
            runs.any(|(last, original)| is_unit(last) && is_unit(original))
        });
        is_nearby || keeps_a_value || keeps_a_unit_vector
    }
}

/// The largest difference between `seen` and what `statistics` make of `raw`, if the two can be
/// compared. Frames may have been stacked after normalising, the newest last on the last axis.
fn distance(raw: &Batch, seen: &Batch, statistics: Option<&VecNormalize>) -> Option<f64> {
    let mut largest = 0f64;
    for (key, seen) in seen {
        let raw = find(raw, key)?;
        let ((&frame, leading), (&stack, own_leading)) =
            (raw.shape().split_last()?, seen.shape().split_last()?);
        if leading != own_leading || raw.is_empty() || stack < frame || !stack.is_multiple_of(frame)
        {
            return None;
        }
        let values = statistics.map_or(Some(raw.to_f64()), |own| own.normalise(key, raw))?;
        let seen = seen.to_f64();
        let newest = seen.chunks(stack).flat_map(|frames| &frames[stack - frame..]);
        for difference in newest.zip(values).map(|(seen, value)| (seen - value).abs()) {
            largest = largest.max(Some(difference).filter(|difference| !difference.is_nan())?);
        }
    }
    Some(largest)
}
