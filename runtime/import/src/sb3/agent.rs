//! What an agent's `data` says: its algorithm, its spaces and how its policy was set up.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::data::{Data, as_number};
use super::torch_activation;
use crate::archive::Budget;
use crate::needs_code;
use crate::net::Activation;
use crate::pickle::Object;
use crate::space::{self, Parts, Space};

/// The policies that act alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    ActorCritic,
    Recurrent,
    Maskable,
    Dqn,
    QrDqn,
    Td3,
    Sac,
    Ars,
    ArsLinear,
}

pub struct Agent {
    pub family: Family,
    pub version: Option<String>,
    pub observation_space: Parts,
    /// Old HER agents join `observation` and `desired_goal`, and ignore `achieved_goal`.
    pub is_old_her: bool,
    pub action_space: Space,
    pub activation: Activation,
    pub uses_sde: bool,
    /// The numbers and flags among `policy_kwargs`. A list such as `sde_net_arch` is a flag that is set.
    settings: HashMap<String, f64>,
}

impl Data {
    /// The algorithm's name, then the others that it goes by. A custom policy class hides them.
    pub fn algo_names(&self) -> Option<Vec<&'static str>> {
        let (_, mut names) = self.required("policy_class", |class| identify(class, self)).ok()?;
        if self.has("model_class") {
            names.insert(0, "her");
        } else if self.names_class("replay_buffer_class", "Her") {
            names.push("her");
        }
        Some(names)
    }
}

impl Agent {
    pub fn read(data: &Data, version: Option<String>, budget: &Budget) -> Result<Agent> {
        let (family, _) = data.required("policy_class", |class| identify(class, data))?;
        let is_old_her = data.has("model_class");
        let is_on_policy =
            matches!(family, Family::ActorCritic | Family::Recurrent | Family::Maskable);
        let mut agent = Agent {
            family,
            version,
            observation_space: data
                .required("observation_space", |space| space::read_parts(space, budget))?,
            is_old_her,
            action_space: data.required("action_space", |space| Space::read(space, budget))?,
            activation: if is_on_policy { Activation::TANH } else { Activation::RELU },
            uses_sde: data.number("use_sde") == Some(1.0),
            settings: HashMap::new(),
        };
        if data.unpickled("policy_kwargs", |kwargs| agent.read_kwargs(kwargs))?.is_none() {
            let plain =
                data.0.get("policy_kwargs").and_then(Value::as_object).into_iter().flatten();
            let number = |value: &Value| as_number(value).or(value.is_array().then_some(1.0));
            agent.settings =
                plain.filter_map(|(key, value)| Some((key.clone(), number(value)?))).collect();
        }
        if is_old_her {
            agent.observation_space = goal_parts(data).unwrap_or(agent.observation_space);
        }
        Ok(agent)
    }

    fn read_kwargs(&mut self, kwargs: Object<'_>) -> Result<()> {
        const MAX_KEY_BYTES: usize = 64;
        let entries = kwargs
            .entries()
            .filter(|_| kwargs.maker().is_none_or(|(module, _)| module == "collections"));
        for (key, value) in entries.context("its policy_kwargs are damaged; save it again")? {
            match key {
                "activation_fn" => self.activation = torch_activation::read(value)?,
                "features_extractor_class" => {
                    let standard = ["FlattenExtractor", "NatureCNN", "CombinedExtractor"];
                    let is_standard = value.global().is_some_and(|(module, name)| {
                        module == "stable_baselines3.common.torch_layers"
                            && standard.contains(&name)
                    });
                    ensure!(is_standard, needs_code("it has a custom features extractor"));
                }
                "sde_net_arch" if !value.is_none() => {
                    self.settings.insert(key.to_owned(), 1.0);
                }
                _ if key.len() <= MAX_KEY_BYTES => {
                    self.settings.extend(value.number().map(|number| (key.to_owned(), number)))
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn setting(&self, key: &str) -> Option<f64> {
        self.settings.get(key).copied()
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.setting(key).map_or(default, |value| value != 0.0)
    }

    /// Versions are not semver, and the oldest files have none.
    pub fn is_older_than(&self, major: u32, minor: u32) -> bool {
        let mut numbers =
            self.version.as_deref().unwrap_or("").split(|c: char| !c.is_ascii_digit());
        let mut next = || numbers.next().and_then(|number| number.parse().ok()).unwrap_or(0);
        (next(), next()) < (major, minor)
    }
}

/// The zip does not name its algorithm. The policy's class gives the family, and the algorithm's
/// own settings tell its members apart.
fn identify(class: Object<'_>, data: &Data) -> Result<(Family, Vec<&'static str>)> {
    let custom = || needs_code("it has a custom policy class");
    let (module, name) = class.global().ok_or_else(custom)?;
    let is_ddpg =
        data.number("policy_delay") == Some(1.0) && data.number("target_noise_clip") == Some(0.0);
    let (family, names): (_, &[_]) = match module.trim_end_matches(".policies") {
        "stable_baselines3.common" if data.has("cg_max_steps") => (Family::ActorCritic, &["trpo"]),
        "stable_baselines3.common" if data.has("n_epochs") => (Family::ActorCritic, &["ppo"]),
        "stable_baselines3.common" => (Family::ActorCritic, &["a2c"]),
        "sb3_contrib.common.recurrent" => (Family::Recurrent, &["recurrentppo", "ppo_lstm"]),
        "sb3_contrib.common.maskable" => (Family::Maskable, &["maskableppo", "ppo_mask"]),
        "stable_baselines3.dqn" => (Family::Dqn, &["dqn"]),
        "sb3_contrib.qrdqn" => (Family::QrDqn, &["qrdqn"]),
        "stable_baselines3.td3" => (Family::Td3, if is_ddpg { &["ddpg"] } else { &["td3"] }),
        "stable_baselines3.sac" => (Family::Sac, &["sac"]),
        "sb3_contrib.tqc" => (Family::Sac, &["tqc"]),
        "sb3_contrib.crossq" => (Family::Sac, &["crossq"]),
        "sb3_contrib.ars" if name == "ARSLinearPolicy" => (Family::ArsLinear, &["ars"]),
        "sb3_contrib.ars" => (Family::Ars, &["ars"]),
        other if other.starts_with("sbx.") => {
            bail!("it is an SBX agent, whose weights are JAX's; only PyTorch agents are supported")
        }
        _ => bail!(custom()),
    };
    Ok((family, names.to_vec()))
}

/// Old HER agents save a flat space. Their last observation still shows the parts.
fn goal_parts(data: &Data) -> Option<Parts> {
    let read = |last: Object<'_>| {
        let part = |key: &str| {
            let batch = last.get(key)?.array()?;
            Some((
                Some(key.to_owned()),
                Space::unbounded(batch.shape().get(1..).filter(|_| !batch.is_empty())?).ok()?,
            ))
        };
        Ok(["observation", "desired_goal", "achieved_goal"]
            .into_iter()
            .map(part)
            .collect::<Option<Parts>>())
    };
    ["_last_obs", "_last_original_obs"]
        .into_iter()
        .find_map(|key| data.unpickled(key, read).ok()??)
}
