//! Taking connections, each on a thread of its own, so that a slow client holds up no other.

use std::io::{Write, stderr, stdout};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rldb_record::{Body, Listening, Record, fill};
use rldb_wire::{Address, Protocol, Stream};

use crate::guard::Guard;

/// Where a server listens, and agents look for it, unless they are told.
pub fn usual_address() -> Address {
    Address::at(Protocol::Grpc, ([127, 0, 0, 1], Protocol::Grpc.default_port()).into())
}

/// A server's ports, taken but not yet answered.
pub struct Ports(Vec<Listener>);

/// Made by `Guard::bind`.
pub struct Listener {
    /// With the port that was really taken.
    pub address: Address,
    pub socket: TcpListener,
}

impl Ports {
    pub fn bind(guard: &Guard, addresses: &[Address]) -> Result<Ports> {
        let usual = addresses.is_empty().then(usual_address);
        let listeners = addresses.iter().chain(&usual).map(|address| guard.bind(address));
        listeners.collect::<Result<_>>().map(Ports)
    }

    /// Accepts until the process ends. A connection that finds no seat is closed. An error from
    /// `talk` is that client's affair, and only ends its connection.
    pub fn open(
        self,
        max_clients: usize,
        talk: impl Fn(Protocol, Stream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        allow_many_sockets();
        let addresses: Vec<String> = self.0.iter().map(|own| own.address.to_string()).collect();
        let (seats, talk) = (Seats(Arc::new(max_clients.into())), Arc::new(talk));
        self.0.into_iter().try_for_each(|listener| listener.spawn(seats.clone(), talk.clone()))?;
        announce(&addresses);
        Ok(())
    }
}

/// A gRPC connection takes four descriptors, and the usual soft limit is 1,024.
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

/// The connections that a server's listeners may still take between them.
#[derive(Clone)]
struct Seats(Arc<AtomicUsize>);

struct Seat(Seats);

impl Seats {
    fn take(&self) -> Option<Seat> {
        let free = self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |n| n.checked_sub(1));
        free.ok().map(|_| Seat(self.clone()))
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Listener {
    fn spawn(
        self,
        seats: Seats,
        talk: Arc<impl Fn(Protocol, Stream) -> Result<()> + Send + Sync + 'static>,
    ) -> Result<()> {
        let protocol = self.address.protocol;
        let mut has_warned = false;
        thread::Builder::new().spawn(move || {
            for socket in self.socket.incoming() {
                let Ok(stream) = socket.and_then(Stream::new) else {
                    // Probably out of descriptors, which trying again at once would not cure.
                    thread::sleep(Duration::from_millis(20));
                    continue;
                };
                if let Some(seat) = seats.take() {
                    let talk = talk.clone();
                    let _ =
                        thread::Builder::new().spawn(move || (talk(protocol, stream), drop(seat)));
                } else if !std::mem::replace(&mut has_warned, true) {
                    let warning = "clients are being turned away; raise --max-clients";
                    rldb_console::warn(&format!("{}: {warning}", self.address));
                }
            }
        })?;
        Ok(())
    }
}

/// Says that a server is ready: a record of kind `listening` for scripts, and a line for people.
fn announce(addresses: &[String]) {
    let listening = fill!(Listening { addresses: addresses.to_vec() });
    let record = serde_json::json!(Record::new(Body::Listening(listening.into())));
    // A server goes on when nobody reads its output.
    let _ = writeln!(stdout(), "{record}").and_then(|()| stdout().flush());
    let _ = writeln!(stderr(), "listening on {}", addresses.join(" and "));
}
