//! What the server tells our plugin of its model: JSON in the form of a `model` record.

use rldb_onnx::metadata::*;
use rldb_policy::internal::{ModelFile, Policy, describe_tensors};
use rldb_record::{Backend, Body, Model, ModelId, Record, fill};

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
    OBSERVATION_ROW,
    OBSERVED_JOINTS,
    FREQUENCY_HZ,
    ACTION_SPACE,
    BUILT_IN,
    IMAGES,
    RAW_FRAMES,
    EXPLORATION_RATE,
    NOISE,
    CHUNK_STEPS,
    JOINT_NAMES,
];

/// It names no path of this machine.
pub fn as_record(file: &ModelFile, policy: &Policy, is_dynamic: bool) -> String {
    let mut model = Model::default();
    describe_tensors(&mut model, &policy.signature);
    model.batch = Some(if is_dynamic { "dynamic" } else { "fixed" }.to_owned());
    // A client must send what the backend takes, which leaves only the batch open.
    for (input, info) in model.inputs.iter_mut().zip(&policy.inputs) {
        let open_axis = input.batch_axis.filter(|_| is_dynamic);
        let lengths = info.shape.iter().enumerate();
        input.shape = Some(
            lengths.map(|(axis, &length)| (Some(axis) != open_axis).then_some(length)).collect(),
        );
        input.shape_text = None;
        input.dtype = info.data_type.to_string();
    }
    let entry = |&key: &&str| Some((key.to_owned(), file.metadata(key)?.to_owned()));
    model.metadata = METADATA_KEYS.iter().filter_map(entry).collect();
    let Backend { name, version, .. } = policy.backend.id.clone();
    let mut record = Record::new(Body::Model(model.into()));
    record.model = Some(fill!(ModelId { sha256: file.id.sha256.clone() }));
    record.backend = Some(fill!(Backend { name, version }));
    record.warn(policy.warnings.clone());
    serde_json::json!(record).to_string()
}
