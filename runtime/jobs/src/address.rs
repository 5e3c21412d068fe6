//! Learns from a server what its model is like, before the environment is chosen by that.

use anyhow::{Result, bail};
use rldb_policy::internal::{Attempt, ModelFile, Plan, code_of};
use rldb_record::ErrorCode;

use crate::closed_loop::{Actor, EnvOptions, Rollouts};
use crate::{Backends, Job};

/// Gets the metadata of a model that is behind an address. For a server that cannot be loaded
/// without them, it takes the shapes from the environment, which `other` may name.
pub fn ask_server(
    job: &mut Job,
    model: &ModelFile,
    backends: &Backends,
    env: &EnvOptions,
    other: &ModelFile,
) -> Result<()> {
    let Some(server) = model.server() else { return Ok(()) };
    let mut attempts = job.attempt(backends, model, &model.prepare(&Plan::default())?)?;
    let problem = match attempts.pop() {
        Some(Attempt::Running(runner)) => {
            server.takes_masks.set(runner.mask_input().is_some());
            return Ok(());
        }
        Some(Attempt::PassedOver(_, error) | Attempt::Failed(_, error)) if attempts.is_empty() => {
            error
        }
        _ => return Ok(()),
    };
    let lacks_shapes = code_of(&problem) == ErrorCode::ObservationShape;
    let Some(environment) = env.find(&[model, other])?.filter(|_| lacks_shapes) else {
        job.model = Some(model.id.clone());
        bail!(problem);
    };
    for part in &Rollouts::start(&environment, Actor::Nobody, 1)?.spec.observation {
        server.note_observed(part.key.as_deref().unwrap_or_default(), &part.dtype, &part.shape);
    }
    Ok(())
}
