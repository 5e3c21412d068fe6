//! Finds the tensors that the user's feeds name, and checks that they fit.

use std::ops::Range;

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Facts;
use rldb_onnx::signature::same_but_for_ones;
use rldb_onnx::{Dim, Model, Port, shape_text};
use rldb_record::ErrorCode;

/// The user's word that an output of one file goes to an input of a later one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Feed {
    /// Either name may begin with its file's, as `encoder/output` does.
    pub output: String,
    pub input: String,
    /// The places along the input's last axis, if the output is only a part of it.
    pub columns: Option<Range<usize>>,
}

/// A file's ports have the batch axis of the joined graph.
pub(super) struct Stage<'a> {
    pub name: &'a str,
    pub model: &'a Model,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

/// The index of a stage, and of one of its ports.
pub(super) type Place = (usize, usize);

pub(super) struct Link {
    pub from: Place,
    pub to: Place,
    pub columns: Option<Range<usize>>,
    /// The shape that the output must be given first, if it differs in axes of length 1.
    pub reshape: Option<Vec<i64>>,
}

const BATCH: &str = "batch";

fn open_batch(model: &Model) -> Option<&Dim> {
    model.inputs().first()?.dims().first().filter(|dim| dim.fixed().is_none())
}

/// The whole takes any batch only if each file does, and otherwise one observation.
pub(super) fn stages(files: &[(String, Model)]) -> Vec<Stage<'_>> {
    let is_dynamic = files.iter().all(|(_, model)| open_batch(model).is_some());
    let batch = if is_dynamic { Dim::Open(BATCH.to_owned()) } else { Dim::Fixed(1) };
    let mut stages = Vec::new();
    for (name, model) in files {
        let (mut inputs, mut outputs) = (model.inputs().to_vec(), model.outputs().to_vec());
        for dims in inputs.iter_mut().chain(&mut outputs).filter_map(|port| port.shape.as_mut()) {
            if let Some(dim) = dims.iter_mut().find(|dim| Some(&**dim) == open_batch(model)) {
                dim.clone_from(&batch);
            }
        }
        stages.push(Stage { name, model, inputs, outputs });
    }
    stages
}

/// The shape for one observation, if nothing but the batch is open.
fn single(port: &Port) -> Option<Vec<usize>> {
    let length = |dim: &Dim| match dim {
        Dim::Open(symbol) if symbol == BATCH => Some(1),
        dim => dim.fixed(),
    };
    port.shape.as_ref()?.iter().map(length).collect()
}

impl Stage<'_> {
    /// Exporters often leave the length of an output open, though the graph fixes it.
    fn computed_shape(&self, output: &str) -> Option<Vec<usize>> {
        let shapes: Vec<Vec<usize>> = self.inputs.iter().map(single).collect::<Option<_>>()?;
        let pinned = self.model.prepared(&shapes, &[output]).ok()?;
        Some(Facts::of(&pinned).get(output)?.shape.clone())
    }
}

pub(super) fn refusal(message: String) -> rldb_record::Error {
    ErrorCode::Feed.with(message)
}

fn ports_of<'a>(stage: &'a Stage<'_>, side: &str) -> &'a [Port] {
    if side == "input" { &stage.inputs } else { &stage.outputs }
}

/// The inputs or the outputs of some stages, as a feed would name them, with their shapes.
pub(super) fn listed(stages: &[Stage<'_>], side: &str) -> String {
    let mut all = Vec::new();
    for stage in stages {
        for port in ports_of(stage, side) {
            all.push(format!("{}/{} {}", stage.name, port.name, shape_text(port.dims())));
        }
    }
    all.join(", ")
}

fn find(stages: &[Stage<'_>], among: Range<usize>, side: &str, name: &str) -> Result<Place> {
    let mut found = Vec::new();
    for at in among.clone() {
        let own = name.strip_prefix(stages[at].name).and_then(|rest| rest.strip_prefix('/'));
        for (index, port) in ports_of(&stages[at], side).iter().enumerate() {
            if port.name == name || Some(&*port.name) == own {
                found.push((at, index));
            }
        }
    }
    let count = match found[..] {
        [only] => return Ok(only),
        [] => "no",
        _ => "more than one",
    };
    let choices = listed(&stages[among], side);
    bail!(refusal(format!("{count} {side} that could be meant is '{name}'; choose from {choices}")))
}

impl Feed {
    pub(super) fn link(&self, stages: &[Stage<'_>]) -> Result<Link> {
        let Feed { output, input, columns } = self;
        let from = find(stages, 0..stages.len() - 1, "output", output)?;
        let to = find(stages, from.0 + 1..stages.len(), "input", input)?;
        let (source, target) = (&stages[from.0].outputs[from.1], &stages[to.0].inputs[to.1]);
        let misfit = |remedy: &str| {
            let [from, to] = [source, target].map(|port| shape_text(port.dims()));
            let (gives, takes) = (source.data_type, target.data_type);
            refusal(format!("'{output}' is {gives} {from}, and '{input}' {takes} {to}; {remedy}"))
        };
        ensure!(source.data_type == target.data_type, misfit("feed tensors of one type"));
        let given = stages[from.0].computed_shape(&source.name).or_else(|| single(source));
        let mut link = Link { from, to, columns: columns.clone(), reshape: None };
        let Some((given, mut wanted)) = given.zip(single(target)) else {
            let is_alike = columns.is_none() && source.shape == target.shape;
            ensure!(is_alike, misfit("export both with no open axis but the batch"));
            return Ok(link);
        };
        let (mut dims, width) = (target.dims().to_vec(), given.last().copied().unwrap_or(1));
        if let Some(columns) = columns {
            let length = dims.last().and_then(Dim::fixed).unwrap_or(0);
            ensure!(
                !columns.is_empty() && columns.end <= length,
                misfit(&format!("choose places from 0 up to {length}"))
            );
            let last = dims.len() - 1;
            (dims[last], wanted[last]) = (Dim::Fixed(columns.len()), columns.len());
        }
        // With several long axes, it would be a guess which of the others is the batch.
        let is_vector = wanted.iter().filter(|&&length| length != 1).count() <= 1;
        ensure!(
            given == wanted || (is_vector && same_but_for_ones(&given, &wanted)),
            misfit(&format!(
                "if it is a part of that input, say which {width} places it takes, as in \
                 {input}[0:{width}] for the first"
            ))
        );
        if is_vector && source.dims() != dims {
            let length = |dim: &Dim| dim.fixed().map_or(-1, |length| length as i64);
            link.reshape = Some(dims.iter().map(length).collect());
        }
        Ok(link)
    }
}
