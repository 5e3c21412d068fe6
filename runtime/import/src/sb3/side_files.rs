//! The files beside an agent that say what its zip does not: statistics, environment and wrappers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::{Model, metadata};
use serde_json::{Map, Value, json};

use super::yaml;
use crate::Statistics;

const STATISTICS_NAMES: [&str; 2] = ["vecnormalize.pkl", "vec_normalize.pkl"];

#[derive(Debug, Default)]
pub struct SideFiles {
    pub vecnormalize: Option<PathBuf>,
    pub env_id: Option<String>,
    pub warnings: Vec<String>,
    pub settings_files: Vec<PathBuf>,
    pub(super) has_config: bool,
    env_kwargs: Map<String, Value>,
    wrappers: Vec<Value>,
}

impl SideFiles {
    pub fn find(agent: &Path, statistics: &Statistics) -> Result<SideFiles> {
        let mut found = SideFiles::default();
        let stem = agent.file_stem().unwrap_or_default().to_string_lossy();
        let folder = settings_folder(agent, &stem);
        let mut read = |name: &str| {
            let Some(path) =
                folder.as_ref().map(|folder| folder.join(name)).filter(|path| path.is_file())
            else {
                return anyhow::Ok(None);
            };
            let settings = Model::read_bytes(&path)
                .and_then(|bytes| yaml::settings(&String::from_utf8_lossy(&bytes)));
            let settings = settings.with_context(|| {
                format!("cannot read {} (mend it, or move it away)", path.display())
            })?;
            found.settings_files.push(path);
            Ok(Some(settings))
        };
        let (config, arguments) = (read("config.yml")?, read("args.yml")?.unwrap_or_default());
        found.choose_statistics(
            agent,
            folder.as_deref(),
            config.as_ref().map(normalises_observations),
            statistics,
        )?;
        found.has_config = config.is_some();

        let config = config.unwrap_or_default();
        let is_env_id =
            stem.rsplit_once("-v").is_some_and(|(_, version)| version.parse::<u32>().is_ok());
        let named = arguments
            .get("env")
            .and_then(Value::as_str)
            .or((is_env_id && found.has_config).then_some(&stem));
        found.env_id = named.map(String::from);
        let kwargs =
            [&config, &arguments].into_iter().filter_map(|all| all.get("env_kwargs")?.as_object());
        found.env_kwargs =
            kwargs.flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
        found.read_wrappers(&config);
        Ok(found)
    }

    /// What the files say of the environment, for a model's metadata.
    pub fn metadata(&self) -> Vec<(&'static str, String)> {
        let kwargs = (!self.env_kwargs.is_empty())
            .then(|| (metadata::ENV_KWARGS, json!(self.env_kwargs).to_string()));
        let wrappers =
            self.has_config.then(|| (metadata::WRAPPERS, json!(self.wrappers).to_string()));
        kwargs.into_iter().chain(wrappers).collect()
    }

    fn choose_statistics(
        &mut self,
        agent: &Path,
        folder: Option<&Path>,
        is_asked: Option<bool>,
        given: &Statistics,
    ) -> Result<()> {
        match (given, is_asked) {
            (Statistics::File(path), _) => self.vecnormalize = Some(path.clone()),
            (Statistics::None, Some(true)) => {
                self.warnings.push(
                    "config.yml asks for normalised observations, so normalise them yourself"
                        .to_owned(),
                );
            }
            (Statistics::None, _) | (Statistics::Search, Some(false)) => {}
            (Statistics::Search, _) => {
                self.vecnormalize = search_statistics(agent, folder)?;
                ensure!(
                    self.vecnormalize.is_some() || is_asked.is_none(),
                    "{} asks for normalised observations, but vecnormalize.pkl is missing, and without it \
                     the actions would be wrong; put it beside that file, or pass --vecnormalize FILE",
                    self.settings_files[0].display()
                );
            }
        }
        Ok(())
    }

