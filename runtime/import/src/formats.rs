//! The libraries whose files can be imported.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Result, ensure};
use rldb_record::ErrorCode;

use crate::{DEFAULT_OPSET, Imported, Options, d3rlpy, sb3};

/// A new one needs a module and a line here.
const ALL: &[Format] = &[sb3::FORMAT, d3rlpy::FORMAT];

const OPSETS: RangeInclusive<i64> = 11..=21;

#[derive(Debug, Clone, Copy)]
pub struct Format {
    pub(crate) suffix: &'static str,
    /// Whether a file of another name is one of these.
    pub(crate) recognises: fn(&[u8]) -> bool,
    /// Takes the file's path and bytes, the options, and an opset that is supported.
    pub(crate) import: fn(&Path, &[u8], &Options, i64) -> Result<Imported>,
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        self.suffix == other.suffix
    }
}

impl Format {
    /// The one that the Python companion can export too.
    #[allow(non_upper_case_globals)]
    pub const Sb3: Format = sb3::FORMAT;

    /// By the name or the contents, so that a damaged file still gets its own format's error.
    pub fn of(path: &Path, bytes: &[u8]) -> Option<Format> {
        let named = ALL.iter().find(|format| path.extension() == Some(format.suffix.as_ref()));
        named.or_else(|| ALL.iter().find(|format| (format.recognises)(bytes))).copied()
    }

    /// `path` is where `bytes` came from. Errors leave naming it to the caller.
    pub fn import(self, path: &Path, bytes: &[u8], options: &Options) -> Result<Imported> {
        let opset = options.opset.unwrap_or(DEFAULT_OPSET);
        let (first, last) = OPSETS.into_inner();
        ensure!(
            OPSETS.contains(&opset),
            ErrorCode::Opset
                .with(format!("opset {opset} is not supported; choose from {first} to {last}"))
        );
        (self.import)(path, bytes, options, opset)
    }
}
