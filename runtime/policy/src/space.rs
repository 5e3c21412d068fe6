//! The actions that an environment takes.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The actions that an environment takes, with an entry for each element of one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ActionSpace {
    /// The least and the greatest value, which may be infinite.
    Continuous(Vec<(f64, f64)>),
    /// How many choices there are, and the first of them.
    Discrete(Vec<(usize, i64)>),
}

impl ActionSpace {
    /// From an export's metadata, for an action of at most `width` elements.
    pub(crate) fn from_json(text: &str, width: usize) -> Option<ActionSpace> {
        let space: Value = serde_json::from_str(text).ok()?;
        let whole = |value: &Value| usize::try_from(value.as_u64()?).ok();
        let list = |key| space[key].as_array()?.iter().map(whole).collect::<Option<Vec<usize>>>();
        let size = || {
            let size = list("shape")?.into_iter().try_fold(1, usize::checked_mul);
            size.filter(|&size| size <= width)
        };
        Some(match space["type"].as_str()? {
            // As in Stable Baselines3, an export counts from 0 wherever its space starts.
            "Discrete" => ActionSpace::Discrete(vec![(whole(&space["n"])?, 0)]),
            "MultiDiscrete" => {
                ActionSpace::Discrete(list("nvec")?.into_iter().map(|count| (count, 0)).collect())
            }
            "MultiBinary" => ActionSpace::Discrete(vec![(2, 0); size()?]),
            "Box" => {
                let bound = |key, at: usize| space[key].get(at).unwrap_or(&space[key]).as_f64();
                let bounds = |at| {
                    let low = bound("low", at).unwrap_or(f64::NEG_INFINITY);
                    (low, bound("high", at).unwrap_or(f64::INFINITY))
                };
                ActionSpace::Continuous((0..size()?).map(bounds).collect())
            }
            _ => return None,
        })
    }

    /// From each element's least and greatest value, which are whole numbers if it `is_discrete`.
    pub fn within(bounds: impl Iterator<Item = (f64, f64)>, is_discrete: bool) -> ActionSpace {
        let choices = |(low, high): (f64, f64)| ((high - low + 1.0).min(1e9) as usize, low as i64);
        match is_discrete {
            true => ActionSpace::Discrete(bounds.map(choices).collect()),
            false => ActionSpace::Continuous(bounds.collect()),
        }
    }

    /// How many elements one action has.
    pub fn width(&self) -> usize {
        match self {
            ActionSpace::Continuous(bounds) => bounds.len(),
            ActionSpace::Discrete(parts) => parts.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::choice::{Choice, Outputs};
    use crate::internal::Exploration::{Epsilon, Noise, Off, Sample};

    #[test]
    fn a_fuzzed_space_is_refused_or_gives_actions_of_its_width() {
        let seeds = [
            r#"{"type":"Discrete","n":2,"start":-1}"#,
            r#"{"type":"MultiDiscrete","nvec":[2,2]}"#,
            r#"{"type":"MultiBinary","shape":[2]}"#,
            r#"{"type":"Box","shape":[1,2],"low":[-1,null],"high":1}"#,
        ];
        rldb_fuzz::Target::new("an action space").cap_mb(1).bytes(&seeds, |bytes| {
            let space = str::from_utf8(bytes).ok().and_then(|text| ActionSpace::from_json(text, 2));
            let Some(space) = space else { return false };
            let (mut random, mut action) = (rand_pcg::Pcg64::seed_from_u64(0), Vec::new());
            for (are_floats, scores) in [(true, 0), (false, 0), (false, 2), (false, 4)] {
                let outputs = Outputs { actions: 2, are_floats, scores, ..Outputs::default() };
                for how in [Off, Sample, Epsilon(1.0), Noise(0.1)] {
                    let Ok(choice) = Choice::new(Some(space.clone()), outputs, how) else {
                        continue;
                    };
                    let given = (&[0.0, 1.0][..], &[0.5, 1.0, 2.0, 0.0][..scores]);
                    let mask = vec![true; choice.mask_width()];
                    let applied = choice.apply(given, &mask, &mut random, &mut action);
                    assert!(applied.is_err() || action.len() == space.width());
                }
            }
            true
        });
    }
}
