//! A model that has been read and checked, and its preparation for a backend.

use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use prost::Message;
use prost::bytes::Bytes;
use rldb_tensor::DataType;

use crate::parts::{Part, Tally};
use crate::proto::{Entry, Graph, ModelProto, TensorProto};
use crate::{Dim, Port, build, external, functions, places};

/// Protocol Buffers cannot hold more.
pub const MAX_MODEL_BYTES: u64 = i32::MAX as u64;

/// The bytes are not a whole ONNX model, though they may be something else.
#[derive(Debug)]
pub struct NotOnnx(pub(crate) String);

impl fmt::Display for NotOnnx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it is truncated, damaged or not ONNX ({}); copy or export it again", self.0)
    }
}

impl std::error::Error for NotOnnx {}

/// A self-contained ONNX model: weights inside, no local functions, nodes sorted and uniquely
/// named, each value with one source, and each input and output a tensor that is listed once.
#[derive(Debug, Clone)]
pub struct Model {
    proto: ModelProto,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    /// The outputs' names as the file lists them, repeats included.
    listed_outputs: Vec<String>,
    external_files: Vec<PathBuf>,
}

impl Model {
    /// Errors do not name the file; the caller does.
    pub fn read(path: &Path) -> Result<Model> {
        Model::decode(Model::read_bytes(path)?, path)
    }

