//! rsl_rl 1 to 6, as legged_gym, Isaac Lab and mjlab run it.

use anyhow::{Result, bail, ensure};
use rldb_record::{ErrorCode, WarningCode};

use super::rsl_rl_distribution::deterministic_action;
use super::{AS_MODULE, Actor, Library, Section};
use crate::net::{Activation, Flow};
use crate::torch::Weights;

pub const LIBRARY: Library =
    Library { name: "rsl_rl", recognises, configs: &["params/agent.yaml"], build, is_idle };

/// Added to the standard deviation, not to the variance.
const NORMALISER_EPSILON: f64 = 0.01;
const RMS_EPSILON: f64 = 1e-6;

const RUNNERS: &[&str] = &["OnPolicyRunner", "OffPolicyRunner", "DistillationRunner"];
const ALGORITHMS: &[&str] = &["PPO", "SAC", "Distillation"];
const PLAIN_CLASSES: &[&str] = &["ActorCritic", "StudentTeacher", "MLPModel"];
const CLASSES: &[&str] = &[
    "ActorCritic",
    "ActorCriticRecurrent",
    "StudentTeacher",
    "StudentTeacherRecurrent",
    "MLPModel",
    "RNNModel",
];

/// Where a checkpoint keeps the parts of the network that acts.
pub struct Layout {
    /// `actor`, or `student` after distillation.
    role: &'static str,
    /// From version 4, each model has a state dict and a section of the YAML to itself.
    pub is_split: bool,
    pub dict: String,
    mlp: String,
    rnn: String,
    normaliser: Option<String>,
}

impl Layout {
    fn of(weights: &Weights<'_>) -> Option<Layout> {
        ["student", "actor"].into_iter().find_map(|role| {
            let is_split = weights.has_under(&format!("{role}_state_dict"));
            let dict = format!("{}_state_dict", if is_split { role } else { "model" });
            let [mlp, rnn, normaliser] = match is_split {
                true => ["mlp", "rnn.rnn", "obs_normalizer"].map(|part| format!("{dict}.{part}")),
                false => [
                    format!("{dict}.{role}"),
                    format!("{dict}.memory_{}.rnn", &role[..1]),
                    format!("{dict}.{role}_obs_normalizer"),
                ],
            };
            // In version 2 the runner owns the normaliser.
            let normalisers = [normaliser, "obs_norm_state_dict".to_owned()];
            let normaliser = normalisers.into_iter().find(|name| weights.has_under(name));
            weights.has_under(&mlp).then_some(Layout { role, is_split, dict, mlp, rnn, normaliser })
        })
    }

    /// Whether version 1 could have saved it. Later versions save the same for a plain actor.
    fn may_be_the_first(&self, weights: &Weights<'_>) -> bool {
        self.role == "actor" && self.normaliser.is_none() && weights.has("model_state_dict.std")
    }
}

/// Many training scripts save a `model_state_dict` with an `actor` in it.
fn recognises(weights: &Weights<'_>) -> bool {
    Layout::of(weights).is_some() && weights.keys().iter().any(|key| key == "iter")
}

fn is_idle(name: &str) -> bool {
    let name = name.strip_prefix("model_state_dict.").unwrap_or(name);
    let modules = [
        "critic",
        "target_critic",
        "memory_c.",
        "teacher",
        "memory_t.",
        "privileged_obs_norm",
        "rnd_",
        "infos.",
        "log_alpha",
        "alpha",
        "reward_norm",
        "return_norm",
        "max_abs_return",
        "discriminator",
        "amp_",
    ];
    let leaf = name.rsplit('.').next().unwrap_or(name);
    modules.iter().any(|module| name.starts_with(module))
        || ["std", "log_std", "std_param", "log_std_param", "_var"].contains(&leaf)
}

