//! Joins plain files, such as an encoder and a policy, as the user says that they feed each other.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::build::{Builder, Value};
use rldb_onnx::signature::{Overrides, Signature};
use rldb_onnx::{Dim, Model, Port, metadata};
use rldb_tensor::Tensor;

use super::links::{Feed, Link, Place, Stage, listed, refusal, stages};
use super::{Exposed, Joiner, MAX_STAGES, name_apart};
use crate::built_in;

/// Of our own metadata, these are still true of a policy once other files feed it.
const KEPT_METADATA: [&str; 4] =
    [metadata::ACTION_SPACE, metadata::NOISE, metadata::FREQUENCY_HZ, metadata::CHUNK_STEPS];

/// A stretch of a stage's input.
enum Piece<'a> {
    Fed(&'a Link),
    /// These places of what is left of the input.
    Left(Range<usize>),
}

/// `files` run in their order, each under its name, and the last is the policy. The inputs that no
/// feed fills, and what is left of those that are filled in part, are the inputs of the whole.
/// `overrides` are the user's word on the tensors of the whole.
pub fn join(
    files: &[(String, Model)],
    feeds: &[Feed],
    overrides: &Overrides,
    opset: Option<i64>,
) -> Result<Model> {
    ensure!(files.len() <= MAX_STAGES, "over the limit of {MAX_STAGES} files are to be joined");
    let ((_, policy), earlier) = files.split_last().context("there is nothing to join")?;
    let stages = stages(files);
    let mut links = Vec::new();
    for feed in feeds {
        links.push(feed.link(&stages)?);
    }
    if let Some(idle) = (0..earlier.len()).find(|&at| links.iter().all(|link| link.from.0 != at)) {
        bail!(refusal(format!(
            "'{}' feeds nothing; say which of its outputs, {}, goes to which of {}",
            stages[idle].name,
            listed(&stages[idle..=idle], "output"),
            listed(&stages[idle + 1..], "input")
        )));
    }

    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    let (mut input_places, mut output_places) = (Vec::<Place>::new(), Vec::<Place>::new());
    for (at, stage) in stages.iter().enumerate() {
        let owner = (at < earlier.len()).then_some(stage.name);
        for (index, port) in stage.inputs.iter().enumerate() {
            if let (_, Some(port)) = pieces(port, (at, index), &links)? {
                inputs.push(Exposed { port, stage: owner });
                input_places.push((at, index));
            }
        }
    }
    // The policy's outputs come first, for a program that takes the first for the action.
    for at in [earlier.len()].into_iter().chain(0..earlier.len()) {
        let stage = &stages[at];
        for (index, port) in stage.outputs.iter().enumerate() {
            let is_spent = links.iter().any(|link| link.from == (at, index));
            if !is_spent || is_state(stage, index, &overrides.states) {
                let owner = (at < earlier.len()).then_some(stage.name);
                outputs.push(Exposed { port: port.clone(), stage: owner });
                output_places.push((at, index));
            }
        }
    }
    name_apart(&mut inputs, &mut outputs)?;
    let name_of = |ports: &[Exposed<'_>], places: &[Place], place: Place| {
        Some(ports[places.iter().position(|own| *own == place)?].port.name.clone())
    };

    let latest = files.iter().map(|(_, model)| model.opset()).max().unwrap_or_default();
    let mut joiner = Joiner::new(&inputs, latest, opset)?;
    let (mut results, mut states, mut observed) = (Vec::new(), Vec::new(), Vec::new());
    for (at, stage) in stages.iter().enumerate() {
        let mut values = Vec::new();
        for (index, port) in stage.inputs.iter().enumerate() {
            let left = name_of(&inputs, &input_places, (at, index)).unwrap_or_default();
            let (pieces, rest) = pieces(port, (at, index), &links)?;
            let is_named = overrides.input_name.as_ref() == Some(&left);
            if rest.is_some() && (is_named || is_surely_observed(stage, &port.name)) {
                observed.push(left.clone());
            }
            values.push(assemble(&mut joiner.builder, &pieces, left, &results)?);
        }
        results.push(joiner.add(stage.name, stage.model, &values).context(stage.name.to_owned())?);
        let stated = stage.model.metadata(metadata::STATE).unwrap_or_default();
        for (input, output) in metadata::state_pairs(stated) {
            let place =
                |ports: &[Port], name| Some((at, ports.iter().position(|p| p.name == name)?));
            let input =
                place(&stage.inputs, input).and_then(|it| name_of(&inputs, &input_places, it));
            let output =
                place(&stage.outputs, output).and_then(|it| name_of(&outputs, &output_places, it));
            states.extend(input.zip(output).map(|(to, from)| metadata::state_line(&to, &from)));
        }
    }
    for (output, &(at, index)) in outputs.iter().zip(&output_places) {
        joiner.output(&results[at][index], &output.port);
    }
    describe(&mut joiner.builder, policy, feeds);
    // This is what is known so far. A list that lacks an observation makes no flat row.
    joiner.builder.metadata(metadata::OBSERVATION_ROW, &observed.join("\n"));
    joiner.builder.metadata(metadata::STATE, &states.join("\n"));
    joiner.finish()
}

