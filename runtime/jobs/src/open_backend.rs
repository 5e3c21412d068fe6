//! A backend in a worker, and handing it a graph.

use std::time::Duration;

use anyhow::{Result, bail};
use rldb_engine::Source;
use rldb_onnx::Model;
use rldb_platform::Scheduling;
use rldb_quantize::adapt;
use rldb_record::Backend;

use crate::job::map_of;
use crate::output::Console;
use crate::runner::OUT_OF_TURN;
use crate::selection::identity;
use crate::worker::Worker;
use crate::worker::protocol::{Attachments, Opened, Reply, Request};

pub struct OpenBackend {
    pub worker: Worker,
    pub id: Backend,
    pub abilities: Opened,
}

/// A graph on its way to a backend.
pub struct Delivery<'a> {
    pub graph: &'a Model,
    pub encoded: &'a [u8],
    /// The same, with a fixed batch.
    pub pinned: &'a Model,
}

impl OpenBackend {
    /// Fails unless the backend works on this machine.
    pub fn start(
        source: &Source,
        timeout: Duration,
        scheduling: &Scheduling,
    ) -> Result<OpenBackend> {
        OpenBackend::open(source, timeout, scheduling.clone(), true)
    }

    /// For its abilities, or to build what it could not run here.
    pub fn start_unprobed(source: &Source, timeout: Duration) -> Result<OpenBackend> {
        OpenBackend::open(source, timeout, Scheduling::default(), false)
    }

    fn open(
        source: &Source,
        timeout: Duration,
        scheduling: Scheduling,
        is_to_run: bool,
    ) -> Result<OpenBackend> {
        let mut worker = Worker::start(timeout)?;
        let Scheduling { cpus, priority, lock_memory } = scheduling;
        let (name, path) = (source.name(), source.path().map(Into::into));
        let request = Request::Open { name, path, cpus, priority, lock_memory, is_to_run };
        let (Reply::Opened(abilities), _) = worker.ask(&request, &[])? else { bail!(OUT_OF_TURN) };
        let mut id = identity(source);
        (id.name, id.version) =
            (abilities.name.clone(), is_to_run.then(|| abilities.version.clone()));
        Ok(OpenBackend { worker, id, abilities })
    }

    pub fn runs_on_gpu(&self) -> bool {
        self.id.options.contains_key("gpu")
    }

    /// Sends a `Load` or a `Compile` that has these `options`, and takes the settings into `id`.
    pub fn deliver(
        &mut self,
        request: &Request,
        options: &[(String, String)],
        graph: Option<Delivery<'_>>,
        warnings: &mut Vec<String>,
        console: &mut Console,
    ) -> Result<(Reply, Attachments)> {
        let mut stated = map_of(options.iter().cloned());
        let edits = &self.abilities.graph_edits;
        let adapted = graph.as_ref().map(|own| adapt(own.graph, own.pinned, edits, options));
        let adapted = adapted.transpose()?.unwrap_or_default();
        warnings.extend(adapted.warnings);
        if adapted.is_made_fp16 {
            stated.insert("fp16_by".to_owned(), "rldb's conversion".to_owned());
        }
        let bytes = adapted.bytes.as_deref().or(graph.map(|graph| graph.encoded));
        let (mut reply, attached) =
            self.worker.ask_watching(request, bytes.as_slice(), |reply, _| {
                if let Reply::Working(Some(stage)) = reply {
                    console.progress(&format!("{}: {stage}", self.id.name));
                }
                true
            })?;
        let Reply::Loaded { settings, .. } = &mut reply else { bail!(OUT_OF_TURN) };
        for (key, value) in settings.drain(..) {
            match key.as_str() {
                "warning" => warnings.push(value),
                _ => drop(stated.insert(key, value)),
            }
        }
        self.id.options = stated;
        Ok((reply, attached))
    }
}
