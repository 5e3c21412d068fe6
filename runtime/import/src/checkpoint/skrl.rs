//! skrl's agents, with the models that its runner builds from a YAML.

use anyhow::{Result, bail, ensure};
use rldb_record::ErrorCode;

use super::actor::activation_named;
use super::{AS_MODULE, Actor, Library, Section};
use crate::net::{Activation, Flow};
use crate::torch::Weights;

pub const LIBRARY: Library = Library {
    name: "skrl",
    recognises,
    configs: &["checkpoints/../params/agent.yaml", "params/agent.yaml"],
    build,
    is_idle,
};

const AGENTS: &[&str] =
    &["PPO", "A2C", "AMP", "CEM", "DDPG", "DDQN", "DQN", "RPO", "SAC", "TD3", "TRPO"];
const CLASSES: &[&str] =
    &["GaussianMixin", "MultivariateGaussianMixin", "DeterministicMixin", "CategoricalMixin"];
/// skrl silently leaves out an activation of any other name, which its author cannot have meant.
const ACTIVATIONS: &[&str] =
    &["elu", "leaky_relu", "relu", "selu", "sigmoid", "softplus", "softsign", "tanh"];
const MAX_CONTAINERS: usize = 100;
const MAX_WIDTH: usize = 1 << 24;
const OBSERVATION_SCALER: &str = "observation_preprocessor";
const STATE_SCALER: &str = "state_preprocessor";

fn recognises(weights: &Weights<'_>) -> bool {
    let marks = [OBSERVATION_SCALER, STATE_SCALER, "value_preprocessor"];
    role(weights).is_some()
        || weights.has("policy.log_std_parameter")
        || marks.iter().any(|module| weights.has_under(module))
}

