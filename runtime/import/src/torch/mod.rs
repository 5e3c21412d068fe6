//! The files that `torch.save` writes: a pickle of tensors, and the storages that they view.

mod storage;
mod weights;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, ensure};
use rldb_tensor::{DataType, Tensor};
pub use storage::View;
use storage::element_type;
pub use weights::Weights;

use crate::archive::{Archive, Budget};
use crate::pickle::{Object, Pickle};

/// A pickle of the magic number that opens the form from before PyTorch 1.6.
const LEGACY_MAGIC: &[u8] = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.";
const MAX_TENSORS: usize = 10_000;
const MAX_NAME_BYTES: usize = 500;
/// d3rlpy keeps a state dict for each module, in a dict.
const MAX_DICT_DEPTH: usize = 2;

/// Tensors by their dotted names. None is read until it is asked for.
pub struct TorchFile<'a> {
    views: BTreeMap<String, View>,
    keys: Vec<String>,
    /// Those that have been read.
    storages: HashMap<String, Cow<'a, [u8]>>,
    archive: Option<(Archive<'a>, String)>,
    budget: &'a Budget,
}

/// Whether `torch.save` wrote it, even if it has been cut short since. TorchScript is a zip of the
/// same kind, with its code and its constants besides.
pub fn is_saved(bytes: &[u8]) -> bool {
    const FIRST_NAME_AT: usize = 30;
    if !bytes.starts_with(b"PK") {
        return bytes.starts_with(LEGACY_MAGIC);
    }
    match Archive::open(bytes) {
        Ok(zip) => {
            !zip.folders_with("data.pkl").is_empty() && zip.folders_with("constants.pkl").is_empty()
        }
        Err(_) => {
            let start =
                bytes.get(FIRST_NAME_AT..bytes.len().min(MAX_NAME_BYTES)).unwrap_or_default();
            start.split(|&byte| byte == b'/').nth(1).is_some_and(|it| it.starts_with(b"data.pkl"))
        }
    }
}

impl<'a> TorchFile<'a> {
    pub fn open(bytes: &'a [u8], budget: &'a Budget) -> Result<TorchFile<'a>> {
        let mut file = TorchFile {
            views: BTreeMap::new(),
            keys: Vec::new(),
            storages: HashMap::new(),
            archive: None,
            budget,
        };
        if let Some(rest) = bytes.strip_prefix(LEGACY_MAGIC) {
            file.read_legacy(rest)?;
            return Ok(file);
        }
        let mut archive = Archive::open(bytes)?;
        let folder =
            archive.folders_with("data.pkl").pop().context("it has no data.pkl; save it again")?;
        let order = archive.read(&format!("{folder}byteorder"), budget)?;
        ensure!(
            order.is_none_or(|order| order == b"little"),
            "it is big-endian; save it on another machine"
        );
        let pickle = archive.read(&format!("{folder}data.pkl"), budget)?.unwrap_or_default();
        file.collect("", Pickle::parse(&pickle)?.root(), MAX_DICT_DEPTH)?;
        file.archive = Some((archive, folder));
        Ok(file)
    }

    /// After the magic number: a version, system facts, the tensors, the storages' keys, and then
    /// each storage as a count and its elements.
    fn read_legacy(&mut self, bytes: &'a [u8]) -> Result<()> {
        const CUT: &str = "its weights are truncated or damaged; copy or save it again";
        let tensors = Pickle::parse(Pickle::parse(Pickle::parse(bytes)?.rest)?.rest)?;
        self.collect("", tensors.root(), MAX_DICT_DEPTH)?;
        let types: HashMap<&str, &str> =
            self.views.values().map(|view| (&*view.storage, &*view.storage_type)).collect();
        let keys = Pickle::parse(tensors.rest)?;
        let mut rest = keys.rest;
        for key in keys.root().elements().context(CUT)? {
            let key = key.text().context(CUT)?;
            let (stored_as, _) = element_type(types.get(key).context(CUT)?)?;
            let (count, after) = rest.split_first_chunk().context(CUT)?;
            let size = (u64::from_le_bytes(*count) as usize).saturating_mul(stored_as.size_bytes());
            let (storage, after) = after.split_at_checked(size).context(CUT)?;
            self.storages.insert(key.to_owned(), storage.into());
            rest = after;
        }
        Ok(())
    }

    fn collect(&mut self, prefix: &str, dict: Object<'_>, depth: usize) -> Result<()> {
        for (key, value) in dict.entries().into_iter().flatten() {
            // Shared dicts multiply, so even an entry that is passed over costs something.
            self.budget.spend(MAX_NAME_BYTES)?;
            ensure!(
                key.len() <= MAX_NAME_BYTES,
                "a weight's name is over the limit of {MAX_NAME_BYTES} bytes"
            );
            self.keys.extend(prefix.is_empty().then(|| key.to_owned()));
            // torch.compile wraps a module under this name.
            let name = format!("{prefix}{key}").replace("_orig_mod.", "");
            if let Some(view) = View::of(value) {
                ensure!(
                    self.views.len() < MAX_TENSORS,
                    "it is over the limit of {MAX_TENSORS} tensors"
                );
                self.views.insert(name, view);
            } else if depth > 1 {
                self.collect(&format!("{name}."), value, depth - 1)?;
            }
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.views.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.views.get(name)?.shape)
    }

    /// As float32.
    pub fn tensor(&mut self, name: &str) -> Result<Tensor> {
        let view = self.views.get(name).context("there is no such tensor")?;
        if let Some((archive, folder)) =
            self.archive.as_mut().filter(|_| !self.storages.contains_key(&view.storage))
        {
            let storage = archive.read(&format!("{folder}data/{}", view.storage), self.budget)?;
            self.storages.extend(storage.map(|bytes| (view.storage.clone(), bytes.into())));
        }
        let storage =
            self.storages.get(&view.storage).context("its storage is missing; save it again")?;
        view.read(storage, self.budget)?.cast(DataType::F32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::fixture;

    /// The fixtures hold views of `torch.arange(12.).reshape(3, 4)`.
    #[test]
    fn views_and_narrow_floats_read_alike_from_both_forms() {
        for bytes in ["agents/views.pth", "agents/views_legacy.pth"].map(fixture) {
            let budget = Budget::for_file_of(bytes.len());
            let mut file = TorchFile::open(&bytes, &budget).unwrap();
            let mut values = |name| file.tensor(name).unwrap().to_i64();
            assert_eq!(values("offset"), [5, 6, 9, 10]);
            assert_eq!(values("transposed")[..4], [0, 4, 8, 1]);
            assert_eq!(
                [values("half"), values("bfloat"), values("double")].concat(),
                values("whole")
            );
            assert_eq!(values("parameter"), [0, 1, 2, 3]);
        }
    }
}
