//! Finds the backends that run a model, and the reasons why the others do not.

use anyhow::{Error, Result, anyhow, bail, ensure};
use rldb_abi::host::knows_option;
use rldb_engine::{REMOTE, Source, TENSORRT, search_path};
use rldb_record::{Backend, fill};

use super::{BackendOption, Backends, Choice, GPU_INDEX};
use crate::Job;
use crate::address::Server;
use crate::model_file::{Content, ENGINE_SUFFIXES, ModelFile, Plan, Prepared};
use crate::open_backend::OpenBackend;
use crate::runner::Runner;
use crate::worker::Lost;

pub enum Attempt {
    Running(Box<Runner>),
    /// It is unavailable or declined the model, and was not asked for by name.
    PassedOver(Backend, Error),
    Failed(Backend, Error),
}

/// One model's turn with the backends.
struct Search<'a> {
    backends: &'a Backends,
    model: &'a ModelFile,
    prepared: &'a Prepared,
    /// For each option, whether a backend knew its key.
    is_known: Vec<bool>,
}

impl Backends {
    /// Tries the chosen backends, each once, in order.
    pub(crate) fn attempt(
        &self,
        job: &mut Job,
        model: &ModelFile,
        prepared: &Prepared,
    ) -> Result<Vec<Attempt>> {
        let mut discovered = Source::discover(&search_path());
        // Where it could be of no use, its absence is not worth a warning.
        if job.machine.nvidia_gpus.is_empty() && model.graph().is_some() {
            discovered.retain(|source| *source != Source::Missing(TENSORRT.to_owned()));
        }
        let sources_of = |choice: &Choice| match choice {
            Choice::Named(text) => vec![Source::named(text, &discovered)],
            Choice::Auto | Choice::All => {
                // That plugin takes its addresses and nothing else, which is worth no warning.
                let mut suited = discovered.clone();
                let is_remote = |source: &Source| source.name() == REMOTE;
                match model.server() {
                    Some(server) if server.is_for_remote() => suited.retain(is_remote),
                    _ => suited.retain(|source| !is_remote(source)),
                }
                suited
            }
        };
        let by_name = self.choices.iter().filter(|choice| matches!(choice, Choice::Named(_)));
        let named: Vec<Source> = by_name.flat_map(sources_of).collect();
        let mut search =
            Search { backends: self, model, prepared, is_known: vec![false; self.options.len()] };
        let mut attempts: Vec<(Source, Attempt)> = Vec::new();
        for choice in &self.choices {
            for source in sources_of(choice) {
                let at =
                    attempts.iter().position(|(tried, _)| *tried == source).unwrap_or_else(|| {
                        let attempt = search.attempt(
                            job,
                            &source,
                            *choice == Choice::Auto,
                            named.contains(&source),
                        );
                        attempts.push((source, attempt));
                        attempts.len() - 1
                    });
                if *choice == Choice::Auto && matches!(attempts[at].1, Attempt::Running(_)) {
                    break;
                }
            }
        }
        let attempts: Vec<Attempt> = attempts.into_iter().map(|(_, attempt)| attempt).collect();
        search.check_options_were_known(&attempts)?;
        Ok(attempts)
    }

    /// The backends that run the model. Each failure has become an error record, so that the
    /// list may be empty.
    pub(crate) fn start(
        &self,
        job: &mut Job,
        model: &ModelFile,
        plan: &Plan,
    ) -> Result<Vec<Runner>> {
        let (mut runners, mut reasons, mut any_failed) = (Vec::new(), Vec::new(), false);
        for attempt in self.attempt(job, model, &model.prepare(plan)?)? {
            match attempt {
                Attempt::Running(runner) => runners.push(*runner),
                Attempt::PassedOver(backend, reason) => {
                    reasons.push((backend.name, format!("{reason:#}")))
                }
                Attempt::Failed(backend, error) => {
                    any_failed = true;
                    job.fail(&error, Some(&backend), plan.batch_size)?;
                }
            }
        }
        if runners.is_empty() && !(any_failed && reasons.is_empty()) {
            let reasons: Vec<String> =
                reasons.iter().map(|(name, why)| format!("{name}: {why}")).collect();
            bail!("no backend can run it. {}", reasons.join(". "));
        }
        for runner in &mut runners {
            runner
                .warnings
                .extend(reasons.iter().map(|(name, why)| format!("{name} was left out: {why}")));
        }
        Ok(runners)
    }
}

