//! Where a backend's code runs.

use std::time::Instant;

use anyhow::{Context, Result};
use rldb_abi::host::{Backend, Capabilities, Compiled, Model};
use rldb_abi::{LoadRequest, TensorInfo};
use serde::{Deserialize, Serialize};

use super::{BackendOrigin, Pairs};
use crate::internal::{BoundModel, Calls, Wiring};

/// Holds one backend, and one model on it: in this process, or at the far end of a socket.
pub trait Host: Sized {
    type Settings: Clone;

    /// A backend that `is_to_run` models is probed, and fails here unless it works on this machine.
    fn open(
        origin: &BackendOrigin,
        settings: &Self::Settings,
        is_to_run: bool,
    ) -> Result<(Self, Opened)>;

    /// Replaces the model. An engine file or an address comes without a `graph`.
    fn load(&mut self, request: Load, graph: Option<&[u8]>) -> Result<Loaded>;

    /// Makes the loaded model ready to run, and returns the nanoseconds that this took.
    fn bind(&mut self, wiring: Wiring) -> Result<u64>;

    /// Returns each output's values from all the calls, end to end.
    fn call(&mut self, calls: &Calls<'_>) -> Result<Vec<Vec<u8>>>;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    pub capabilities: Capabilities,
    /// Only a probe tells it.
    pub version: Option<String>,
    pub start_ns: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Load {
    pub location: String,
    pub batch_size: usize,
    pub threads: usize,
    pub options: Pairs,
    pub profile: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Loaded {
    pub inputs: Vec<TensorInfo>,
    pub outputs: Vec<TensorInfo>,
    pub settings: Pairs,
    pub ns: u64,
}

/// Is given the stage of a slow load, and the share that is done if that is known.
type Progress<'a> = &'a dyn Fn(&str, Option<f64>);

impl Load {
    fn for_backend<'a>(self, graph: Option<&'a [u8]>, progress: Progress<'a>) -> LoadRequest<'a> {
        let mut request = LoadRequest::new(self.location);
        request.graph = graph;
        request.batch_size = self.batch_size;
        request.threads = self.threads;
        request.options = self.options;
        request.profile = self.profile;
        request.progress = progress;
        request
    }
}

/// The backend's code runs in this process, where it stays for good.
pub struct InProcess {
    backend: Backend,
    unbound: Option<Model>,
    pub bound: Option<BoundModel>,
}

impl InProcess {
    pub fn load_with_progress(
        &mut self,
        request: Load,
        graph: Option<&[u8]>,
        progress: Progress<'_>,
    ) -> Result<Loaded> {
        let began = Instant::now();
        // The old model goes first, so that the two never take memory together.
        self.unbound = None;
        self.bound = None;
        let model = self.unbound.insert(self.backend.load(&request.for_backend(graph, progress))?);
        Ok(Loaded {
            ns: began.elapsed().as_nanos() as u64,
            inputs: model.inputs().to_vec(),
            outputs: model.outputs().to_vec(),
            settings: model.settings()?,
        })
    }

    /// Builds the graph into the backend's own kind of file.
    pub fn compile(
        &self,
        request: Load,
        graph: Option<&[u8]>,
        max_batch_size: Option<usize>,
        progress: Progress<'_>,
    ) -> Result<Compiled> {
        Ok(self.backend.compile(&request.for_backend(graph, progress), max_batch_size)?)
    }
}

impl Host for InProcess {
    type Settings = ();

    fn open(origin: &BackendOrigin, (): &(), is_to_run: bool) -> Result<(InProcess, Opened)> {
        let began = Instant::now();
        let backend = origin.open()?;
        let version = is_to_run.then(|| backend.probe()).transpose()?;
        let start_ns = began.elapsed().as_nanos() as u64;
        let opened = Opened { capabilities: backend.capabilities(), version, start_ns };
        Ok((InProcess { backend, unbound: None, bound: None }, opened))
    }

    fn load(&mut self, request: Load, graph: Option<&[u8]>) -> Result<Loaded> {
        self.load_with_progress(request, graph, &|_, _| {})
    }

    fn bind(&mut self, wiring: Wiring) -> Result<u64> {
        let began = Instant::now();
        let model = self.unbound.take().context("no model is loaded")?;
        self.bound = Some(BoundModel::new(model, wiring)?);
        Ok(began.elapsed().as_nanos() as u64)
    }

    fn call(&mut self, calls: &Calls<'_>) -> Result<Vec<Vec<u8>>> {
        self.bound.as_mut().context("no model is bound")?.call(calls, || Ok(()))
    }
}
