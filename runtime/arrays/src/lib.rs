//! Observations and actions in `.npz`, `.npy` and CSV files.
//!
//! Internal to rldb. Nothing here unpickles.

mod choice;
mod columns;
mod npy;
mod npz;
mod table;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use choice::Part;
pub use choice::split as split_choice;
pub use columns::Columns;
pub use npz::{write as encode_npz, write_plain as encode_plain_npz};
use rldb_tensor::{MAX_TENSOR_BYTES, Tensor};

/// The key that a file of one unnamed array gives it.
pub const OBSERVATIONS: &str = "observations";
pub const MASKS: &str = "action_masks";
pub const STARTS: &str = "episode_starts";

const NO_MEMORY: &str = "it does not fit in memory; use fewer rows";

/// A file's arrays by key. One that is not numbers is an error only when it is asked for.
#[derive(Debug, Default)]
pub struct Arrays {
    /// Sorted by key. A map would add 10 KB to `rldb`.
    entries: Vec<(String, Result<Tensor, String>)>,
    /// What the reader had to assume.
    pub notes: Vec<String>,
    /// Of a file that is one table: all of them, whichever were chosen.
    pub columns: Option<Columns>,
}

impl Arrays {
    /// The format is known by the contents. Errors name the file.
    pub fn read(path: &Path) -> Result<Arrays> {
        Arrays::read_chosen(path, None)
    }

    /// Takes what [`split_choice`] gives.
    pub fn read_chosen(path: &Path, choice: Option<&str>) -> Result<Arrays> {
        let arrays = read_bytes(path).and_then(|bytes| Arrays::decode_chosen(&bytes, choice));
        arrays.with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn decode(bytes: &[u8]) -> Result<Arrays> {
        Arrays::decode_chosen(bytes, None)
    }

    pub fn decode_chosen(bytes: &[u8], choice: Option<&str>) -> Result<Arrays> {
        let choice = choice.map_or(Ok(Vec::new()), choice::parts)?;
        if npz::is_archive(bytes) {
            npz::read(bytes)?.renamed(&choice)
        } else if bytes.starts_with(npy::MAGIC) {
            Arrays::of_one(npy::read(bytes, &mut { MAX_TENSOR_BYTES })?, &choice)
        } else {
            table::read(bytes, &choice)
        }
    }

    /// The arrays that are not chosen keep their keys.
    fn renamed(mut self, choice: &[Part<'_>]) -> Result<Arrays> {
        let mut chosen = Vec::new();
        for Part { key, items } in choice {
            let name = items.join(",");
            let Ok(place) = self.place(&name) else {
                let keys: Vec<&str> = self.keys().collect();
                bail!("it has no array '{name}'; choose one of [{}]", keys.join(", "));
            };
            chosen.push((key, self.entries.remove(place).1));
        }
        chosen.into_iter().for_each(|(key, entry)| self.insert(key, entry));
        Ok(self)
    }

    fn of_one(whole: Tensor, choice: &[Part<'_>]) -> Result<Arrays> {
        let mut arrays = Arrays::default();
        if let &[_, count] = whole.shape() {
            arrays.columns = Some(Columns { count, names: Vec::new() });
        }
        for part in choice {
            let columns = arrays.columns.as_ref();
            let columns = columns.context("only an array of two axes has columns to choose")?;
            arrays.insert(part.key, Ok(whole.take(1, &columns.pick(&part.items)?)?));
        }
        if choice.is_empty() {
            arrays.insert(OBSERVATIONS, Ok(whole));
        }
        Ok(arrays)
    }

    fn place(&self, key: &str) -> Result<usize, usize> {
        self.entries.binary_search_by(|(known, _)| known.as_str().cmp(key))
    }

    fn insert(&mut self, key: &str, entry: Result<Tensor, String>) {
        match self.place(key) {
            Ok(place) => self.entries[place].1 = entry,
            Err(place) => self.entries.insert(place, (key.to_owned(), entry)),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(key, _)| key.as_str())
    }

    pub fn get(&self, key: &str) -> Result<Option<&Tensor>> {
        match self.place(key).ok().map(|place| &self.entries[place].1) {
            Some(Err(reason)) => bail!("array '{key}' cannot be read: {reason}"),
            entry => Ok(entry.and_then(|entry| entry.as_ref().ok())),
        }
    }
}

impl From<Vec<(String, Tensor)>> for Arrays {
    fn from(named: Vec<(String, Tensor)>) -> Arrays {
        let mut arrays = Arrays::default();
        named.into_iter().for_each(|(key, tensor)| arrays.insert(&key, Ok(tensor)));
        arrays
    }
}

/// A pipe will do, and is read until its writer closes it.
fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    const TOO_LARGE: &str = "it is over the limit of 2 GiB; use fewer rows";
    let file = File::open(path).map_err(|error| anyhow!("{error}; check the path"))?;
    let (metadata, mut bytes) = (file.metadata()?, Vec::new());
    ensure!(!metadata.is_dir(), "it is a folder; name the .npz, .npy or CSV file in it");
    ensure!(metadata.len() <= MAX_TENSOR_BYTES as u64, TOO_LARGE);
    (&file).take(256).read_to_end(&mut bytes).map_err(unreadable)?;
    if !bytes.starts_with(npy::MAGIC) && !npz::is_archive(&bytes) {
        let suffix = path.extension().unwrap_or_default();
        ensure!(
            suffix != "npz" && suffix != "npy",
            "it is not a NumPy file, despite its name; save it again with numpy.savez"
        );
        table::check_is_text(&bytes)?;
    }
    bytes.try_reserve_exact(metadata.len() as usize).ok().context(NO_MEMORY)?;
    (&file).take(MAX_TENSOR_BYTES as u64).read_to_end(&mut bytes).map_err(unreadable)?;
    ensure!(bytes.len() <= MAX_TENSOR_BYTES, TOO_LARGE);
    Ok(bytes)
}

fn unreadable(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::OutOfMemory => anyhow!(NO_MEMORY),
        _ => anyhow!("it is damaged ({error}); copy it again"),
    }
}

/// A name or a cell, short and plain enough for a message.
fn shown(text: &str) -> String {
    text.chars().take(60).map(|letter| if letter.is_control() { '?' } else { letter }).collect()
}

/// The bytes of a file in the format that its name asks for. Only `.npz` holds several arrays.
pub fn encode(path: &Path, arrays: &[(String, Tensor)]) -> Result<Vec<u8>> {
    match (path.extension().and_then(|suffix| suffix.to_str()), arrays) {
        (Some("npz"), _) => npz::write(arrays, &[]),
        (Some("npy"), [(_, only)]) => Ok(npy::write(only)),
        (Some("csv"), [(key, only)]) => Ok(table::write(key, only)),
        (Some("npy" | "csv"), _) => {
            let keys: Vec<&str> = arrays.iter().map(|(key, _)| key.as_str()).collect();
            bail!("it can hold one array, and there are {}; end its name in .npz", keys.join(", "))
        }
        _ => bail!("its format is not known; end its name in .npz, .npy or .csv"),
    }
}
