//! An export through PyTorch, and the golden file that comes with it.

use std::path::Path;

use anyhow::{Result, ensure};
use rldb_arrays::Arrays;
use rldb_console::{OutputFile, progress};
use rldb_import::{DEFAULT_OPSET, SideFiles};
use rldb_onnx::{Model, metadata};
use rldb_python::TorchExport;
use rldb_record::{Warning, WarningCode};
use rldb_tensor::Tensor;

use super::{Converted, Settings};
use crate::ours;

pub(super) fn through_companion(
    settings: &Settings,
    source: &Path,
    output: &Path,
    side_files: SideFiles,
) -> Result<Converted> {
    ensure!(
        settings.raw_frames.is_none(),
        "--raw-frames does not go with an export through PyTorch; export it without, then give the \
         ONNX file to `rldb export --raw-frames`"
    );
    ensure!(
        settings.joined.is_empty() && settings.feeds.is_empty(),
        "--join and --feed do not go with an export through PyTorch; export each file to ONNX, then \
         join those"
    );
    // PyTorch is slow, so it starts only if the golden file has a place.
    golden_beside(output, &mut Vec::new())?;
    let to_torchscript = super::suffix(output) == "pt";
    let options = &settings.model_options.import;
    progress::step("exporting with PyTorch");
    let mut exported = rldb_python::export(&TorchExport {
        source: source.display().to_string(),
        checkpoint: settings.checkpoint.clone(),
        to_torchscript,
        obs_shapes: options.obs_shapes.clone(),
        action_low: options.action_low.clone(),
        action_high: options.action_high.clone(),
        opset: options.opset.unwrap_or(DEFAULT_OPSET),
        vecnormalize: side_files.vecnormalize.clone(),
        algo: options.algo.clone(),
        allow_code: settings.allow_code,
        python: settings.python.clone(),
    })?;
    let mut bytes = std::mem::take(&mut exported.model);
    if !to_torchscript {
        let mut model = Model::decode(bytes, source)?;
        let built_in = (metadata::BUILT_IN, serde_json::to_string(&exported.built_in)?);
        let keys = observation_keys(&model).map(|keys| (metadata::OBSERVATION_KEYS, keys));
        for (key, value) in side_files.metadata.into_iter().chain(keys).chain([built_in]) {
            model.set_metadata(key, value);
        }
        bytes = model.encode();
    }
    Ok(Converted {
        bytes,
        inputs: side_files
            .settings_files
            .into_iter()
            .chain(side_files.vecnormalize)
            .chain(settings.checkpoint.clone())
            .collect(),
        warnings: side_files
            .warnings
            .into_iter()
            .chain(exported.warnings.drain(..).map(|it| WarningCode::Conversion.with(it)))
            .collect(),
        checked: Some(exported),
    })
}

fn observation_keys(model: &Model) -> Option<String> {
    let space: serde_json::Value =
        serde_json::from_str(model.metadata(metadata::OBSERVATION_SPACE)?).ok()?;
    let keys = space["spaces"].as_array()?.iter().filter_map(|part| part[0].as_str());
    Some(keys.collect::<Vec<_>>().join("\n"))
}

/// The user may have a golden file of their own under the usual name.
pub(super) fn golden_beside(model: &Path, warnings: &mut Vec<Warning>) -> Result<OutputFile> {
    let usual = model.with_extension("golden.npz");
    let file = |path| OutputFile::unnamed(path, ours::is_golden, "give the export another name");
    if !usual.exists() || ours::is_golden(&usual) {
        return file(usual);
    }
    let other = model.with_extension("export.golden.npz");
    warnings.push(WarningCode::KeptFile.with(format!(
        "{} is kept, and this export's golden file is {}",
        usual.display(),
        other.display()
    )));
    file(other)
}

pub(super) fn marked(golden: &[u8], path: &Path) -> Result<Vec<u8>> {
    let arrays = Arrays::decode(golden)?;
    let mut all = vec![(ours::GOLDEN_MARK.to_owned(), Tensor::from_values(&[], &[1u8])?)];
    for key in arrays.keys() {
        all.extend(arrays.get(key)?.map(|values| (key.to_owned(), values.clone())));
    }
    rldb_arrays::encode(path, &all)
}
