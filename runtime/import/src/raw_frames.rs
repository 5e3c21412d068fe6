//! Puts the grey and resize of Atari's `WarpFrame` in front of an exported policy.
//!
//! Weights and sums are whole numbers that float32 holds exactly, so the order of a sum does not
//! matter and every backend gives the same pixels.

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::build::{Builder, Value, to_type};
use rldb_onnx::{Dim, Model, metadata};
use rldb_record::ErrorCode;
use rldb_tensor::pixels::{AreaWeights, GREY_DIVISOR, GREY_WEIGHTS};
use rldb_tensor::{DataType, Tensor};
use serde_json::{Value as Json, json};

const PREFIX: &str = metadata::RAW_FRAMES_PREFIX;
/// Past this, a backend that multiplies by the reciprocal could round a mean the other way.
const MAX_DIVISOR: u32 = 20_000;
const MAX_SIDE: usize = 4096;

/// The model's image input, a stack of grey frames, becomes a stack of RGB frames of `size`.
pub fn with_raw_frames(model: &Model, size: [usize; 2]) -> Result<Model> {
    let (name, [stack, rows, columns]) = image_input(model)?;
    let [height, width] = size;
    ensure!(
        (rows..=MAX_SIDE).contains(&height) && (columns..=MAX_SIDE).contains(&width),
        ErrorCode::RawFrames.with(format!(
            "the raw frames' size {height},{width} must be from the policy's own {rows},{columns} \
             to {MAX_SIDE},{MAX_SIDE}, since frames are not enlarged; give the height and width of \
             the environment's frames"
        ))
    );
    let down = AreaWeights::new(height, rows);
    let across = AreaWeights::new(width, columns);
    let divisor = down.divisor * across.divisor;
    ensure!(
        divisor <= MAX_DIVISOR,
        ErrorCode::RawFrames.with(format!(
            "float32 cannot resize {height},{width} to {rows},{columns} exactly, since they have \
             too few factors in common; resize the frames yourself, and export without raw frames"
        ))
    );

    let mut front = Front(Builder { proto: model.proto().clone() });
    let mut policy = std::mem::take(&mut front.0.proto.graph.nodes);
    let grey = front.grey(name, height * width)?;
    let grey = front.reshape(&grey, &[height, width])?;
    let sums = front.sum_rows(&grey, &down)?;
    let sums = front.sum_columns(&sums, &across, width, divisor)?;
    let small = front.divide(&sums, divisor)?;
    let small = front.reshape(&small, &[stack, rows, columns])?;
    // TensorRT allows no UINT8 inside a graph, and a policy that only casts its frames needs none.
    let mut readers = policy.iter().filter(|node| node.dependencies().contains(&name));
    let small = match readers.all(|node| node.op_type == "Cast") {
        true => front.clip_to_bytes(&small)?,
        false => front.cast(&small, DataType::U8),
    };

    let Front(mut builder) = front;
    let uses = policy.iter_mut().flat_map(|node| &mut node.inputs);
    uses.filter(|input| *input == name).for_each(|input| input.clone_from(&small));
    builder.proto.graph.nodes.append(&mut policy);
    builder.proto.graph.inputs.clear();
    let raw_shape = [stack, height, width, 3];
    for port in model.inputs() {
        let mut dims = port.dims().to_vec();
        if port.name == name {
            dims.splice(1.., raw_shape.map(Dim::Fixed));
        }
        builder.input(&port.name, port.data_type, dims);
    }
    // That key marks inputs whose channels may be swapped from last to first, which these are not.
    builder.proto.metadata_props.retain(|entry| entry.key != metadata::IMAGES);
    let mut changed = builder.finish()?;
    describe(&mut changed, name, raw_shape, [rows, columns]);
    Ok(changed)
}

fn parsed(model: &Model, key: &str) -> Json {
    model.metadata(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// In a `Dict`, the part that is called `name`.
fn space_of<'a>(space: &'a mut Json, name: &str) -> Option<&'a mut Json> {
    if space.get("spaces").is_none() {
        return Some(space).filter(|space| space.is_object());
    }
    let mut parts = space["spaces"].as_array_mut()?.iter_mut();
    parts.find(|part| part[0] == name)?.get_mut(1).filter(|part| part.is_object())
}

