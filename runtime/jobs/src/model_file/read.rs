//! From a path or an address to a model, with its hash.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rldb_import::{Format, Imported};
use rldb_onnx::signature::{Overrides, Signature};
use rldb_onnx::{Model, NotOnnx};
use rldb_record::{ModelId, fill};
use sha2::{Digest, Sha256};

use super::{Content, Graph, ModelFile, ModelOptions, timed};
use crate::Job;
use crate::address::Server;
use crate::label::Label;

/// Stable Baselines3 lets a path leave out `.zip`. In the zoo, a folder has that shorter name.
pub fn resolve(location: &str) -> PathBuf {
    let zipped = PathBuf::from(format!("{}.zip", location.trim_end_matches('/')));
    if !Path::new(location).is_file() && zipped.is_file() { zipped } else { location.into() }
}

impl ModelFile {
    /// From here on, the job's records and errors are about this model.
    pub fn open(job: &mut Job, location: &str, options: &ModelOptions) -> Result<ModelFile> {
        let file = ModelFile::open_with_any_roles(job, location, options)?;
        file.check_roles().map(|()| file)
    }

    /// For work on whole calls, which gives every output whether or not the action can be told.
    /// Any other work must [`check_roles`](Self::check_roles) first.
    pub fn open_with_any_roles(
        job: &mut Job,
        location: &str,
        options: &ModelOptions,
    ) -> Result<ModelFile> {
        job.model = Some(fill!(ModelId { path: location.to_owned() }));
        let path = resolve(location);
        let file = match location.split_once("://") {
            Some((scheme, _)) if !path.exists() => {
                ModelFile::new(location, Content::Address(Server::new(scheme)), options)
            }
            _ => {
                job.console.progress(&format!("reading {location}"));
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

    pub fn check_roles(&self) -> Result<()> {
        self.graph().map_or(Ok(()), |graph| graph.signature.check_unambiguous())
    }

    /// A model that is about to be written to `path`.
    pub fn of_export(path: &Path, bytes: Vec<u8>) -> Result<ModelFile> {
        ModelFile::with_roles(path, bytes, Overrides::default())
    }

    /// As [`Self::of_export`], with the user's word on its tensors.
    pub fn with_roles(path: &Path, bytes: Vec<u8>, overrides: Overrides) -> Result<ModelFile> {
        let options = ModelOptions { overrides, ..ModelOptions::default() };
        let file = ModelFile::from_bytes(path, bytes, &options)?;
        file.check_roles().map(|()| file)
    }

    /// An edited form of this model that is about to be written to `path`. The user's word on its
    /// tensors still holds.
    pub fn rewritten(&self, path: &Path, bytes: Vec<u8>) -> Result<ModelFile> {
        let mut file = ModelFile::with_roles(path, bytes, self.options.overrides.clone())?;
        file.options.import.obs_shapes = self.options.import.obs_shapes.clone();
        Ok(file)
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
                let signature = Signature::first_reading(&model, &options.overrides)?;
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
}

fn decode(path: &Path, bytes: Vec<u8>, options: &rldb_import::Options) -> Result<Imported> {
    if let Some(format) = Format::of(path, &bytes) {
        return format.import(path, &bytes, options);
    }
    let model = Model::decode(bytes, path)?;
    ensure!(
        !options.needs_the_trained_policy(),
        "it is ONNX already, which --algo, --opset and --vecnormalize cannot change; drop them, or \
         export it again from the trained policy"
    );
    let weight_files = model.external_files().to_vec();
    Ok(Imported { model, warnings: Vec::new(), weight_files, settings_files: Vec::new() })
}
