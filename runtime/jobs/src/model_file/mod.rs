//! A model as the user named it.

mod prepare;
mod read;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use rldb_onnx::signature::{InputRole, Output, OutputRole, Overrides, Signature};
use rldb_onnx::{Model, Port, metadata, summary};
use rldb_record::{ModelId, fill};

pub use self::prepare::{Plan, Prepared};
pub use self::read::resolve;
use crate::address::Server;
use crate::label::Label;

/// What TensorRT's engines are called.
pub const ENGINE_SUFFIXES: &[&str] = &["engine", "plan", "trt"];

/// What the user says about a model's tensors.
#[derive(Debug, Clone, Default)]
pub struct ModelOptions {
    pub overrides: Overrides,
    /// Its `obs_shapes` hold for any model, and the rest for one that is imported.
    pub import: rldb_import::Options,
}

pub struct ModelFile {
    pub id: ModelId,
    pub content: Content,
    pub options: ModelOptions,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    /// What an importer had to say.
    pub import_warnings: Vec<String>,
    /// It was made from another library's file.
    pub is_imported: bool,
    read_ns: u64,
}

pub enum Content {
    Onnx(Box<Graph>),
    /// Goes to its backend untouched.
    File {
        suffix: String,
        label: Option<Label>,
    },
    Address(Server),
}

pub struct Graph {
    pub model: Model,
    pub signature: Signature,
}

impl ModelFile {
    /// This model with an edited graph. Its tensors keep their roles, and further outputs get none.
    pub fn with_graph(&self, model: Model) -> Result<ModelFile> {
        let mut signature = self.graph().context("it has no graph")?.signature.clone();
        for port in model.outputs().iter().skip(signature.outputs.len()).cloned() {
            signature.outputs.push(Output::other(port));
        }
        let content = Content::Onnx(Graph { model, signature }.into());
        let file = ModelFile::new(&self.id.path, content, &self.options);
        Ok(ModelFile { import_warnings: self.import_warnings.clone(), ..file })
    }

    fn new(location: &str, content: Content, options: &ModelOptions) -> ModelFile {
        let (id, options) = (fill!(ModelId { path: location.to_owned() }), options.clone());
        ModelFile {
            id,
            content,
            options,
            files: Vec::new(),
            import_warnings: Vec::new(),
            is_imported: false,
            read_ns: 0,
        }
    }

    pub fn graph(&self) -> Option<&Graph> {
        match &self.content {
            Content::Onnx(graph) => Some(graph),
            _ => None,
        }
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        match self.graph() {
            Some(graph) => graph.model.metadata(key),
            None => self.label()?.metadata(key),
        }
    }

    pub fn json_metadata(&self, key: &str) -> Option<serde_json::Value> {
        serde_json::from_str(self.metadata(key)?).ok()
    }

    pub fn joint_names(&self) -> Option<Vec<String>> {
        let names = metadata::items(self.metadata(metadata::JOINT_NAMES)?);
        Some(names.into_iter().map(String::from).collect())
    }

    pub fn label(&self) -> Option<&Label> {
        match &self.content {
            Content::File { label, .. } => label.as_ref(),
            _ => self.server()?.label.get(),
        }
    }

    pub fn takes_masks(&self) -> bool {
        let mut inputs = self.graph().into_iter().flat_map(|graph| &graph.signature.inputs);
        inputs.any(|input| input.role == InputRole::Mask)
            || self.label().is_some_and(Label::takes_masks)
            || self.server().is_some_and(|server| server.takes_masks.get())
    }

    /// The roles of the tensors that a backend describes, where the graph does not give them.
    pub fn signature_of(&self, inputs: &[Port], outputs: &[Port]) -> Result<Signature> {
        let mut overrides = self.options.overrides.clone();
        self.label().inspect(|label| label.add_roles(&mut overrides));
        Signature::of_ports(inputs, outputs, &|key| self.metadata(key), &overrides)
    }

    /// What would be deployed: an SB3 zip also holds critics and optimisers.
    pub fn size_as_onnx(&self) -> Option<u64> {
        match self.graph().filter(|_| self.is_imported) {
            Some(graph) => Some(graph.model.encode().len() as u64),
            None => self.id.size_bytes,
        }
    }

    /// Whether actions can be judged only one row at a time.
    pub fn couples_rows(&self) -> bool {
        self.graph().is_some_and(|graph| summary::couples_rows(&graph.model))
    }

    /// What the user should know about the model, whatever is done with it.
    pub fn warnings(&self) -> Vec<String> {
        let Some(Graph { model, signature }) = self.graph() else {
            return match (&self.content, self.label()) {
                (_, Some(label)) => label.warnings(&self.options.overrides),
                (Content::Address(_), _) => vec![crate::address::NO_METADATA.to_owned()],
                (Content::File { suffix, .. }, _) if ENGINE_SUFFIXES.contains(&suffix.as_str()) => {
                    vec![format!(
                        "there is no {}.json, so its precision and its wrappers are not known, and its tensors' roles go by their names",
                        self.id.path
                    )]
                }
                _ => Vec::new(),
            };
        };
        let mut warnings = [&self.import_warnings[..], &signature.doubts].concat();
        warnings.extend(crate::self_check::frozen_state(self, &Plan::default()));
        if signature.outputs_with(OutputRole::Action).any(|action| action.is_sampled) {
            warnings.push(format!(
                "the graph samples its action ({}), so that it differs from run to run and between \
                 backends; export the deterministic policy to verify it",
                summary::sampling_operators(model).join(", ")
            ));
        }
        warnings
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let began = Instant::now();
    (work(), began.elapsed().as_nanos() as u64)
}
