//! Takes the place of `nvml.rs` in a build that has no NVML.

use std::time::Duration;

use crate::files::{NVML_VARIABLE, overridden};
use crate::sampler::Sensor;

pub(crate) const IS_BUILT_IN: bool = false;

pub(crate) fn gpus(_patience: Duration) -> Result<Vec<Option<String>>, String> {
    let reason = if cfg!(target_feature = "crt-static") {
        "this rldb is fully static, and so cannot load NVML; use the usual build"
    } else {
        "this rldb was built without NVML; build it with the `nvml` feature"
    };
    Err(reason.to_owned())
}

pub(crate) fn is_expected() -> bool {
    overridden(NVML_VARIABLE).is_some()
}

pub(crate) fn add_sensors(_sensors: &mut Vec<Sensor>, _index: u32, _only_utilization: bool) {}

pub fn exit_if_nvml_is_stuck(_status: i32) {}
