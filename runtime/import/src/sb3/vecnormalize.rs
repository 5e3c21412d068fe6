//! A saved `VecNormalize`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rldb_onnx::Model;
use rldb_tensor::Tensor;

use crate::pickle::{Object, Pickle};

const MAX_KEYS: usize = 1000;

pub struct VecNormalize {
    pub path: PathBuf,
    pub clip: f64,
    /// By key of a `Dict` observation. Empty when only rewards were normalised.
    pub parts: Vec<(Option<String>, Moments)>,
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
        let mut moments = |key: Option<&str>, running: Object<'_>| {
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
        Some(VecNormalize { path: path.to_owned(), clip, parts })
    }
}