    /// Each is `{name, kwargs}`, innermost first. Names and values stay text, and are never run.
    fn read_wrappers(&mut self, config: &Map<String, Value>) {
        for listed in
            ["env_wrapper", "vec_env_wrapper"].into_iter().filter_map(|key| config.get(key))
        {
            for wrapper in listed.as_array().map_or(std::slice::from_ref(listed), Vec::as_slice) {
                let with_kwargs = wrapper.as_object().into_iter().flatten();
                self.wrappers.extend(
                    with_kwargs.map(|(name, kwargs)| json!({"name": name, "kwargs": kwargs})),
                );
                self.wrappers
                    .extend(wrapper.as_str().map(|name| json!({"name": name, "kwargs": {}})));
            }
        }
        if let Some(count) =
            config.get("frame_stack").and_then(Value::as_u64).filter(|&count| count > 1)
        {
            let name = "stable_baselines3.common.vec_env.VecFrameStack";
            self.wrappers.push(json!({"name": name, "kwargs": {"n_stack": count}}));
        }
        let names: Vec<&str> = self
            .wrappers
            .iter()
            .filter_map(|wrapper| wrapper["name"].as_str()?.rsplit('.').next())
            .collect();
        if !names.is_empty() {
            self.warnings.push(format!(
                "it was trained behind {}, which the graph does not include; apply the same first",
                names.join(", ")
            ));
        }
    }
}

fn siblings(agent: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = agent.with_file_name(".").read_dir().into_iter().flatten().flatten();
    entries.map(move |entry| agent.with_file_name(entry.file_name()))
}

/// The zoo keeps `<Env>/config.yml` beside `<Env>.zip`, `best_model.zip` and its checkpoints. A
/// download from a model hub has it beside the zip, along with `args.yml`.
fn settings_folder(agent: &Path, stem: &str) -> Option<PathBuf> {
    let has = |folder: &Path, name: &str| folder.join(name).is_file();
    let own = agent.with_file_name(stem);
    if has(&own, "config.yml") || has(&own, STATISTICS_NAMES[0]) {
        return Some(own);
    }
    if stem == "best_model" || stem.ends_with("_steps") {
        let mut folders = siblings(agent).filter(|folder| has(folder, "config.yml"));
        if let (Some(only), None) = (folders.next(), folders.next()) {
            return Some(only);
        }
    }
    // Any project may have a config.yml of its own.
    let beside = agent.with_file_name("");
    let text =
        std::fs::read(beside.join("config.yml")).ok().filter(|_| has(&beside, "config.yml"))?;
    (text.starts_with(b"!!python/object/apply:collections.OrderedDict") || has(&beside, "args.yml"))
        .then_some(beside)
}

/// The setting is a flag, a mapping, or a Python expression such as `dict(norm_obs=False)`.
fn normalises_observations(config: &Map<String, Value>) -> bool {
    match config.get("normalize") {
        None | Some(Value::Null | Value::Bool(false)) => false,
        Some(setting) => {
            let words: String = setting
                .to_string()
                .to_lowercase()
                .chars()
                .filter(char::is_ascii_alphanumeric)
                .collect();
            words != "false" && !words.contains("normobsfalse")
        }
    }
}

fn search_statistics(agent: &Path, folder: Option<&Path>) -> Result<Option<PathBuf>> {
    let stem = agent.file_stem().unwrap_or_default().to_string_lossy();
    // CheckpointCallback saves <prefix>_vecnormalize_<n>_steps.pkl beside <prefix>_<n>_steps.zip.
    let checkpoint = stem.strip_suffix("_steps").and_then(|rest| rest.rsplit_once('_'));
    let checkpoint =
        checkpoint.map(|(prefix, steps)| format!("{prefix}_vecnormalize_{steps}_steps.pkl"));
    let after_agent = STATISTICS_NAMES
        .iter()
        .flat_map(|name| [format!("{stem}.{name}"), format!("{stem}_{name}")]);
    let own = checkpoint.into_iter().chain(after_agent).map(|name| agent.with_file_name(name));
    let in_folder =
        folder.into_iter().flat_map(|folder| STATISTICS_NAMES.map(|name| folder.join(name)));
    if let Some(found) = own.chain(in_folder).find(|path| path.is_file()) {
        return Ok(Some(found));
    }
    let beside = STATISTICS_NAMES
        .map(|name| agent.with_file_name(name))
        .into_iter()
        .find(|path| path.is_file());
    let agents = siblings(agent)
        .filter(|path| path.extension().is_some_and(|suffix| suffix == "zip"))
        .count();
    match beside {
        Some(path) if agents > 1 => bail!(
            "{} may belong to any of the {agents} zips in its folder; pass it with --vecnormalize if it is this \
             one's, or pass --vecnormalize none",
            path.display()
        ),
        beside => Ok(beside),
    }
}
