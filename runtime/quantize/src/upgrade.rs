//! Brings a graph to a later opset: to quantize it, or to join it to another graph.

use anyhow::{Result, bail, ensure};
use rldb_onnx::Model;
use rldb_onnx::build::Value;
use rldb_onnx::facts::Facts;
use rldb_onnx::proto::{ModelProto, Node};
use rldb_record::ErrorCode;
use rldb_tensor::{DataType, Tensor};

use crate::edit::{Editor, drop_attributes, set_input, set_int};

/// The first with one scale for each channel.
const OPSET: i64 = 13;
const IR_VERSION: i64 = 7;

/// Older opsets broadcast by other rules.
const MIN_OPSET: i64 = 7;

/// What later opsets change is not known here.
const MAX_OPSET: i64 = 25;

/// To the opset that INT8 needs.
pub(crate) fn upgrade(proto: &mut ModelProto, opset: i64, facts: &Facts) -> Result<()> {
    if opset >= OPSET {
        return Ok(());
    }
    let editor = Editor::new(&proto.graph);
    Upgrade { editor, opset, target: OPSET, facts, is_for_int8: true }.apply(proto)
}

/// The same computation in `target`, which is 13 or later, and no earlier than the model's own.
pub fn with_opset(model: &Model, target: i64) -> Result<ModelProto> {
    let (mut proto, opset) = (model.proto().clone(), model.opset());
    if opset < target {
        ensure!(
            target <= MAX_OPSET,
            "its opset {opset} cannot be brought to {target}; export all the parts with one opset"
        );
        // Only the changes up to opset 13 depend on a value's type or rank.
        let facts = &if opset < OPSET { Facts::of(model) } else { Facts::default() };
        let editor = Editor::new(&proto.graph);
        Upgrade { editor, opset, target, facts, is_for_int8: false }.apply(&mut proto)?;
    }
    Ok(proto)
}

struct Upgrade<'a> {
    editor: Editor,
    opset: i64,
    target: i64,
    facts: &'a Facts,
    is_for_int8: bool,
}

impl Upgrade<'_> {
    fn apply(mut self, proto: &mut ModelProto) -> Result<()> {
        let Upgrade { opset, target, .. } = self;
        ensure!(opset >= MIN_OPSET, "opset {opset} is too old; export it with {OPSET} or later");
        self.editor.nodes = self.nodes(std::mem::take(&mut proto.graph.nodes))?;
        self.editor.finish(&mut proto.graph);
        for import in &mut proto.opset_import {
            if matches!(import.domain.as_str(), "" | "ai.onnx") {
                import.version = target;
            }
        }
        proto.ir_version = proto.ir_version.max(IR_VERSION);
        Ok(())
    }

    fn nodes(&mut self, nodes: Vec<Node>) -> Result<Vec<Node>> {
        let outer = std::mem::take(&mut self.editor.nodes);
        for mut node in nodes {
            for graph in node.attributes.iter_mut().filter_map(|a| a.graph.as_deref_mut()) {
                graph.nodes = self.nodes(std::mem::take(&mut graph.nodes))?;
            }
            self.node(node)?;
        }
        Ok(std::mem::replace(&mut self.editor.nodes, outer))
    }

    fn node(&mut self, mut node: Node) -> Result<()> {
        let op = node.standard_op().unwrap_or_default().to_owned();
        let Upgrade { opset, target, .. } = *self;
        let passes = |version: i64| opset < version && version <= target;
        let has_changed_meaning = match op.as_str() {
            "Upsample" => true,
            "Scan" => opset < 9,
            "Resize" => {
                let mode = node.string("coordinate_transformation_mode");
                opset < 11 || mode == Some("tf_half_pixel_for_nn")
            }
            "BatchNormalization" => node.int("spatial") == Some(0),
            "RoiAlign" => passes(16),
            "DFT" | "GridSample" => passes(20),
            "GroupNormalization" => passes(21),
            _ => false,
        };
        if has_changed_meaning {
            ensure!(
                self.is_for_int8,
                "its {} cannot be brought from opset {opset} to {target}; export it with {target}",
                node.subject()
            );
            bail!(ErrorCode::QuantizationMode.with(format!(
                "INT8 needs opset {OPSET}, and its {op} (node '{}') cannot be brought there from \
                 opset {opset}; export it with {OPSET} or later, or use the mode fp16",
                node.name
            )));
        }
        match op.as_str() {
            "Squeeze" | "Unsqueeze" | "ReduceSum" => self.move_ints(&mut node, &["axes"])?,
            _ if op.starts_with("Reduce") && passes(18) => self.move_ints(&mut node, &["axes"])?,
            "Split" => {
                self.move_ints(&mut node, &["split"])?;
                if passes(18) && node.input(1).is_none() {
                    let count = node.outputs.len() as i64;
                    set_int(&mut node, "num_outputs", count);
                }
            }
            "Slice" => self.move_ints(&mut node, &["starts", "ends", "axes"])?,
            "TopK" if opset < 10 => {
                let count = self.editor.ints(&[node.int("k").unwrap_or(1)])?;
                set_input(&mut node, 1, count);
                drop_attributes(&mut node, &["k"]);
            }
            "Pad" if opset < 11 => {
                self.move_ints(&mut node, &["pads"])?;
                self.move_float(&mut node, "value", 2)?;
            }
            "Clip" => {
                self.move_float(&mut node, "min", 1)?;
                self.move_float(&mut node, "max", 2)?;
            }
            "Dropout" => drop_attributes(&mut node, &["ratio"]),
            "BatchNormalization" => drop_attributes(&mut node, &["spatial"]),
            "Scatter" => node.op_type = "ScatterElements".to_owned(),
            "Softmax" | "LogSoftmax" | "Hardmax" if passes(13) => {
                self.softmax(node);
                return Ok(());
            }
            _ => {}
        }
        self.editor.nodes.push(node);
        Ok(())
    }

    /// Turns attributes into the inputs from the second on.
    fn move_ints(&mut self, node: &mut Node, names: &[&str]) -> Result<()> {
        for (slot, name) in (1..).zip(names) {
            if let Some(values) = node.ints(name).filter(|values| !values.is_empty()) {
                let constant = self.editor.ints(values)?;
                set_input(node, slot, constant);
            }
        }
        drop_attributes(node, names);
        Ok(())
    }

    fn move_float(&mut self, node: &mut Node, name: &str, slot: usize) -> Result<()> {
        let Some(value) = node.float(name) else { return Ok(()) };
        let input = node.input(0).and_then(|input| self.facts.get(input));
        let data_type = input.map_or(DataType::F32, |fact| fact.data_type);
        let constant = self.editor.constant(&Tensor::filled(data_type, &[], value.into())?);
        set_input(node, slot, constant);
        drop_attributes(node, &[name]);
        Ok(())
    }

    /// It used to work on all the axes from `axis` on at once.
    fn softmax(&mut self, mut node: Node) {
        let (input, axis) = (node.input(0).unwrap_or_default(), node.int("axis").unwrap_or(1));
        let rank = self.facts.get(input).map(|fact| fact.shape.len() as i64);
        if axis == -1 || rank == Some(axis + 1) {
            set_int(&mut node, "axis", axis);
            return self.editor.nodes.push(node);
        }
        let shape = self.editor.op("Shape", &[input], &[]);
        let flat = self.editor.op("Flatten", &[input], &[("axis", Value::Int(axis))]);
        let result = self.editor.op(&node.op_type, &[&flat], &[("axis", Value::Int(1))]);
        self.editor.op("Reshape", &[&result, &shape], &[]);
        self.editor.stand_in_for(&node);
    }
}
