//! What the server tells our plugin of its model: JSON in the form of a `model` record.

use rldb_jobs::ModelFile;
use rldb_local::LocalPolicy;
use rldb_onnx::metadata::*;
use serde_json::{Map, Value, json};

const METADATA_KEYS: &[&str] = &[
    SOURCE,
    ALGO,
    TIMESTEPS,
    PLANNED_TIMESTEPS,
    ENV_ID,
    ENV_KWARGS,
    WRAPPERS,
    OBSERVATION_SPACE,
    OBSERVATION_KEYS,
    ACTION_SPACE,
    BUILT_IN,
    IMAGES,
    RAW_FRAMES,
    EXPLORATION_RATE,
    NOISE,
    JOINT_NAMES,
];

/// It names no path of this machine.
pub fn as_record(
    file: &ModelFile,
    policy: &LocalPolicy,
    is_dynamic: bool,
    warnings: &[String],
) -> String {
    let signature = policy.signature();
    let inputs = signature.inputs.iter().zip(policy.inputs()).map(|(input, info)| {
        let mut shape: Vec<Option<usize>> = info.shape.iter().copied().map(Some).collect();
        input.batch_axis.filter(|_| is_dynamic).inspect(|&axis| shape[axis] = None);
        json!({
            "name": info.name,
            "dtype": info.data_type.name(),
            "shape": shape,
            "role": input.role.name(),
            "batch_axis": input.batch_axis,
            "fed_from": input.role.fed_from(),
        })
    });
    let outputs = signature.outputs.iter().map(|output| {
        json!({
            "name": output.port.name,
            "dtype": output.port.data_type.name(),
            "role": output.role.name(),
            "action_part": signature.action_part(output),
            "holds_scores": output.is_scores_in_place_of_action().then_some(true),
        })
    });
    let entry = |&key: &&str| Some((key.to_owned(), file.metadata(key)?.into()));
    let record = json!({
        "kind": "model",
        "model": { "sha256": file.id.sha256 },
        "backend": { "name": policy.backend_name(), "version": policy.backend_version() },
        "batch": if is_dynamic { "dynamic" } else { "fixed" },
        "inputs": inputs.collect::<Value>(),
        "outputs": outputs.collect::<Value>(),
        "metadata": METADATA_KEYS.iter().filter_map(entry).collect::<Map<_, _>>(),
        "warnings": warnings,
    });
    record.to_string()
}
