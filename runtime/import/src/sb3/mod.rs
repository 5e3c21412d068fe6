//! Stable Baselines3 and sb3-contrib agents.

mod actor;
mod agent;
mod data;
mod evidence;
mod features;
mod frame_stack;
mod sampling;
mod side_files;
mod statistics_file;
mod torch_activation;
mod vecnormalize;
mod wrappers;
pub(crate) mod yaml;

use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::metadata;
pub use side_files::SideFiles;

use self::agent::Agent;
use self::data::Data;
use self::evidence::Evidence;
pub(crate) use self::vecnormalize::VecNormalize;
use crate::archive::{Archive, Budget};
use crate::net::Net;
use crate::space::parts_to_json;
use crate::torch::{TorchFile, Weights};
use crate::{Format, Imported, Options, check_algo};

const WEIGHTS: &str = "policy.pth";

pub const FORMAT: Format = Format {
    name: "a Stable Baselines3 agent",
    suffixes: &["zip"],
    recognises: is_agent,
    takes: &[crate::Setting::Statistics],
    applies_bounds: true,
    import,
};

fn is_agent(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK")
        && Archive::open(bytes).is_ok_and(|zip| !zip.folders_with(WEIGHTS).is_empty())
}

struct Saved<'a> {
    archive: Archive<'a>,
    folder: String,
    data: Data,
    evidence: Evidence,
    version: Option<String>,
}

impl<'a> Saved<'a> {
    fn open(bytes: &'a [u8], budget: &Budget) -> Result<Saved<'a>> {
        let mut archive = Archive::open(bytes)?;
        // People zip the folder that they unpacked it into.
        let folder = match &archive.folders_with(WEIGHTS)[..] {
            [only] => only.clone(),
            [] => bail!(
                "it has no {WEIGHTS}, so it is not a Stable Baselines3 agent; name the zip that \
                 model.save wrote"
            ),
            _ => bail!("it holds several agents; zip each on its own"),
        };
        let mut member = |name: &str| archive.read(&format!("{folder}{name}"), budget);
        let data =
            member("data")?.context("it has no member 'data'; save it again with model.save")?;
        let version = member("_stable_baselines3_version")?;
        let version = version.map(|bytes| io::read_to_string(rldb_console::text(&bytes[..])));
        let version = version.transpose()?.map(|text| text.trim().to_owned());
        let data = Data::parse(&data, budget)?;
        // On a budget of its own, since the import reads the same spaces again.
        let evidence = Evidence::of(&data, &Budget::for_file_of(bytes.len()));
        Ok(Saved { data, evidence, archive, folder, version })
    }

    fn surroundings(&self, path: &Path, options: &Options) -> Result<SideFiles> {
        let names = self.data.algo_names();
        names.as_ref().map(|names| check_algo(options, names)).transpose()?;
        let mut found = SideFiles::find(path, &options.vecnormalize, &self.evidence)?;
        let version = self.version.as_deref().unwrap_or("before 1.0");
        found.metadata.push((metadata::SOURCE, format!("Stable Baselines3 {version}")));
        found.metadata.extend(names.map(|names| (metadata::ALGO, names[0].to_owned())));
        found
            .metadata
            .extend(self.data.timesteps().map(|count| (metadata::TIMESTEPS, count.to_string())));
        let rate = self.data.exploration_rate();
        found.metadata.extend(rate.map(|rate| (metadata::EXPLORATION_RATE, rate.to_string())));
        Ok(found)
    }
}

/// All that can be known of an agent without its policy, for an export through Python.
pub fn survey(path: &Path, bytes: &[u8], options: &Options) -> Result<SideFiles> {
    let saved = Saved::open(bytes, &Budget::for_file_of(bytes.len()))?;
    ensure!(
        saved.folder.is_empty(),
        "Stable Baselines3 cannot load a zip with a top folder; zip the files in it"
    );
    saved.surroundings(path, options)
}

fn import(path: &Path, bytes: &[u8], options: &Options, opset: i64) -> Result<Imported> {
    let budget = Budget::for_file_of(bytes.len());
    let mut saved = Saved::open(bytes, &budget)?;
    let agent = Agent::read(&saved.data, saved.version.clone(), &budget)?;
    let mut side_files = saved.surroundings(path, options)?;
    let mut statistics = side_files.vecnormalize.as_deref().map(VecNormalize::read).transpose()?;
    if let Some((statistics, frames)) = statistics.as_mut().zip(side_files.frame_stack)
        && let Some(fill) = frame_stack::repeat_statistics(statistics, &agent, frames)?
    {
        side_files.note_fill(&fill);
    }
    let stored =
        saved.archive.read(&format!("{}{WEIGHTS}", saved.folder), &budget)?.unwrap_or_default();
    let mut weights = Weights::new(TorchFile::open(&stored, &budget).context(WEIGHTS)?);

    let mut net = Net::new(options, opset);
    net.warnings = side_files.warnings;
    let features = features::build(&mut net, &mut weights, &agent, statistics.as_ref())?;
    actor::build(&mut net, &mut weights, &agent, &features)?;

    side_files.metadata.into_iter().for_each(|(key, value)| net.metadata(key, value));
    net.metadata(metadata::OBSERVATION_SPACE, parts_to_json(&agent.observation_space));
    net.metadata(metadata::ACTION_SPACE, agent.action_space.to_json());
    let keys: Vec<&str> =
        agent.observation_space.iter().filter_map(|(key, _)| key.as_deref()).collect();
    if !keys.is_empty() {
        net.metadata(metadata::OBSERVATION_KEYS, keys.join("\n"));
    }
    let mut imported = net.finish()?;
    imported.weight_files.extend(side_files.vecnormalize);
    imported.settings_files = side_files.settings_files;
    Ok(imported)
}
