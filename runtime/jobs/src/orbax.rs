//! Opens an Orbax folder: Python unpacks its arrays, and they are imported as a Brax pickle's are.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rldb_import::Orbax;
use rldb_onnx::Model;
use rldb_policy::internal::{ModelFile, resolve};
use sha2::{Digest, Sha256};

use crate::ModelOptions;

/// A walking policy with its critic has about 2 MB.
const MAX_BYTES: u64 = 1 << 30;

/// Its hash covers the name and the contents of each file that Python is given.
pub(crate) fn open(
    orbax: &Orbax,
    options: &ModelOptions,
    python: Option<&Path>,
) -> Result<ModelFile> {
    let names = orbax.files()?;
    let (mut hash, mut size) = (Sha256::new(), 0);
    let mut file = ModelFile::of_orbax(orbax, options, &mut || {
        let mut unpacker = rldb_python::OrbaxUnpacker::start(python)?;
        for name in &names {
            let bytes = Model::read_bytes(&orbax.folder.join(name)).context(name.clone())?;
            size += bytes.len() as u64;
            ensure!(size <= MAX_BYTES, "it is over the limit of 1 GiB; save the policy alone");
            hash.update(format!("{name}\0{}\0", bytes.len()));
            hash.update(&bytes);
            unpacker.add_file(name, &bytes)?;
        }
        unpacker.arrays()
    })?;
    for path in names.iter().map(|name| orbax.folder.join(name)) {
        if !file.files.contains(&path) {
            file.files.push(path);
        }
    }
    file.id.sha256 = Some(format!("{:x}", hash.finalize()));
    file.id.size_bytes = Some(size);
    Ok(file)
}

/// What a file that is made from this model is named after. A step's number alone would not do.
pub(crate) fn stem_of(location: &str) -> String {
    let path = resolve(location);
    match Orbax::find(&path) {
        Ok(Some(orbax)) => orbax.name(),
        _ => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    }
}