/// What is known of a backend before it has been opened.
pub fn identity(source: &Source) -> Backend {
    fill!(Backend {
        name: source.name(),
        path: source.path().map(|path| path.display().to_string())
    })
}

impl Search<'_> {
    fn attempt(
        &mut self,
        job: &mut Job,
        source: &Source,
        needs_every_option: bool,
        is_named: bool,
    ) -> Attempt {
        job.console.progress(&format!("loading {} on {}", self.model.id.path, source.name()));
        let mut backend = identity(source);
        let mut load = || {
            let open =
                OpenBackend::start(source, self.backends.timeout, &self.backends.scheduling)?;
            backend = open.id.clone();
            let options = self.options_for(&open, source, needs_every_option)?;
            check_takes(&open, &self.model.content)?;
            Runner::load(
                open,
                self.model,
                self.prepared,
                options,
                self.backends.threads,
                &mut job.console,
            )
        };
        match load() {
            Ok(runner) => Attempt::Running(runner.into()),
            Err(error) if is_named || error.is::<Lost>() => Attempt::Failed(backend, error),
            Err(reason) => Attempt::PassedOver(backend, reason),
        }
    }

    fn options_for(
        &mut self,
        open: &OpenBackend,
        source: &Source,
        needs_all: bool,
    ) -> Result<Vec<(String, String)>> {
        let mut options = Vec::new();
        let mut lacking = None;
        for (option, is_known) in self.backends.options.iter().zip(&mut self.is_known) {
            let BackendOption { backend, key, value } = option;
            let is_addressed =
                backend.as_ref().map(|name| *name == open.id.name || *name == source.name());
            if is_addressed != Some(false) && knows_option(&open.abilities.option_keys, key) {
                *is_known = true;
                options.push((key.clone(), value.clone()));
            } else if is_addressed.unwrap_or(needs_all) {
                lacking = Some(key);
            }
        }
        if knows_option(&open.abilities.option_keys, GPU_INDEX) {
            let index = self.backends.gpu_index.map(|index| index.to_string());
            options.extend(index.map(|index| (GPU_INDEX.to_owned(), index)));
        }
        match lacking {
            Some(key) => {
                let known = open.abilities.option_keys.join(", ");
                Err(anyhow!("it has no option '{key}'; its options are [{known}]"))
            }
            None => Ok(options),
        }
    }

    /// A misspelt option would otherwise measure something else than the user thinks.
    fn check_options_were_known(&self, attempts: &[Attempt]) -> Result<()> {
        let any_failed = attempts.iter().any(|attempt| matches!(attempt, Attempt::Failed(..)));
        let any_runs = attempts.iter().any(|attempt| matches!(attempt, Attempt::Running(_)));
        for (option, &is_known) in self.backends.options.iter().zip(&self.is_known) {
            ensure!(
                is_known || any_failed || !any_runs,
                "no backend in use has the option '{}'; `rldb info` lists each backend's options",
                option.backend.iter().chain([&option.key]).cloned().collect::<Vec<_>>().join(":")
            );
        }
        Ok(())
    }
}

fn check_takes(open: &OpenBackend, content: &Content) -> Result<()> {
    let (suffixes, schemes) = (&open.abilities.file_suffixes, &open.abilities.url_schemes);
    match content {
        Content::Onnx(_) => {
            ensure!(suffixes.iter().any(|s| s == "onnx"), "it does not take ONNX models")
        }
        Content::File { suffix, .. } if ENGINE_SUFFIXES.contains(&suffix.as_str()) => {
            ensure!(suffixes.contains(suffix), "it does not take TensorRT engines")
        }
        Content::File { suffix, .. } => ensure!(
            suffixes.contains(suffix),
            "it does not take .{suffix} files, and this one is not ONNX; convert it with `rldb \
             export`"
        ),
        Content::Address(Server { scheme, .. }) => {
            ensure!(schemes.contains(scheme), "it does not take {scheme}:// addresses");
        }
    }
    Ok(())
}
