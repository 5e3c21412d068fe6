//! Observations and actions in `.npz`, `.npy` and CSV files.
//!
//! Internal to rldb. Nothing here unpickles.

mod choice;
mod columns;
mod file;
mod names;
mod npy;
mod npz;
mod stream;
pub mod table;

use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use choice::Part;
pub use choice::split as split_choice;
pub use columns::Columns;
pub use file::ArrayFile;
pub use names::{Found, NamedInput, Names, Series};
use npy::Allowance;
pub use npz::{
    is_own as is_own_npz, is_own_with as is_own_npz_with, write as encode_npz,
    write_plain as encode_plain_npz,
};
use rldb_tensor::Tensor;
pub use stream::Stream;

/// The key that a file of one unnamed array gives it.
pub const OBSERVATIONS: &str = "observations";
pub const MASKS: &str = "action_masks";
pub const STARTS: &str = "episode_starts";

/// Whether an array of this key holds rows for one of a model's inputs. `obs_mean` does not.
pub fn is_observed(key: &str) -> bool {
    key == OBSERVATIONS || key.starts_with("obs.")
}

/// The key of one input's rows, in a file that holds those of several.
pub fn key_of_input(name: &str) -> String {
    format!("obs.{name}")
}

const NO_MEMORY: &str = "it does not fit in memory; use fewer rows";
const NOT_NUMPY: &str = "it is not a NumPy file, despite its name; save it again with numpy.savez";
const TOO_LARGE: &str = "it is over the limit of 2 GiB; use fewer rows";

/// What to take from a file.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// As [`split_choice`] gives it.
    pub choice: Option<&'a str>,
    /// For the columns of a table that the choice leaves open.
    pub names: &'a Names,
    /// The rest of the file is not read. It is at least 1.
    pub max_rows: Option<usize>,
}

impl Default for Request<'_> {
    fn default() -> Self {
        static NO_NAMES: Names =
            Names { inputs: Vec::new(), joints: Vec::new(), series: Vec::new() };
        Request { choice: None, names: &NO_NAMES, max_rows: None }
    }
}

/// A file's arrays by key. One that is not numbers is an error only when it is asked for.
#[derive(Debug, Default)]
pub struct Arrays {
    /// Each array, or the reason that it cannot be read.
    entries: BTreeMap<String, Result<Tensor, String>>,
    /// The keys that the user chose an `.npz` file's arrays for.
    chosen: Vec<String>,
    /// What the reader had to assume.
    pub notes: Vec<String>,
    /// If the file is one table, these are all of its columns, whichever were chosen.
    pub columns: Option<Columns>,
    /// The file has more rows than were asked for.
    pub is_cut: bool,
}

impl Arrays {
    /// A whole file, with nothing chosen.
    pub fn read(path: &Path) -> Result<Arrays> {
        ArrayFile::open(path)?.read(&Request::default())
    }

    pub fn decode(bytes: &[u8]) -> Result<Arrays> {
        Arrays::decode_as(bytes, &Request::default())
    }

    pub fn decode_as(bytes: &[u8], request: &Request<'_>) -> Result<Arrays> {
        Arrays::decode_from(&mut Cursor::new(bytes), request, false)
    }

    fn decode_from(
        bytes: &mut dyn file::Seekable,
        request: &Request<'_>,
        is_named_as_numpy: bool,
    ) -> Result<Arrays> {
        let choice = choice::parts(request.choice, request.names)?;
        let mut start = Vec::new();
        (bytes.rewind())
            .and_then(|()| bytes.take(npy::MAGIC.len() as u64).read_to_end(&mut start))
            .and_then(|_| bytes.rewind())
            .map_err(unreadable)?;
        let mut allowance = Allowance::new(request.max_rows);
        let arrays = if npz::is_archive(&start) {
            npz::read(bytes, &mut allowance)?.renamed(&choice)?
        } else if start == npy::MAGIC {
            Arrays::of_one(npy::read(bytes, &mut allowance)?, &choice)?
        } else {
            ensure!(!is_named_as_numpy, NOT_NUMPY);
            return table::read(bytes, &choice, request);
        };
        Ok(Arrays { is_cut: allowance.is_exceeded, ..arrays })
    }

