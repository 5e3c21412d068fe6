//! A zip archive of `.npy` files.

use std::io::{Cursor, Write};

use anyhow::{Result, anyhow, ensure};
use rldb_tensor::{MAX_TENSOR_BYTES, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Arrays, npy};

const MAX_ARRAYS: usize = 10_000;

pub fn is_archive(bytes: &[u8]) -> bool {
    matches!(bytes, [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..])
}

pub fn read(bytes: &[u8]) -> Result<Arrays> {
    let damaged = |error| anyhow!("it is cut short or damaged ({error}); copy or save it again");
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    ensure!(archive.len() <= MAX_ARRAYS, "it is over the limit of {MAX_ARRAYS} arrays; stack them");
    let mut budget = MAX_TENSOR_BYTES;
    let mut arrays = Arrays::default();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        if let Some(key) = name.strip_suffix(".npy") {
            arrays.insert(key, npy::read(entry, &mut budget).map_err(|e| format!("{e:#}")));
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
    write_as(CompressionMethod::Deflated, arrays, texts)
}

/// Not compressed, for a writer that someone is waiting for.
pub fn write_plain(arrays: &[(String, Tensor)]) -> Result<Vec<u8>> {
    write_as(CompressionMethod::Stored, arrays, &[])
}

fn write_as(
    method: CompressionMethod,
    arrays: &[(String, Tensor)],
    texts: &[(&str, &str)],
) -> Result<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(method);
    let arrays = arrays.iter().map(|(key, tensor)| (key.as_str(), npy::write(tensor)));
    for (key, bytes) in arrays.chain(texts.iter().map(|(key, text)| (*key, npy::write_text(text))))
    {
        archive.start_file(format!("{key}.npy"), options)?;
        archive.write_all(&bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}
