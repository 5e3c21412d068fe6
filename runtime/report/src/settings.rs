//! What a record says of how its policy was run.

use rldb_record::{Backend, Record};

/// These options of a backend say how its load went, and not what was asked of it.
const INCIDENTAL: [&str; 3] = ["engine", "library", "trial_run_at_load"];
/// The options with which ONNX Runtime's TensorRT provider computes in less than FP32.
const NARROWING_SWITCHES: [&str; 2] = ["provider.trt_fp16_enable", "provider.trt_int8_enable"];

/// The option that tells one version of a robot's task file from another.
pub const TASK_HASH: &str = "task_sha256";

pub fn task_hash(record: &Record) -> Option<&str> {
    record.options.get(TASK_HASH).map(String::as_str)
}

/// The option that says how many steps of each action chunk were played.
pub const CHUNK_STEPS: &str = "chunk_steps";

pub fn chunk_steps(record: &Record) -> Option<u64> {
    record.options.get(CHUNK_STEPS)?.parse().ok()
}

pub fn asked_of(backend: &Backend) -> impl Iterator<Item = (&String, &String)> {
    backend.options.iter().filter(|(key, _)| !INCIDENTAL.contains(&key.as_str()))
}

pub fn is_stochastic(record: &Record) -> bool {
    record.options.get("stochastic").is_some_and(|setting| setting == "true")
}

/// Whether the backend was set to compute in less than FP32. `None` if the record does not say.
pub fn is_narrowed(record: &Record) -> Option<bool> {
    let options = &record.backend.as_ref()?.options;
    let is_on =
        |key| options.get(key).is_some_and(|it| it == "1" || it.eq_ignore_ascii_case("true"));
    let by_provider = || options.get("provider").map(|_| NARROWING_SWITCHES.into_iter().any(is_on));
    options.get("precision").map(|precision| precision != "fp32").or_else(by_provider)
}