/// A file's only input is never state, though another file may give an output of its shape.
fn is_surely_observed(stage: &Stage<'_>, input: &str) -> bool {
    let lists =
        |key| stage.model.metadata(key).is_some_and(|all| all.lines().any(|it| it == input));
    stage.inputs.len() == 1 || lists(metadata::OBSERVATION_ROW) || lists(metadata::OBSERVATION_KEYS)
}

/// A recurrent encoder may hand its hidden state to the policy, and still need it back.
fn is_state(stage: &Stage<'_>, output: usize, named: &[(String, String)]) -> bool {
    let name = &stage.outputs[output].name;
    let twin = name.strip_suffix("_out").map(|stem| format!("{stem}_in"));
    // A file that gives nothing but its state has no signature, for want of an action.
    let signature = Signature::first_reading(stage.model, &Overrides::default()).ok();
    signature.is_none_or(|it| it.inputs.iter().any(|input| input.role.fed_from() == Some(name)))
        || stage.inputs.iter().any(|input| Some(&input.name) == twin.as_ref())
        || named.iter().any(|(_, from)| from == name || *from == format!("{}/{name}", stage.name))
}

/// What an input is made of along its last axis, and what is left of it, if anything is.
fn pieces<'a>(
    input: &Port,
    place: Place,
    links: &'a [Link],
) -> Result<(Vec<Piece<'a>>, Option<Port>)> {
    let mut waiting: Vec<&Link> = links.iter().filter(|link| link.to == place).collect();
    match waiting[..] {
        [] => return Ok((Vec::new(), Some(input.clone()))),
        [only @ Link { columns: None, .. }] => return Ok((vec![Piece::Fed(only)], None)),
        _ => {}
    }
    let length = input.dims().last().and_then(Dim::fixed).unwrap_or(0);
    let columns = |link: &Link| link.columns.clone().unwrap_or(0..usize::MAX);
    let (mut pieces, mut reached, mut left) = (Vec::new(), 0, 0);
    loop {
        let next = (0..waiting.len()).min_by_key(|&at| columns(waiting[at]).start);
        let next = next.map(|at| waiting.swap_remove(at));
        let Range { start, end } = next.map_or(length..length, columns);
        let twice = || refusal(format!("input '{}' is fed twice; drop one feed", input.name));
        let gap = start.checked_sub(reached).with_context(twice)?;
        if gap > 0 {
            pieces.push(Piece::Left(left..left + gap));
        }
        (left, reached) = (left + gap, end);
        let Some(link) = next else { break };
        pieces.push(Piece::Fed(link));
    }
    let mut rest = input.clone();
    if let Some(last) = rest.shape.as_mut().and_then(|dims| dims.last_mut()) {
        *last = Dim::Fixed(left);
    }
    Ok((pieces, (left > 0).then_some(rest)))
}

/// `left` names the graph's input that has what no feed gives. `results` are the earlier stages'.
fn assemble(
    builder: &mut Builder,
    pieces: &[Piece<'_>],
    left: String,
    results: &[Vec<String>],
) -> Result<String> {
    let ints = |builder: &mut Builder, values: &[i64]| {
        anyhow::Ok(builder.weight(&Tensor::from_values(&[values.len()], values)?))
    };
    let is_cut = pieces.iter().filter(|piece| matches!(piece, Piece::Left(_))).count() > 1;
    let mut values = Vec::new();
    for piece in pieces {
        values.push(match piece {
            Piece::Fed(Link { from, reshape: None, .. }) => results[from.0][from.1].clone(),
            Piece::Fed(Link { from, reshape: Some(shape), .. }) => {
                let shape = ints(builder, shape)?;
                builder.op("Reshape", &[&results[from.0][from.1], &shape], &[])
            }
            Piece::Left(columns) if is_cut => {
                let start = ints(builder, &[columns.start as i64])?;
                let (end, axis) = (ints(builder, &[columns.end as i64])?, ints(builder, &[-1])?);
                builder.op("Slice", &[&left, &start, &end, &axis], &[])
            }
            Piece::Left(_) => left.clone(),
        });
    }
    if values.len() < 2 {
        return Ok(values.pop().unwrap_or(left));
    }
    let values: Vec<&str> = values.iter().map(String::as_str).collect();
    Ok(builder.op("Concat", &values, &[("axis", Value::Int(-1))]))
}

fn describe(builder: &mut Builder, policy: &Model, feeds: &[Feed]) {
    // The names of our own exports are trusted further than another exporter's.
    builder.proto.producer_name.clone_from(&policy.proto().producer_name);
    for entry in &policy.proto().metadata_props {
        if !entry.key.starts_with("rldb.") || KEPT_METADATA.contains(&&*entry.key) {
            builder.metadata(&entry.key, &entry.value);
        }
    }
    let mut steps = Vec::new();
    for Feed { output, input, columns } in feeds {
        let part = columns.as_ref().map(|it| format!("[{}:{}]", it.start, it.end));
        steps.push(format!("{output} fed to {input}{}", part.unwrap_or_default()));
    }
    steps.extend(built_in(policy.metadata(metadata::BUILT_IN)));
    builder.metadata(metadata::BUILT_IN, &serde_json::json!(steps).to_string());
}
