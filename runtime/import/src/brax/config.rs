//! The `ppo_network_config.json` that Brax saves with a checkpoint: its network factory's arguments.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_record::ErrorCode;
use serde_json::Value;

use super::actor::{Actor, Head};

/// A real one has about 1 KB.
const MAX_BYTES: usize = 1 << 18;

/// Without a file, it states nothing.
#[derive(Default)]
pub struct Config {
    saved: Value,
    pub name: String,
}

impl Config {
    pub fn read(path: Option<&Path>) -> Result<Config> {
        let Some(path) = path else { return Ok(Config::default()) };
        let name = path.display().to_string();
        let mut text = Vec::new();
        File::open(path)
            .and_then(|file| {
                rldb_console::text(file).take(MAX_BYTES as u64 + 1).read_to_end(&mut text)
            })
            .with_context(|| ErrorCode::RunConfig.with(format!("cannot read {name}")))?;
        Config::parse(&text, name)
    }

    pub fn parse(text: &[u8], name: String) -> Result<Config> {
        ensure!(text.len() <= MAX_BYTES, refusal(&name, "is over the limit of 256 KB"));
        let config = match serde_json::from_slice(text) {
            Ok(saved) => Config { saved, name },
            Err(error) => bail!(refusal(&name, &format!("is not JSON ({error})"))),
        };
        // Playground writes the environment's settings as a `config.json` nearby.
        ensure!(
            config.saved["network_factory_kwargs"].is_object(),
            refusal(&config.name, "has no network_factory_kwargs")
        );
        ensure!(
            !config.has("latent_vision"),
            "it was trained by Brax's behaviour cloning, which does not record whether it squashes \
             its actions; export it to ONNX with your own code"
        );
        Ok(config)
    }

    fn argument(&self, name: &str) -> &Value {
        &self.saved["network_factory_kwargs"][name]
    }

    fn has(&self, argument: &str) -> bool {
        !self.argument(argument).is_null()
    }

    /// Nothing, if the value is absent. A value of the wrong type is never passed over.
    fn typed<T>(&self, name: &str, value: &Value, read: Option<T>) -> Result<Option<T>> {
        ensure!(
            read.is_some() || value.is_null(),
            refusal(&self.name, &format!("has {value} for {name}"))
        );
        Ok(read)
    }

    fn text(&self, name: &str) -> Result<Option<&str>> {
        self.typed(name, self.argument(name), self.argument(name).as_str())
    }

    /// By the arguments that only its own factory takes.
    pub fn algorithm(&self) -> Option<&'static str> {
        let is_ppo = self.has("value_hidden_layer_sizes") && self.has("value_obs_key");
        is_ppo.then_some("ppo").or(self.has("q_network_layer_norm").then_some("sac"))
    }

    /// Before 0.14, Brax leaves it out, and refuses to save any but the factory's default.
    pub fn activation(&self) -> Result<Option<&str>> {
        let default = self.algorithm().map(|name| if name == "ppo" { "swish" } else { "relu" });
        Ok(self.text("activation")?.or(default))
    }

    pub fn normalize(&self) -> Result<Option<bool>> {
        let value = &self.saved["normalize_observations"];
        self.typed("normalize_observations", value, value.as_bool())
    }

    pub fn obs_key(&self) -> Result<Option<&str>> {
        self.text("policy_obs_key")
    }

    pub fn mean_clip_scale(&self) -> Result<Option<f64>> {
        let value = self.argument("mean_clip_scale");
        let scale = value.as_f64().filter(|&scale| (scale as f32).is_finite());
        self.typed("mean_clip_scale", value, scale)
    }

    /// Brax's own config lacks it only from before it existed. One that was typed may misspell it.
    pub fn settles_mean_clip(&self) -> bool {
        let stated = self.saved["network_factory_kwargs"].get("mean_clip_scale");
        stated.is_some() || self.algorithm().is_some()
    }

    /// One of another run would give the wrong activation without a sign.
    pub fn check_fits(&self, actor: &Actor, key: Option<&str>) -> Result<()> {
        let check = |name: &str, stated: &Value, real: Value| {
            if stated.is_null() || *stated == real {
                return Ok(());
            }
            let misfit = format!("has {stated} for {name}, where the weights have {real}");
            Err(refusal(&self.name, &misfit))
        };
        let check_argument = |name, real| check(name, self.argument(name), real);
        let sizes = Value::Array(actor.hidden.iter().map(|it| it.0.outputs().into()).collect());
        check_argument("policy_hidden_layer_sizes", sizes.clone())?;
        check_argument("hidden_layer_sizes", sizes)?;
        let distribution = if actor.head == Head::Normal { "normal" } else { "tanh_normal" };
        check_argument("distribution_type", distribution.into())?;
        let has_norms = actor.hidden.iter().any(|(_, norm)| norm.is_some());
        check_argument("policy_network_layer_norm", has_norms.into())?;
        check("action_size", &self.saved["action_size"], actor.action_size().into())?;

        // By version, a size is a number, a shape, or an object that has a shape.
        let sizes = &self.saved["observation_size"];
        let size = key.map_or(sizes, |key| &sizes[key]);
        let size = size.get("shape").unwrap_or(size);
        let size = size.get(0).unwrap_or(size);
        if size.is_number() {
            check("observation_size", size, actor.observation_size().into())?;
        }
        Ok(())
    }
}

fn refusal(name: &str, fault: &str) -> rldb_record::Error {
    ErrorCode::RunConfig.with(format!(
        "{name} {fault}; use the ppo_network_config.json or sac_network_config.json that Brax \
         saved with these weights"
    ))
}
