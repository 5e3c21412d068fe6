//! The files beside an agent that say what its zip does not: statistics, environment and wrappers.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rldb_onnx::metadata;
use rldb_record::{Warning, WarningCode};
use serde_json::{Map, Value, json};

use super::evidence::Evidence;
use super::statistics_file::{Normalised, STATISTICS_NAMES, Search};
use super::yaml;
use crate::Statistics;

const ZOO_TAG: &str = "!!python/object/apply:collections.OrderedDict";

type Settings = Map<String, Value>;

#[derive(Debug, Default)]
pub struct SideFiles {
    pub vecnormalize: Option<PathBuf>,
    pub settings_files: Vec<PathBuf>,
    pub metadata: Vec<(&'static str, String)>,
    pub warnings: Vec<Warning>,
    /// How many frames the zoo stacked, which it does after normalising.
    pub frame_stack: Option<usize>,
}

impl SideFiles {
    pub(super) fn find(
        agent: &Path,
        statistics: &Statistics,
        evidence: &Evidence,
    ) -> Result<SideFiles> {
        let mut found = SideFiles::default();
        let stem = agent.file_stem().unwrap_or_default().to_string_lossy();
        let folder = settings_folder(agent, &stem);
        let config = found.read_settings(folder.as_deref(), "config.yml")?;
        if let Some(path) = found.settings_files.first().filter(|_| config.is_empty()) {
            let path = path.display();
            found.warnings.push(
                WarningCode::Conversion
                    .with(format!("{path} is empty, so any wrappers are unknown; copy it again")),
            );
        }
        let arguments = found.read_settings(folder.as_deref(), "args.yml")?;
        let configured = (!config.is_empty()).then(|| Normalised::of(&config));
        let search = Search { agent, folder: folder.as_deref(), configured, evidence };
        found.vecnormalize = search.settle(statistics, &mut found.warnings)?;

        let is_env_id =
            stem.rsplit_once("-v").is_some_and(|(_, version)| version.parse::<u32>().is_ok());
        let env_id = arguments
            .get("env")
            .and_then(Value::as_str)
            .or((is_env_id && !config.is_empty()).then_some(&stem));
        found.metadata.extend(env_id.map(|id| (metadata::ENV_ID, id.to_owned())));
        let kwargs =
            [&config, &arguments].into_iter().filter_map(|all| all.get("env_kwargs")?.as_object());
        let (listed, mut kwargs) = (kwargs.flat_map(Settings::clone), Settings::new());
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
        let settings = rldb_yaml::read_text(&path).and_then(|text| yaml::settings(&text));
        let settings = settings.with_context(|| {
            format!("cannot read {} (mend it, or move it away)", path.display())
        })?;
        self.settings_files.push(path);
        Ok(settings)
    }
}

pub(super) fn siblings(agent: &Path) -> impl Iterator<Item = PathBuf> {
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
        let is_tagged = || {
            rldb_yaml::read_text(&folder.join("config.yml"))
                .is_ok_and(|text| text.contains(ZOO_TAG))
        };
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
