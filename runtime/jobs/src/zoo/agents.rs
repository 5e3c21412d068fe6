//! The agents under an RL Zoo folder, and those that the hub would add to it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rldb_console::progress;
use rldb_python::hub::{self, HubAgent};

use super::Settings;

pub struct ZooAgent {
    pub algo: String,
    pub env_id: String,
    /// Its folder under the zoo's, such as `ppo/CartPole-v1_1`.
    pub run: String,
    /// Where to get it, if it is not here yet.
    pub on_hub: Option<HubAgent>,
}

impl ZooAgent {
    pub fn zip(&self, log_dir: &Path) -> PathBuf {
        log_dir.join(&self.run).join(format!("{}.zip", self.env_id))
    }
}

/// Sorted by their folders, so that every shard sees one order, before and after a download.
pub fn list(settings: &Settings) -> Result<Vec<ZooAgent>> {
    let mut agents = on_disk(&settings.log_dir);
    if settings.uses_hub {
        progress::step("listing the agents on Hugging Face");
        let listed = hub::list(
            settings.agent.env.python.as_deref(),
            settings.agent.env.timeout.as_secs_f64(),
        );
        let listed = listed.unwrap_or_else(|error| {
            rldb_console::warn(&format!(
                "going on without the hub's agents (--no-hub skips them): {error:#}"
            ));
            Vec::new()
        });
        for found in listed {
            let (algo, env_id) = (found.algo.clone(), found.env_id.replace('/', "-"));
            if !agents.values().any(|agent| agent.algo == algo && agent.env_id == env_id) {
                let run = format!("{algo}/{env_id}_1");
                agents.insert(run.clone(), ZooAgent { algo, env_id, run, on_hub: Some(found) });
            }
        }
    }
    let shown = settings.log_dir.display();
    ensure!(
        !agents.is_empty(),
        "{shown} has no agent at <algo>/<env>_<run>/<env>.zip; name the zoo's folder with --log-dir"
    );
    let is_among = |name: &str, wanted: &[String]| {
        wanted.is_empty() || wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(name))
    };
    agents.retain(|_, agent| {
        is_among(&agent.algo, &settings.algos) && is_among(&agent.env_id, &settings.envs)
    });
    let count = agents.len();
    agents.retain(|_, agent| settings.with_mujoco || !agent.env_id.starts_with("Fetch"));
    if agents.len() < count {
        rldb_console::say(
            "skipped",
            &format!("{} Fetch agents; --with-mujoco includes them", count - agents.len()),
        );
    }
    ensure!(
        !agents.is_empty(),
        "no agent in {shown} is left; check --algo and --env, which take whole names"
    );
    Ok(agents.into_values().collect())
}

fn on_disk(log_dir: &Path) -> BTreeMap<String, ZooAgent> {
    let folders = |parent: &Path| -> Vec<String> {
        let entries = parent.read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        // A download that is under way is in a hidden folder.
        names.filter(|name| !name.starts_with('.')).collect()
    };
    let mut agents = BTreeMap::new();
    for algo in folders(log_dir) {
        for folder in folders(&log_dir.join(&algo)) {
            // A name may go on after the run's number, and an id may hold an underscore.
            let ids = folder.match_indices('_').map(|(at, _)| &folder[..at]);
            let run = format!("{algo}/{folder}");
            let agent = |id: &str| ZooAgent {
                algo: algo.clone(),
                env_id: id.to_owned(),
                run: run.clone(),
                on_hub: None,
            };
            if let Some(found) = ids.map(agent).find(|agent| agent.zip(log_dir).is_file()) {
                agents.insert(run, found);
            }
        }
    }
    agents
}
