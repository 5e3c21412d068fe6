//! A trainer on ZeroMQ that does only what a test tells it to.

use std::net::TcpListener;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use prost::Message;
use rldb_agent::{Event, Options, Result};
use rldb_tensor::{DataType, Tensor};
use rldb_wire::Stream;
use rldb_wire::training::{Model, Outcome, Receipt, Rejection, Trajectory};
use rldb_wire::zmq::{Connection, SocketType};

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Dropping it closes its connection with no answer.
pub struct Upload {
    pub trajectory: Trajectory,
    answer: Sender<Receipt>,
}

impl Upload {
    pub fn answer(&self, sequence: u64, outcome: Outcome) {
        let receipt = Receipt { sequence, outcome: outcome.into(), reason: "fake".into() };
        self.answer.send(receipt).unwrap();
    }

    pub fn shape(&self, name: &str) -> &[u64] {
        &self.trajectory.arrays.iter().find(|array| array.name == name).expect(name).shape
    }

    pub fn values(&self, name: &str) -> Vec<f64> {
        let array = self.trajectory.arrays.iter().find(|array| array.name == name).expect(name);
        let shape = array.shape.iter().map(|&length| length as usize).collect();
        let data_type = DataType::from_numpy_code(&array.dtype).unwrap();
        Tensor::from_bytes(data_type, shape, array.data.to_vec()).unwrap().to_f64()
    }
}

pub struct FakeTrainer {
    pub options: Options,
    pub events: Receiver<Event>,
    pub rejections: Receiver<Rejection>,
    pub models: Sender<Model>,
    uploads: Receiver<Upload>,
}

impl FakeTrainer {
    pub fn start() -> FakeTrainer {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut options = Options::new(format!("zmq://{}", listener.local_addr().unwrap()));
        let ((said, events), (uploaded, uploads)) = (channel(), channel());
        let ((rejected, rejections), (models, to_push)) = (channel(), channel());
        options.on_event = Arc::new(move |event| drop(said.send(event.clone())));
        let shared = Arc::new((uploaded, rejected, Mutex::new(to_push)));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || talk(Stream::new(socket)?, &shared));
            }
        });
        FakeTrainer { options, events, rejections, models, uploads }
    }

    pub fn publish(&self, version: u64, onnx: Vec<u8>) {
        let sha256 = rldb_wire::training::sha256(&onnx);
        self.models.send(Model { version, sha256, onnx: onnx.into() }).unwrap();
    }

    pub fn next_upload(&self) -> Upload {
        self.uploads.recv_timeout(PATIENCE).unwrap()
    }

    pub fn store(&self) -> Upload {
        let upload = self.next_upload();
        upload.answer(upload.trajectory.sequence, Outcome::Stored);
        upload
    }
}

type Shared = (Sender<Upload>, Sender<Rejection>, Mutex<Receiver<Model>>);

fn talk(stream: Stream, (uploaded, rejected, models): &Shared) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    let mut peer = Connection::accept(stream, SocketType::Router, 1 << 20, deadline)?;
    loop {
        let frames = peer.receive(None)?;
        let reply = match &frames[0][..] {
            b"Upload" => {
                let (answer, receipt) = channel();
                let _ =
                    uploaded.send(Upload { trajectory: Trajectory::decode(&*frames[2])?, answer });
                receipt.recv()?.encode_to_vec()
            }
            b"Reject" => {
                let rejection = Rejection::decode(&*frames[2])?;
                let receipt = Receipt { sequence: rejection.version, ..Receipt::default() };
                rejected.send(rejection)?;
                receipt.encode_to_vec()
            }
            // One model for each subscription, so that none goes to a connection that was closed.
            _ => {
                let model = models.lock().unwrap().recv()?;
                return peer.send(vec!["ok".into(), model.encode_to_vec().into()], deadline);
            }
        };
        peer.send(vec!["ok".into(), reply.into()], deadline)?;
    }
}
