//! Servers in processes of their own, as they would be in use.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rldb_agent::{Agent, Options};
use rldb_console::signals;
use rldb_record::{Body, Record};
use tempfile::TempDir;

use super::Testbed;
use super::policy::FixedInputAgent;
use crate::flags::configure_agent;

const DELETERS: usize = 16;

/// It is killed when it is dropped, or when the thread that started it ends.
pub struct Server {
    pub address: String,
    child: Child,
    pub options: Options,
    patience: Duration,
    folder: TempDir,
}

impl Server {
    /// It publishes the policy as model 1.
    pub fn trainer(testbed: Testbed<'_>, agents: usize) -> Result<Server> {
        // Closed connections keep their seats for a moment.
        let seats = 3 * agents + 1024;
        Server::start(testbed, &|folder| {
            let (model, store) = (folder.join("policy.onnx"), folder.join("trajectories"));
            let files = ["--watch".into(), model.into(), "--trajectories".into(), store.into()];
            [&["trainer".into(), format!("--max-clients={seats}").into()][..], &files].concat()
        })
    }

    /// Runs `rldb-net` with the `arguments` for a new folder that holds `policy.onnx`.
    pub fn start(
        testbed: Testbed<'_>,
        arguments: &dyn Fn(&Path) -> Vec<OsString>,
    ) -> Result<Server> {
        let folder = tempfile::tempdir_in(testbed.scratch)?;
        fs::write(folder.path().join("policy.onnx"), testbed.policy.edition(0))?;
        let mut command = Command::new(std::env::current_exe()?);
        let address = format!("{}://127.0.0.1:0", testbed.protocol.scheme());
        command.args(arguments(folder.path())).args(["--listen", &address, "--no-token"]);
        command.process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped());
        command.stderr(fs::File::create(folder.path().join("errors"))?);
        signals::tie_child(&mut command, signals::SIGKILL, &[]);
        let mut child = command.spawn().context("cannot start a server")?;
        let lines = child.stdout.take().into_iter().flat_map(|out| BufReader::new(out).lines());
        let mut records = lines.map_while(|line| serde_json::from_str::<Record>(&line.ok()?).ok());
        let address = records.find_map(|record| match record.body {
            Body::Listening(listening) => listening.addresses.into_iter().next(),
            _ => None,
        });
        let address = address.unwrap_or_default();
        let mut options = Options::new(&address);
        configure_agent(&mut options, &testbed.policy.backends, &testbed.policy.options);
        // Each episode is one trajectory, as the records say.
        (options.piece_bytes, options.queue_bytes) = (usize::MAX, usize::MAX);
        let server = Server { address, child, options, patience: testbed.patience, folder };
        let said = || fs::read_to_string(server.folder.path().join("errors")).unwrap_or_default();
        ensure!(!server.address.is_empty(), "a server did not start: {}", said());
        Ok(server)
    }

    pub fn runner(&self) -> Result<FixedInputAgent> {
        Ok(FixedInputAgent::new(Agent::connect(&self.options, self.patience)?, self.patience))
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
