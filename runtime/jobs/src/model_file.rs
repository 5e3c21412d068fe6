//! A model as the user named it, and its preparation for the backends.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use rldb_import::{Format, Imported};
use rldb_onnx::facts::Facts;
use rldb_onnx::signature::{Batch, InputRole, Output, OutputRole, Overrides, Signature};
use rldb_onnx::{Model, NotOnnx, Port, summary};
use rldb_record::{ModelId, fill};
use sha2::{Digest, Sha256};

use crate::Job;
use crate::address::Server;
use crate::label::Label;
use crate::rows::output_batch_axis;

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
    is_imported: bool,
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
    pub plan: Plan,
    pub graph: Option<Model>,
    pub encoded: Option<Vec<u8>>,
    pub batch_size: Option<usize>,
    /// Reading the file included.
    pub ns: u64,
}

/// Stable Baselines3 lets a path leave out `.zip`. In the zoo, a folder has that shorter name.
pub fn resolve(location: &str) -> PathBuf {
    let zipped = PathBuf::from(format!("{}.zip", location.trim_end_matches('/')));
    if !Path::new(location).is_file() && zipped.is_file() { zipped } else { location.into() }
}

impl ModelFile {
    /// From here on, the job's records and errors are about this model.
    pub fn open(job: &mut Job, location: &str, options: &ModelOptions) -> Result<ModelFile> {
        job.model = Some(fill!(ModelId { path: location.to_owned() }));
        let path = resolve(location);
        let file = match location.split_once("://") {
            Some((scheme, _)) if !path.exists() => {
                ModelFile::new(location, Content::Address(Server::new(scheme)), options)
            }
            _ => {
                job.output.protect(&path)?;
                let (bytes, read_ns) = timed(|| Model::read_bytes(&path));
                let mut file = ModelFile::from_bytes(&path, bytes?, options)?;
                if let Content::File { label, .. } = &mut file.content {
                    *label = Label::read(&path, &file.id)?;
                    file.files.extend(label.is_some().then(|| Label::path_for(&path)));
                }
                ModelFile { read_ns: file.read_ns + read_ns, ..file }
            }
        };
        file.files.iter().try_for_each(|path| job.output.protect(path))?;
        job.model = Some(file.id.clone());
        Ok(file)
    }

    /// A model that is about to be written to `path`.
    pub fn of_export(path: &Path, bytes: Vec<u8>) -> Result<ModelFile> {
        ModelFile::from_bytes(path, bytes, &ModelOptions::default())
    }

    /// An edited form of this model that is about to be written to `path`. The user's word on its
    /// tensors still holds.
    pub fn rewritten(&self, path: &Path, bytes: Vec<u8>) -> Result<ModelFile> {
        let overrides = self.options.overrides.clone();
        let mut options = ModelOptions { overrides, ..ModelOptions::default() };
        options.import.obs_shapes = self.options.import.obs_shapes.clone();
        ModelFile::from_bytes(path, bytes, &options)
    }

    /// This model with an edited graph. Its tensors keep their roles, and further outputs get none.
    pub fn with_graph(&self, model: Model) -> Result<ModelFile> {
        let mut signature = self.graph().context("it has no graph")?.signature.clone();
        for port in model.outputs().iter().skip(signature.outputs.len()).cloned() {
            signature.outputs.push(Output { port, role: OutputRole::Other, is_sampled: false });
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

    fn from_bytes(path: &Path, bytes: Vec<u8>, options: &ModelOptions) -> Result<ModelFile> {
        let (mut size, mut hash) = (bytes.len(), Sha256::new_with_prefix(&bytes));
        let suffix = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_imported = Format::of(path, &bytes).is_some();
        let (decoded, read_ns) = timed(|| decode(path, bytes, &options.import));
        let mut file = ModelFile::new(
            &path.display().to_string(),
            Content::File { suffix: suffix.clone(), label: None },
            options,
        );
        (file.files, file.is_imported, file.read_ns) =
            (vec![path.to_owned()], is_imported, read_ns);
        match decoded {
            Ok(Imported { model, warnings, weight_files, settings_files }) => {
                for part in &weight_files {
                    let bytes = Model::read_bytes(part)?;
                    size += bytes.len();
                    hash.update(bytes);
                }
                let signature = Signature::of(&model, &options.overrides)?;
                (file.content, file.import_warnings) =
                    (Content::Onnx(Graph { model, signature }.into()), warnings);
                file.files.extend(weight_files.into_iter().chain(settings_files));
            }
            // ONNX goes by other names too, so the contents decide whether it is an engine file.
            Err(error) if error.is::<NotOnnx>() && !matches!(&*suffix, "onnx" | "") => {}
            Err(error) => return Err(error),
        }
        file.id.sha256 = Some(format!("{:x}", hash.finalize()));
        file.id.size_bytes = Some(size as u64);
        Ok(file)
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
        if signature.outputs_with(OutputRole::Action).any(|action| action.is_sampled) {
            warnings.push(format!(
                "the graph samples its action ({}), so that it differs from run to run and between \
                 backends; export the deterministic policy to verify it",
                summary::sampling_operators(model).join(", ")
            ));
        }
        warnings
    }

    /// Returns the shapes that `--obs-shape` gives, by the name of their input.
    pub fn check_obs_shapes(&self, signature: &Signature) -> Result<Vec<(String, Vec<usize>)>> {
        let check_one = |(name, shape): &(Option<String>, Vec<usize>)| {
            let name = name.as_ref().unwrap_or(&signature.inputs[signature.main_input].port.name);
            let text = shape.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            match signature.check_row_shape(name, shape) {
                Ok(()) => Ok((name.clone(), shape.clone())),
                Err(error) => {
                    bail!("--obs-shape {text} does not fit: {error:#}; correct it, or leave it out")
                }
            }
        };
        self.options.import.obs_shapes.iter().map(check_one).collect()
    }

    pub fn input_shapes(
        &self,
        signature: &Signature,
        batch_size: usize,
        plan: &Plan,
    ) -> Result<Vec<Vec<usize>>> {
        let stated = self.check_obs_shapes(signature)?;
        signature.input_shapes(batch_size, &[&plan.row_shapes[..], &stated].concat())
    }

    pub fn prepare(&self, plan: &Plan) -> Result<Prepared> {
        let Some(Graph { model, signature }) = self.graph() else {
            return Ok(Prepared {
                plan: plan.clone(),
                graph: None,
                encoded: None,
                batch_size: plan.batch_size,
                ns: 0,
            });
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
        Ok(Prepared { plan: plan.clone(), graph, encoded, batch_size, ns: self.read_ns + ns })
    }
}

fn decode(path: &Path, bytes: Vec<u8>, options: &rldb_import::Options) -> Result<Imported> {
    if let Some(format) = Format::of(path, &bytes) {
        return format.import(path, &bytes, options);
    }
    let model = Model::decode(bytes, path)?;
    ensure!(
        !options.changes_the_graph(),
        "it is ONNX already, which the flags for exporting cannot change; export it again from \
         the trained policy"
    );
    let weight_files = model.external_files().to_vec();
    Ok(Imported { model, warnings: Vec::new(), weight_files, settings_files: Vec::new() })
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
                    "the batch size of output '{name}' was frozen at export: a batch of {size} \
                     fails at {cause}; use --batch-size 1, or export it again with a dynamic batch \
                     axis"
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
