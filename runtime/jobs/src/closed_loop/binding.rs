//! Works out how a model's tensors meet an environment's spaces, or why they cannot.

use anyhow::{Context, Result, bail, ensure};
use rldb_env::{Part, Space, Spec};
use rldb_measure::rollout::{Binding, Choice, Feed, Place, Source};
use rldb_onnx::metadata;
use rldb_onnx::signature::{InputRole, OutputRole, same_but_for_ones};
use rldb_tensor::{DataType, strided_offsets, strides};

use crate::model_file::ModelFile;
use crate::rows::output_batch_axis;
use crate::runner::Runner;

const REMEDY: &str = "use the environment and the wrappers that it was trained with \
                      (--frame-stack, --time-feature, --atari)";

/// With the chance that a random action replaces the policy's.
pub fn bind(
    runner: &mut Runner,
    model: &ModelFile,
    spec: &Spec,
    is_stochastic: bool,
) -> Result<(Binding, f64)> {
    let (mut feeds, mut states) = (Vec::new(), Vec::new());
    for (index, input) in runner.signature.inputs.iter().enumerate() {
        let shape = &runner.inputs[index].shape;
        let outer = shape[..input.batch_axis.unwrap_or(0)].iter().product();
        let place = Place { tensor: index, outer };
        let source = match (&input.role, model.metadata(metadata::NOISE)) {
            (InputRole::State { output }, _) => {
                let from = runner.outputs.iter().position(|info| info.name == *output);
                states.push((
                    output_place(runner, from.context("its state is not computed")?)?,
                    place,
                ));
                continue;
            }
            (InputRole::Unused, _) => continue,
            (InputRole::EpisodeStart, _) => Source::EpisodeStart,
            (InputRole::Mask, _) => Source::Mask,
            (_, Some(lasting)) if input.port.name == metadata::NOISE_INPUT => {
                Source::Noise { lasts_an_episode: lasting == "episode" }
            }
            _ => Source::Observed(observed(runner, index, spec)?),
        };
        feeds.push(Feed { place, source });
    }
    runner.warnings.extend(doubts(runner, model, spec));
    let mut results = runner.output_indices(OutputRole::Action);
    let mut choice = choice_for(runner, &spec.action).map_err(|error| {
        anyhow::anyhow!("{error} in {}; use the environment that it was trained in", spec.id)
    })?;
    let mut random_share = 0.0;
    if is_stochastic {
        match sampling(runner, model, &spec.action, &choice)? {
            Sampling::InGraph => {}
            Sampling::EpsilonGreedy(rate) => random_share = rate,
            Sampling::FromScores(outputs) => {
                (results, choice) = (outputs, Choice::Drawn(score_parts(runner, &spec.action)))
            }
        }
    }
    let places = |outputs: Vec<usize>| -> Result<Vec<Place>> {
        outputs.into_iter().map(|index| output_place(runner, index)).collect()
    };
    let mut scores = runner.output_indices(OutputRole::Scores);
    scores.retain(|index| spec.action.is_discrete && !results.contains(index));
    let binding = Binding {
        feeds,
        states,
        results: places(results)?,
        choice,
        scores: places(scores)?,
        batch_size: runner.batch_size,
        couples_rows: model.couples_rows(),
        resets_backend: model.graph().is_none(),
    };
    Ok((binding, random_share))
}

fn output_place(runner: &Runner, index: usize) -> Result<Place> {
    let info = &runner.outputs[index];
    let axis = output_batch_axis(&runner.signature, &info.name, &info.shape, runner.batch_size)?;
    Ok(Place { tensor: index, outer: info.shape[..axis.unwrap_or(0)].iter().product() })
}

/// For each element of a row of the input, its index in the environment's observation.
pub(super) fn observed(runner: &Runner, input: usize, spec: &Spec) -> Result<Vec<u32>> {
    let (name, row) = (&runner.inputs[input].name, runner.row_shape(input));
    let parts = parts_for(runner, input, spec)?;
    let start =
        |part: usize| spec.observation[..part].iter().map(Part::element_count).sum::<usize>();
    let size: usize = parts.iter().map(|&part| spec.observation[part].element_count()).sum();
    let shape = match parts[..] {
        [only] => spec.observation[only].shape.clone(),
        _ => vec![size],
    };
    if same_but_for_ones(&shape, &row) || same_but_for_ones(&[size], &row) {
        let ranges = parts.iter().map(|&part| start(part)..start(part + 1));
        return Ok(ranges.flatten().map(|index| index as u32).collect());
    }
    // Stable Baselines3 moves an image's channels to the front, and an export may ask for them last.
    let mut orders = [[2, 0, 1], [1, 2, 0]].into_iter().filter(|_| shape.len() == 3);
    let Some(order) = orders.find(|order| order.map(|axis| shape[axis])[..] == row) else {
        bail!("input '{name}' takes {row:?}, and {} gives {shape:?}; {REMEDY}", spec.id);
    };
    let steps = order.map(|axis| strides(&shape)[axis] as isize);
    Ok(strided_offsets(&row, start(parts[0]), &steps).map(|index| index as u32).collect())
}

