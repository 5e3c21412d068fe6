//! A model as the user named it, and its preparation for the backends.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use rldb_onnx::facts::Facts;
use rldb_onnx::signature::{Batch, OutputRole, Overrides, Signature};
use rldb_onnx::{Model, summary};
use rldb_record::{ModelId, fill};
use sha2::{Digest, Sha256};

use crate::Job;
use crate::rows::output_batch_axis;

/// What the user says about a model's tensors.
#[derive(Debug, Clone, Default)]
pub struct ModelOptions {
    pub overrides: Overrides,
    /// The shape of one observation, for a named input or else the main one.
    pub obs_shapes: Vec<(Option<String>, Vec<usize>)>,
}

pub struct ModelFile {
    pub id: ModelId,
    pub content: Content,
    pub options: ModelOptions,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    read_ns: u64,
}

pub enum Content {
    Onnx(Box<Graph>),
    /// Goes to its backend untouched.
    File {
        suffix: String,
    },
    Address {
        scheme: String,
    },
}

pub struct Graph {
    pub model: Model,
    pub signature: Signature,
}

/// The form of a model that a command needs.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// By default 1, or the only size that the model takes.
    pub batch_size: Option<usize>,
    /// The shape of one row of some inputs, as a file of observations shows it.
    pub row_shapes: Vec<(String, Vec<usize>)>,
    /// Otherwise only the action, its scores and the state are computed.
    pub all_outputs: bool,
}

pub struct Prepared {
    pub graph: Option<Model>,
    pub encoded: Option<Vec<u8>>,
    pub batch_size: Option<usize>,
    /// Reading the file included.
    pub ns: u64,
}

impl ModelFile {
    /// From here on, the job's records and errors are about this model.
    pub fn open(job: &mut Job, location: &str, options: &ModelOptions) -> Result<ModelFile> {
        let id = fill!(ModelId { path: location.to_owned() });
        job.model = Some(id.clone());
        let file = match location.split_once("://") {
            Some((scheme, _)) if !Path::new(location).exists() => {
                let content = Content::Address { scheme: scheme.to_owned() };
                ModelFile { id, content, options: options.clone(), files: Vec::new(), read_ns: 0 }
            }
            _ => {
                job.output.protect(Path::new(location))?;
                ModelFile::read(id, options)?
            }
        };
        file.files.iter().try_for_each(|path| job.output.protect(path))?;
        job.model = Some(file.id.clone());
        Ok(file)
    }

    fn read(mut id: ModelId, options: &ModelOptions) -> Result<ModelFile> {
        let path = PathBuf::from(&id.path);
        let (bytes, read_ns) = timed(|| Model::read_bytes(&path));
        let bytes = bytes?;
        let mut size = bytes.len();
        let mut hash = Sha256::new_with_prefix(&bytes);
        let suffix = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let (decoded, decode_ns) = timed(|| Model::decode(bytes, &path));
        let mut files = vec![path];
        // ONNX goes by other names too, so the contents decide.
        let content = match decoded {
            Ok(model) => {
                for external in model.external_files() {
                    let bytes = Model::read_bytes(external)?;
                    size += bytes.len();
                    hash.update(bytes);
                    files.push(external.clone());
                }
                let signature = Signature::of(&model, &options.overrides)?;
                Content::Onnx(Graph { model, signature }.into())
            }
            Err(error) if matches!(&*suffix, "onnx" | "") || !error.is::<rldb_onnx::NotOnnx>() => {
                return Err(error);
            }
            Err(_) => Content::File { suffix },
        };
        id.sha256 = Some(format!("{:x}", hash.finalize()));
        id.size_bytes = Some(size as u64);
        Ok(ModelFile { id, content, options: options.clone(), files, read_ns: read_ns + decode_ns })
    }

    pub fn graph(&self) -> Option<&Graph> {
        match &self.content {
            Content::Onnx(graph) => Some(graph),
            _ => None,
        }
    }

    /// Whether actions can be judged only one row at a time.
    pub fn couples_rows(&self) -> bool {
        self.graph().is_some_and(|graph| summary::couples_rows(&graph.model))
    }

    /// What the user should know about the model, whatever is done with it.
    pub fn warnings(&self) -> Vec<String> {
        let Some(Graph { model, signature }) = self.graph() else { return Vec::new() };
        let mut warnings = signature.doubts.clone();
        if signature.outputs_with(OutputRole::Action).any(|action| action.is_sampled) {
            warnings.push(format!(
                "the graph samples its action ({}), so that it differs from run to run and between \
                 backends; export the deterministic policy to verify it",
                summary::sampling_operators(model).join(", ")
            ));
        }
        warnings
    }

    pub fn input_shapes(
        &self,
        signature: &Signature,
        batch_size: usize,
        plan: &Plan,
    ) -> Result<Vec<Vec<usize>>> {
        let main = &signature.inputs[signature.main_input].port.name;
        let stated: Vec<_> = (self.options.obs_shapes.iter())
            .map(|(name, shape)| (name.as_ref().unwrap_or(main).clone(), shape.clone()))
            .collect();
        for (name, shape) in &stated {
            let text = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            if let Err(error) = signature.check_row_shape(name, shape) {
                bail!("--obs-shape {text} does not fit: {error:#}; correct it, or leave it out");
            }
        }
        signature.input_shapes(batch_size, &[&plan.row_shapes[..], &stated].concat())
    }

    pub fn prepare(&self, plan: &Plan) -> Result<Prepared> {
        let Some(Graph { model, signature }) = self.graph() else {
            return Ok(Prepared { graph: None, encoded: None, batch_size: plan.batch_size, ns: 0 });
        };
        let wanted =
            signature.outputs.iter().filter(|o| plan.all_outputs || o.role != OutputRole::Other);
        let outputs: Vec<&str> = wanted.map(|output| output.port.name.as_str()).collect();
        let at_size = |size| model.prepared(&self.input_shapes(signature, size, plan)?, &outputs);
        let batch_size = plan.batch_size.or(signature.batch.only_size()).unwrap_or(1);
        let (graph, ns) = timed(|| at_size(batch_size).map(|graph| (graph.encode(), graph)));
        let (encoded, graph) = graph?;
        if batch_size > 1 && signature.batch == Batch::Dynamic {
            check_batch_is_free(signature, &at_size(1)?, &graph, batch_size)?;
        }
        let (graph, encoded, batch_size) = (Some(graph), Some(encoded), Some(batch_size));
        Ok(Prepared { graph, encoded, batch_size, ns: self.read_ns + ns })
    }
}

/// An export can declare a dynamic batch and still have its example's size baked into a reshape.
fn check_batch_is_free(
    signature: &Signature,
    single: &Model,
    batch: &Model,
    size: usize,
) -> Result<()> {
    let facts = Facts::of(batch);
    for output in signature.outputs.iter().filter(|output| output.role != OutputRole::Other) {
        let name = &output.port.name;
        match facts.get(name) {
            Some(fact) => drop(output_batch_axis(signature, name, &fact.shape, size)?),
            None if Facts::of(single).get(name).is_none() => {}
            None => {
                let cause = facts.first_gap.context("a shape does not fit")?;
                bail!(
                    "the batch size of output '{name}' was frozen at export: a batch of {size} fails \
                     at {cause}; use --batch-size 1, or export it again with a dynamic batch axis"
                );
            }
        }
    }
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let began = Instant::now();
    (work(), began.elapsed().as_nanos() as u64)
}
