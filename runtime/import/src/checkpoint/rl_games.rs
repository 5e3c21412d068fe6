//! rl_games' `actor_critic` network, as its deterministic player runs it.

use anyhow::{Result, bail, ensure};
use rldb_record::{ErrorCode, WarningCode};

use super::{AS_MODULE, Actor, Library, Section};
use crate::Unrecorded;
use crate::net::{Activation, Flow};

pub const LIBRARY: Library = Library {
    name: "rl_games",
    recognises: |weights| weights.has_under(NETWORK),
    // The second is IsaacGymEnvs' place.
    configs: &["nn/../params/agent.yaml", "nn/../config.yaml", "params/agent.yaml"],
    build,
    is_idle,
};

const NETWORK: &str = "model.a2c_network";
const MLP: &str = "model.a2c_network.actor_mlp";
const VARIANCE_EPSILON: f64 = 1e-5;
const NORMALISED_LIMIT: f64 = 5.0;
const RESCALES: &str = "rl_games rescales its actions to the environment's bounds";
const MODELS: &[&str] =
    &["continuous_a2c_logstd", "continuous_a2c", "discrete_a2c", "multi_discrete_a2c"];

/// The parts of a YAML that bear on the action.
struct Run<'a> {
    params: Section<'a>,
    network: Section<'a>,
    /// The wrapper's clips.
    observation_limit: Option<f64>,
    action_limit: Option<f64>,
    /// The size of the action space that the wrapper shows to the player.
    bound: Option<f64>,
}

