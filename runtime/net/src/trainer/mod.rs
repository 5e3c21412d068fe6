//! `rldb-net trainer`: stores agents' trajectories, and publishes the models that a learner writes.

mod board;
mod grpc;
mod service;
mod store;
mod watcher;
mod zmq;

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use rldb_jobs::Job;
use rldb_record::{Body, ModelId, Network, fill};
use rldb_wire::training::ModelQuery;
use rldb_wire::{Address, Protocol, limits};
use socket2::{SockRef, TcpKeepalive};
pub use store::file_name;

use self::board::Board;
use self::service::{News, Service};
use self::store::Store;
use self::watcher::Watcher;
use crate::guard::Guard;
use crate::listen::{Seats, announce};
use crate::{stop, values};

const PROBE_EVERY: Duration = Duration::from_secs(15);
/// A ZeroMQ connection that says nothing, or reads nothing, for this long is closed.
const IDLE: Duration = Duration::from_secs(300);

fn longest_wait(query: &ModelQuery) -> Duration {
    Duration::from_millis(query.wait_ms.min(30_000).into())
}

/// Store agents' trajectories as .npz files, and send them each model that a learner writes.
#[derive(argh::FromArgs)]
#[argh(subcommand, name = "trainer", help_triggers("-h", "--help"))]
#[argh(example = "{command_name} --trajectories episodes --watch policy.onnx --listen zmq://:5555")]
pub struct Trainer {
    /// the folder for trajectories, which a learner may empty (default trajectories)
    #[argh(option, arg_name = "folder", default = "\"trajectories\".into()")]
    trajectories: PathBuf,

    /// where the learner writes each model: ONNX, an SB3 zip or a .d3 (default policy.onnx)
    #[argh(option, arg_name = "file", default = "\"policy.onnx\".into()")]
    watch: PathBuf,

    /// import a zip or a .d3 with its action noise, for agents that sample continuous actions
    #[argh(switch)]
    stochastic: bool,

    /// grpc://HOST:PORT or zmq://; no host is loopback, and port 0 any free one; repeatable
    /// (default grpc://127.0.0.1:8001)
    #[argh(option, arg_name = "address")]
    listen: Vec<Address>,

    /// what agents must send; other users can see it here (default: RLDB_TOKEN)
    #[argh(option, arg_name = "text")]
    token: Option<String>,

    /// a file that holds the token
    #[argh(option, arg_name = "file")]
    token_file: Option<PathBuf>,

    /// let anyone in, even on an address that other machines can reach
    #[argh(switch)]
    no_token: bool,

    /// the most connections at once, of which an agent has two (default 256)
    #[argh(option, arg_name = "n", default = "limits::CLIENTS", from_str_fn(values::size))]
    max_clients: usize,
}

impl Trainer {
    pub fn run(mut self, job: &mut Job) -> Result<()> {
        if self.listen.is_empty() {
            self.listen.extend("grpc://".parse());
        }
        let is_known = self.listen.iter().all(|address| address.protocol != Protocol::WebSocket);
        ensure!(is_known, "a trainer listens on grpc:// and zmq://, not ws://");
        let watched = self.watch.display().to_string();
        ensure!(!self.watch.is_dir(), "{watched} is a folder; --watch names the model's file");
        let guard = Guard::new(self.token.as_deref(), self.token_file.as_deref(), self.no_token)?;
        let listeners = self.listen.iter().map(|address| guard.bind(address));
        let listeners = listeners.collect::<Result<Vec<_>>>()?;
        let store = Store::open(&self.trajectories)?;
        let (teller, news) = mpsc::sync_channel(1024);
        let service =
            Arc::new(Service::new(guard, store, Board::open(&self.trajectories)?, teller));

        stop::catch();
        let import = rldb_import::Options { stochastic: self.stochastic, ..Default::default() };
        let mut watcher = Watcher::new(self.watch.clone(), import, service.clone());
        watcher.look();
        thread::Builder::new().spawn(move || watcher.run())?;
        let addresses: Vec<Address> = listeners.iter().map(|l| l.address.clone()).collect();
        let seats = Seats::new(self.max_clients);
        for listener in listeners {
            let (service, protocol) = (service.clone(), listener.address.protocol);
            listener.spawn(seats.clone(), move |stream| {
                // A robot that loses power closes nothing, and would keep its seats for good.
                let probes = TcpKeepalive::new().with_time(PROBE_EVERY).with_interval(PROBE_EVERY);
                SockRef::from(stream.socket()).set_tcp_keepalive(&probes)?;
                match protocol {
                    Protocol::Grpc => grpc::talk(stream, &service),
                    _ => zmq::talk(stream, &service),
                }
            })?;
        }
        announce(&addresses);
        if !self.watch.exists() {
            job.warn(&format!("there is no {watched} yet; it is published when it appears"));
        }

        while !stop::is_asked() {
            news.recv_timeout(Duration::from_millis(50)).map_or(Ok(()), |n| self.report(job, n))?;
        }
        news.try_iter().take(1024).try_for_each(|news| self.report(job, news))?;
        let model_version = Some(service.board.latest().version);
        let summary =
            fill!(Network { what: "trainer".into(), model_version, counts: service.counts() });
        job.emit_live(&job.record(Body::Network(summary.into())), &|| {
            let counts = service.counts();
            format!("stored {} trajectories", counts["stored"])
        })
    }

    fn report(&self, job: &mut Job, news: News) -> Result<()> {
        let path = self.watch.display().to_string();
        let (mut network, mut model) = (Network::default(), None);
        let (what, line) = match news {
            News::Published { version, sha256, size_bytes } => {
                let line = format!("published {path} as model {version}");
                let (sha256, size_bytes) = (Some(sha256), Some(size_bytes));
                model = Some(fill!(ModelId { path, sha256, size_bytes }));
                network.model_version = Some(version);
                ("published", line)
            }
            News::Rejected(rejection) => {
                let (agent, version, reason) =
                    (rejection.agent, rejection.version, rejection.reason);
                let line = format!("agent {agent} rejected model {version}: {reason}");
                (network.agent, network.model_version) = (Some(agent), Some(version));
                ("rejected", line)
            }
            News::Withheld(reason) => {
                ("withheld", format!("{path} was rejected, and not published: {reason}"))
            }
            News::Doubt(doubt) => {
                job.warn(&format!("{path}: {doubt}"));
                return Ok(());
            }
            News::CannotStore(reason) => {
                let folder = self.trajectories.display();
                ("refusing", format!("cannot store in {folder}, so uploads are refused: {reason}"))
            }
        };
        let is_trouble = model.is_none();
        if is_trouble {
            job.warn(&line);
        }
        (network.what, network.reason) = (what.to_owned(), is_trouble.then(|| line.clone()));
        let mut record = job.record(Body::Network(network.into()));
        record.model = model;
        job.emit_live(&record, &|| if is_trouble { what.to_owned() } else { line.clone() })
    }
}
