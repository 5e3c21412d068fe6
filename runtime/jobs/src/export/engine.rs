//! Has a backend build a graph into its own kind of file, such as a TensorRT engine.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rldb_engine::{Source, TENSORRT, search_path};
use rldb_onnx::signature::Batch;
use rldb_record::Backend;

use crate::model_file::{ModelFile, Plan};
use crate::open_backend::{Delivery, OpenBackend};
use crate::runner::OUT_OF_TURN;
use crate::worker::protocol::Request;
use crate::{BackendOption, Job};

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

    pub(super) fn start_backend(&self, suffix: &str) -> Result<OpenBackend> {
        let name = self.backend.as_deref().unwrap_or(TENSORRT);
        let source = Source::named(name, &Source::discover(&search_path()));
        let open = OpenBackend::start_unprobed(&source, self.timeout)?;
        ensure!(
            open.abilities.can_compile
                && open.abilities.file_suffixes.iter().any(|own| own == suffix),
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

    /// Returns the file's contents, and leaves how it was built in the backend's `id`.
    pub(super) fn build(
        &self,
        job: &mut Job,
        backend: &mut OpenBackend,
        model: &ModelFile,
        warnings: &mut Vec<String>,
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
        let options = self.options_for(&backend.id)?;
        let request = Request::Compile {
            location: model.id.path.clone(),
            batch_size: prepared.batch_size.unwrap_or(1),
            max_batch_size: self.max_batch_size,
            options: options.clone(),
        };
        let delivery = Delivery { graph: &graph, encoded: &graph.encode(), pinned: &pinned };
        let (_, mut files) =
            backend.deliver(&request, &options, Some(delivery), warnings, &mut job.console)?;
        backend.id.version = backend.id.options.remove("version");
        match files.pop() {
            Some(bytes) if !bytes.is_empty() => Ok(bytes),
            _ => bail!(OUT_OF_TURN),
        }
    }
}