impl<'a> Run<'a> {
    fn of(root: &Section<'a>) -> Result<Run<'a>> {
        let is_isaac_gym = root.at("train.params").is_set();
        let (params, observations, actions) = match is_isaac_gym {
            true => ("train.params", "task.env.clipObservations", "task.env.clipActions"),
            false => ("params", "params.env.clip_observations", "params.env.clip_actions"),
        };
        let (params, action_limit) = (root.at(params).required()?, root.at(actions).limit()?);
        let network = params.at("network").required()?;
        network.at("name").required()?.class("rl_games", &["actor_critic"])?;
        Ok(Run {
            observation_limit: root.at(observations).limit()?,
            // Isaac Lab makes its clip the action space, so a clip of 100 multiplies the actions.
            bound: if is_isaac_gym { Some(1.0) } else { action_limit },
            action_limit,
            params,
            network,
        })
    }
}

fn is_idle(name: &str) -> bool {
    let part = name.strip_prefix("model.").unwrap_or(name);
    let part = part.strip_prefix("a2c_network.").unwrap_or(part);
    let idle = [
        "value",
        "sigma",
        "critic_",
        "c_rnn.",
        "c_layer_norm.",
        "reward_mean_std.",
        "assymetric_vf_",
        "central_val_stats.",
        "scaler.",
        "env_state.",
    ];
    idle.iter().any(|idle| part.starts_with(idle))
}

fn build(actor: &mut Actor<'_>, config: Option<Section<'_>>) -> Result<()> {
    let run = config.as_ref().map(Run::of).transpose()?;
    let part = |name: &str| format!("{NETWORK}.{name}");
    ensure!(
        !actor.weights.has_under(&part("actor_cnn")),
        "it has a CNN, which is not read; {AS_MODULE}"
    );
    // A network with a separate critic has the prefix, and an old version does not nest its layer.
    let rnn = ["a_rnn.rnn", "rnn.rnn", "a_rnn", "rnn"].map(part);
    let rnn = rnn.into_iter().find(|name| actor.weights.has(&format!("{name}.weight_ih_l0")));
    let stated_rnn = run.as_ref().map(|run| run.network.at("rnn"));
    match &stated_rnn {
        Some(stated) => {
            ensure!(stated.is_set() == rnn.is_some(), stated.mismatch("does not fit the weights"))
        }
        None => ensure!(
            rnn.is_none(),
            actor.needs_config(ErrorCode::RunConfig, "its activation or the order of its layers")
        ),
    }
    let is_continuous = actor.weights.has_under(&part("mu"));
    if run.is_none() {
        let mut missing = Unrecorded::default();
        if actor.options.activation.is_none() {
            missing.0.push(actor.needs_config(ErrorCode::Activation, "its activation"));
        }
        missing.0.extend(actor.missing_bounds(RESCALES).filter(|_| is_continuous));
        missing.check()?;
    }
    let option = |name| stated_rnn.as_ref().map_or(Ok(false), |stated| stated.at(name).is_true());
    let is_rnn_first = option("before_mlp")?;

    let firsts = [format!("{MLP}.0.weight"), format!("{MLP}.linears.0.weight")];
    let first = firsts.into_iter().find(|name| !is_rnn_first && actor.weights.has(name));
    let first = first.or_else(|| Some(format!("{}.weight_ih_l0", rnn.as_ref()?)));
    let raw = actor.observe(&first.unwrap_or_else(|| format!("{MLP}.0.weight")))?;
    let observation = normalised(actor, &raw, run.as_ref())?;
    let mut flow = observation.clone();
    if !is_rnn_first {
        flow = mlp(actor, &flow, run.as_ref())?;
    }
    if let Some((module, stated)) = rnn.zip(stated_rnn.as_ref()) {
        if !is_rnn_first && option("concat_input")? {
            flow = actor.net.concat(&[flow, observation.clone()]);
        }
        flow = actor.recurrent(
            &flow,
            &module,
            Some(["name", "units", "layers"].map(|key| stated.at(key))),
        )?;
        let norms = ["a_layer_norm", "layer_norm"].map(part);
        let norm = norms.iter().find(|name| actor.weights.has_under(name));
        stated.at("layer_norm").check_presence(norm.is_some(), "one")?;
        flow = norm.map_or(Ok(flow.clone()), |norm| actor.norm(&flow, norm))?;
        if option("concat_output")? {
            flow = actor.net.concat(&[flow, observation]);
        }
    }
    if is_rnn_first {
        flow = mlp(actor, &flow, run.as_ref())?;
    }

    if let Some(run) = &run {
        let named = run.params.at("model.name").required()?;
        let fits = named
            .class("rl_games", MODELS)?
            .is_some_and(|it| it.starts_with("cont") == is_continuous);
        ensure!(fits, named.mismatch("does not fit the weights"));
        actor.note_groups(&run.params.at("env.obs_groups.obs"));
        let is_ppo = run.params.at("config.ppo").flag()? != Some(false);
        actor.algorithm(Some(if is_ppo { "PPO" } else { "A2C" }))?;
    }
    if is_continuous {
        return continuous_action(actor, &flow, run.as_ref());
    }
    let heads = actor.weights.children(&part("logits"));
    let mut scores = Vec::new();
    for head in &heads {
        scores.push(actor.dense(&flow, &part(&format!("logits.{head}")))?);
    }
    if heads.is_empty() {
        scores.push(actor.dense(&flow, &part("logits"))?);
    }
    let (joined, counts) =
        (actor.net.concat(&scores), Vec::from_iter(scores.iter().map(Flow::width)));
    actor.discrete_action(&joined, &counts, !heads.is_empty())
}

fn normalised(actor: &mut Actor<'_>, raw: &Flow, run: Option<&Run<'_>>) -> Result<Flow> {
    let flow = actor.clip(raw, "observations", run.and_then(|run| run.observation_limit))?;
    let mut found = None;
    // An old version keeps its statistics beside the model, and the player loads those last.
    for module in ["model.running_mean_std", "running_mean_std"] {
        if actor.weights.has(&format!("{module}.running_mean")) {
            let mean = actor.statistic(&format!("{module}.running_mean"), &flow)?;
            found = Some((mean, actor.statistic(&format!("{module}.running_var"), &flow)?));
        }
    }
    if let Some(run) = run {
        run.params.at("config.normalize_input").check_presence(found.is_some(), "a normaliser")?;
    }
    let Some((mean, variance)) = found else { return Ok(flow) };
    let deviation = Vec::from_iter(variance.iter().map(|it| (it + VARIANCE_EPSILON).sqrt()));
    let standard = actor.normalise(&flow, &mean, &deviation)?;
    actor.clip(&standard, "normalised observations", Some(NORMALISED_LIMIT))
}

/// Every layer has the activation, the last one too.
fn mlp(actor: &mut Actor<'_>, input: &Flow, run: Option<&Run<'_>>) -> Result<Flow> {
    let stated = run.map(|run| run.network.at("mlp"));
    let activation = actor.activation(stated.as_ref().map(|mlp| mlp.at("activation")))?;
    let (mut flow, mut sizes) = (input.clone(), Vec::new());
    for index in actor.weights.children(MLP) {
        let module = format!("{MLP}.{index}");
        if actor.weights.rank(&format!("{module}.weight")) == Some(1) {
            flow = actor.norm(&flow, &module)?;
            continue;
        }
        flow = actor.dense(&flow, &module)?;
        flow = actor.net.activate(&flow, &activation)?;
        sizes.push(flow.width());
    }
    // D2RL gives the input to each layer again, and normalises all but the first before activating.
    let dense_layers = actor.weights.children(&format!("{MLP}.linears"));
    for &index in &dense_layers {
        let norm = format!("{MLP}.norm_layers.{index}");
        if index > 0 {
            flow = actor.net.concat(&[flow, input.clone()]);
        }
        flow = actor.dense(&flow, &format!("{MLP}.linears.{index}"))?;
        if index > 0 {
            flow = actor.norm(&flow, &norm)?;
        }
        flow = actor.net.activate(&flow, &activation)?;
        if index == 0 {
            flow = actor.norm(&flow, &norm)?;
        }
        sizes.push(flow.width());
    }
    if let Some(stated) = stated {
        stated.at("d2rl").check_presence(!dense_layers.is_empty(), "its layers")?;
        stated.at("units").check_sizes(&sizes, 0)?;
    }
    Ok(flow)
}

fn continuous_action(actor: &mut Actor<'_>, flow: &Flow, run: Option<&Run<'_>>) -> Result<()> {
    let mut mean = actor.dense(flow, &format!("{NETWORK}.mu"))?;
    let (count, limit) = (mean.width(), run.and_then(|run| run.action_limit));
    match run {
        Some(run) => {
            let stated = run.network.at("space.continuous").required()?.at("mu_activation");
            if let Some(activation) = stated.activation()?.filter(|it| *it != Activation::Identity)
            {
                actor
                    .net
                    .built_in(format!("{} of the actions", stated.as_text().unwrap_or_default()));
                mean = actor.net.activate(&mean, &activation)?;
            }
            if run.params.at("config.clip_actions").flag()? == Some(false) {
                return actor.continuous_action(&mean, limit);
            }
        }
        None => actor.net.warnings.push(WarningCode::Conversion.with(
            "without its run's YAML it is built with the player's defaults: no mu_activation, \
             actions clamped and rescaled, and observations not clipped; name the YAML if the run \
             changed any of those",
        )),
    }
    let stated = run.and_then(|run| run.bound).map(|it| [vec![-it; count], vec![it; count]]);

    let [low, high] = match stated {
        Some(stated) if !actor.options.has_bounds() => stated,
        Some(stated) if actor.given_bounds(count, RESCALES).is_ok_and(|given| given == stated) => stated,
        Some([_, high]) => bail!(ErrorCode::ActionBounds.with(format!(
            "{RESCALES}, and its run's YAML makes those [-{0}, {0}]; leave the bounds out, and clip \
             the exported file if you want narrower ones",
            high[0]
        ))),
        None => actor.given_bounds(count, RESCALES)?,
    };
    let clamped = actor.clip(&mean, "the network's outputs", Some(1.0))?;
    let action = actor.net.rescale(&clamped, &low, &high)?;
    actor.lies_within(&low, &high);
    // A clip at the bounds themselves changes nothing.
    actor.continuous_action(&action, limit.filter(|&limit| limit < high[0]))
}
