//! Parts of a file of observations, so that a model is judged on rows that it was not fitted to.

use std::ops::Range;

use anyhow::{Result, ensure};
use rldb_arrays::{Arrays, is_observed};

use crate::observations::{MASKS, ObservationFile, STARTS};

const MIN_ROWS: usize = 8;

/// Neighbouring rows of a log are near copies, so each part is one stretch of it.
pub fn quarters(file: &ObservationFile, which: Range<usize>) -> Result<ObservationFile> {
    let mut arrays = Vec::new();
    for key in file.arrays.keys() {
        let is_input = is_observed(key) || key.starts_with("in.") || [STARTS, MASKS].contains(&key);
        let Some(all) = is_input.then(|| file.arrays.get(key)).transpose()?.flatten() else {
            continue;
        };
        let count = all.shape().first().copied().unwrap_or(0);
        ensure!(
            count >= MIN_ROWS,
            "{} has {count} rows, which cannot be split into calibration, search and verdict; log more",
            file.path.display()
        );
        let rows = Vec::from_iter(count * which.start / 4..count * which.end / 4);
        arrays.push((key.to_owned(), all.take(0, &rows)?));
    }
    Ok(ObservationFile { path: file.path.clone(), arrays: Arrays::from(arrays) })
}
