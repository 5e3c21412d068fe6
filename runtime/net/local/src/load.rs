//! Chooses a backend, and hands it the model.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_abi::host::knows_option;
use rldb_abi::{LoadRequest, TensorInfo};
use rldb_engine::{Source, search_path};
use rldb_onnx::signature::{OutputRole, Overrides, Signature};
use rldb_onnx::{Model, Port};
use rldb_quantize::adapt;

use crate::LocalPolicy;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Graph(&'a Model),
    /// An engine file, which goes to its backend untouched.
    File(&'a Path),
}

#[derive(Debug, Clone)]
pub struct Settings {
    /// A name or a path. Without one, the first backend that runs the model.
    pub backend: Option<String>,
    /// The backend must know every key.
    pub options: Vec<(String, String)>,
    pub threads: usize,
    /// By default 1, or the only size that the model takes.
    pub batch_size: Option<usize>,
    pub overrides: Overrides,
    /// The shape of one row, for inputs with open axes. No name means the main input.
    pub obs_shapes: Vec<(Option<String>, Vec<usize>)>,
    /// Otherwise only the action, its scores and the state are computed.
    pub all_outputs: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            backend: None,
            options: Vec::new(),
            threads: 1,
            batch_size: None,
            overrides: Overrides::default(),
            obs_shapes: Vec::new(),
            all_outputs: false,
        }
    }
}

struct Prepared {
    graph: Model,
    signature: Signature,
}

impl LocalPolicy {
    pub fn load(origin: Origin<'_>, settings: &Settings) -> Result<LocalPolicy> {
        let (prepared, batch_size) = match origin {
            Origin::Graph(model) => prepare(model, settings).map(|(p, n)| (Some(p), Some(n)))?,
            Origin::File(_) => (None, settings.batch_size),
        };
        let load = |source| load_on(source, origin, prepared.as_ref(), batch_size, settings);
        let discovered = Source::discover(&search_path());
        if let Some(name) = settings.backend.as_ref().filter(|name| *name != "auto") {
            let source = Source::named(name, &discovered);
            return load(&source).with_context(|| format!("{} cannot run it", source.name()));
        }
        let mut reasons = Vec::new();
        for source in &discovered {
            match load(source) {
                Ok(policy) => return Ok(policy),
                Err(reason) => reasons.push(format!("{}: {reason:#}", source.name())),
            }
        }
        bail!("no backend can run it. {}", reasons.join(". "))
    }
}

fn prepare(model: &Model, settings: &Settings) -> Result<(Prepared, usize)> {
    let mut signature = Signature::of(model, &settings.overrides)?;
    let batch_size = settings.batch_size.or(signature.batch.only_size()).unwrap_or(1);
    let main = &signature.inputs[signature.main_input].port.name;
    let rows: Vec<_> = (settings.obs_shapes.iter())
        .map(|(name, shape)| (name.as_ref().unwrap_or(main).clone(), shape.clone()))
        .collect();
    let shapes = signature.input_shapes(batch_size, &rows)?;
    signature.outputs.retain(|output| settings.all_outputs || output.role != OutputRole::Other);
    let outputs: Vec<&str> = signature.outputs.iter().map(|o| o.port.name.as_str()).collect();
    let graph = model.prepared(&shapes, &outputs)?;
    Ok((Prepared { graph, signature }, batch_size))
}

fn load_on(
    source: &Source,
    origin: Origin<'_>,
    prepared: Option<&Prepared>,
    batch_size: Option<usize>,
    settings: &Settings,
) -> Result<LocalPolicy> {
    let backend = source.open()?;
    let (abilities, version) = (backend.capabilities(), backend.probe()?);
    let (location, suffix) = match origin {
        Origin::Graph(_) => ("model.onnx".to_owned(), "onnx".to_owned()),
        Origin::File(path) => (
            path.display().to_string(),
            path.extension().unwrap_or_default().to_string_lossy().to_lowercase(),
        ),
    };
    ensure!(abilities.file_suffixes.contains(&suffix), "it does not take .{suffix} files");
    for (key, _) in &settings.options {
        ensure!(
            knows_option(&abilities.option_keys, key),
            "it has no option '{key}'; its options are [{}]",
            abilities.option_keys.join(", ")
        );
    }
    let (mut graph, mut warnings) = (None, Vec::new());
    if let Some(Prepared { graph: own, .. }) = prepared {
        let adapted = adapt(own, own, &abilities.graph_edits, &settings.options)?;
        (graph, warnings) = (Some(adapted.bytes.unwrap_or_else(|| own.encode())), adapted.warnings);
    }
    let mut request = LoadRequest::new(location);
    (request.graph, request.options) = (graph.as_deref(), settings.options.clone());
    (request.batch_size, request.threads) = (batch_size.unwrap_or(1), settings.threads);
    let model = backend.load(&request)?;
    let (inputs, outputs) = (ports(model.inputs()), ports(model.outputs()));
    let signature = match prepared {
        Some(Prepared { graph, signature }) => signature
            .agreed(graph, &inputs, &outputs)
            .context("it describes other tensors than the graph's")?,
        None => Signature::of_ports(&inputs, &outputs, &|_| None, &settings.overrides)?,
    };
    let batch_size = batch_size.or(signature.batch.only_size()).unwrap_or(1);
    if prepared.is_none() {
        signature.input_shapes(batch_size, &[])?;
    }
    let path = source.path().map(Path::to_owned);
    LocalPolicy::bind(model, signature, batch_size, (abilities.name, version, path), warnings)
}

fn ports(tensors: &[TensorInfo]) -> Vec<Port> {
    tensors.iter().map(|info| Port::fixed(&info.name, info.data_type, &info.shape)).collect()
}
