//! Reads the files that a bundle's YAML names, and checks them against it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rldb_onnx::{Dim, MAX_MODEL_BYTES, Model, Port, file_beside, shape_text};
use rldb_record::{Warning, WarningCode};
use rldb_tensor::Tensor;
use sha2::{Digest, Sha256};

use super::description::{Description, Origin, Slot, Stage};
use super::safetensors;
use crate::torchscript;

pub(super) struct Files<'a> {
    yaml: &'a Path,
    /// For the stages that are not ONNX yet.
    opset: i64,
    pub paths: Vec<PathBuf>,
    pub warnings: Vec<Warning>,
    /// Of the stages' graphs so far. Several stages may name one file.
    size_bytes: u64,
}

impl<'a> Files<'a> {
    pub fn beside(yaml: &'a Path, opset: i64) -> Files<'a> {
        Files { yaml, opset, paths: Vec::new(), warnings: Vec::new(), size_bytes: 0 }
    }

    fn read(&mut self, location: &str) -> Result<(PathBuf, Vec<u8>)> {
        let path = file_beside(self.yaml, location, "file")?;
        let bytes = Model::read_bytes(&path).context(location.to_owned())?;
        Model::check_has_contents(&bytes).context(location.to_owned())?;
        self.paths.push(path.clone());
        Ok((path, bytes))
    }

    /// The graph of the stage at `index`. Its ports are the YAML's, in the same order.
    pub fn stage(&mut self, bundle: &Description<'_>, index: usize) -> Result<Model> {
        let Stage { path, backend, sha256, name } = bundle.stages[index];
        let location =
            path.context("it has no model file, as after a dry run; export it in full")?;
        ensure!(
            matches!(backend, "onnx" | "jit"),
            "its backend is {backend}, and only onnx and jit can be read; export the bundle with \
             export_with=\"onnx\""
        );
        let (path, bytes) = self.read(location)?;
        match sha256 {
            Some(listed) => ensure!(
                format!("{:x}", Sha256::digest(&bytes)).eq_ignore_ascii_case(listed),
                "{location} does not have the checksum that the bundle lists, so it is damaged or \
                 from another export; copy it again, or mend sha256sum if you replaced it on purpose"
            ),
            None => self.warnings.push(WarningCode::Conversion.with(format!(
                "its stage '{name}' lists no sha256sum, so {location} may be from another export"
            ))),
        }
        let (inputs, outputs) = (ports(&bundle.inputs, index), ports(&bundle.outputs, index));
        let model = match backend {
            "jit" => torchscript_stage(&bytes, &inputs, self.opset),
            _ => Model::decode(bytes, &path),
        };
        let model = model.context(location.to_owned())?.with_outputs_as_listed();
        self.paths.extend_from_slice(model.external_files());
        self.size_bytes += model.size_bytes() as u64;
        ensure!(self.size_bytes <= MAX_MODEL_BYTES, "the stages are over the limit of 2 GiB");
        check_ports(&inputs, model.inputs(), "inputs")?;
        check_ports(&outputs, model.outputs(), "outputs").map(|()| model)
    }

    /// For each of the bundle's inputs, what it is fed at the first step, unless that is zero.
    pub fn initial_values(&mut self, bundle: &Description<'_>) -> Result<Vec<Option<Tensor>>> {
        let mut values = vec![None; bundle.inputs.len()];
        let Some(location) = bundle.initial_values else { return Ok(values) };
        let (_, bytes) = self.read(location)?;
        for (key, tensor) in safetensors::read(&bytes).context(location.to_owned())? {
            let given = Port::fixed("", tensor.data_type(), tensor.shape());
            let fits = |Slot { port, .. }: &Slot<'_>| {
                (port.data_type, &port.shape) == (given.data_type, &given.shape)
            };
            let index = bundle.inputs.iter().position(|slot| slot.key == key && fits(slot));
            let index = index.with_context(|| {
                format!(
                    "{location} has '{key}' as {} {:?}, and no stage takes that; copy the file that \
                     was exported with the bundle",
                    tensor.data_type(),
                    tensor.shape()
                )
            })?;
            let is_state = matches!(bundle.origins[index], Origin::Feedback(_));
            if is_state && tensor.bytes().iter().any(|&byte| byte != 0) {
                values[index] = Some(tensor);
            }
        }
        Ok(values)
    }
}

fn torchscript_stage(bytes: &[u8], inputs: &[&Port], opset: i64) -> Result<Model> {
    const REMEDY: &str = "export the bundle with export_with=\"onnx\"";
    ensure!((torchscript::FORMAT.recognises)(bytes), "it is damaged or not TorchScript; {REMEDY}");
    // The error's code is left behind, since its remedy is for a file that is exported alone.
    let imported = torchscript::import_stage(bytes, inputs, opset);
    Ok(imported.map_err(|error| anyhow!("{error:#}; {REMEDY}"))?.model)
}

fn ports<'a>(slots: &'a [Slot<'_>], stage: usize) -> Vec<&'a Port> {
    slots.iter().filter(|slot| slot.stage == stage).map(|slot| &slot.port).collect()
}

/// LEAPP goes by the order of a stage's tensors, so a graph may call them otherwise. The same names
/// in another order could be meant either way.
fn check_ports(listed: &[&Port], own: &[Port], side: &str) -> Result<()> {
    let fits = |(listed, port): (&&Port, &Port)| {
        let agree = |(a, b): (&Dim, &Dim)| a == b || b.fixed().is_none();
        let (wanted, dims) = (listed.dims(), port.dims());
        let is_moved = port.name != listed.name && own.iter().any(|it| it.name == listed.name);
        listed.data_type == port.data_type
            && (port.shape.is_none() || wanted.len() == dims.len())
            && wanted.iter().zip(dims).all(agree)
            && !is_moved
    };
    if listed.len() == own.len() && listed.iter().zip(own).all(fits) {
        return Ok(());
    }
    let text = |ports: &[&Port]| {
        let each = |it: &&Port| format!("{} {} {}", it.name, it.data_type, shape_text(it.dims()));
        ports.iter().map(each).collect::<Vec<_>>().join(", ")
    };
    bail!(
        "the bundle lists the {side} {}, and the file has {}; export the bundle again, with ONNX \
         stages",
        text(listed),
        text(&own.iter().collect::<Vec<_>>())
    )
}
