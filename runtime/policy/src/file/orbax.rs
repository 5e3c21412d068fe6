//! An Orbax folder, whose arrays only the caller can unpack.

use std::path::Path;

use anyhow::{Result, ensure};
use rldb_import::{Imported, Orbax};
use rldb_onnx::signature::Signature;

use super::{Content, Graph, ModelFile, ModelOptions, timed};

impl ModelFile {
    /// `unpack` gives what [`Orbax::import`] takes. The hash and the size are left to the caller,
    /// which has read the files.
    pub fn of_orbax(
        orbax: &Orbax,
        options: &ModelOptions,
        unpack: &mut dyn FnMut() -> Result<Vec<u8>>,
    ) -> Result<ModelFile> {
        let (imported, read_ns) = timed(|| orbax.import(&unpack()?, &options.import));
        let Imported { model, warnings, settings_files, .. } = imported?;
        let signature = Signature::first_reading(&model, &options.overrides)?;
        let content = Content::Onnx(Graph { model, signature }.into());
        let mut file = ModelFile::new(&orbax.folder.display().to_string(), content, options);
        (file.files, file.import_warnings) = (settings_files, warnings);
        (file.is_imported, file.read_ns) = (true, read_ns);
        Ok(file)
    }
}

pub(super) fn refuse(path: &Path) -> Result<()> {
    ensure!(
        Orbax::find(path)?.is_none(),
        "it is an Orbax checkpoint, which cannot be read without Python; turn it into an ONNX file \
         with `rldb export` first"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_alone_names_the_folder_and_says_to_export_it() {
        let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/brax/run");
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("run");
        std::os::unix::fs::symlink(run, &link).unwrap();
        std::fs::write(link.with_extension("zip"), "what it came in").unwrap();
        let read = ModelFile::read(link.to_str().unwrap(), &ModelOptions::default());
        let message = read.err().unwrap().to_string();
        assert!(message.contains("Orbax") && message.contains("rldb export"), "{message}");
    }
}
