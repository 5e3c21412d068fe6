//! The parent's end of a worker.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, fmt};

use anyhow::{Context, Error, Result, anyhow};

use super::protocol::{self, Attachments, Reply, Request};
use crate::interrupt;

/// How long a worker gets to unload its model and leave.
const GRACE: Duration = Duration::from_secs(2);

/// The worker crashed or hung, which is an error even where declining a model is not.
#[derive(Debug)]
pub struct Lost(String);

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Lost {}

pub struct Worker {
    child: Child,
    socket: UnixStream,
    timeout: Duration,
}

impl Worker {
    /// `RLDB_LAUNCHER` may name a program to start it with, such as `qemu-aarch64 -cpu cortex-a57`.
    pub fn start(timeout: Duration) -> Result<Worker> {
        interrupt::stop_if_asked();
        let (socket, theirs) = UnixStream::pair()?;
        let launcher = env::var("RLDB_LAUNCHER").unwrap_or_default();
        let mut words: Vec<_> = launcher.split_whitespace().map(Into::into).collect();
        words.push(env::current_exe()?.into_os_string());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(super::COMMAND).env("ORT_DISABLE_TELEMETRY", "1");
        // CUDA then numbers the GPUs as NVML does, so that the monitor watches the one in use.
        command.env(
            "CUDA_DEVICE_ORDER",
            env::var_os("CUDA_DEVICE_ORDER").unwrap_or("PCI_BUS_ID".into()),
        );
        // Whatever a backend prints must not end up among the records.
        command.stdin(OwnedFd::from(theirs)).stdout(io::stderr());
        let child =
            command.spawn().with_context(|| format!("cannot start {}", words[0].display()))?;
        let mut worker = Worker { child, socket, timeout };
        worker.set_timeout(timeout)?;
        Ok(worker)
    }

    pub fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
        self.timeout = timeout;
        self.socket.set_read_timeout(Some(timeout))?;
        Ok(self.socket.set_write_timeout(Some(timeout))?)
    }

    /// Lets it start to leave, so that several can do so at once.
    pub fn hang_up(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn ask(
        &mut self,
        request: &Request,
        attachments: &[&[u8]],
    ) -> Result<(Reply, Attachments)> {
        self.ask_watching(request, attachments, |_, _| true)
    }

    /// `watch` is given each reply before the last, and says whether the worker is still getting
    /// on.
    pub fn ask_watching(
        &mut self,
        request: &Request,
        attachments: &[&[u8]],
        mut watch: impl FnMut(&Reply, &Attachments) -> bool,
    ) -> Result<(Reply, Attachments)> {
        self.send(request, attachments)?;
        self.receive_watching(request, &mut watch)
    }

    pub fn send(&mut self, request: &Request, attachments: &[&[u8]]) -> Result<()> {
        protocol::send(&self.socket, request, attachments).map_err(|e| self.lose(request, e.kind()))
    }

    /// The reply to a `request` that has been sent.
    pub fn receive(&mut self, request: &Request) -> Result<(Reply, Attachments)> {
        self.receive_watching(request, &mut |_, _| true)
    }

    fn receive_watching(
        &mut self,
        request: &Request,
        watch: &mut dyn FnMut(&Reply, &Attachments) -> bool,
    ) -> Result<(Reply, Attachments)> {
        loop {
            match protocol::receive(&self.socket).map_err(|e| self.lose(request, e.kind()))? {
                (Reply::Failed(message), _) => return Err(anyhow!(message)),
                (reply @ (Reply::Working(_) | Reply::Ticks), attached) => {
                    if !watch(&reply, &attached) {
                        return Err(self.lose(request, ErrorKind::TimedOut));
                    }
                }
                last => return Ok(last),
            }
        }
    }

    fn lose(&mut self, request: &Request, cause: ErrorKind) -> Error {
        let doing = match request {
            Request::Open { .. } => "starting",
            Request::Load { .. } | Request::Bind { .. } => "loading the model",
            Request::Compile { .. } => "building the model",
            _ => "running the model",
        };
        if matches!(cause, ErrorKind::WouldBlock | ErrorKind::TimedOut) {
            self.stop(Duration::ZERO);
            return Error::new(Lost(format!(
                "the backend gave no sign of life for {} s while {doing}, and was stopped; if it \
                 is merely slow, raise --timeout",
                self.timeout.as_secs_f64()
            )));
        }
        let ending =
            self.stop(GRACE).map_or("it stopped answering".to_owned(), |end| end.to_string());
        Error::new(Lost(format!(
            "the backend crashed while {doing} ({ending}); use another backend, check that there \
             is memory enough, or report this to the backend's authors"
        )))
    }

    /// Returns how the worker ended, if it did so by itself.
    fn stop(&mut self, grace: Duration) -> Option<ExitStatus> {
        self.hang_up();
        let began = Instant::now();
        while began.elapsed() < grace {
            if let Ok(Some(status)) = self.child.try_wait() {
                return Some(status);
            }
            std::thread::sleep(Duration::from_micros(500));
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        None
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.stop(GRACE);
    }
}
