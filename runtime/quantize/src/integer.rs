//! Writing layers with INT8 weights: dynamic, as QDQ, or with FP32 arithmetic.

use anyhow::Result;
use rldb_onnx::build::{Value, to_type};
use rldb_onnx::places;
use rldb_onnx::proto::{ModelProto, Node};
use rldb_tensor::{DataType, Tensor};

use crate::edit::{Editor, drop_attributes, set_input, set_int};
use crate::grid::Grid;
use crate::layer::{Kind, Layer, Product, is_set};
use crate::upgrade::upgrade;
use crate::{Calibrated, Mode, Narrowed, Precision, Ranges};

/// Dynamic layers store unsigned levels about this zero point. On x86 without VNNI, ONNX Runtime's
/// sums of unsigned inputs times signed weights saturate.
const UNSIGNED_ZERO: u8 = 128;

pub(crate) fn narrow(
    calibrated: &Calibrated,
    mode: Mode,
    ranges: Ranges,
    chosen: &[bool],
    proto: &mut ModelProto,
    narrowed: &mut Narrowed,
) -> Result<()> {
    let (source, layers) = (&calibrated.network.source, &calibrated.network.layers);
    upgrade(proto, source.model.opset(), &source.facts)?;
    let stored = vec![Vec::new(); calibrated.network.matrices.len()];
    let mut writer = Writer { editor: Editor::new(&proto.graph), calibrated, stored };
    let by_node = places(layers.iter().map(|layer| layer.name.as_str()));
    let by_bias = places(layers.iter().map(|l| l.bias.as_ref().map_or("", |bias| &bias.node)));
    for mut node in std::mem::take(&mut proto.graph.nodes) {
        // The nodes that an upgrade adds have no name.
        let [own, biased] = [&by_node, &by_bias].map(|places| {
            let index = *places.get(node.name.as_str()).filter(|_| !node.name.is_empty())?;
            chosen[index].then(|| (index, &layers[index]))
        });
        if let Some((index, layer)) = biased {
            let is_qdq = mode == Mode::Static && layer.kind != Kind::Recurrent;
            let grid = is_qdq.then(|| calibrated.grid(index, ranges));
            writer.correct_bias(layer, &mut node, grid.as_ref())?;
        }
        let Some((index, layer)) = own else {
            writer.editor.nodes.push(node);
            continue;
        };
        drop_attributes(&mut node, &["alpha"]);
        narrowed.precisions[index] = match (mode, layer.kind) {
            (Mode::Dynamic, Kind::Dense | Kind::Convolution) => {
                writer.dynamic(layer, node)?;
                Precision::Int8
            }
            (Mode::Static, Kind::Dense | Kind::Convolution) => {
                let grid = calibrated.grid(index, ranges);
                node.inputs[0] = writer.through_int8(&node.inputs[0], &grid)?;
                writer.dequantized(layer, node)?;
                Precision::Int8
            }
            (_, Kind::Dense) if node.op_type == "MatMul" => {
                writer.as_gemm(layer, node)?;
                Precision::Int8Weights
            }
            _ => {
                writer.dequantized(layer, node)?;
                Precision::Int8Weights
            }
        };
    }
    writer.editor.finish(&mut proto.graph);
    Ok(())
}

/// The axis of a matrix's channels, and the shape that it is stored in.
type Form = (i64, Vec<usize>);

struct Writer<'a> {
    editor: Editor,
    calibrated: &'a Calibrated,
    /// For each matrix, its dequantized forms so far, with their names.
    stored: Vec<Vec<(Form, String)>>,
}