/// The model that acts.
fn role(weights: &Weights<'_>) -> Option<&'static str> {
    let has_container = |role| weights.under(role).any(|name| name.contains("_container."));
    ["policy", "q_network"].into_iter().find(|role| has_container(*role))
}

fn is_idle(name: &str) -> bool {
    // The scaler that the policy does not read belongs to the critic.
    let modules = ["value", "critic", "target_", "discriminator.", "amp_", "policy.value_layer."];
    modules.iter().chain(&[OBSERVATION_SCALER, STATE_SCALER]).any(|module| name.starts_with(module))
        || name == "policy.log_std_parameter"
}

fn build(actor: &mut Actor<'_>, config: Option<Section<'_>>) -> Result<()> {
    let Some(role) = role(&actor.weights) else {
        bail!(
            "it is a checkpoint of skrl whose model is its user's own class, or from before skrl \
             1.3's `network` settings; {AS_MODULE}"
        );
    };
    let Some(root) = config else {
        let what = "each layer's activation, or what is applied to its output";
        bail!(actor.needs_config(ErrorCode::RunConfig, what));
    };
    let model = root.at("models").at(role).required()?;
    actor.algorithm(root.at("agent.class").class("skrl", AGENTS)?)?;
    // skrl 1.3 has a default.
    let class = model.at("class").class("skrl", CLASSES)?.unwrap_or(CLASSES[0]);
    let has_deviation = actor.weights.has("policy.log_std_parameter");
    ensure!(
        class.contains("Gaussian") == has_deviation,
        model.at("class").mismatch("does not fit the weights")
    );

    // What the containers can read, by name: the observation, and each one's output.
    let mut values: Vec<(&str, Flow)> = Vec::new();
    let mut next_module = String::new();
    let network = model.at("network").required()?;
    let containers = network.items();
    ensure!(
        containers.len() <= MAX_CONTAINERS,
        network.mismatch(&format!("is over the limit of {MAX_CONTAINERS} containers"))
    );
    for container in containers {
        let name = container.at("name").required()?.text()?.unwrap_or_default();
        let module = format!("{role}.{name}_container");
        let input = container.at("input").required()?;
        if values.is_empty() {
            values.push(observation(actor, &root, &input, &module)?);
        }
        let mut flow = joined(actor, &values, &input)?;
        let count = layers(actor, &mut flow, &module, &container)?;
        next_module = format!("{module}.{count}");
        values.push((name, flow));
    }
    let shared_head = format!("{role}.{role}_layer");
    let is_shared = actor.weights.has_under(&shared_head);
    let head = if is_shared { shared_head } else { next_module };
    let output = output(actor, &values, &model.at("output").required()?, &head)?;

    if class == "CategoricalMixin" || role == "q_network" {
        return actor.discrete_action(&output, &[output.width()], false);
    }
    // A Gaussian's `clip_actions` clips its samples alone.
    let switch = if has_deviation { "clip_mean_actions" } else { "clip_actions" };
    if model.at(switch).is_true()? {
        // The graph's last clip is to these bounds.
        let why = format!("its {switch} clips its actions to the environment's bounds");
        actor.given_bounds(output.width(), &why)?;
    }
    actor.continuous_action(&output, None)
}

/// The scaled observation, with the word that the YAML has for it.
fn observation<'a>(
    actor: &mut Actor<'_>,
    root: &Section<'_>,
    input: &Section<'a>,
    module: &str,
) -> Result<(&'a str, Flow)> {
    let word = input.text()?.unwrap_or_default().trim();
    let reads_states = match word.trim_start_matches("Shape.") {
        "STATES" => true,
        "OBSERVATIONS" => false,
        _ => bail!(input.unsupported("is not the whole observation")),
    };
    let first = actor.weights.children(module).first().copied();
    let Some(first) = first else {
        bail!(input.mismatch("is of a container that the weights lack"))
    };
    let flow = actor.observe(&format!("{module}.{first}.weight"))?;
    // In skrl 1 both words mean the observation, whose scaler is named for states. skrl 2 tells them
    // apart, but renames that scaler in a YAML which does not mention the new name.
    let agent = root.at("agent");
    let is_new = agent.at(OBSERVATION_SCALER).is_written();
    let key = if is_new && !reads_states { OBSERVATION_SCALER } else { STATE_SCALER };
    let is_renamed = !is_new && actor.weights.has_under(OBSERVATION_SCALER);
    ensure!(!(is_renamed && reads_states), input.mismatch("does not fit the weights' scaler"));
    let scaler = if is_renamed { OBSERVATION_SCALER } else { key };
    let is_stated = agent.at(key).class("skrl", &["RunningStandardScaler"])?.is_some();
    ensure!(
        is_stated == actor.weights.has_under(scaler),
        agent.at(key).mismatch("does not fit the weights")
    );
    if !is_stated {
        // A scaler that is left over must be that of another model, such as an asymmetric critic.
        let (other, its_word) = match scaler {
            STATE_SCALER => (OBSERVATION_SCALER, "OBSERVATIONS"),
            _ => (STATE_SCALER, "STATES"),
        };
        let is_read = |role| {
            let containers = root.at("models").at(role).at("network").items();
            containers
                .iter()
                .any(|it| it.at("input").as_text().is_some_and(|it| it.contains(its_word)))
        };
        let is_another_s =
            agent.at(other).is_set() && ["value", "critic", "critic_1"].into_iter().any(is_read);
        ensure!(
            is_another_s || !actor.weights.has_under(other),
            agent.at(key).mismatch(&format!("is not set, but the weights have a {other}"))
        );
        return Ok((word, flow));
    }
    let settings = agent.at(&format!("{key}_kwargs"));
    let epsilon = settings.at("epsilon").number()?.unwrap_or(1e-8);
    let threshold = settings.at("clip_threshold");
    let limit = if threshold.is_set() { threshold.limit()? } else { Some(5.0) };
    let mean = actor.statistic(&format!("{scaler}.running_mean"), &flow)?;
    let mut deviation = actor.statistic(&format!("{scaler}.running_variance"), &flow)?;
    deviation.iter_mut().for_each(|value| *value = value.sqrt() + epsilon);
    let standard = actor.normalise(&flow, &mean, &deviation)?;
    Ok((word, actor.clip(&standard, "normalised observations", limit)?))
}

