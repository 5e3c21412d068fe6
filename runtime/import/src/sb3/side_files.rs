//! The files beside an agent that say what its zip does not: statistics, environment and wrappers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rldb_onnx::metadata;
use serde_json::{Map, Value, json};

use super::yaml;
use crate::Statistics;

const STATISTICS_NAMES: [&str; 2] = ["vecnormalize.pkl", "vec_normalize.pkl"];

const ZOO_TAG: &str = "!!python/object/apply:collections.OrderedDict";
const CHOOSE: &str = "pass --vecnormalize FILE, or --vecnormalize none";

type Settings = Map<String, Value>;

#[derive(Debug, Default)]
pub struct SideFiles {
    pub vecnormalize: Option<PathBuf>,
    pub settings_files: Vec<PathBuf>,
    pub metadata: Vec<(&'static str, String)>,
    pub warnings: Vec<String>,
    /// How many frames the zoo stacked, which it does after normalising.
    pub frame_stack: Option<usize>,
}

/// What a zoo's `config.yml` says was normalised.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Normalised {
    Nothing,
    Rewards,
    Observations,
}

impl SideFiles {
    /// `saw_vecnormalize` is what the zip itself shows, where it does.
    pub(super) fn find(
        agent: &Path,
        statistics: &Statistics,
        saw_vecnormalize: Option<bool>,
    ) -> Result<SideFiles> {
        let mut found = SideFiles::default();
        let stem = agent.file_stem().unwrap_or_default().to_string_lossy();
        let folder = settings_folder(agent, &stem);
        let config = found.read_settings(folder.as_deref(), "config.yml")?;
        if let Some(path) = found.settings_files.first().filter(|_| config.is_empty()) {
            let path = path.display();
            found
                .warnings
                .push(format!("{path} is empty, so any wrappers are unknown; copy it again"));
        }
        let arguments = found.read_settings(folder.as_deref(), "args.yml")?;
        let normalised = (!config.is_empty()).then(|| normalised(&config));
        match statistics {
            Statistics::File(path) => found.vecnormalize = Some(path.clone()),
            Statistics::Search => {
                found.search(agent, folder.as_deref(), normalised, saw_vecnormalize)?
            }
            Statistics::None if normalised == Some(Normalised::Observations) => {
                found.warnings.push(
                    "config.yml asks for normalised observations, so normalise them yourself"
                        .to_owned(),
                );
            }
            Statistics::None => {}
        }

        let is_env_id =
            stem.rsplit_once("-v").is_some_and(|(_, version)| version.parse::<u32>().is_ok());
        let env_id = arguments
            .get("env")
            .and_then(Value::as_str)
            .or((is_env_id && !config.is_empty()).then_some(&stem));
        found.metadata.extend(env_id.map(|id| (metadata::ENV_ID, id.to_owned())));
        let kwargs =
            [&config, &arguments].into_iter().filter_map(|all| all.get("env_kwargs")?.as_object());
        let listed = kwargs.flatten().map(|(key, value)| (key.clone(), value.clone()));
        let mut kwargs = Settings::new();
        kwargs.extend(listed);
        if kwargs.is_empty() && !config.is_empty() {
            kwargs = found.read_settings(folder.as_deref(), "env_kwargs.yml")?;
            // How the agent is shown is for whoever runs it to choose.
            kwargs.remove("render_mode");
        }
        let planned =
            config.get("n_timesteps").and_then(Value::as_f64).filter(|&count| count > 0.0);
        found
            .metadata
            .extend(planned.map(|count| (metadata::PLANNED_TIMESTEPS, (count as u64).to_string())));
        found.metadata.extend(
            (!kwargs.is_empty()).then(|| (metadata::ENV_KWARGS, json!(kwargs).to_string())),
        );
        if !config.is_empty() {
            found.note_wrappers(&config);
        }
        Ok(found)
    }