    /// The arrays that are not chosen keep their keys, unless they would be used in its place.
    fn renamed(mut self, choice: &[Part<'_>]) -> Result<Arrays> {
        let mut chosen = Vec::new();
        for Part { key, items } in choice {
            let name = items.join(",");
            let Some(old_key) = self.key_like(&name) else {
                let keys: Vec<&str> = self.keys().collect();
                bail!("it has no array '{name}'; choose one of [{}]", keys.join(", "));
            };
            chosen.push((key, old_key.to_owned(), self.entries[old_key].clone()));
        }
        let chooses_rows = choice.iter().any(|part| is_observed(&part.key));
        self.entries.retain(|key, _| {
            let lower = key.to_lowercase();
            let is_call = lower.starts_with("in.") || lower.starts_with("out.");
            let gives_way =
                chosen.iter().any(|(new, old, _)| key == old || lower == new.to_lowercase());
            !(gives_way || (is_call && chooses_rows))
        });
        ensure!(
            choice.is_empty() || !self.keys().any(|key| key.starts_with("in.")),
            "it holds whole calls, which nothing chosen is part of; choose the observations too"
        );
        for (key, _, entry) in chosen {
            self.insert(key, entry);
            self.chosen.push(key.clone());
        }
        Ok(self)
    }

    fn of_one(whole: Tensor, choice: &[Part<'_>]) -> Result<Arrays> {
        let mut arrays = Arrays::default();
        if let &[_, count] = whole.shape() {
            arrays.columns = Some(Columns::unnamed(count));
        }
        if choice.is_empty() {
            arrays.insert(OBSERVATIONS, Ok(whole));
            return Ok(arrays);
        }
        let columns = arrays.columns.as_ref();
        let columns = columns.context("only an array of two axes has columns to choose")?;
        for (key, places) in columns.plan(choice, &Names::default())?.arrays {
            arrays.insert(&key, Ok(whole.take(1, &places)?));
        }
        Ok(arrays)
    }

    pub fn is_chosen(&self, key: &str) -> bool {
        self.chosen.iter().any(|chosen| chosen == key)
    }

    pub fn remove(&mut self, key: &str) {
        self.entries.remove(key);
    }

    /// Gives each array whose key is one of these in another letter case that spelling.
    pub fn respell(&mut self, known: &[String]) {
        for wanted in known {
            let lower = wanted.to_lowercase();
            let is_like =
                |key: &str| key.to_lowercase() == lower && !known.iter().any(|it| it == key);
            let like: Vec<String> =
                self.keys().filter(|key| is_like(key)).map(Into::into).collect();
            let [key] = &like[..] else { continue };
            // What the user chose takes the place of what the file has under that key.
            let is_chosen = self.is_chosen(key);
            if (is_chosen || !self.entries.contains_key(wanted))
                && let Some(entry) = self.entries.remove(key)
            {
                self.insert(wanted, entry);
                self.chosen.extend(is_chosen.then(|| wanted.clone()));
            }
        }
    }

    /// The key that someone means who types this name.
    pub fn key_like(&self, name: &str) -> Option<&str> {
        match names::find(self.keys(), name)[..] {
            [place] => self.keys().nth(place),
            _ => None,
        }
    }

    fn insert(&mut self, key: &str, entry: Result<Tensor, String>) {
        self.entries.insert(key.to_owned(), entry);
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.entries.keys().map(String::as_str)
    }

    pub fn get(&self, key: &str) -> Result<Option<&Tensor>> {
        let entry = self.entries.get(key).map(Result::as_ref).transpose();
        entry.map_err(|reason| anyhow!("array '{key}' cannot be read: {reason}"))
    }
}

impl From<Vec<(String, Tensor)>> for Arrays {
    fn from(named: Vec<(String, Tensor)>) -> Arrays {
        let mut entries = BTreeMap::new();
        entries.extend(named.into_iter().map(|(key, tensor)| (key, Ok(tensor))));
        Arrays { entries, ..Arrays::default() }
    }
}

fn unreadable(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::OutOfMemory => anyhow!(NO_MEMORY),
        ErrorKind::FileTooLarge => anyhow!(TOO_LARGE),
        _ => anyhow!("it is damaged ({error}); copy it again"),
    }
}

/// A name or a cell, short and plain enough for a message.
fn shown(text: &str) -> String {
    text.chars().take(60).map(|letter| if letter.is_control() { '?' } else { letter }).collect()
}

/// The bytes of a file in the format that its name asks for. Only `.npz` holds several arrays.
pub fn encode(path: &Path, arrays: &[(String, Tensor)]) -> Result<Vec<u8>> {
    let suffix = path.extension().unwrap_or_default().to_ascii_lowercase();
    match (suffix.to_str(), arrays) {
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
