//! Servers in processes of their own, as they would be in use.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use anyhow::{Context, Result};
use rldb_agent::{Agent, Options};
use serde_json::Value;
use tempfile::TempDir;

use super::policy::Runner;
use super::{PATIENCE, Rig};

const DELETERS: usize = 16;

/// It is killed when it is dropped, or when the thread that started it ends.
pub struct Server {
    pub address: String,
    child: Child,
    backend: String,
    folder: TempDir,
}

impl Server {
    /// It publishes the policy as model 1.
    pub fn trainer(rig: Rig<'_>, agents: usize) -> Result<Server> {
        // Closed connections keep their seats for a moment.
        let seats = (3 * agents + 1024).to_string();
        Server::start(rig, &["trainer", "--max-clients", &seats])
    }

    /// Runs `rldb-net` in a new folder that holds `policy.onnx`.
    pub fn start(rig: Rig<'_>, arguments: &[&str]) -> Result<Server> {
        let folder = tempfile::tempdir_in(rig.scratch)?;
        fs::write(folder.path().join("policy.onnx"), rig.policy.edition(0))?;
        let mut command = Command::new(std::env::current_exe()?);
        let address = format!("{}://127.0.0.1:0", rig.protocol.scheme());
        command.args(arguments).args(["--listen", &address, "--no-token"]);
        command.current_dir(&folder).process_group(0);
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
        let backend = rig.policy.backend.name.clone();
        let mut server = Server { address, child, backend, folder };
        let said = || fs::read_to_string(server.folder.path().join("errors")).unwrap_or_default();
        let address = ready["addresses"][0].as_str();
        server.address =
            address.with_context(|| format!("a server did not start: {}", said()))?.into();
        Ok(server)
    }

    pub fn options(&self) -> Options {
        let mut options = Options::new(&self.address);
        options.backend = Some(self.backend.clone());
        // Each episode is one trajectory, as the records say.
        (options.piece_bytes, options.queue_bytes) = (usize::MAX, usize::MAX);
        options
    }

    pub fn runner(&self) -> Result<Runner> {
        Agent::connect(&self.options(), PATIENCE).map(Runner::new)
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

/// Hundreds of agents need more than the usual 1024 descriptors.
pub fn allow_many_sockets() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` outlives both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

pub fn is_in_memory(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    fs::File::open(folder).is_ok_and(|folder| crate::folder_watch::file_system(&folder) == TMPFS)
}
