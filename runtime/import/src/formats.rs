//! The libraries whose files can be imported.

use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use rldb_record::ErrorCode;

use crate::{DEFAULT_OPSET, Imported, Options, brax, checkpoint, d3rlpy, leapp, sb3, torchscript};

/// A new one needs a module and a line here.
const ALL: &[Format] = &[
    sb3::FORMAT,
    d3rlpy::FORMAT,
    torchscript::FORMAT,
    torchscript::EXPORTED_PROGRAM,
    checkpoint::FORMAT,
    brax::FORMAT,
    leapp::FORMAT,
];

const OPSETS: RangeInclusive<i64> = 11..=21;

/// What a user may say of a file that does not record it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    Statistics,
    Activation,
    Config,
    Normalize,
    ObsKey,
}

#[derive(Debug, Clone, Copy)]
pub struct Format {
    /// As a sentence names such a file: "a d3rlpy model".
    pub name: &'static str,
    /// A file of this name that no format recognises is taken for a damaged one of these.
    pub(crate) suffixes: &'static [&'static str],
    pub(crate) recognises: fn(&[u8]) -> bool,
    /// Any other is refused, or the user would believe that it had been applied.
    pub(crate) takes: &'static [Setting],
    /// Whether its importer applies the action bounds. If not, the caller adds a clip.
    pub applies_bounds: bool,
    /// Takes the file's path and bytes, the options, and an opset that is supported.
    pub(crate) import: fn(&Path, &[u8], &Options, i64) -> Result<Imported>,
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        self.name == other.name
    }
}

impl Format {
    /// The Python companion can export these two as well.
    #[allow(non_upper_case_globals)]
    pub const Sb3: Format = sb3::FORMAT;
    #[allow(non_upper_case_globals)]
    pub const TorchScript: Format = torchscript::FORMAT;

    /// By the contents, or else by the name, so that a damaged file gets its own format's error.
    pub fn of(path: &Path, bytes: &[u8]) -> Option<Format> {
        let suffix = path.extension().and_then(|suffix| suffix.to_str()).unwrap_or_default();
        let recognised = ALL.iter().find(|format| (format.recognises)(bytes));
        recognised.or_else(|| ALL.iter().find(|format| format.suffixes.contains(&suffix))).copied()
    }

    /// Whether there is anything that such a file may leave to the user.
    pub fn takes_settings(self) -> bool {
        !self.takes.is_empty()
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
        if let Some(setting) = options.settings().find(|given| !self.takes.contains(given)) {
            bail!(setting.refused_by(self.name));
        }
        (self.import)(path, bytes, options, opset)
    }
}

impl Setting {
    /// `file` is named as in a sentence.
    pub(crate) fn refused_by(self, file: &str) -> rldb_record::Error {
        let (code, what) = match self {
            Setting::Statistics => (ErrorCode::Normalization, "file of statistics"),
            Setting::Activation => (ErrorCode::Activation, "choice of activation"),
            Setting::Config => (ErrorCode::RunConfig, "YAML of a run"),
            Setting::Normalize => (ErrorCode::StatisticsApplied, "choice of whether to normalise"),
            Setting::ObsKey => (ErrorCode::ObservationKey, "observation key"),
        };
        code.with(format!("it is {file}, which takes no {what}; leave that out"))
    }
}
