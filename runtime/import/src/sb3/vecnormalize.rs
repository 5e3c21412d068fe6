//! A saved `VecNormalize`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rldb_onnx::Model;
use rldb_tensor::Tensor;

use crate::archive::Budget;
use crate::pickle::{Object, Pickle};
use crate::space::{self, Parts, Space};

const MAX_KEYS: usize = 1000;

pub struct VecNormalize {
    pub path: PathBuf,
    pub clip: f64,
    /// By key of a `Dict` observation. Empty when only rewards were normalised.
    pub parts: Vec<(Option<String>, Moments)>,
    /// How many observations the statistics are of.
    pub count: f64,
    /// The last observations that it was given.
    pub last_raw: Option<Batch>,
    pub spaces: Spaces,
}

/// An observation from each environment, on the first axis, by key of a `Dict`.
pub type Batch = Vec<(Option<String>, Tensor)>;

/// An environment's, as far as they could be read.
pub struct Spaces {
    pub observation: Parts,
    pub action: Option<Space>,
}

impl Spaces {
    /// Observations of another shape show nothing, since frames may be stacked in between.
    pub fn contradict(&self, other: &Spaces) -> bool {
        let observations_differ = self.observation.iter().any(|(key, own)| {
            let mut parts = other.observation.iter();
            parts.any(|(theirs, space)| {
                theirs == key && space.shape() == own.shape() && !space.has_same_values(own)
            })
        });
        let actions = self.action.as_ref().zip(other.action.as_ref());
        observations_differ || actions.is_some_and(|(own, theirs)| !own.has_same_values(theirs))
    }
}

/// `size` bounds the arrays, however often the file refers to the same one.
pub fn read_batch(saved: Object<'_>, mut size: usize) -> Option<Batch> {
    if let Some(single) = saved.array() {
        return Some(vec![(None, single)]);
    }
    let part = |(key, rows): (&str, Object<'_>)| {
        let rows = rows.array()?;
        size = size.checked_sub(rows.bytes().len() + key.len())?;
        Some((Some(key.to_owned()), rows))
    };
    let parts: Batch = saved.entries()?.take(MAX_KEYS).map(part).collect::<Option<_>>()?;
    (!parts.is_empty()).then_some(parts)
}

pub struct Moments {
    pub mean: Tensor,
    pub deviation: Vec<f64>,
}

impl VecNormalize {
    pub fn read(path: &Path) -> Result<VecNormalize> {
        let read = || {
            let bytes = Model::read_bytes(path)?;
            let found = VecNormalize::from_object(Pickle::parse(&bytes)?.root(), path, bytes.len());
            found.context(
                "it is not a saved VecNormalize; name the file that VecNormalize.save wrote",
            )
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    /// `size` bounds the statistics, however often the file refers to the same ones.
    pub(crate) fn from_object(
        saved: Object<'_>,
        path: &Path,
        mut size: usize,
    ) -> Option<VecNormalize> {
        let number = |name| saved.attribute(name)?.number();
        let (clip, epsilon) = (number("clip_obs")?, number("epsilon")?);
        let last_raw = saved.attribute("old_obs").and_then(|raw| read_batch(raw, size));
        let budget = Budget::for_file_of(size);
        let observed = saved.attribute("observation_space");
        let observed = observed.and_then(|own| space::read_parts(own, &budget).ok());
        let action = saved.attribute("action_space").and_then(|own| Space::read(own, &budget).ok());
        let spaces = Spaces { observation: observed.unwrap_or_default(), action };
        let mut count = 0.0;
        let mut moments = |key: Option<&str>, running: Object<'_>| {
            count = running.attribute("count").and_then(Object::number).unwrap_or(0.0);
            let (mean, variance) =
                (running.attribute("mean")?.array()?, running.attribute("var")?.array()?);
            size = size.checked_sub(mean.bytes().len() + key.map_or(0, str::len))?;
            let deviation =
                variance.iter_f64().map(|variance| (variance + epsilon).sqrt()).collect();
            (mean.shape() == variance.shape())
                .then(|| (key.map(String::from), Moments { mean, deviation }))
        };
        let parts = match saved.attribute("obs_rms") {
            _ if number("norm_obs")? == 0.0 => Vec::new(),
            Some(single) if single.attribute("mean").is_some() => vec![moments(None, single)?],
            by_key => {
                let keys = saved.attribute("norm_obs_keys").filter(|keys| !keys.is_none());
                let is_wanted = |key| {
                    keys.and_then(Object::elements)
                        .is_none_or(|all| all.take(MAX_KEYS).any(|k| k.text() == Some(key)))
                };
                let wanted = by_key?.entries()?.take(MAX_KEYS).filter(|(key, _)| is_wanted(*key));
                wanted.map(|(key, running)| moments(Some(key), running)).collect::<Option<_>>()?
            }
        };
        Some(VecNormalize { path: path.to_owned(), clip, parts, count, last_raw, spaces })
    }

    /// The rows of one key as the policy gets them. Absent if the statistics have another shape.
    pub fn normalise(&self, key: &Option<String>, rows: &Tensor) -> Option<Vec<f64>> {
        let Some((_, Moments { mean, deviation })) = self.parts.iter().find(|(own, _)| own == key)
        else {
            return Some(rows.to_f64());
        };
        let (fits, mean) = (rows.shape().get(1..) == Some(mean.shape()), mean.to_f64());
        let values = rows.iter_f64().zip(mean.iter().zip(deviation).cycle());
        let standard = values.map(|(value, (mean, deviation))| (value - mean) / deviation);
        fits.then(|| standard.map(|value| value.min(self.clip).max(-self.clip)).collect())
    }
}
