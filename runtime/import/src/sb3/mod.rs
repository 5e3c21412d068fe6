//! Stable Baselines3 and sb3-contrib agents.

mod actor;
mod agent;
mod features;
mod side_files;
mod torch_activation;
mod vecnormalize;
pub(crate) mod yaml;

use std::path::Path;

use anyhow::{Context, Result, bail};
use rldb_onnx::metadata;
pub use side_files::SideFiles;

use self::agent::Agent;
pub(crate) use self::vecnormalize::VecNormalize;
use crate::archive::{Archive, Budget};
use crate::net::Net;
use crate::space::parts_to_json;
use crate::torch::{TorchFile, Weights};
use crate::{Imported, Options, Statistics, check_algo};

const WEIGHTS: &str = "policy.pth";

pub fn is_agent(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK")
        && Archive::open(bytes).is_ok_and(|zip| !zip.folders_with(WEIGHTS).is_empty())
}

pub fn import(path: &Path, bytes: &[u8], options: &Options, opset: i64) -> Result<Imported> {
    let budget = Budget::for_file_of(bytes.len());
    let mut archive = Archive::open(bytes)?;
    // People zip the folder that they unpacked it into.
    let folder = match &archive.folders_with(WEIGHTS)[..] {
        [only] => only.clone(),
        [] => bail!(
            "it has no {WEIGHTS}, so it is not a Stable Baselines3 agent; name the zip that model.save wrote"
        ),
        _ => bail!("it holds several agents; zip each on its own"),
    };
    let mut member = |name: &str| archive.read(&format!("{folder}{name}"), &budget);
    let data = member("data")?.context("it has no member 'data'; save it again with model.save")?;
    let version = member("_stable_baselines3_version")?
        .map(|text| String::from_utf8_lossy(&text).trim().to_owned());
    let agent = Agent::read(&data, version, &budget)?;
    check_algo(options, &agent.algo_names)?;
    let stored = member(WEIGHTS)?.unwrap_or_default();
    let mut weights = Weights::new(TorchFile::open(&stored, &budget).context(WEIGHTS)?);

    let side_files = SideFiles::find(path, &options.vecnormalize)?;
    let statistics = side_files.vecnormalize.as_deref().map(VecNormalize::read).transpose()?;
    let mut net = Net::new(options, opset);
    net.warnings.clone_from(&side_files.warnings);
    if statistics.is_none()
        && agent.saw_vecnormalize
        && !side_files.has_config
        && options.vecnormalize == Statistics::Search
    {
        net.warnings.push(
            "it was trained under VecNormalize, and no statistics were found. If observations were \
             normalised, its actions will be wrong: pass --vecnormalize FILE, or --vecnormalize none"
                .to_owned(),
        );
    }
    let features = features::build(&mut net, &mut weights, &agent, statistics.as_ref())?;
    actor::build(&mut net, &mut weights, &agent, &features)?;

    let version = agent.version.as_deref().unwrap_or("before 1.0");
    net.metadata(metadata::SOURCE, format!("Stable Baselines3 {version}"));
    net.metadata(metadata::OBSERVATION_SPACE, parts_to_json(&agent.observation_space));
    net.metadata(metadata::ACTION_SPACE, agent.action_space.to_json());
    agent.timesteps.iter().for_each(|timesteps| net.metadata(metadata::TIMESTEPS, timesteps));
    side_files.metadata().into_iter().for_each(|(key, value)| net.metadata(key, value));
    let mut imported = net.finish(agent.algo_names[0], side_files.env_id.clone())?;
    imported.weight_files.extend(side_files.vecnormalize);
    imported.settings_files = side_files.settings_files;
    Ok(imported)
}