    /// Empty when the file is not there.
    fn read_settings(&mut self, folder: Option<&Path>, name: &str) -> Result<Settings> {
        let Some(path) = folder.map(|folder| folder.join(name)).filter(|path| path.is_file())
        else {
            return Ok(Settings::new());
        };
        let settings = yaml::read_text(&path).and_then(|text| yaml::settings(&text));
        let settings = settings.with_context(|| {
            format!("cannot read {} (mend it, or move it away)", path.display())
        })?;
        self.settings_files.push(path);
        Ok(settings)
    }

    /// Both missing statistics and another agent's give wrong actions, so all the evidence must
    /// agree.
    fn search(
        &mut self,
        agent: &Path,
        folder: Option<&Path>,
        normalised: Option<Normalised>,
        saw_vecnormalize: Option<bool>,
    ) -> Result<()> {
        self.vecnormalize = search_statistics(agent, folder)?;
        match (&self.vecnormalize, normalised, saw_vecnormalize) {
            (Some(path), Some(Normalised::Nothing), _) | (Some(path), _, Some(false)) => bail!(
                "{} is there, but the agent seems to have been trained without it; {CHOOSE}",
                path.display()
            ),
            (None, Some(Normalised::Observations), _) => bail!(
                "{} asks for normalised observations, but vecnormalize.pkl is missing, and without \
                 it the actions would be wrong; put it beside that file, or pass --vecnormalize \
                 FILE",
                self.settings_files[0].display()
            ),
            (Some(_), ..) | (None, Some(Normalised::Rewards), _) | (None, _, Some(false)) => {}
            (None, _, Some(true)) => self.warnings.push(format!(
                "it was trained under VecNormalize, and no statistics were found. If observations \
                 were normalised, its actions will be wrong: {CHOOSE}"
            )),
            (None, _, None) => self.warnings.extend(unclaimed_statistics(agent).map(|path| {
                let path = path.display();
                format!("{path} was not built in; if it is this agent's, {CHOOSE}")
            })),
        }
        Ok(())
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
    // Any project may have a config.yml of its own.
    let is_zoos = |folder: &PathBuf| {
        let is_tagged =
            || yaml::read_text(&folder.join("config.yml")).is_ok_and(|text| text.contains(ZOO_TAG));
        has(folder, "config.yml") && (has(folder, "args.yml") || is_tagged())
    };
    if stem == "best_model" || stem.ends_with("_steps") {
        let mut folders = siblings(agent).filter(is_zoos);
        if let (Some(only), None) = (folders.next(), folders.next()) {
            return Some(only);
        }
    }
    Some(agent.with_file_name("")).filter(is_zoos)
}

/// The setting is a flag, a mapping, or a Python expression such as `dict(norm_obs=False)`.
fn normalised(config: &Settings) -> Normalised {
    let setting = config.get("normalize").unwrap_or(&Value::Null).to_string().to_lowercase();
    match &*setting.replace(|c: char| !c.is_ascii_alphanumeric(), "") {
        "null" | "false" => Normalised::Nothing,
        words if words.contains("normobsfalse") => Normalised::Rewards,
        _ => Normalised::Observations,
    }
}

/// A file beside the agent that is named like statistics, and not after any other agent.
fn unclaimed_statistics(agent: &Path) -> Option<PathBuf> {
    let names: Vec<String> =
        siblings(agent).filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
    let others = || {
        names
            .iter()
            .filter(|name| agent.file_name() != Some(name.as_ref()))
            .filter_map(|name| name.strip_suffix(".zip"))
    };
    let is_unclaimed = |name: &&String| {
        name.ends_with(".pkl")
            && name.to_lowercase().contains("norm")
            && !others().any(|other| name.starts_with(other))
    };
    names.iter().filter(is_unclaimed).min().map(|name| agent.with_file_name(name))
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
            "{} may belong to any of the {agents} zips in its folder; pass it with --vecnormalize \
             if it is this one's, or pass --vecnormalize none",
            path.display()
        ),
        beside => Ok(beside),
    }
}
