use std::fmt;
use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use anyhow::{Context, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    Zmq,
    WebSocket,
}

impl Protocol {
    pub const ALL: [Protocol; 3] = [Protocol::Grpc, Protocol::Zmq, Protocol::WebSocket];

    pub fn scheme(self) -> &'static str {
        match self {
            Protocol::Grpc => "grpc",
            Protocol::Zmq => "zmq",
            Protocol::WebSocket => "ws",
        }
    }

    /// Those of Triton, GR00T and openpi.
    pub fn default_port(self) -> u16 {
        match self {
            Protocol::Grpc => 8001,
            Protocol::Zmq => 5555,
            Protocol::WebSocket => 8000,
        }
    }
}

/// `SCHEME://HOST:PORT/PATH`. Only the scheme is needed; no host means loopback.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub protocol: Protocol,
    /// An IPv6 address has no brackets here.
    pub host: String,
    /// 0 lets a server take any free port.
    pub port: u16,
    /// Without its first slash.
    pub path: String,
}

impl Address {
    pub fn at(protocol: Protocol, socket: SocketAddr) -> Address {
        Address { protocol, host: socket.ip().to_string(), port: socket.port(), path: "".into() }
    }

    /// `HOST:PORT`, as a URL has it.
    pub fn authority(&self) -> String {
        let Address { host, port, .. } = self;
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
    }

    pub fn resolve(&self) -> Result<Vec<SocketAddr>> {
        let sockets = (self.host.as_str(), self.port).to_socket_addrs();
        Ok(sockets.with_context(|| format!("cannot find the host {}", self.host))?.collect())
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        // Errors and records show an address, and a parameter of any name may be a secret.
        if text.contains(['@', '?', '#', '=']) {
            return Err("an address takes no user and no parameter (@, ?, # or =), since it is \
                        recorded; put the token in RLDB_TOKEN"
                .into());
        }
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let protocol = Protocol::ALL.into_iter().find(|known| known.scheme() == scheme);
        let protocol = protocol.ok_or("expected grpc://HOST:PORT, or the same with zmq or ws")?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (host, port) = match authority.strip_prefix('[').map(|rest| rest.split_once(']')) {
            Some(Some((host, port))) if host.parse::<Ipv6Addr>().is_ok() => (host, port),
            None if authority.matches(':').count() < 2 => {
                authority.split_at(authority.find(':').unwrap_or(authority.len()))
            }
            _ => return Err(format!("expected an IPv6 address as in {scheme}://[::1]:9000")),
        };
        let port = match port {
            "" => Some(protocol.default_port()),
            _ => port.strip_prefix(':').and_then(|port| port.parse().ok()),
        };
        let host = match host {
            "" => "127.0.0.1",
            "*" => "0.0.0.0",
            _ => host,
        };
        let port = port.ok_or("expected a port from 0 to 65535")?;
        Ok(Address { protocol, host: host.into(), port, path: path.into() })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.path.is_empty() { "" } else { "/" };
        write!(f, "{}://{}{slash}{}", self.protocol.scheme(), self.authority(), self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_address_leaves_out_takes_its_default() {
        for (typed, meant) in [
            ("grpc://", "grpc://127.0.0.1:8001"),
            ("grpc://robot/walker/3", "grpc://robot:8001/walker/3"),
            ("zmq://:0", "zmq://127.0.0.1:0"),
            ("zmq://*", "zmq://0.0.0.0:5555"),
            ("ws://[::1]", "ws://[::1]:8000"),
            ("ws://[::1]:9/", "ws://[::1]:9"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_bad_address_is_told_what_would_do() {
        for (typed, advice) in [
            ("tcp://robot:1", "grpc://HOST:PORT"),
            ("robot:1", "grpc://HOST:PORT"),
            ("ws://::1", "[::1]"),
            ("ws://[::1", "[::1]"),
            ("ws://robot:65536", "port"),
            ("ws://[::1]9", "port"),
            ("ws://me:secret@robot", "RLDB_TOKEN"),
            ("ws://me:secret/2@robot", "RLDB_TOKEN"),
            ("ws://robot/?token=secret", "RLDB_TOKEN"),
            ("zmq://robot?secret", "RLDB_TOKEN"),
            ("grpc://robot/walker#secret", "RLDB_TOKEN"),
            ("ws://robot/;key=secret", "RLDB_TOKEN"),
        ] {
            let error = typed.parse::<Address>().unwrap_err();
            assert!(error.contains(advice) && !error.contains("secret"), "{typed}: {error}");
        }
    }
}
