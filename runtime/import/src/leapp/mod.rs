//! LEAPP's bundles: a YAML that wires several models into one policy, with feedback between steps.

mod action;
mod description;
mod files;
#[cfg(test)]
mod fuzz;
mod graph;
mod safetensors;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rldb_onnx::metadata;
use rldb_record::ErrorCode;
use rldb_yaml::Node;

use self::description::{Description, is_bundle};
use self::files::Files;
use crate::{Format, Imported, Options};

pub(crate) const FORMAT: Format = Format {
    name: "a LEAPP bundle",
    suffixes: &["yaml", "yml"],
    recognises,
    takes: &[],
    applies_bounds: false,
    import,
};

fn parsed(mut bytes: &[u8]) -> Result<Node> {
    rldb_yaml::parse(&rldb_yaml::text_from(&mut bytes)?)
}

fn recognises(bytes: &[u8]) -> bool {
    // Every model is asked this, and a binary file has one of these bytes at once. UTF-16 has zeros.
    let is_text = bytes.iter().take(64).all(|byte| !(1..9).contains(byte));
    is_text && parsed(bytes).is_ok_and(|root| is_bundle(&root))
}

/// The YAML of the one bundle in a folder.
pub fn bundle_in(folder: &Path) -> Option<PathBuf> {
    let mut found = None;
    for path in folder.read_dir().ok()?.flatten().map(|entry| entry.path()) {
        let suffix = path.extension().and_then(|suffix| suffix.to_str()).unwrap_or_default();
        let is_wanted = FORMAT.suffixes.contains(&suffix)
            && path.is_file()
            && rldb_yaml::read_text(&path).is_ok_and(|text| recognises(text.as_bytes()));
        if is_wanted && found.replace(path).is_some() {
            return None;
        }
    }
    found
}

fn import(path: &Path, bytes: &[u8], options: &Options, opset: i64) -> Result<Imported> {
    let root = parsed(bytes)?;
    ensure!(
        is_bundle(&root),
        "it is YAML but no LEAPP bundle, which lists 'models' and a 'pipeline'. A task or a run's \
         settings hold no policy; name the ONNX file or the checkpoint in its place"
    );
    ensure!(
        options.algo.is_none(),
        ErrorCode::Algorithm.with("a LEAPP bundle records no algorithm; leave that out")
    );
    let mut bundle = Description::of(&root)?;
    action::publish_fed_back_targets(&mut bundle);
    let (mut files, mut stages, mut names) = (Files::beside(path, opset), Vec::new(), Vec::new());
    for (index, stage) in bundle.stages.iter().enumerate() {
        let model = files.stage(&bundle, index);
        stages.push(model.with_context(|| format!("stage '{}'", stage.name))?);
        names.push(stage.name);
    }
    let initial = files.initial_values(&bundle)?;
    let mut model = graph::joined(&bundle, &stages, &initial, options.opset)?;
    files.warnings.extend(action::state_action(&bundle, &mut model));

    let mut steps = vec![format!("the bundle's stages: {}", names.join(", "))];
    if initial.iter().any(Option::is_some) {
        steps.push("the initial values of its feedback".to_owned());
    }
    model.set_metadata(metadata::SOURCE, "leapp".to_owned());
    model.set_metadata(metadata::BUILT_IN, serde_json::json!(steps).to_string());
    if let Some(hz) = bundle.frequency_hz {
        model.set_metadata(metadata::FREQUENCY_HZ, hz.to_string());
    }
    let Files { paths: weight_files, warnings, .. } = files;
    Ok(Imported { model, warnings, weight_files, settings_files: Vec::new() })
}
