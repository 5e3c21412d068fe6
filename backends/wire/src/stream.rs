//! A TCP connection with a deadline, which a peer cannot stretch by sending a byte at a time.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use socket2::{SockRef, TcpKeepalive};

use crate::Address;

/// The socket's own time-out is set again only when it is this far out, to save a system call.
const SLACK: Duration = Duration::from_millis(2);
/// A robot that loses power closes nothing. The system gives up on it after nine probes.
const PROBE_EVERY: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Stream {
    socket: TcpStream,
    deadline: Option<Instant>,
    socket_timeout: Option<Duration>,
}

impl Stream {
    /// It has no deadline yet.
    pub fn new(socket: TcpStream) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        let probes = TcpKeepalive::new().with_time(PROBE_EVERY).with_interval(PROBE_EVERY);
        SockRef::from(&socket).set_tcp_keepalive(&probes)?;
        Ok(Stream { socket, deadline: None, socket_timeout: None })
    }

    pub(crate) fn connect(address: &Address, deadline: Instant) -> Result<Stream> {
        ensure!(address.port != 0, "port 0 is for servers; give the port that the server printed");
        let mut connected = Err(io::Error::from(ErrorKind::AddrNotAvailable));
        let sockets = address.resolve()?;
        for (tried, socket) in sockets.iter().enumerate() {
            let share = (sockets.len() - tried) as u32;
            connected = connected
                .or_else(|_| TcpStream::connect_timeout(socket, time_left(deadline)? / share));
        }
        let stream = connected.and_then(Stream::new);
        let stream =
            stream.with_context(|| format!("cannot connect to {}", address.authority()))?;
        Ok(Stream { deadline: Some(deadline), ..stream })
    }

    /// Past it, reads and writes fail with `TimedOut`.
    pub(crate) fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
    }

    pub(crate) fn socket(&self) -> &TcpStream {
        &self.socket
    }

    pub(crate) fn into_socket(self) -> TcpStream {
        self.socket
    }

    fn in_time(
        &mut self,
        mut io: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let left = self.deadline.map(time_left).transpose()?;
            let is_near = match (left, self.socket_timeout) {
                (Some(left), Some(set)) => left.abs_diff(set) < SLACK,
                (left, set) => left == set,
            };
            if !is_near {
                self.socket.set_read_timeout(left)?;
                self.socket.set_write_timeout(left)?;
                self.socket_timeout = left;
            }
            match io(&self.socket) {
                Err(e) if matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                done => return done,
            }
        }
    }
}

fn time_left(deadline: Instant) -> io::Result<Duration> {
    let left = deadline.saturating_duration_since(Instant::now());
    if left < Duration::from_micros(1) { Err(ErrorKind::TimedOut.into()) } else { Ok(left) }
}

/// Whether a deadline is among the causes.
pub(crate) fn is_timeout(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == ErrorKind::TimedOut)
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|mut socket| socket.read(buffer))
    }
}

impl Write for Stream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
