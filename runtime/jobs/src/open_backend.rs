//! A backend in a worker, and handing it a graph.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rldb_engine::Source;
use rldb_onnx::Model;
use rldb_platform::Scheduling;
use rldb_quantize::{Network, Precision, with_float_weights};
use rldb_record::Backend;
use rldb_tensor::DataType;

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

    /// A backend may build what it could not run here.
    pub fn start_to_compile(source: &Source, timeout: Duration) -> Result<OpenBackend> {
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
        let needs = |edit: &str| self.abilities.graph_edits.iter().any(|own| own == edit);
        let lacks_fp16 = needs("fp16") && stated.get("precision").is_some_and(|own| own == "fp16");
        let converted = match &graph {
            Some(graph) if lacks_fp16 && !has_fp16(graph.graph) => {
                stated.insert("fp16_by".to_owned(), "rldb's conversion".to_owned());
                Some(in_fp16(graph, warnings)?)
            }
            Some(graph) if needs("float_weights") => Some(with_float_weights(graph.graph)?),
            _ => None,
        };
        let bytes = converted.as_deref().or(graph.map(|graph| graph.encoded));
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

fn has_fp16(model: &Model) -> bool {
    model.graph().initializers.iter().any(|weight| weight.data_type == DataType::F16.code())
}

fn in_fp16(delivery: &Delivery<'_>, warnings: &mut Vec<String>) -> Result<Vec<u8>> {
    let network = Network::new(delivery.graph, delivery.pinned)?;
    let narrowed = network.in_fp16()?;
    ensure!(
        narrowed.precisions.contains(&Precision::Fp16),
        "none of its layers can be computed in FP16; leave the precision out"
    );
    warnings.extend(network.warning());
    for (layer, &precision) in network.layers().iter().zip(&narrowed.precisions) {
        if precision != Precision::Fp16 {
            warnings
                .push(format!("layer '{}' does not fit FP16, and computes in FP32", layer.name));
        }
    }
    Ok(narrowed.bytes)
}
