//! Taking connections, each on a thread of its own, so that a slow client holds up no other.

use std::io::{Write, stderr, stdout};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rldb_wire::{Address, Stream};

/// Made by `Guard::bind`.
pub struct Listener {
    /// With the port that was really taken.
    pub address: Address,
    pub socket: TcpListener,
}

/// The connections that a server's listeners may still take between them.
#[derive(Clone)]
pub struct Seats(Arc<AtomicUsize>);

struct Seat(Seats);

impl Seats {
    pub fn new(count: usize) -> Seats {
        // A gRPC connection takes four descriptors, and the usual soft limit is 1,024.
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls only use `limit`, which outlives them.
        unsafe {
            if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
                limit.rlim_cur = limit.rlim_max;
                libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
            }
        }
        Seats(Arc::new(count.into()))
    }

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
    /// Accepts until the process ends. A connection that finds no seat is closed. An error from
    /// `talk` is that client's affair, and only ends its connection.
    pub fn spawn(
        self,
        seats: Seats,
        talk: impl Fn(Stream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let talk = Arc::new(talk);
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
                    let _ = thread::Builder::new().spawn(move || (talk(stream), drop(seat)));
                } else if !std::mem::replace(&mut has_warned, true) {
                    let warning = "clients are being turned away; raise --max-clients";
                    warn(&format!("{}: {warning}", self.address));
                }
            }
        })?;
        Ok(())
    }
}

pub fn warn(text: &str) {
    let _ = writeln!(stderr(), "warning: {}", text.replace(char::is_control, " "));
}

/// Says that a server is ready: a record of kind `listening` for scripts, and a line for people.
pub fn announce(addresses: &[Address]) {
    let addresses: Vec<String> = addresses.iter().map(Address::to_string).collect();
    let schema = rldb_record::SCHEMA;
    let record =
        serde_json::json!({ "schema": schema, "kind": "listening", "addresses": addresses });
    // A server goes on when nobody reads its output.
    let _ = writeln!(stdout(), "{record}").and_then(|()| stdout().flush());
    let _ = writeln!(stderr(), "listening on {}", addresses.join(" and "));
}
