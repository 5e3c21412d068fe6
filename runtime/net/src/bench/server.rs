//! Servers in processes of their own, as they would be in use.

use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rldb_agent::{Agent, Options};
use rldb_local::Settings;
use serde_json::Value;
use tempfile::TempDir;

use super::Rig;
use super::policy::Runner;

const DELETERS: usize = 16;

/// It is killed when it is dropped, or when the thread that started it ends.
pub struct Server {
    pub address: String,
    child: Child,
    settings: Settings,
    patience: Duration,
    folder: TempDir,
}

impl Server {
    /// It publishes the policy as model 1.
    pub fn trainer(rig: Rig<'_>, agents: usize) -> Result<Server> {
        // Closed connections keep their seats for a moment.
        let seats = 3 * agents + 1024;
        Server::start(rig, &|folder| {
            let (model, store) = (folder.join("policy.onnx"), folder.join("trajectories"));
            let files = ["--watch".into(), model.into(), "--trajectories".into(), store.into()];
            [&["trainer".into(), format!("--max-clients={seats}").into()][..], &files].concat()
        })
    }

    /// Runs `rldb-net` with the `arguments` for a new folder that holds `policy.onnx`.
    pub fn start(rig: Rig<'_>, arguments: &dyn Fn(&Path) -> Vec<OsString>) -> Result<Server> {
        let folder = tempfile::tempdir_in(rig.scratch)?;
        fs::write(folder.path().join("policy.onnx"), rig.policy.edition(0))?;
        let mut command = Command::new(std::env::current_exe()?);
        let address = format!("{}://127.0.0.1:0", rig.protocol.scheme());
        command.args(arguments(folder.path())).args(["--listen", &address, "--no-token"]);
        command.process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        command.stderr(fs::File::create(folder.path().join("errors"))?);
        // SAFETY: `prctl` is safe to call between fork and exec.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        let mut child = command.spawn().context("cannot start a server")?;
        let lines = child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines());
        let mut records = lines.map_while(|line| serde_json::from_str::<Value>(&line.ok()?).ok());
        let ready = records.find(|record| record["kind"] == "listening").unwrap_or_default();
        let (settings, patience) = (rig.policy.settings.clone(), rig.patience);
        let mut server = Server { address, child, settings, patience, folder };
        let said = || fs::read_to_string(server.folder.path().join("errors")).unwrap_or_default();
        let address = ready["addresses"][0].as_str();
        server.address =
            address.with_context(|| format!("a server did not start: {}", said()))?.into();
        Ok(server)
    }

    pub fn options(&self) -> Options {
        let mut options = Options::new(&self.address);
        let Settings { backend, options: pairs, threads, overrides, obs_shapes, .. } =
            self.settings.clone();
        (options.backend, options.backend_options, options.threads) = (backend, pairs, threads);
        (options.input_name, options.episode_start_input) =
            (overrides.input_name, overrides.episode_start_input);
        (options.action_heads, options.scores_outputs) =
            (overrides.action_outputs, overrides.scores_outputs);
        (options.states, options.obs_shapes) = (overrides.states, obs_shapes);
        // Each episode is one trajectory, as the records say.
        (options.piece_bytes, options.queue_bytes) = (usize::MAX, usize::MAX);
        options
    }

    pub fn runner(&self) -> Result<Runner> {
        Ok(Runner::new(Agent::connect(&self.options(), self.patience)?, self.patience))
    }

    pub fn trajectories(&self) -> PathBuf {
        self.folder.path().join("trajectories")
    }

    /// As a learner would.
    pub fn write_model(&self, onnx: &[u8]) -> Result<()> {
        let staged = self.folder.path().join("next");
        fs::write(&staged, onnx)?;
        Ok(fs::rename(staged, self.folder.path().join("policy.onnx"))?)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // Deleting a synced file can wait milliseconds for the disk, and there may be thousands.
        let folders = [self.trajectories(), self.trajectories().join(".rldb/marks")];
        let entries = folders.iter().flat_map(fs::read_dir).flatten().flatten();
        let files: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        thread::scope(|scope| {
            for share in files.chunks(files.len() / DELETERS + 1) {
                let delete = move || share.iter().for_each(|file| drop(fs::remove_file(file)));
                let _ = thread::Builder::new().spawn_scoped(scope, delete);
            }
        });
    }
}

pub fn is_in_memory(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    fs::File::open(folder).is_ok_and(|folder| crate::folder_watch::file_system(&folder) == TMPFS)
}
