//! A zip archive of `.npy` files.

use anyhow::{Result, anyhow, ensure};
use rldb_tensor::{MAX_TENSOR_BYTES, Tensor};
use rldb_zip::{Method, Reader};

use crate::{Arrays, npy};

const MAX_ARRAYS: usize = 10_000;

pub fn is_archive(bytes: &[u8]) -> bool {
    matches!(bytes, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

pub fn read(bytes: &[u8]) -> Result<Arrays> {
    let damaged = |error| anyhow!("it is cut short or damaged ({error}); copy or save it again");
    let mut archive = Reader::open(bytes).map_err(damaged)?;
    ensure!(
        archive.count() <= MAX_ARRAYS,
        "it is over the limit of {MAX_ARRAYS} arrays; stack them"
    );
    let mut budget = MAX_TENSOR_BYTES;
    let mut arrays = Arrays::default();
    for index in 0..archive.count() {
        if let Some(key) = archive.name(index).map_err(damaged)?.strip_suffix(".npy") {
            let contents = archive.member(index).map_err(damaged)?.contents;
            arrays.insert(key, npy::read(contents, &mut budget).map_err(|e| format!("{e:#}")));
        }
    }
    ensure!(
        !arrays.entries.is_empty(),
        "it is a zip archive with no NumPy array in it; unpack it or, if it is a spreadsheet, save \
         it as CSV"
    );
    Ok(arrays)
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
