//! TorchScript, as `torch.jit.save` writes it: scripted, traced or frozen.
//!
//! The file's `forward` is followed once, with the weights as constants. Whatever is not a tensor
//! is worked out on the way, and each operator on a tensor adds nodes to the graph. Nothing in
//! the file can reach beyond that graph. `docs/torchscript.md` says what is understood.
//!
//! The small functions that every operator calls are never inlined, for the sake of rldb's size.

mod arithmetic;
mod array;
mod code;
mod file;
#[cfg(test)]
mod fuzz;
mod graph;
mod inputs;
mod interpreter;
mod memory;
mod module;
mod ops;
mod parser;
mod ports;
mod stage;
mod state;
mod strided;
#[cfg(test)]
mod tests;
mod tokens;
mod value;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Error, Result, bail, ensure};
use rldb_onnx::Port;
use rldb_record::ErrorCode;

use self::file::{Loader, Members};
use self::graph::Steps;
use self::module::Module;
use self::value::{Heap, Value};
use crate::archive::{Archive, Budget};
use crate::pickle::Pickle;
use crate::{Format, Imported, Options, needs_code};

pub const FORMAT: Format = Format {
    name: "a TorchScript file",
    // Checkpoints go by the same names.
    suffixes: &[],
    recognises: |bytes| has_member(bytes, &["constants.pkl"]) || is_cut_short(bytes),
    takes: &[],
    applies_bounds: false,
    import,
};

/// It is here only to be named for what it is.
pub const EXPORTED_PROGRAM: Format = Format {
    name: "a torch.export file",
    suffixes: &[],
    recognises: |bytes| has_member(bytes, &["archive_format", "serialized_exported_program.json"]),
    takes: &[],
    applies_bounds: false,
    import: |_, _, _, _| bail!(needs_code("it is a program that torch.export saved")),
};

fn has_member(bytes: &[u8], names: &[&str]) -> bool {
    let has_one =
        |archive: Archive<'_>| names.iter().any(|name| !archive.folders_with(name).is_empty());
    bytes.starts_with(b"PK") && Archive::open(bytes).is_ok_and(has_one)
}

/// `torch.jit.save` writes the weights first, where `torch.save` starts with its pickle.
fn is_cut_short(bytes: &[u8]) -> bool {
    const FIRST_NAME_AT: usize = 30;
    let start = bytes.get(FIRST_NAME_AT..bytes.len().min(500)).unwrap_or_default();
    let is_in_data = start.split(|&byte| byte == b'/').nth(1) == Some(b"data");
    bytes.starts_with(b"PK") && is_in_data && Archive::open(bytes).is_err()
}

/// The error for what is outside the subset. `what` goes on from "its TorchScript".
#[inline(never)]
fn unsupported(what: fmt::Arguments<'_>) -> Error {
    let message = format!("its TorchScript {what}, which rldb cannot follow without PyTorch");
    ErrorCode::NeedsPytorch.with(message).into()
}

#[inline(never)]
fn over_limit(limit: usize, unit: &str) -> Error {
    unsupported(format_args!("goes over the limit of {limit} {unit}"))
}

fn import(_: &Path, bytes: &[u8], options: &Options, opset: i64) -> Result<Imported> {
    ensure!(
        options.algo.is_none(),
        ErrorCode::Algorithm
            .with("TorchScript does not say how it was trained; leave the algorithm out")
    );
    read(bytes, options, opset, None)
}

/// One stage of a bundle, which takes these inputs.
pub fn import_stage(bytes: &[u8], inputs: &[&Port], opset: i64) -> Result<Imported> {
    read(bytes, &Options::default(), opset, Some(inputs))
}

fn read(bytes: &[u8], options: &Options, opset: i64, stage: Option<&[&Port]>) -> Result<Imported> {
    let (mut archive, budget) = (Archive::open(bytes)?, Budget::for_file_of(bytes.len()));
    let Some(folder) = archive.folders_with("constants.pkl").pop() else {
        bail!("it is a zip archive, but not TorchScript; save the module with torch.jit.save")
    };
    let members = Members::read(&mut archive, &folder, &budget)?;
    let pickles = [Pickle::parse(&members.data)?, Pickle::parse(&members.constants)?];
    let (code, mut heap, mut roots) = (members.code(), Heap::default(), Vec::new());
    for (pickle, storages) in pickles.iter().zip(["data", "constants"]) {
        let mut loader = Loader {
            archive: &mut archive,
            budget: &budget,
            code: &code,
            heap: &mut heap,
            folder: format!("{folder}{storages}/"),
            loaded: HashMap::new(),
        };
        roots.push(loader.load(pickle.root(), 0)?);
    }
    let [root @ Value::Object(class, _), Value::List(constants)] = roots[..] else {
        bail!("it holds no module; save it again with torch.jit.save")
    };
    // Those of a submodule are part of the code that calls it.
    for hooks in ["__forward_hooks__", "__forward_pre_hooks__"] {
        ensure!(code.member(class, hooks).is_none(), unsupported(format_args!("has {hooks}")));
    }
    let steps = &Steps::for_file_of(bytes.len());
    let file_bytes = bytes.len();
    let module = Module { code: &code, heap, root, constants, options, opset, steps, file_bytes };
    match stage {
        Some(inputs) => module.convert_stage(inputs),
        None => module.convert(&members.traced_shapes),
    }
}