/// Its name and shape. Channels that are colours, not frames, would give wrong actions.
fn image_input(model: &Model) -> Result<(&str, [usize; 3])> {
    if let Some(size) = model.metadata(metadata::RAW_FRAMES) {
        bail!("it takes raw frames of {size} already; start from the trained policy");
    }
    let name = model.metadata(metadata::IMAGES);
    let Some(port) = model.inputs().iter().find(|port| Some(port.name.as_str()) == name) else {
        bail!(ErrorCode::RawFrames.with(
            "raw frames need a policy with exactly one image input, as rldb exports it; export \
             without them"
        ));
    };
    let shape = match port.dims() {
        &[_, Dim::Fixed(stack), Dim::Fixed(rows), Dim::Fixed(columns)] => [stack, rows, columns],
        _ => [0; 3],
    };
    let mut space = parsed(model, metadata::OBSERVATION_SPACE);
    ensure!(
        port.data_type == DataType::U8
            && !shape.contains(&0)
            && space_of(&mut space, &port.name).is_some_and(|own| own["shape"] == json!(shape)),
        ErrorCode::RawFrames.with(format!(
            "raw frames need the image '{}' as uint8 with its channels first; export it without \
             another observation shape or normalisation statistics, or without raw frames",
            port.name
        ))
    );
    let greys = |wrapper: &Json| {
        let name = wrapper["name"].as_str().unwrap_or_default();
        name.ends_with("AtariWrapper") || name.ends_with("WarpFrame")
    };
    match parsed(model, metadata::WRAPPERS).as_array() {
        Some(wrappers) => ensure!(
            wrappers.iter().any(greys),
            ErrorCode::RawFrames.with(
                "it was not trained behind AtariWrapper or WarpFrame, whose steps would be built \
                 in; export without raw frames"
            )
        ),
        None => ensure!(
            !shape[0].is_multiple_of(3),
            ErrorCode::RawFrames.with(format!(
                "its {} channels may be colours, and raw frames become grey frames; name \
                 AtariWrapper in the zoo's config.yml, or export without raw frames",
                shape[0]
            ))
        ),
    }
    Ok((&port.name, shape))
}

fn describe(model: &mut Model, name: &str, raw_shape: [usize; 4], [rows, columns]: [usize; 2]) {
    let [_, height, width, _] = raw_shape;
    let mut space = parsed(model, metadata::OBSERVATION_SPACE);
    if let Some(own) = space_of(&mut space, name) {
        own["shape"] = json!(raw_shape);
    }
    let mut steps = parsed(model, metadata::BUILT_IN).as_array().cloned().unwrap_or_default();
    steps.insert(0, format!("{height}×{width} RGB frames made grey and {rows}×{columns}").into());
    model.set_metadata(metadata::OBSERVATION_SPACE, space.to_string());
    model.set_metadata(metadata::BUILT_IN, Json::from(steps).to_string());
    model.set_metadata(metadata::RAW_FRAMES, format!("{height},{width}"));
}

/// The new nodes, under names that the policy's own do not have.
struct Front(Builder);

impl Front {
    fn op(&mut self, op: &str, inputs: &[&str], with: &[(&str, Value)]) -> String {
        let name = format!("{PREFIX}{}/{}", op.to_lowercase(), self.0.proto.graph.nodes.len());
        self.0.node(op, inputs, &[&name], with);
        self.0.proto.graph.nodes.last_mut().into_iter().for_each(|node| node.name = name.clone());
        name
    }

    fn constant(&mut self, data_type: DataType, shape: &[usize], all: Vec<f64>) -> Result<String> {
        self.0.weight(&Tensor::from_f64(data_type, shape, all)?);
        let weights = &mut self.0.proto.graph.initializers;
        let name = format!("{PREFIX}weight/{}", weights.len());
        weights.last_mut().into_iter().for_each(|weight| weight.name = name.clone());
        Ok(name)
    }

    fn cast(&mut self, value: &str, to: DataType) -> String {
        self.op("Cast", &[value], &to_type(to))
    }

