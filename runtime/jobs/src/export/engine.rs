//! Has a backend build a graph into its own kind of file, such as a TensorRT engine.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rldb_onnx::metadata;
use rldb_onnx::signature::Batch;
use rldb_policy::internal::{
    BackendOrigin, Delivery, ENGINE_BUILDER, Load, ModelFile, OpenBackend, Plan,
};
use rldb_record::{self as record, Backend, Warning};
use rldb_worker::protocol::Compile;
use rldb_worker::{Launch, Worker};

use crate::BackendOption;

pub struct EngineSettings {
    /// A name or a path.
    pub backend: Option<String>,
    pub options: Vec<BackendOption>,
    pub precision: Option<String>,
    pub batch_size: Option<usize>,
    /// With it, the engine takes any batch from 1 to that.
    pub max_batch_size: Option<usize>,
    pub timeout: Duration,
}

impl EngineSettings {
    pub(super) fn are_given(&self) -> bool {
        self.backend.is_some()
            || self.precision.is_some()
            || self.batch_size.or(self.max_batch_size).is_some()
            || !self.options.is_empty()
    }

    pub(super) fn start_backend(&self, suffix: &str) -> Result<OpenBackend<Worker>> {
        let name = self.backend.as_deref().unwrap_or(ENGINE_BUILDER);
        let open = OpenBackend::start_unprobed(
            &BackendOrigin::named(name),
            &Launch::unscheduled(self.timeout),
        )?;
        ensure!(
            open.capabilities.can_compile
                && open.capabilities.file_suffixes.iter().any(|own| own == suffix),
            "{name} does not build .{suffix} files; drop --backend"
        );
        Ok(open)
    }

    fn options_for(&self, backend: &Backend) -> Result<Vec<(String, String)>> {
        let mut options = Vec::new();
        for BackendOption { backend: addressee, key, value } in &self.options {
            ensure!(
                addressee.as_ref().is_none_or(|name| *name == backend.name),
                "the option {key} is addressed to another backend than {}; drop it",
                backend.name
            );
            ensure!(
                key != "precision" || self.precision.is_none(),
                "the precision is given twice; drop one"
            );
            options.push((key.clone(), value.clone()));
        }
        options.extend(self.precision.clone().map(|precision| ("precision".to_owned(), precision)));
        Ok(options)
    }

    /// Returns the file's contents, and leaves how it was built in the backend's `id`. If `tune`
    /// chose this backend, it gets the options that were judged. Any other choice is dropped from
    /// what is `described`, since no other backend runs the file.
    pub(super) fn build(
        &self,
        backend: &mut OpenBackend<Worker>,
        model: &ModelFile,
        described: &mut record::Model,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<u8>> {
        let signature = &model.graph().context("it has no graph")?.signature;
        let at_size =
            |batch_size| model.prepare(&Plan { batch_size, all_outputs: true, ..Plan::default() });
        let prepared = at_size(self.batch_size)?;
        let pinned = prepared.graph.context("it has no graph")?;
        let mut graph = pinned.clone();
        if self.max_batch_size.is_some() {
            ensure!(
                signature.batch == Batch::Dynamic,
                "it takes one size of batch; drop --max-batch-size, or export it with a dynamic batch axis"
            );
            at_size(self.max_batch_size)?;
            let axes: Vec<_> = signature.inputs.iter().map(|input| input.batch_axis).collect();
            graph = graph.with_open_batch(&axes);
        }
        let mut options = self.options_for(&backend.id)?;
        described.metadata.remove(metadata::BACKEND);
        let tuned = model.tuned_backend().ok().flatten();
        if let Some(tuned) = tuned.filter(|tuned| backend.answers_to(&tuned.name)) {
            options = [&tuned.options[..], &options].concat();
            described.metadata.insert(metadata::BACKEND.to_owned(), tuned.for_engine().to_json());
        }
        let load = Load {
            location: model.id.path.clone(),
            batch_size: prepared.batch_size.unwrap_or(1),
            threads: 1,
            options: options.clone(),
            profile: false,
        };
        let request = Compile { load, max_batch_size: self.max_batch_size };
        let delivery = Delivery { graph: &graph, encoded: &graph.encode(), pinned: &pinned };
        let mut file = None;
        backend.deliver(&options, Some(delivery), warnings, |worker, graph| {
            let (settings, mut attached) = worker.ask_with(request, graph.as_slice())?;
            file = attached.pop();
            Ok(settings)
        })?;
        backend.id.version = backend.id.options.remove("version");
        file.filter(|bytes| !bytes.is_empty()).context("the backend built an empty file")
    }
}
