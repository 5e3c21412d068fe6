//! A zip archive of `.npy` files.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rldb_tensor::Tensor;
use rldb_zip::{Error, Method, Reader, Seekable};

use crate::npy::Allowance;
use crate::{Arrays, npy, unreadable};

const MAX_ARRAYS: usize = 10_000;

pub fn is_archive(bytes: &[u8]) -> bool {
    matches!(bytes, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

pub fn read(bytes: &mut dyn Seekable, allowance: &mut Allowance) -> Result<Arrays> {
    let damaged = |error| match error {
        Error::Io(error) => unreadable(error),
        error => anyhow!("it is cut short or damaged ({error}); copy or save it again"),
    };
    let mut archive = Reader::over(bytes).map_err(damaged)?;
    ensure!(
        archive.count() <= MAX_ARRAYS,
        "it is over the limit of {MAX_ARRAYS} arrays; stack them"
    );
    let mut arrays = Arrays::default();
    for index in 0..archive.count() {
        if let Some(key) = archive.name(index).map_err(damaged)?.strip_suffix(".npy") {
            let contents = archive.member(index).map_err(damaged)?.contents;
            arrays.insert(key, npy::read(contents, allowance).map_err(|e| format!("{e:#}")));
        }
    }
    ensure!(
        !arrays.entries.is_empty(),
        "it is a zip archive with no NumPy array in it; unpack it or, if it is a spreadsheet, save \
         it as CSV"
    );
    Ok(arrays)
}

/// Whether rldb wrote this archive. One that NumPy has saved again is the user's, whatever its keys.
pub fn is_own(path: &Path) -> bool {
    own_members(path).is_some()
}

/// As [`is_own`], for a kind of archive that has this array.
pub fn is_own_with(path: &Path, key: &str) -> bool {
    own_members(path).is_some_and(|names| names.contains(&format!("{key}.npy")))
}

fn own_members(path: &Path) -> Option<Vec<String>> {
    // Opening a pipe would wait for its writer.
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    let mut archive = Reader::over(BufReader::new(file)).ok()?;
    let count = Some(archive.count()).filter(|count| (1..=MAX_ARRAYS).contains(count))?;
    let own_name = |index| {
        let is_own = npy::has_own_header(archive.member(index).ok()?.contents);
        archive.name(index).ok().filter(|_| is_own)
    };
    (0..count).map(own_name).collect()
}

/// Compressed. Each of `texts` is a key, and a string that NumPy reads without pickle.
pub fn write(arrays: &[(String, Tensor)], texts: &[(&str, &str)]) -> Result<Vec<u8>> {
    write_as(Method::Deflated, arrays, texts)
}

/// Not compressed, for a writer that someone is waiting for.
pub fn write_plain(arrays: &[(String, Tensor)]) -> Result<Vec<u8>> {
    write_as(Method::Stored, arrays, &[])
}

fn write_as(
    method: Method,
    arrays: &[(String, Tensor)],
    texts: &[(&str, &str)],
) -> Result<Vec<u8>> {
    let arrays = arrays.iter().map(|(key, tensor)| (key.as_str(), npy::write(tensor)));
    let texts = texts.iter().map(|(key, text)| (*key, npy::write_text(text)));
    let mut members = arrays.chain(texts).map(|(key, bytes)| (format!("{key}.npy"), bytes));
    Ok(rldb_zip::write(method, &mut members)?)
}