fn build(actor: &mut Actor<'_>, config: Option<Section<'_>>) -> Result<()> {
    let Some(layout) = Layout::of(&actor.weights) else { bail!("it has no actor") };
    let is_recurrent = actor.weights.has_under(&layout.rnn);
    let is_residual = actor.weights.has_under(&format!("{}.input_layer", layout.mlp));
    // rsl_rl's own example has everything under `runner`.
    let run = config.map(|root| match root.at("runner").at("algorithm").is_set() {
        true => root.at("runner"),
        false => root,
    });
    let model = run.as_ref().map(|run| checked_model(actor, &layout, run, is_recurrent));
    let model = model.transpose()?;
    let stated = |key: &str| model.as_ref().map(|model| model.at(key));
    if let Some(network) = stated("network_cfg") {
        network.at("class_name").class("rsl_rl", &["ResidualMLP"])?;
        ensure!(network.is_set() == is_residual, network.mismatch("does not fit the weights"));
    }

    let first = match actor.weights.children(&layout.mlp).first() {
        _ if is_recurrent => format!("{}.weight_ih_l0", layout.rnn),
        Some(index) => format!("{}.{index}.weight", layout.mlp),
        None => format!("{}.input_layer.weight", layout.mlp),
    };
    let limit = |key| run.as_ref().map_or(Ok(None), |run| run.at(key).limit());
    let raw = actor.observe(&first)?;
    let mut flow = actor.clip(&raw, "observations", limit("clip_observations")?)?;
    if let Some(module) = &layout.normaliser {
        let mean = actor.statistic(&format!("{module}._mean"), &flow)?;
        let mut deviation = actor.statistic(&format!("{module}._std"), &flow)?;
        deviation.iter_mut().for_each(|value| *value += NORMALISER_EPSILON);
        flow = actor.normalise(&flow, &mean, &deviation)?;
    }
    if is_recurrent {
        let rnn = model.as_ref().map(|model| {
            let size = model.at("rnn_hidden_dim").or(model.at("rnn_hidden_size"));
            [model.at("rnn_type"), size, model.at("rnn_num_layers")]
        });
        flow = actor.recurrent(&flow, &layout.rnn, rnn)?;
    }
    let output = if is_residual {
        residual_mlp(actor, &flow, &layout.mlp)?
    } else {
        let activation = activation(actor, &layout, stated("activation"))?;
        let hidden = stated(&format!("{}_hidden_dims", layout.role));
        let hidden = stated("hidden_dims").zip(hidden).map(|(split, joint)| split.or(joint));
        mlp(actor, &flow, &layout.mlp, &activation, hidden)?
    };
    let action = deterministic_action(actor, &layout, model.as_ref(), &output)?;
    if run.is_none() && !actor.options.has_bounds() {
        actor.net.warnings.push(WarningCode::Conversion.with(
            "no YAML of its run says whether the environment clipped its actions, so no clip is \
             built in; if it did, name the YAML or give the bounds",
        ));
    }
    actor.continuous_action(&action, limit("clip_actions")?)
}

/// The YAML's section on the network that acts, once all but its layers have been checked.
fn checked_model<'a>(
    actor: &mut Actor<'_>,
    layout: &Layout,
    run: &Section<'a>,
    is_recurrent: bool,
) -> Result<Section<'a>> {
    let model = run.at(if layout.is_split { layout.role } else { "policy" }).required()?;
    run.at("class_name").class("rsl_rl", RUNNERS)?;
    let algorithm = run.at("algorithm.class_name").or(run.at("runner.algorithm_class_name"));
    actor.algorithm(algorithm.class("rsl_rl", ALGORITHMS)?)?;
    let named = model.at("class_name").or(run.at("runner.policy_class_name"));
    if let Some(class) = named.class("rsl_rl", CLASSES)? {
        let fits = PLAIN_CLASSES.contains(&class) != is_recurrent
            && (layout.is_split || class.starts_with("Student") == (layout.role == "student"));
        ensure!(fits, named.mismatch("does not fit the weights"));
    }
    check_has_no_additions(&model)?;
    check_has_no_additions(&model.at("distribution_cfg"))?;

    // A run may state both the newer and the older switch, and its version reads only one.
    let newer = match layout.is_split {
        true => model.at("obs_normalization"),
        false => model.at(&format!("{}_obs_normalization", layout.role)),
    };
    let (older, is_there) = (run.at("empirical_normalization"), layout.normaliser.is_some());
    if newer.is_empty_map() && older.is_true()? && !is_there {
        actor.net.warnings.push(WarningCode::Conversion.with(
            "its YAML sets empirical_normalization, but rsl_rl 3 and later ignore that beside an \
             unfilled switch of the actor's own; it was trained with no normaliser, and gets none",
        ));
    } else if older.flag()? != Some(is_there) {
        newer.or(older).check_presence(is_there, "a normaliser")?;
    }
    actor.note_groups(&run.at("obs_groups").at(layout.role).or(run.at("obs_groups.policy")));
    Ok(model)
}