/// A container's input: a name, or `concatenate([a, b])` of names.
fn joined(actor: &mut Actor<'_>, values: &[(&str, Flow)], input: &Section<'_>) -> Result<Flow> {
    let text = input.text()?.unwrap_or_default().replace(' ', "");
    let names = match call(&text) {
        Some(("concatenate", list)) => list.trim_matches(['[', ']', '(', ')']),
        _ => &text,
    };
    let mut parts = Vec::new();
    for name in names.split(',') {
        match values.iter().rfind(|(known, _)| *known == name) {
            Some((_, flow)) => parts.push(flow.clone()),
            None => bail!(input.unsupported("is not a name, or a concatenation of names")),
        }
    }
    let flow = actor.net.concat(&parts);
    ensure!(
        flow.width() <= MAX_WIDTH,
        input.mismatch(&format!("is over the limit of {MAX_WIDTH} values"))
    );
    Ok(flow)
}

/// Applies a container's layers to `flow`, and returns the number of its modules.
fn layers(
    actor: &mut Actor<'_>,
    flow: &mut Flow,
    module: &str,
    container: &Section<'_>,
) -> Result<usize> {
    let (layers, activations) = (container.at("layers").items(), container.at("activations"));
    let each = activations.items();
    ensure!(
        each.len() <= 1 || each.len() == layers.len(),
        activations.mismatch("does not fit the layers")
    );
    let mut count = 0;
    for (at, layer) in layers.iter().enumerate() {
        count += 1;
        let size = match layer.keys().next() {
            Some("flatten") => continue,
            None if layer.as_text().is_some() => continue,
            None => layer.clone(),
            Some("linear") => layer.at("linear"),
            Some(_) => bail!(layer.unsupported("is not a linear layer")),
        };
        let name = format!("{module}.{}", count - 1);
        ensure!(actor.weights.has_under(&name), layer.mismatch("is a layer that the weights lack"));
        *flow = actor.dense(flow, &name)?;
        let size = size.at("out_features").or(size.at("features")).or(size);
        // A size may also be a word such as ACTIONS, which the weights cannot be held against.
        if let Some(size) = size.items().first().filter(|size| size.as_text().is_none()) {
            size.check_sizes(&[flow.width()], 0)?;
        }
        let stated =
            each.get(at).or(each.first()).filter(|it| it.is_set() && it.as_text() != Some(""));
        if let Some(stated) = stated {
            stated.class("skrl", ACTIVATIONS)?;
            let activation = actor.activation(Some(stated.clone()))?;
            *flow = actor.net.activate(flow, &activation)?;
            count += 1;
        }
    }
    Ok(count)
}

/// `ACTIONS`, which is the layer `head`, or the last container's name. It may have an activation
/// around it, and a factor before or after that, as in `2 * tanh(ACTIONS)`.
fn output(
    actor: &mut Actor<'_>,
    values: &[(&str, Flow)],
    stated: &Section<'_>,
    head: &str,
) -> Result<Flow> {
    let unsupported = || stated.unsupported("is more than a factor and an activation of ACTIONS");
    let text = stated.text()?.unwrap_or_default().replace(' ', "");
    let factor_in = |text: &str| text.parse::<f32>().ok().filter(|it| it.is_finite());
    let (factor, rest) = match text.split_once('*') {
        Some((factor, rest)) if factor_in(factor).is_some() => (factor_in(factor), rest),
        Some((rest, factor)) => (Some(factor_in(factor).ok_or_else(unsupported)?), rest),
        None => (None, &*text),
    };
    let (activation, source) = match call(rest) {
        Some((name, source)) if ACTIVATIONS.contains(&name) => (activation_named(name), source),
        _ => (Some(Activation::Identity), rest),
    };
    let mut flow = match values.last() {
        Some((name, last)) if *name == source => last.clone(),
        Some((_, last)) if source.trim_start_matches("Shape.") == "ACTIONS" => {
            ensure!(
                actor.weights.has_under(head),
                stated.mismatch("is a layer that the weights lack")
            );
            actor.dense(last, head)?
        }
        _ => bail!(unsupported()),
    };
    flow = actor.net.activate(&flow, &activation.ok_or_else(unsupported)?)?;
    if text != source {
        actor.net.built_in(format!("the output {text}"));
    }
    factor.map_or(Ok(flow.clone()), |factor| actor.net.with_scalar("Mul", &flow, factor.into()))
}

/// The function and the argument of `f(x)`.
fn call(text: &str) -> Option<(&str, &str)> {
    text.strip_suffix(')')?.split_once('(')
}