fn parts_for(runner: &Runner, input: usize, spec: &Spec) -> Result<Vec<usize>> {
    let keyed =
        |key: &str| spec.observation.iter().position(|part| part.key.as_deref() == Some(key));
    let (name, is_main) = (&runner.inputs[input].name, input == runner.signature.main_input);
    let size: usize = runner.row_shape(input).iter().product();
    let size_of = |parts: &[usize]| {
        parts.iter().map(|&at| spec.observation[at].element_count()).sum::<usize>()
    };
    // HER before Stable Baselines3 1.1 took these two in one row.
    let goal_row: Option<Vec<usize>> =
        ["observation", "desired_goal"].into_iter().map(keyed).collect();
    match (goal_row.filter(|parts| runner.inputs.len() == 1 && size_of(parts) == size), keyed(name))
    {
        (Some(parts), _) => Ok(parts),
        (_, Some(part)) => Ok(vec![part]),
        _ if is_main && spec.observation.len() == 1 => Ok(vec![0]),
        _ => {
            let keys: Vec<&str> =
                spec.observation.iter().filter_map(|part| part.key.as_deref()).collect();
            let has = if keys.is_empty() { "one array".to_owned() } else { keys.join(", ") };
            bail!(
                "{} has nothing for input '{name}', since it observes {has}; name the inputs \
                 after its keys, or for recurrent state pass --state IN=OUT or \
                 --episode-start-input",
                spec.id
            )
        }
    }
}

fn doubts(runner: &Runner, model: &ModelFile, spec: &Spec) -> Vec<String> {
    let mut doubts = Vec::new();
    if !spec.has_masks && runner.signature.inputs.iter().any(|input| input.role == InputRole::Mask)
    {
        doubts.push(format!("{} has no action masks, so every action is allowed", spec.id));
    }
    let gives_pixels =
        spec.observation.iter().any(|part| part.dtype == "uint8" && part.shape.len() > 2);
    let takes_floats = runner.inputs[runner.signature.main_input].data_type != DataType::U8;
    if gives_pixels && takes_floats && model.metadata(metadata::SOURCE).is_none() {
        doubts.push(
            "it gets pixels from 0 to 255; if it wants 0 to 1, add --scale-pixels".to_owned(),
        );
    }
    doubts
}

fn width(runner: &Runner, role: OutputRole) -> usize {
    let sizes = runner.output_indices(role).into_iter();
    sizes.map(|index| runner.outputs[index].shape.iter().product::<usize>()).sum::<usize>()
        / runner.batch_size
}

fn choices(space: &Space) -> Vec<(usize, f64)> {
    space.bounds().map(|(low, high)| ((high - low + 1.0).min(1e9) as usize, low)).collect()
}

/// A policy for a `MultiBinary` space has one logit for each switch.
fn score_parts(runner: &Runner, space: &Space) -> Vec<(usize, f64)> {
    let has_one_each = width(runner, OutputRole::Scores) == space.element_count();
    choices(space)
        .into_iter()
        .map(|(count, low)| (if has_one_each { 1 } else { count }, low))
        .collect()
}

/// How the model's action outputs become an action of the space.
pub fn choice_for(runner: &Runner, space: &Space) -> Result<Choice> {
    let (given, wanted) = (width(runner, OutputRole::Action), space.element_count());
    let outputs = runner.output_indices(OutputRole::Action);
    let is_float = outputs.iter().all(|&index| runner.outputs[index].data_type.is_float());
    if !space.is_discrete {
        let is_scores =
            outputs.iter().any(|&at| runner.signature.outputs[at].is_scores_in_place_of_action());
        ensure!(is_float && !is_scores, "its actions are discrete, and they are continuous");
        ensure!(given == wanted, "it gives {given} action values, and there are {wanted}");
        return Ok(Choice::AsGiven);
    }
    let total: usize = choices(space).iter().map(|(count, _)| count).sum();
    if is_float && given == total && given != wanted {
        return Ok(Choice::Best(choices(space)));
    }
    let scores = width(runner, OutputRole::Scores);
    let is_binary = total == 2 * wanted && !space.shape.is_empty();
    let scores_fit = scores == 0 || scores == total || (is_binary && scores == wanted);
    let counted = if given == wanted { scores } else { given };
    ensure!(
        given == wanted && scores_fit,
        "it chooses among {counted} actions, and there are {total}"
    );
    Ok(Choice::AsGiven)
}

enum Sampling {
    /// Or not at all, where the library does not.
    InGraph,
    EpsilonGreedy(f64),
    FromScores(Vec<usize>),
}

/// What `predict(deterministic=False)` does.
fn sampling(
    runner: &mut Runner,
    model: &ModelFile,
    space: &Space,
    choice: &Choice,
) -> Result<Sampling> {
    let rate = model.metadata(metadata::EXPLORATION_RATE).and_then(|rate| rate.parse().ok());
    let is_q_learning = matches!(model.metadata(metadata::ALGO), Some("dqn" | "qrdqn"));
    let samples_itself = runner.signature.outputs_with(OutputRole::Action).any(|o| o.is_sampled);
    let role = if *choice == Choice::AsGiven { OutputRole::Scores } else { OutputRole::Action };
    let scores = runner.output_indices(role);
    Ok(match (model.metadata(metadata::NOISE), rate) {
        (_, Some(rate)) => Sampling::EpsilonGreedy(rate),
        (Some("none"), _) => {
            runner
                .warnings
                .push("its algorithm never samples, so its actions stay deterministic".to_owned());
            Sampling::InGraph
        }
        (Some(_), _) => Sampling::InGraph,
        _ if samples_itself => Sampling::InGraph,
        _ if space.is_discrete && !is_q_learning && !scores.is_empty() => {
            if model.metadata(metadata::SOURCE).is_none() {
                runner.warnings.push("its scores are taken to be logits".to_owned());
            }
            Sampling::FromScores(scores)
        }
        _ => bail!(
            "it does not hold the distribution that its actions were drawn from; give the agent's \
             own file in its place, or drop --stochastic"
        ),
    })
}