impl Writer<'_> {
    /// Moves the mean error of the rounding into the layer's bias, which `node` holds.
    ///
    /// With a `grid`, the bias becomes a multiple of the step of the integer sums. A runtime that
    /// turns it into an integer, as ONNX Runtime does, then changes nothing. It also gets back what
    /// the grid's shift takes from the sums.
    fn correct_bias(&mut self, layer: &Layer, node: &mut Node, grid: Option<&Grid>) -> Result<()> {
        let Some(bias) = &layer.bias else { return Ok(()) };
        let mut values = bias.values.clone();
        for (side, product) in layer.products.iter().enumerate() {
            let levels = self.calibrated.levels(product.matrix)?;
            let run = levels.scales.len();
            let depth = self.calibrated.network.matrices[product.matrix].depth;
            for (output, correction) in levels.rounded.corrections.iter().enumerate() {
                let value = &mut values[layer.bias_index(side, output, run)];
                *value += correction;
                let Some(grid) = grid else { continue };
                let step = grid.step * levels.scales[output % run];
                if (*value / step).is_finite() {
                    let own = &levels.rounded.levels[output * depth..][..depth];
                    let sum: f32 = own.iter().map(|&level| f32::from(level)).sum();
                    *value = ((*value / step).round_ties_even() + grid.shift * sum) * step;
                }
            }
        }
        set_input(node, bias.slot, self.editor.floats(&bias.shape, &values)?);
        drop_attributes(node, &["beta"]);
        Ok(())
    }

    /// The levels plus `zero`. A dense layer's have a row for each output.
    fn levels(&self, product: &Product, zero: u8) -> Result<Tensor> {
        let matrix = &self.calibrated.network.matrices[product.matrix];
        let levels = &self.calibrated.levels(product.matrix)?.rounded.levels;
        let shape = match product.shape.len() {
            2 => vec![matrix.outputs(), matrix.depth],
            _ => product.shape.clone(),
        };
        let bytes = levels.iter().map(|&level| (level as u8).wrapping_add(zero)).collect();
        Tensor::from_bytes(if zero == 0 { DataType::I8 } else { DataType::U8 }, shape, bytes)
    }

    fn through_int8(&mut self, input: &str, grid: &Grid) -> Result<String> {
        let (editor, mut input) = (&mut self.editor, input.to_owned());
        if !grid.gains.is_empty() {
            let gains = editor.floats(&[grid.gains.len()], &grid.gains)?;
            input = editor.shared("Mul", &[&input, &gains], 1, &[]).remove(0);
        }
        if grid.shift != 0.0 {
            let shift = editor.floats(&[], &[grid.shift * grid.step])?;
            input = editor.shared("Sub", &[&input, &shift], 1, &[]).remove(0);
        }
        let scale = editor.floats(&[], &[grid.step])?;
        let zero = editor.constant(&Tensor::filled(DataType::I8, &[], 0.0)?);
        let levels = editor.shared("QuantizeLinear", &[&input, &scale, &zero], 1, &[]);
        Ok(editor.shared("DequantizeLinear", &[&levels[0], &scale, &zero], 1, &[]).remove(0))
    }

    /// The node stays, and its weights come from a `DequantizeLinear`.
    fn dequantized(&mut self, layer: &Layer, mut node: Node) -> Result<()> {
        for product in &layer.products {
            let (mut levels, mut axis) = (self.levels(product, 0)?, 0);
            match (layer.kind, node.op_type.as_str()) {
                (Kind::Dense, "Gemm") => set_int(&mut node, "transB", 1),
                (Kind::Dense, _) => (levels, axis) = (levels.transposed(&[1, 0])?, 1),
                (Kind::LeftDense, _) => drop_attributes(&mut node, &["transA"]),
                (Kind::Convolution, _) => {}
                (Kind::Recurrent, _) => axis = 1,
            }
            node.inputs[product.slot] = self.dequantize(product.matrix, levels, axis)?;
        }
        self.editor.nodes.push(node);
        Ok(())
    }

    /// With `x64quantprecision`, ONNX Runtime fails on levels or zero points that have two readers.
    /// It would copy a `DequantizeLinear` that has two, and drop an `Identity` after it. So shared
    /// weights are stored negated, and go through a `Neg`.
    fn dequantize(&mut self, matrix: usize, mut levels: Tensor, axis: i64) -> Result<String> {
        let form = (axis, levels.shape().to_vec());
        if let Some((_, name)) = self.stored[matrix].iter().find(|(other, _)| *other == form) {
            return Ok(name.clone());
        }
        let (editor, scales) = (&mut self.editor, &self.calibrated.levels(matrix)?.scales);
        let is_shared = self.calibrated.network.is_shared(matrix);
        if is_shared {
            let negated = levels.bytes().iter().map(|level| level.wrapping_neg()).collect();
            levels = Tensor::from_bytes(DataType::I8, levels.shape().to_vec(), negated)?;
        }
        let zeros = editor.own_constant(&Tensor::filled(DataType::I8, &[scales.len()], 0.0)?);
        let (levels, scales) =
            (editor.own_constant(&levels), editor.floats(&[scales.len()], scales)?);
        let with = [("axis", Value::Int(axis))];
        let mut name = editor.op("DequantizeLinear", &[&levels, &scales, &zeros], &with);
        if is_shared {
            name = editor.op("Neg", &[&name], &[]);
        }
        self.stored[matrix].push((form, name.clone()));
        Ok(name)
    }

    /// ONNX Runtime would fuse a `MatMul` with its `DequantizeLinear` into a kernel that rounds the
    /// input too. It leaves a transposed `Gemm` alone.
    fn as_gemm(&mut self, layer: &Layer, node: Node) -> Result<()> {
        let (network, input) = (&self.calibrated.network, &node.inputs[0]);
        let rank = network.source.facts.get(input).map(|fact| fact.shape.len());
        let mut gemm = Node { op_type: "Gemm".to_owned(), ..node.clone() };
        if rank == Some(2) {
            return self.dequantized(layer, gemm);
        }
        let Product { shape, .. } = &layer.products[0];
        let (rows, result) = (self.editor.ints(&[-1, shape[0] as i64])?, self.editor.fresh_name());
        gemm.inputs[0] = self.editor.op("Reshape", &[input, &rows], &[]);
        gemm.outputs = vec![result.clone()];
        self.dequantized(layer, gemm)?;
        let editor = &mut self.editor;
        let mut shape = editor.ints(&[shape[1] as i64])?;
        if rank != Some(1) {
            let (whole, start, end) =
                (editor.op("Shape", &[input], &[]), editor.ints(&[0])?, editor.ints(&[-1])?);
            let leading = editor.op("Slice", &[&whole, &start, &end], &[]);
            shape = editor.op("Concat", &[&leading, &shape], &[("axis", Value::Int(0))]);
        }
        editor.op("Reshape", &[&result, &shape], &[]);
        editor.stand_in_for(&node);
        Ok(())
    }

    fn dynamic(&mut self, layer: &Layer, node: Node) -> Result<()> {
        let product = &layer.products[0];
        let mut levels = self.levels(product, UNSIGNED_ZERO)?;
        let scales = &self.calibrated.levels(product.matrix)?.scales;
        let editor = &mut self.editor;
        let mut input = node.inputs[0].clone();
        if is_set(&node, "transA") {
            input = editor.op("Transpose", &[&input], &[("perm", Value::Ints(vec![1, 0]))]);
        }
        let mut integer = Node { name: node.name.clone(), ..Node::default() };
        // One value for each output, shaped to broadcast over a convolution's planes.
        let mut each = vec![1; product.shape.len() - 1];
        each[0] = scales.len();
        if layer.kind == Kind::Convolution {
            integer.op_type = "ConvInteger".into();
            integer.attributes = node.attributes.clone();
        } else {
            integer.op_type = "MatMulInteger".into();
            levels = levels.transposed(&[1, 0])?;
        }
        let quantized = editor.shared("DynamicQuantizeLinear", &[&input], 3, &[]);
        let zero = editor.constant(&Tensor::from_values(&[], &[UNSIGNED_ZERO])?);
        let sums = editor.fresh_name();
        integer.inputs =
            vec![quantized[0].clone(), editor.constant(&levels), quantized[2].clone(), zero];
        integer.outputs = vec![sums.clone()];
        editor.nodes.push(integer);
        let sums = editor.op("Cast", &[&sums], &to_type(DataType::F32));
        let scales = editor.floats(&each, scales)?;
        let scales = editor.op("Mul", &[&quantized[1], &scales], &[]);
        let result = editor.op("Mul", &[&sums, &scales], &[]);
        if let Some(mut addend) = node.input(2).map(String::from) {
            if layer.kind == Kind::Convolution {
                let shape = editor.ints(&each.iter().map(|&n| n as i64).collect::<Vec<_>>())?;
                addend = editor.op("Reshape", &[&addend, &shape], &[]);
            } else if let Some(beta) = node.float("beta").filter(|&beta| beta != 1.0) {
                let beta = editor.floats(&[], &[beta])?;
                addend = editor.op("Mul", &[&addend, &beta], &[]);
            }
            editor.op("Add", &[&result, &addend], &[]);
        }
        editor.stand_in_for(&node);
        Ok(())
    }
}
