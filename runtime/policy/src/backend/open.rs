//! A backend on its host, and handing it a graph.

use std::collections::BTreeMap;

use anyhow::Result;
use rldb_abi::host::{Capabilities, knows_option};
use rldb_onnx::Model;
use rldb_quantize::adapt;
use rldb_record::{Backend, Warning, WarningCode};

use super::{BackendOrigin, Host, Opened, Pairs};

pub struct OpenBackend<H> {
    pub host: H,
    pub origin: BackendOrigin,
    /// Its options are the settings in force, once a model is loaded.
    pub id: Backend,
    pub capabilities: Capabilities,
    pub start_ns: u64,
}

/// A graph on its way to a backend.
pub struct Delivery<'a> {
    pub graph: &'a Model,
    pub encoded: &'a [u8],
    /// The same, with a fixed batch.
    pub pinned: &'a Model,
}

impl<H: Host> OpenBackend<H> {
    /// Fails unless the backend works on this machine.
    pub fn start(origin: &BackendOrigin, settings: &H::Settings) -> Result<Self> {
        Self::open(origin, settings, true)
    }

    /// For its capabilities, or to build what it could not run here.
    pub fn start_unprobed(origin: &BackendOrigin, settings: &H::Settings) -> Result<Self> {
        Self::open(origin, settings, false)
    }

    fn open(origin: &BackendOrigin, settings: &H::Settings, is_to_run: bool) -> Result<Self> {
        origin.check_present()?;
        let (host, Opened { capabilities, version, start_ns }) =
            H::open(origin, settings, is_to_run)?;
        let mut id = origin.identity();
        id.name = capabilities.name.clone();
        id.version = version;
        Ok(OpenBackend { host, origin: origin.clone(), id, capabilities, start_ns })
    }

    pub fn runs_on_gpu(&self) -> bool {
        self.id.options.contains_key("gpu")
    }

    /// Whether the user may call it this: by its own name, or by its file's.
    pub fn answers_to(&self, name: &str) -> bool {
        name == self.id.name || name == self.origin.name()
    }

    pub fn knows(&self, option_key: &str) -> bool {
        knows_option(&self.capabilities.option_keys, option_key)
    }

    /// Makes the edits that the backend asks for, and has `send` load or compile the graph with
    /// these `options`. The settings that it returns go into `id`.
    pub fn deliver(
        &mut self,
        options: &Pairs,
        graph: Option<Delivery<'_>>,
        warnings: &mut Vec<Warning>,
        send: impl FnOnce(&mut H, Option<&[u8]>) -> Result<Pairs>,
    ) -> Result<()> {
        let mut in_force = BTreeMap::new();
        in_force.extend(options.iter().cloned());
        let edits = &self.capabilities.graph_edits;
        let adapted = graph.as_ref().map(|own| adapt(own.graph, own.pinned, edits, options));
        let adapted = adapted.transpose()?.unwrap_or_default();
        warnings
            .extend(adapted.warnings.iter().map(|it| WarningCode::Conversion.with(it.to_string())));
        if adapted.is_made_fp16 {
            in_force.insert("fp16_by".to_owned(), "rldb's conversion".to_owned());
        }
        let bytes = adapted.bytes.as_deref().or(graph.map(|graph| graph.encoded));
        for (key, value) in send(&mut self.host, bytes)? {
            match key.as_str() {
                "warning" => warnings.push(WarningCode::Backend.with(value)),
                _ => drop(in_force.insert(key, value)),
            }
        }
        self.id.options = in_force;
        Ok(())
    }
}
