//! Calibration data from the policy's own episodes.

use anyhow::{Context, Result};
use rldb_abi::TensorInfo;
use rldb_measure::rollout::Schedule;

use crate::closed_loop::{Environment, Samples};
use crate::compare::PolicyUnderTest;
use crate::observations::ObservationFile;

/// Seeds this far apart belong to different purposes, so that no verdict sees an episode that a
/// model was fitted to. All stay below 2^32, which older environments need.
pub const SEED_BLOCK: u64 = 100_000_000;

const USUAL_SAMPLES: usize = 8000;
/// Images get fewer samples, down to this many.
const FEWEST_SAMPLES: usize = 500;
const USUAL_BYTES: usize = 16 << 20;

pub fn calibration_in(
    policy: &PolicyUnderTest,
    count: Option<usize>,
    seed: u64,
) -> Result<ObservationFile> {
    let environment = policy.environment.as_ref().context("there is no environment")?;
    let count = count.unwrap_or(usual_count(policy));
    met_in(environment, policy, count, seed.wrapping_add(SEED_BLOCK))
}

pub fn usual_count(PolicyUnderTest { runner, .. }: &PolicyUnderTest) -> usize {
    let row_bytes =
        runner.inputs.iter().map(TensorInfo::size_bytes).sum::<usize>() / runner.batch_size;
    (USUAL_BYTES / row_bytes.max(1)).clamp(FEWEST_SAMPLES, USUAL_SAMPLES)
}

/// Observations that the policy meets in `environment`, which need not be its own.
pub fn met_in(
    environment: &Environment,
    policy: &PolicyUnderTest,
    count: usize,
    first_seed: u64,
) -> Result<ObservationFile> {
    let schedule = Schedule { first_seed, ..Schedule::default() };
    let is_ordered = policy.runner.signature.is_recurrent();
    Samples::collect((environment, policy.actor()), count, is_ordered, schedule)
        .map_err(|error| environment.with_way_out(error))?
        .as_file_for(&policy.runner)
}