    /// The file's contents, within [`MAX_MODEL_BYTES`].
    pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
        const TOO_LARGE: &str = "it is over the limit of 2 GiB";
        let file = File::open(path).map_err(|error| anyhow!("{error}; check the path"))?;
        let metadata = file.metadata()?;
        ensure!(!metadata.is_dir(), "it is a folder; name the model file in it");
        ensure!(metadata.len() <= MAX_MODEL_BYTES, TOO_LARGE);
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(MAX_MODEL_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_MODEL_BYTES, TOO_LARGE);
        Ok(bytes)
    }

    /// Fails for what stands where a model of any format was never fetched or written.
    pub fn check_has_contents(bytes: &[u8]) -> Result<()> {
        ensure!(!bytes.is_empty(), "the file is empty; copy or export it again");
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            "it is a Git LFS pointer, not a model; run `git lfs pull`"
        );
        Ok(())
    }

    /// `path` is where the bytes came from. External weights are read from its folder.
    pub fn decode(bytes: Vec<u8>, path: &Path) -> Result<Model> {
        Model::check_has_contents(&bytes)?;
        let bytes = Bytes::from(bytes);
        Tally::default().add(Part::Model, bytes.clone(), 0)?;
        let proto = ModelProto::decode(bytes).map_err(|e| NotOnnx(e.to_string()))?;
        // A file that is cut between two fields still decodes.
        if proto.graph.outputs.is_empty() || proto.opset_import.is_empty() {
            return Err(NotOnnx("it has no outputs or no opset".to_owned()).into());
        }
        Model::from_proto(proto, path)
    }

    pub(crate) fn from_proto(mut proto: ModelProto, path: &Path) -> Result<Model> {
        ensure!(
            proto.graph.sparse_initializers.is_empty(),
            "it has sparse weights; export it with dense ones"
        );
        let invalid = |error| anyhow!("its graph is not valid ONNX: {error:#}; export it again");
        functions::inline(&mut proto).map_err(invalid)?;
        let graph = &mut proto.graph;
        let external_files = external::load(graph, path)?;
        graph.for_each_tensor(&mut check_size).map_err(invalid)?;
        let listed_outputs = graph.outputs.iter().map(|output| output.name.clone()).collect();
        graph.drop_false_ports();
        graph.drop_idle_training_modes();
        graph.name_nodes_uniquely();
        graph.sort().map_err(invalid)?;
        // Before IR 4, weights had to be listed among the inputs.
        proto.ir_version = proto.ir_version.max(4);
        let inputs = proto.graph.inputs.iter().map(Port::from_proto).collect::<Result<_>>()?;
        let outputs = proto.graph.outputs.iter().map(Port::from_proto).collect::<Result<_>>()?;
        Ok(Model { proto, inputs, outputs, listed_outputs, external_files })
    }

    pub fn encode(&self) -> Vec<u8> {
        self.proto.encode_to_vec()
    }

    /// The length of [`Model::encode`]'s result.
    pub fn size_bytes(&self) -> usize {
        self.proto.encoded_len()
    }

    pub fn proto(&self) -> &ModelProto {
        &self.proto
    }

    /// A copy to edit and write, with the outputs as the file lists them, repeats included.
    pub fn proto_as_listed(&self) -> ModelProto {
        let mut proto = self.proto.clone();
        let listed = self.listed_places().into_iter();
        proto.graph.outputs = listed.map(|(_, at)| self.graph().outputs[at].clone()).collect();
        proto
    }

    /// For each output that the file lists and the model still has, its place in both.
    fn listed_places(&self) -> Vec<(usize, usize)> {
        let own = places(self.outputs.iter().map(|port| port.name.as_str()));
        let listed = self.listed_outputs.iter().enumerate();
        listed.filter_map(|(place, name)| Some((place, *own.get(name.as_str())?))).collect()
    }

    /// Makes some of the graph's values its last outputs, unless they are outputs already.
    pub fn add_outputs(&mut self, names: &[&str], data_type: DataType) {
        let mut taken: HashSet<String> = self.outputs.iter().map(|o| o.name.clone()).collect();
        for &name in names.iter().filter(|&&name| taken.insert(name.to_owned())) {
            let port = Port { name: name.to_owned(), data_type, shape: None };
            self.proto.graph.outputs.push(port.to_proto());
            self.listed_outputs.push(port.name.clone());
            self.outputs.push(port);
        }
    }

    /// Drops the nodes and weights that no output needs.
    pub fn prune(&mut self) {
        self.proto.graph.prune();
    }

    pub fn graph(&self) -> &Graph {
        &self.proto.graph
    }

    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// The files that weights were read from, sorted.
    pub fn external_files(&self) -> &[PathBuf] {
        &self.external_files
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.proto
            .metadata_props
            .iter()
            .find(|entry| entry.key == key)
            .map(|entry| entry.value.as_str())
    }

    pub fn remove_metadata(&mut self, key: &str) {
        self.proto.metadata_props.retain(|entry| entry.key != key);
    }

    pub fn set_metadata(&mut self, key: &str, value: String) {
        self.remove_metadata(key);
        self.proto.metadata_props.push(Entry { key: key.to_owned(), value });
    }

    /// The version of the standard operators.
    pub fn opset(&self) -> i64 {
        let mut opsets = self.proto.opset_import.iter();
        opsets.find(|o| matches!(o.domain.as_str(), "" | "ai.onnx")).map_or(0, |o| o.version)
    }

    /// The form that a backend is given: each input pinned to its shape in `input_shapes`, only
    /// the named `outputs` and what they need, and no notes of other shapes.
    pub fn prepared(&self, input_shapes: &[Vec<usize>], outputs: &[&str]) -> Result<Model> {
        ensure!(input_shapes.len() == self.inputs.len(), "each input needs one shape");
        let mut model = self.clone();
        for (port, shape) in model.inputs.iter_mut().zip(input_shapes) {
            rldb_tensor::checked_size(port.data_type, shape)
                .with_context(|| format!("input '{}' is too large", port.name))?;
            *port = Port::fixed(&port.name, port.data_type, shape);
        }
        let wanted = places(outputs.iter().copied());
        model.outputs.retain(|port| wanted.contains_key(port.name.as_str()));
        let inputs = places(self.inputs.iter().map(|port| port.name.as_str()));
        for output in &mut model.outputs {
            // An output may be an input, and then the two must agree.
            let input = inputs.get(output.name.as_str());
            output.shape = input.and_then(|&at| model.inputs[at].shape.clone());
        }
        let graph = &mut model.proto.graph;
        graph.drop_shape_notes();
        graph.inputs = model.inputs.iter().map(Port::to_proto).collect();
        graph.outputs = model.outputs.iter().map(Port::to_proto).collect();
        graph.prune();
        Ok(model)
    }

    /// Opens an axis of some of a prepared model's inputs again, as the batch axis.
    pub fn with_open_batch(mut self, axes: &[Option<usize>]) -> Model {
        for (port, axis) in self.inputs.iter_mut().zip(axes) {
            if let Some(dim) = axis.and_then(|axis| port.shape.as_mut()?.get_mut(axis)) {
                *dim = Dim::Open("batch".to_owned());
            }
        }
        self.proto.graph.inputs = self.inputs.iter().map(Port::to_proto).collect();
        self
    }

    /// Gives an output that the file lists twice its second place back, as a copy. A program that
    /// goes by position would otherwise take the next output for it.
    pub fn with_outputs_as_listed(mut self) -> Model {
        let (listed, unique) = (self.listed_places(), std::mem::take(&mut self.outputs));
        let mut is_placed = vec![false; unique.len()];
        for (place, at) in listed {
            let (mut port, name) = (unique[at].clone(), &unique[at].name);
            if std::mem::replace(&mut is_placed[at], true) {
                port.name = format!("{name}#{place}");
                self.proto.graph.nodes.push(build::node("Identity", &[name], &[&port.name], &[]));
            }
            self.outputs.push(port);
        }
        self.proto.graph.outputs = self.outputs.iter().map(Port::to_proto).collect();
        self
    }
}

/// Backends trust a tensor's declared shape, so a wrong one is caught here.
fn check_size(tensor: &mut TensorProto) -> Result<()> {
    let check = || match (DataType::from_code(tensor.data_type), &tensor.raw_data) {
        (None, _) => Ok(()),
        (Some(data_type), Some(raw)) if !raw.is_empty() => {
            let size = rldb_tensor::checked_size(data_type, &tensor.shape()?)?;
            ensure!(size == raw.len(), "its shape takes {size} bytes, but it has {}", raw.len());
            Ok(())
        }
        _ => tensor.to_tensor().map(drop),
    };
    check().with_context(|| format!("tensor '{}'", tensor.name))
}
