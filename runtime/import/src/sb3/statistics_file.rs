//! Finds an agent's saved `VecNormalize`, and holds it against what the zip shows.
//!
//! Both missing statistics and another agent's give wrong actions, so all the evidence must agree.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use rldb_record::{ErrorCode, Warning, WarningCode};
use serde_json::{Map, Value};

use super::evidence::{Evidence, Owner, Training};
use super::side_files::siblings;
use super::vecnormalize::VecNormalize;
use crate::Statistics;

pub const STATISTICS_NAMES: [&str; 2] = ["vecnormalize.pkl", "vec_normalize.pkl"];

const CHOOSE: &str = "give the statistics' file, or say that there is none";

/// What a zoo's `config.yml` says was normalised.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Normalised {
    Nothing,
    Rewards,
    Observations,
}

impl Normalised {
    /// The setting is a flag, a mapping, or a Python expression such as `dict(norm_obs=False)`.
    pub fn of(config: &Map<String, Value>) -> Normalised {
        let setting = config.get("normalize").unwrap_or(&Value::Null).to_string().to_lowercase();
        match &*setting.replace(|c: char| !c.is_ascii_alphanumeric(), "") {
            "null" | "false" => Normalised::Nothing,
            words if words.contains("normobsfalse") => Normalised::Rewards,
            _ => Normalised::Observations,
        }
    }
}

pub struct Search<'a> {
    pub agent: &'a Path,
    /// The zoo's folder of settings.
    pub folder: Option<&'a Path>,
    /// Absent without a `config.yml`.
    pub configured: Option<Normalised>,
    pub evidence: &'a Evidence,
}

impl Search<'_> {
    /// The file to build in, if any. What the user `asked` for is never refused.
    pub fn settle(
        &self,
        asked: &Statistics,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<PathBuf>> {
        let path = match asked {
            Statistics::File(path) => Some(path.clone()),
            Statistics::Search => search_statistics(self.agent, self.folder)?,
            Statistics::None => None,
        };
        let warning = match (asked, &path) {
            (Statistics::Search, Some(path)) => self.check_found(path)?,
            (Statistics::Search, None) => self.check_missing()?,
            (_, Some(path)) => match self.owner_of(path) {
                Owner::Another(reason) => {
                    Some(format!("{} is built in as asked, though {reason}", path.display()))
                }
                _ => None,
            },
            (_, None) => (self.configured == Some(Normalised::Observations)).then(|| {
                "config.yml asks for normalised observations, so normalise them yourself".to_owned()
            }),
        };
        let code = match asked {
            Statistics::Search => WarningCode::Normalization,
            _ => WarningCode::ChosenNormalization,
        };
        warnings.extend(warning.map(|message| code.with(message)));
        Ok(path)
    }

    /// Python may be able to read a file that cannot be read here.
    fn owner_of(&self, path: &Path) -> Owner {
        VecNormalize::read(path).map_or(Owner::CannotTell, |read| self.evidence.owner_of(&read))
    }

    /// Returns a warning, if one is due.
    fn check_found(&self, path: &Path) -> Result<Option<String>> {
        let shown = path.display();
        let owner = match self.configured {
            Some(Normalised::Nothing) => {
                Owner::Another("the agent seems to have been trained without it")
            }
            _ => self.owner_of(path),
        };
        match owner {
            Owner::ThisAgent => Ok(None),
            Owner::Another(reason) => bail!(ErrorCode::Normalization.with(format!(
                "{shown} is there, but {reason}. Statistics of another agent, or of another stage \
                 of training, give wrong actions; {CHOOSE}"
            ))),
            Owner::CannotTell => Ok(Some(format!(
                "{shown} is built in, but rldb cannot tell from the zip whether these are the \
                 agent's own statistics; to settle it, {CHOOSE}"
            ))),
        }
    }

    /// Returns a warning, if one is due.
    fn check_missing(&self) -> Result<Option<String>> {
        let unclaimed = unclaimed_statistics(self.agent).map(|path| path.display().to_string());
        let hint =
            unclaimed.as_ref().map_or(String::new(), |path| format!(" ({path} may be them)"));
        Ok(match (self.configured, self.evidence.training()) {
            (Some(Normalised::Observations), _) => bail!(ErrorCode::Normalization.with(format!(
                "{} asks for normalised observations, but vecnormalize.pkl is missing, and without \
                 it the actions would be wrong; put it beside that file, or give the statistics' \
                 file",
                self.folder.unwrap_or(self.agent).join("config.yml").display()
            ))),
            (_, Training::OnNormalisedObservations) => bail!(ErrorCode::Normalization.with(format!(
                "its last observation shows that it was trained under VecNormalize, and without \
                 the statistics{hint} its actions would be wrong; give the statistics' file, or \
                 say that there is none if you normalise the observations yourself"
            ))),
            (Some(Normalised::Rewards), _) | (_, Training::WithoutVecNormalize) => None,
            (_, Training::UnderVecNormalize) => bail!(ErrorCode::Normalization.with(format!(
                "it was trained under VecNormalize, and without the statistics{hint} its actions \
                 would be wrong; give the statistics' file, or say that there is none if only \
                 its rewards were normalised"
            ))),
            _ if unclaimed.is_some() => unclaimed
                .map(|path| format!("{path} was not built in; if it is this agent's, {CHOOSE}")),
            (None, Training::CannotTell) => Some(format!(
                "rldb cannot tell from the zip whether it was trained under VecNormalize, and \
                 found no statistics. If its observations were normalised, its actions are wrong; \
                 to settle it, {CHOOSE}"
            )),
            (Some(Normalised::Nothing), _) | (None, Training::NoSign) => None,
        })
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
        Some(path) if agents > 1 => bail!(ErrorCode::Normalization.with(format!(
            "{} may belong to any of the {agents} zips in its folder; give it as the statistics' \
             file if it is this one's, or say that there is none",
            path.display()
        ))),
        beside => Ok(beside),
    }
}
