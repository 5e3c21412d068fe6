//! Loads weights that a model keeps in other files.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rldb_tensor::{DataType, checked_size};

use crate::MAX_MODEL_BYTES;
use crate::proto::{Graph, TensorProto};

const EXTERNAL: i32 = 1;

/// Tensors may share a file's bytes, but together take at most this many times the files' size,
const MAX_REREADS: u64 = 4;
/// and this much more.
const SPARE_BYTES: u64 = 16 << 20;

/// Moves every external tensor into the graph, and returns the files that were read.
pub(crate) fn load(graph: &mut Graph, model_path: &Path) -> Result<Vec<PathBuf>> {
    let mut files = BTreeSet::new();
    let (mut read_bytes, mut allowed) = (0, SPARE_BYTES);
    graph.for_each_tensor(&mut |tensor| {
        if tensor.data_location == EXTERNAL {
            let location = entry(tensor, "location").unwrap_or_default();
            let path = file_beside(model_path, location, "weights file")?;
            if files.insert(path.clone()) {
                let more = path.metadata()?.len().saturating_mul(MAX_REREADS);
                allowed = allowed.saturating_add(more).min(MAX_MODEL_BYTES);
            }
            read_bytes += read(tensor, &path, allowed - read_bytes).with_context(|| {
                format!("cannot read the weights '{}' from {}", tensor.name, path.display())
            })?;
        }
        Ok(())
    })?;
    Ok(files.into_iter().collect())
}

fn entry<'a>(tensor: &'a TensorProto, key: &str) -> Option<&'a str> {
    tensor.external_data.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

/// The path of a file that a model names, which errors call its `what`. A downloaded model must not
/// be able to pull other files of the user's into its outputs.
pub fn file_beside(model_path: &Path, location: &str, what: &str) -> Result<PathBuf> {
    let outside = || {
        format!(
            "its {what} '{location}' is outside the model's folder; save the model again with \
             that file beside it"
        )
    };
    let plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    ensure!(Path::new(location).components().all(plain), outside());
    let path = model_path.with_file_name(location);
    let real = path
        .canonicalize()
        .with_context(|| format!("its {what} {} must be copied along with it", path.display()))?;
    // In a download cache the model and its weights are both links into one other folder.
    let named_folder = model_path.with_file_name(".").canonicalize()?;
    let real_folder = model_path.canonicalize()?.with_file_name("");
    ensure!(real.starts_with(named_folder) || real.starts_with(real_folder), outside());
    ensure!(real.is_file(), "its {what} {} is not an ordinary file", path.display());
    Ok(path)
}

/// Returns the number of bytes.
fn read(tensor: &mut TensorProto, path: &Path, allowed: u64) -> Result<u64> {
    let number = |key| {
        let parsed = entry(tensor, key).map(str::parse::<u64>).transpose();
        parsed.with_context(|| format!("their {key} is not a number"))
    };
    let file = File::open(path)?;
    let (file_size, offset) = (file.metadata()?.len(), number("offset")?.unwrap_or(0));
    let length = match (number("length")?, DataType::from_code(tensor.data_type)) {
        (Some(length), _) => length,
        (None, Some(data_type)) => checked_size(data_type, &tensor.shape()?)? as u64,
        (None, None) => file_size.saturating_sub(offset),
    };
    let end = offset.saturating_add(length);
    ensure!(end <= file_size, "it has {file_size} bytes, and they end at {end}; copy it again");
    ensure!(
        length <= allowed,
        "the weights are over the limit of 2 GiB, or of {MAX_REREADS} times their files' size; \
         export a smaller model"
    );
    let mut data = vec![0; length as usize];
    file.read_exact_at(&mut data, offset)?;
    tensor.raw_data = Some(data.into());
    tensor.external_data.clear();
    tensor.data_location = 0;
    Ok(length)
}
