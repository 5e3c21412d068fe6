//! A conversation with one of `rldb_gym`'s services, over a socket.
//!
//! The sources go over the same socket, so nothing is written to disk. Each message is a kind, a
//! 32-bit length and the content. `rldb_gym/_link.py` is the other side.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;

use crate::{Refusal, extras, interpreter};

const SOURCES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/rldb_gym"));

/// It first takes the current folder off the import path, where a file could hide a module of ours.
const BOOTSTRAP: &str = "import sys; sys.path[:] = filter(None, sys.path); import zlib; \
    bundle = zlib.decompress(sys.stdin.buffer.read(int(sys.argv[2]))).decode().split('\\0'); \
    SOURCES = dict(zip(bundle[::2], bundle[1::2])); \
    exec(compile(SOURCES['rldb_gym/__main__.py'], '<rldb_gym/__main__.py>', 'exec'))";

const CONTENT: u8 = 0;
const FAILURE: u8 = 1;
const STILL_WORKING: u8 = 2;

/// A limit that suits a step would be too short for importing PyTorch from a cold disk.
const LEAST_START_TIME: Duration = Duration::from_secs(120);
/// Longer than the grace that the supervisor gives.
const END_TIME: Duration = Duration::from_secs(10);

pub struct Service {
    /// Its module in `rldb_gym`.
    pub module: &'static str,
    /// What it cannot do without.
    pub package: Option<&'static str>,
    /// How messages call it.
    pub subject: &'static str,
}

/// Dropping it ends Python and every process that Python started.
pub struct Session {
    subject: &'static str,
    python: PathBuf,
    supervisor: Child,
    socket: BufReader<UnixStream>,
    limit: Option<Duration>,
    buffer: Vec<u8>,
    has_ended: bool,
}

impl Session {
    /// `timeout_s` limits the wait for each answer. Zero is no limit.
    pub fn start(service: &Service, python: Option<&Path>, timeout_s: f64) -> Result<Session> {
        let python = interpreter::choose(python, service.package);
        let (ours, theirs) = UnixStream::pair().context("cannot make a socket for Python")?;
        let supervisor = spawn(&python, service, theirs).with_context(|| {
            let remedy = match service.package {
                Some(package) => format!("run `rldb install {}`", extras::that_brings(package)),
                None => "install Python 3".to_owned(),
            };
            Refusal::Interpreter(format!(
                "{} does not start ({remedy}, or name another Python)",
                python.display()
            ))
        })?;
        let limit = Duration::try_from_secs_f64(timeout_s).ok().filter(|limit| !limit.is_zero());
        let mut session = Session {
            subject: service.subject,
            python,
            supervisor,
            socket: BufReader::with_capacity(1 << 16, ours),
            limit: None,
            buffer: SOURCES.to_vec(),
            has_ended: false,
        };
        session.set_limit(limit.map(|limit| limit.max(LEAST_START_TIME)))?;
        session.exchange()?;
        session.set_limit(limit)?;
        Ok(session)
    }

    /// After an error, Python has ended.
    pub fn call(&mut self, request: &[u8]) -> Result<&[u8]> {
        ensure!(!self.has_ended, "{} has already failed", self.subject);
        let length = u32::try_from(request.len()).context("the request to Python is over 4 GB")?;
        self.buffer.clear();
        self.buffer.push(CONTENT);
        self.buffer.extend_from_slice(&length.to_le_bytes());
        self.buffer.extend_from_slice(request);
        self.exchange()?;
        Ok(&self.buffer)
    }

    pub(crate) fn call_json(&mut self, request: &Value) -> Result<Value> {
        Ok(serde_json::from_slice(self.call(&serde_json::to_vec(request)?)?)?)
    }

    fn set_limit(&mut self, limit: Option<Duration>) -> io::Result<()> {
        self.limit = limit;
        self.socket.get_ref().set_read_timeout(limit)?;
        self.socket.get_ref().set_write_timeout(limit)
    }

    /// Sends the buffer, and leaves the answer in it.
    fn exchange(&mut self) -> Result<()> {
        let kind = self.socket.get_mut().write_all(&self.buffer).and_then(|()| self.receive());
        if let Ok(CONTENT) = kind {
            return Ok(());
        }
        let status = self.end();
        let (subject, python) = (self.subject, self.python.display());
        match (kind, status) {
            (Ok(FAILURE), _) => Err(anyhow!(String::from_utf8_lossy(&self.buffer).into_owned())),
            (Ok(_), _) => bail!(Refusal::Interpreter(format!(
                "{python} did not answer as Python does; name another"
            ))),
            (Err(error), _) if error.kind() == ErrorKind::WouldBlock => {
                bail!(Refusal::Timeout(format!(
                    "{subject} gave no answer in {} s, and was stopped; if it is only slow, allow it longer",
                    self.limit.unwrap_or_default().as_secs_f64()
                )))
            }
            (Err(_), Some(status)) => bail!("{subject} died: {python} ended with {status}"),
            (Err(error), None) => bail!("{subject} broke its connection to rldb: {error}"),
        }
    }

    fn receive(&mut self) -> io::Result<u8> {
        loop {
            let mut head = [0; 5];
            self.socket.read_exact(&mut head)?;
            let [kind, length @ ..] = head;
            if matches!(kind, CONTENT | FAILURE) {
                // The buffer grows with what arrives, since the length may be garbage.
                let length = u32::from_le_bytes(length) as usize;
                self.buffer.clear();
                while self.buffer.len() < length {
                    let start = self.buffer.len();
                    self.buffer.resize(length.min(start + (1 << 20)), 0);
                    self.socket.read_exact(&mut self.buffer[start..])?;
                }
            }
            if kind != STILL_WORKING {
                return Ok(kind);
            }
        }
    }

    /// Hangs up, at which the supervisor ends the rest. Returns its status if it went by itself.
    fn end(&mut self) -> Option<ExitStatus> {
        self.has_ended = true;
        let _ = self.socket.get_ref().shutdown(Shutdown::Both);
        let start = Instant::now();
        while start.elapsed() < END_TIME {
            match self.supervisor.try_wait() {
                Ok(None) => std::thread::sleep(Duration::from_millis(2)),
                ended => return ended.ok().flatten(),
            }
        }
        // SAFETY: it takes no pointer, and the group's id is ours until its leader is waited for.
        unsafe { libc::killpg(self.supervisor.id() as libc::pid_t, libc::SIGKILL) };
        let _ = self.supervisor.wait();
        None
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.end();
    }
}

/// Not isolated: a user's environment may need PYTHONPATH and their own packages.
fn spawn(python: &Path, service: &Service, socket: UnixStream) -> io::Result<Child> {
    let mut command = Command::new(python);
    command.args(["-B", "-u", "-c", BOOTSTRAP, service.module, &SOURCES.len().to_string()]);
    for name in ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"] {
        if std::env::var_os(name).is_none() {
            command.env(name, "1");
        }
    }
    // In a group of its own, Ctrl-C reaches it only as rldb's hang-up.
    command.stdin(OwnedFd::from(socket)).stdout(io::stderr()).process_group(0).spawn()
}

pub(crate) fn utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| format!("{}: Python needs a path in UTF-8", path.display()))
}
