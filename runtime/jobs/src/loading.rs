//! Opens a command's models and starts their backends, and turns what goes wrong into records.

use std::rc::Rc;

use anyhow::Result;
use rldb_console::progress;
use rldb_policy::internal::{Attempt, ModelFile, Plan, Prepared, code_of, no_backend, resolve};
use rldb_record::{Backend, ErrorCode, ModelId, Warning, WarningCode, fill};
use rldb_worker::{Launch, Worker};

use crate::{Backends, Job, ModelOptions, Runner};

/// `model` in a worker of its own, with the backend, the plan and the threads of `runner`.
pub(crate) fn start_like(runner: &Runner, model: &ModelFile) -> Result<Runner> {
    let launch = Launch::unscheduled(runner.backend.host.timeout());
    runner.copy(model, &model.prepare(&runner.plan)?, runner.threads, &launch)
}

impl Job {
    /// From here on, the job's records and errors are about this model.
    pub fn open_model(&mut self, location: &str, options: &ModelOptions) -> Result<ModelFile> {
        let file = self.open_model_with_any_roles(location, options)?;
        file.check_roles().map(|()| file)
    }

    /// A model that other forms will be made from. What `tune` chose for it holds for none of them.
    pub(crate) fn open_source(
        &mut self,
        location: &str,
        options: &ModelOptions,
    ) -> Result<Rc<ModelFile>> {
        let mut file = self.open_model(location, options)?;
        file.forget_tuned_backend();
        file.forget_overridden_chunk_steps();
        Ok(file.into())
    }

    /// For work on whole calls. Any other work must [`ModelFile::check_roles`] first.
    pub(crate) fn open_model_with_any_roles(
        &mut self,
        location: &str,
        options: &ModelOptions,
    ) -> Result<ModelFile> {
        self.model = Some(fill!(ModelId { path: location.to_owned() }));
        progress::step(&format!("reading {location}"));
        let path = resolve(location);
        self.output.protect(&path)?;
        let file = match rldb_import::Orbax::find(&path)? {
            Some(orbax) => crate::orbax::open(&orbax, options, self.python.as_deref())?,
            None => ModelFile::read(location, options)?,
        };
        file.files.iter().try_for_each(|path| self.output.protect(path))?;
        self.model = Some(file.id.clone());
        Ok(file)
    }

    pub(crate) fn attempt(
        &self,
        backends: &Backends,
        model: &ModelFile,
        prepared: &Prepared,
    ) -> Result<Vec<Attempt<Worker>>> {
        let mut attempts = backends.attempt(model, prepared)?;
        // Where a plugin could be of no use, its absence is not worth a mention.
        if self.machine.nvidia_gpus.is_empty() && model.graph().is_some() {
            attempts.retain(|attempt| !attempt.lacks_gpu_plugin());
        }
        Ok(attempts)
    }

    /// The backends that run the model. Each failure has become an error record, so that the
    /// list may be empty.
    pub fn start(
        &mut self,
        backends: &Backends,
        model: &ModelFile,
        plan: &Plan,
    ) -> Result<Vec<Runner>> {
        let (mut runners, mut reasons) = (Vec::new(), Vec::new());
        let mut any_failed = false;
        for attempt in self.attempt(backends, model, &model.prepare(plan)?)? {
            match attempt {
                Attempt::Running(runner) => runners.push(*runner),
                Attempt::PassedOver(backend, reason) => reasons.push((backend, reason)),
                Attempt::Failed(backend, error) => {
                    any_failed = true;
                    self.fail(&error, Some(&backend), plan.batch_size)?;
                }
            }
        }
        if runners.is_empty() && !(any_failed && reasons.is_empty()) {
            return Err(no_backend(reasons));
        }
        let warnings = self.left_out(&reasons);
        runners.iter_mut().for_each(|runner| runner.warnings.extend_from_slice(&warnings));
        Ok(runners)
    }

    /// One warning for each backend that declined, and one for all that are merely not built.
    fn left_out(&self, reasons: &[(Backend, anyhow::Error)]) -> Vec<Warning> {
        let (mut warnings, mut not_built) = (Vec::new(), Vec::new());
        for (Backend { name, .. }, why) in reasons {
            match code_of(why) {
                ErrorCode::BackendNotBuilt => not_built.push(name.as_str()),
                _ => warnings.push(
                    WarningCode::BackendLeftOut
                        .with(format!("{name} was left out: {}", self.explain(why))),
                ),
            }
        }
        let (was, it_is) =
            if not_built.len() == 1 { ("was", "it is") } else { ("were", "they are") };
        let names = not_built.join(" and ");
        let message =
            format!("{names} {was} left out, since {it_is} not built; `rldb info` says more");
        warnings
            .extend((!not_built.is_empty()).then(|| WarningCode::BackendNotBuilt.with(message)));
        warnings
    }
}
