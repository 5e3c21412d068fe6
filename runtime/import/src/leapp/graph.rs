//! Joins a bundle's stages into one graph, whose state is the bundle's feedback.
//!
//! Whoever runs a policy starts its state at zero, and a bundle's may start anywhere. So one more
//! state, `started_in`, is zero only at an episode's first step, and the graph then puts the initial
//! values in place of the others. To store each state less its initial value would round it.

use anyhow::{Context, Result};
use rldb_onnx::build::{Builder, to_type};
use rldb_onnx::{Dim, Model, Port, metadata};
use rldb_tensor::{DataType, Tensor};

use super::description::{Description, Origin, Slot};
use crate::join::{Exposed, Joiner, name_apart};

/// `stages` are the graphs, and `initial` has a value for some of the bundle's inputs. The first of
/// the graph's outputs are the bundle's `published` ones.
pub(super) fn joined(
    bundle: &Description<'_>,
    stages: &[Model],
    initial: &[Option<Tensor>],
    opset: Option<i64>,
) -> Result<Model> {
    let exposed = |slot: &Slot<'_>| Exposed {
        port: slot.port.clone(),
        stage: Some(bundle.stages[slot.stage].name),
    };
    // These hold indices of the bundle's tensors, and a pair holds indices of these.
    let (mut taken, mut given) = (bundle.observed.clone(), bundle.published.clone());
    let mut pairs = Vec::new();
    for (input, origin) in bundle.origins.iter().enumerate() {
        if let Origin::Feedback(output) = *origin {
            let known = (bundle.published.len()..given.len()).find(|&at| given[at] == output);
            pairs.push((taken.len(), known.unwrap_or(given.len())));
            taken.push(input);
            given.extend(known.is_none().then_some(output));
        }
    }
    let mut inputs: Vec<_> = taken.iter().map(|&at| exposed(&bundle.inputs[at])).collect();
    let mut outputs: Vec<_> = given.iter().map(|&at| exposed(&bundle.outputs[at])).collect();
    // An action that is also fed back comes out twice, so that a clip changes only the action.
    for at in bundle.published.len()..given.len() {
        if bundle.published.contains(&given[at]) {
            outputs[at].port.name.push_str("_fed_back");
        }
    }
    let rows = batch_size(&inputs, bundle.observed.len());
    let has_flag = initial.iter().any(Option::is_some);
    if has_flag {
        let flag =
            |name| Exposed { port: Port::fixed(name, DataType::F32, &[rows]), stage: Some("rldb") };
        pairs.push((inputs.len(), outputs.len()));
        inputs.push(flag("started_in"));
        outputs.push(flag("started_out"));
    }
    name_apart(&mut inputs, &mut outputs)?;

    let latest = stages.iter().map(Model::opset).max().unwrap_or_default();
    let mut joiner = Joiner::new(&inputs, latest, opset)?;
    let mut values = vec![String::new(); bundle.inputs.len()];
    let flag = &inputs[inputs.len() - 1].port.name;
    for (&index, Exposed { port, .. }) in taken.iter().zip(&inputs) {
        values[index] = match &initial[index] {
            Some(first) => state_or(&mut joiner.builder, port, first, flag, rows)?,
            None => port.name.clone(),
        };
    }
    // The stages' outputs, which come in the order of the bundle's.
    let mut results = Vec::<String>::new();
    for (at, (stage, model)) in bundle.stages.iter().zip(stages).enumerate() {
        let mut own = Vec::new();
        for index in (0..values.len()).filter(|&index| bundle.inputs[index].stage == at) {
            own.push(match bundle.origins[index] {
                Origin::Output(output) => results[output].clone(),
                _ => values[index].clone(),
            });
        }
        let made = joiner.add(stage.name, model, &own);
        results.extend(made.with_context(|| format!("stage '{}'", stage.name))?);
    }
    for (&index, output) in given.iter().zip(&outputs) {
        joiner.output(&results[index], &output.port);
    }
    if has_flag {
        let one = joiner.builder.weight(&Tensor::filled(DataType::F32, &[rows], 1.0)?);
        let started = joiner.builder.op("Max", &[flag, &one], &[]);
        joiner.output(&started, &outputs[outputs.len() - 1].port);
    }

    let (mut row, mut states) = (Vec::new(), Vec::new());
    row.extend(inputs[..bundle.observed.len()].iter().map(|input| input.port.name.as_str()));
    for (input, output) in pairs {
        states.push(metadata::state_line(&inputs[input].port.name, &outputs[output].port.name));
    }
    joiner.builder.metadata(metadata::OBSERVATION_ROW, &row.join("\n"));
    joiner.builder.metadata(metadata::STATE, &states.join("\n"));
    joiner.finish()
}

/// State with three axes is `[layers, batch, size]` in PyTorch.
fn batch_axis(state: &Port, rows: usize) -> Option<usize> {
    let axes: &[usize] = if state.dims().len() == 3 { &[1, 0] } else { &[0] };
    axes.iter().copied().find(|&axis| state.dims().get(axis) == Some(&Dim::Fixed(rows)))
}

/// A bundle that was traced with several environments has a row for each, which starts on its own.
fn batch_size(inputs: &[Exposed<'_>], observed: usize) -> usize {
    let (observations, states) = inputs.split_at(observed);
    let [Dim::Fixed(rows), _, ..] = *observations[0].port.dims() else { return 1 };
    let is_shared = observations.iter().all(|it| it.port.dims().first() == Some(&Dim::Fixed(rows)))
        && states.iter().all(|it| batch_axis(&it.port, rows).is_some());
    if is_shared { rows } else { 1 }
}

/// The value that is `state` once `flag` is set, and `first` until then.
fn state_or(
    builder: &mut Builder,
    state: &Port,
    first: &Tensor,
    flag: &str,
    rows: usize,
) -> Result<String> {
    let cast = |builder: &mut Builder, value: &str, to: DataType| {
        builder.op("Cast", &[value], &to_type(to))
    };
    let mut shape = vec![1; state.dims().len()];
    if let Some(axis) = batch_axis(state, rows) {
        shape[axis] = rows as i64;
    }
    let shape = builder.weight(&Tensor::from_values(&[shape.len()], &shape)?);
    let flag = builder.op("Reshape", &[flag, &shape], &[]);
    let has_started = cast(builder, &flag, DataType::Bool);
    if state.data_type.is_float() || state.data_type == DataType::I64 {
        let first = builder.weight(first);
        return Ok(builder.op("Where", &[&has_started, &state.name, &first], &[]));
    }
    // ONNX Runtime has no `Where` for bools, or for most of the narrow integers.
    let first = builder.weight(&first.cast(DataType::I64)?);
    let wide = cast(builder, &state.name, DataType::I64);
    let chosen = builder.op("Where", &[&has_started, &wide, &first], &[]);
    Ok(cast(builder, &chosen, state.data_type))
}
