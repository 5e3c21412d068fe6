//! Observations and actions in `.npz`, `.npy` and CSV files.
//!
//! Internal to rldb. Nothing here unpickles.

mod npy;
mod npz;
mod table;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
pub use npz::{write as encode_npz, write_plain as encode_plain_npz};
use rldb_tensor::{MAX_TENSOR_BYTES, Tensor};

/// The key that a file of one unnamed array gives it.
pub const OBSERVATIONS: &str = "observations";

/// A file's arrays by key. One that is not numbers is an error only when it is asked for.
#[derive(Debug, Default)]
pub struct Arrays {
    entries: BTreeMap<String, Result<Tensor, String>>,
    /// What the reader had to assume.
    pub notes: Vec<String>,
}

impl Arrays {
    /// The format is known by the contents. Errors name the file.
    pub fn read(path: &Path) -> Result<Arrays> {
        let read = || {
            let file = File::open(path).map_err(|error| anyhow!("{error}; check the path"))?;
            let mut bytes = Vec::new();
            file.take(MAX_TENSOR_BYTES as u64 + 1).read_to_end(&mut bytes)?;
            ensure!(
                bytes.len() <= MAX_TENSOR_BYTES,
                "it is over the limit of 2 GiB; use fewer rows"
            );
            let suffix = path.extension().unwrap_or_default();
            let is_numpy = bytes.starts_with(npy::MAGIC) || bytes.starts_with(npz::MAGIC);
            ensure!(
                is_numpy || !(suffix == "npz" || suffix == "npy"),
                "it is not a NumPy file, despite its name; save it again with numpy.savez"
            );
            Arrays::decode(&bytes)
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn decode(bytes: &[u8]) -> Result<Arrays> {
        let mut arrays = Arrays::default();
        if bytes.starts_with(npz::MAGIC) {
            arrays.entries = npz::read(bytes)?;
        } else if bytes.starts_with(npy::MAGIC) {
            let mut budget = MAX_TENSOR_BYTES;
            arrays.entries.insert(OBSERVATIONS.to_owned(), Ok(npy::read(bytes, &mut budget)?));
        } else {
            arrays
                .entries
                .insert(OBSERVATIONS.to_owned(), Ok(table::read(bytes, &mut arrays.notes)?));
        }
        Ok(arrays)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    pub fn get(&self, key: &str) -> Result<Option<&Tensor>> {
        match self.entries.get(key) {
            Some(Err(reason)) => bail!("array '{key}' cannot be read: {reason}"),
            entry => Ok(entry.and_then(|entry| entry.as_ref().ok())),
        }
    }
}

impl From<Vec<(String, Tensor)>> for Arrays {
    fn from(arrays: Vec<(String, Tensor)>) -> Arrays {
        let mut entries = BTreeMap::new();
        arrays.into_iter().for_each(|(key, tensor)| drop(entries.insert(key, Ok(tensor))));
        Arrays { entries, notes: Vec::new() }
    }
}

/// The bytes of a file in the format that its name asks for. Only `.npz` holds several arrays.
pub fn encode(path: &Path, arrays: &[(String, Tensor)]) -> Result<Vec<u8>> {
    match (path.extension().and_then(|suffix| suffix.to_str()), arrays) {
        (Some("npz"), _) => npz::write(arrays, &[]),
        (Some("npy"), [(_, only)]) => Ok(npy::write(only)),
        (Some("csv"), [(key, only)]) => table::write(key, only),
        (Some("npy" | "csv"), _) => {
            let keys: Vec<&str> = arrays.iter().map(|(key, _)| key.as_str()).collect();
            bail!("it can hold one array, and there are {}; end its name in .npz", keys.join(", "))
        }
        _ => bail!("its format is not known; end its name in .npz, .npy or .csv"),
    }
}
