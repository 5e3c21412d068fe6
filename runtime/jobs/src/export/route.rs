//! Chooses who converts a source: rldb's own importers, or PyTorch through the companion.

use std::path::Path;

use anyhow::{Result, ensure};
use rldb_import::{Format, Options, SideFiles, Statistics, survey};
use rldb_onnx::Model;
use rldb_policy::internal::code_of;
use rldb_record::ErrorCode;

use super::companion::through_companion;
use super::{Converted, Settings, suffix, without_python};
use crate::Job;

const TORCH_SUFFIXES: &[&str] = &["pt", "pth", "pt2", "ts", "jit", "torchscript"];

pub(super) fn convert(
    job: &mut Job,
    settings: &Settings,
    source: &Path,
    output: &Path,
) -> Result<Converted> {
    let (options, to_torchscript) = (&settings.model_options.import, suffix(output) == "pt");
    let is_factory = settings.source.contains(':') && !source.exists();
    let is_named_for_torch = is_factory || TORCH_SUFFIXES.contains(&suffix(source));
    let format = match Model::read_bytes(source) {
        // An empty file or a Git LFS pointer is no reason to install PyTorch.
        Ok(bytes) => Model::check_has_contents(&bytes).map(|()| Format::of(source, &bytes))?,
        Err(_) => None,
    };
    let is_script = format == Some(Format::TorchScript);
    let by_pytorch = || {
        let Options { activation, config, normalize, obs_key, .. } = options;
        ensure!(
            activation.is_none() && config.is_none() && normalize.is_none() && obs_key.is_none(),
            "--activation, --config, --normalize and --obs-key are for a checkpoint that rldb reads \
             by itself; drop them"
        );
        let vecnormalize = match &options.vecnormalize {
            Statistics::File(path) => Some(path.clone()),
            _ => None,
        };
        let side_files = SideFiles { vecnormalize, ..SideFiles::default() };
        through_companion(settings, source, output, side_files)
    };
    let lacks_pytorch = |error: &anyhow::Error| {
        matches!(error.downcast_ref(), Some(rldb_python::Refusal::Interpreter(_)))
    };

    let is_asked_for = to_torchscript || settings.python.is_some() || settings.checkpoint.is_some();
    if (is_named_for_torch && format.is_none()) || (is_script && is_asked_for) {
        return by_pytorch();
    }
    // With the shapes, PyTorch can check its own export and write a golden file, which rldb cannot.
    let is_edited = settings.raw_frames.is_some() || !settings.joined.is_empty();
    if is_script && !options.obs_shapes.is_empty() && !is_edited {
        match by_pytorch() {
            Err(error) if lacks_pytorch(&error) => {}
            converted => return converted,
        }
    }
    ensure!(settings.checkpoint.is_none(), "--checkpoint goes with module:factory; drop it");
    let refusal = match without_python(job, settings, to_torchscript) {
        Err(refusal) => refusal,
        converted => return converted,
    };
    let code = code_of(&refusal);
    let needs_code = code == ErrorCode::NeedsCode || to_torchscript;
    if format == Some(Format::Sb3) {
        if !(needs_code && settings.allow_code) {
            return Err(refusal);
        }
        let found = survey(source, &Model::read_bytes(source)?, options)?;
        return through_companion(settings, source, output, found);
    }
    if code != ErrorCode::NeedsPytorch && !(needs_code && is_named_for_torch) {
        return Err(refusal);
    }
    // The importer's reason says why Python was wanted at all.
    by_pytorch().map_err(|error| match lacks_pytorch(&error) {
        true => code.with(format!("{refusal:#}, and {error:#}")).into(),
        false => error.context(format!("{refusal:#}")),
    })
}