/// Forks add settings such as these to classes whose names they keep.
fn check_has_no_additions(section: &Section<'_>) -> Result<()> {
    let words = ["_activation", "tanh", "squash", "cnn", "clip", "action_scale"];
    for key in section.keys().filter(|key| words.iter().any(|word| key.contains(word))) {
        let setting = section.at(key);
        let is_off = !setting.is_set() || matches!(setting.flag(), Ok(Some(false)));
        ensure!(is_off, setting.unsupported("is set, and rldb does not build that"));
    }
    Ok(())
}

fn activation(
    actor: &mut Actor<'_>,
    layout: &Layout,
    stated: Option<Section<'_>>,
) -> Result<Activation> {
    let is_crelu =
        actor.options.activation.as_deref().is_some_and(|it| it.eq_ignore_ascii_case("crelu"));
    // Version 1 saves no YAML, and builds a plain ReLU under that name.
    if is_crelu && stated.is_none() && layout.may_be_the_first(&actor.weights) {
        actor.net.warnings.push(WarningCode::Conversion.with(
            "crelu is taken for ReLU, as in rsl_rl 1; if a later version trained it, name its \
             YAML, or give the activation as celu",
        ));
        return Ok(Activation::RELU);
    }
    actor.activation(stated)
}

fn mlp(
    actor: &mut Actor<'_>,
    input: &Flow,
    module: &str,
    activation: &Activation,
    hidden: Option<Section<'_>>,
) -> Result<Flow> {
    let (mut flow, mut sizes) = (input.clone(), Vec::new());
    for (at, index) in actor.weights.children(module).into_iter().enumerate() {
        // A gap is a layer without weights, which could be anything.
        ensure!(index == 2 * at, "its actor has layers that rsl_rl does not build; {AS_MODULE}");
        if at > 0 {
            sizes.push(flow.width());
            flow = actor.net.activate(&flow, activation)?;
        }
        flow = actor.dense(&flow, &format!("{module}.{index}"))?;
    }
    ensure!(
        !sizes.is_empty(),
        ErrorCode::NeedsCode
            .with(format!("its actor is not one of rsl_rl's networks; {AS_MODULE}"))
    );
    hidden.map_or(Ok(()), |hidden| hidden.check_sizes(&sizes, input.width()))?;
    Ok(flow)
}

fn residual_mlp(actor: &mut Actor<'_>, input: &Flow, module: &str) -> Result<Flow> {
    let mut flow = actor.norm(input, &format!("{module}.input_norm"))?;
    flow = actor.dense(&flow, &format!("{module}.input_layer"))?;
    for block in actor.weights.children(&format!("{module}.blocks")) {
        let mut inner = flow.clone();
        for half in 1..=2 {
            inner = actor.dense(&inner, &format!("{module}.blocks.{block}.linear{half}"))?;
            inner = actor.norm(&inner, &format!("{module}.blocks.{block}.norm{half}"))?;
            inner = actor.net.activate(&inner, &Activation::RELU)?;
        }
        flow = actor.net.combine("Add", &flow, &inner)?;
    }
    let scale = actor.weights.take(&format!("{module}.output_norm.weight"))?;
    let standard = actor.net.divide_by_rms(&flow, RMS_EPSILON)?;
    flow = actor.net.with_values("Mul", &standard, &scale.to_f64())?;
    actor.dense(&flow, &format!("{module}.output_layer"))
}