    /// It changes no pixel, but tells `quantize` their range.
    fn clip_to_bytes(&mut self, value: &str) -> Result<String> {
        let least = self.constant(DataType::F32, &[], vec![0.0])?;
        let most = self.constant(DataType::F32, &[], vec![255.0])?;
        Ok(self.op("Clip", &[value, &least, &most], &[]))
    }

    /// Into as many rows of `shape` as there are.
    fn reshape(&mut self, value: &str, shape: &[usize]) -> Result<String> {
        let whole = [-1.0].into_iter().chain(shape.iter().map(|&length| length as f64)).collect();
        let whole = self.constant(DataType::I64, &[shape.len() + 1], whole)?;
        Ok(self.op("Reshape", &[value, &whole], &[]))
    }

    /// Cuts `value` into runs, and sums each by `spans`. Half of `divisor` is added for rounding,
    /// and a half more, which keeps each quotient clear of the whole numbers.
    fn sum_runs(
        &mut self,
        value: &str,
        spans: &[(usize, Vec<u32>)],
        divisor: u32,
    ) -> Result<String> {
        let run = spans.last().map_or(0, |(first, weights)| first + weights.len());
        let mut matrix = vec![0.0; run * spans.len()];
        for (output, (first, weights)) in spans.iter().enumerate() {
            for (input, &weight) in (*first..).zip(weights) {
                matrix[input * spans.len() + output] = weight.into();
            }
        }
        let matrix = self.constant(DataType::F32, &[run, spans.len()], matrix)?;
        let halves = vec![f64::from(divisor / 2) + 0.5; spans.len()];
        let halves = self.constant(DataType::F32, &[spans.len()], halves)?;
        let runs = self.reshape(value, &[run])?;
        Ok(self.op("Gemm", &[&runs, &matrix, &halves], &[]))
    }

    fn divide(&mut self, sums: &str, divisor: u32) -> Result<String> {
        let divisor = self.constant(DataType::F32, &[], vec![divisor.into()])?;
        let quotients = self.op("Div", &[sums, &divisor], &[]);
        Ok(self.op("Floor", &[&quotients], &[]))
    }

    /// Several pixels go in each row of the product, since one with a single output is slow.
    fn grey(&mut self, frames: &str, pixels: usize) -> Result<String> {
        let together = 1 << pixels.trailing_zeros().min(4);
        let spans: Vec<_> = (0..together).map(|at| (3 * at, GREY_WEIGHTS.to_vec())).collect();
        let frames = self.cast(frames, DataType::F32);
        let sums = self.sum_runs(&frames, &spans, GREY_DIVISOR)?;
        self.divide(&sums, GREY_DIVISOR)
    }

    /// Each output row covers only a few, so they are picked out and added, with no transpose.
    fn sum_rows(&mut self, frames: &str, down: &AreaWeights) -> Result<String> {
        let spans = &down.spans;
        let mut sum: Option<String> = None;
        for tap in 0..spans.iter().map(|(_, weights)| weights.len()).max().unwrap_or(0) {
            let (mut rows, mut factors) = (Vec::new(), Vec::new());
            for (first, weights) in spans {
                rows.push((first + tap.min(weights.len() - 1)) as f64);
                factors.push(weights.get(tap).copied().unwrap_or(0).into());
            }
            let rows = self.constant(DataType::I64, &[spans.len()], rows)?;
            let factors = self.constant(DataType::F32, &[spans.len(), 1], factors)?;
            let picked = self.op("Gather", &[frames, &rows], &[("axis", Value::Int(1))]);
            let term = self.op("Mul", &[&picked, &factors], &[]);
            sum = Some(match sum {
                Some(sum) => self.op("Add", &[&sum, &term], &[]),
                None => term,
            });
        }
        sum.context("a frame has no rows")
    }

    /// The weights repeat after each `across.divisor` columns, so one period of them will do.
    fn sum_columns(
        &mut self,
        frames: &str,
        across: &AreaWeights,
        width: usize,
        divisor: u32,
    ) -> Result<String> {
        let period = across.spans.len() * across.divisor as usize / width;
        self.sum_runs(frames, &across.spans[..period], divisor)
    }
}
