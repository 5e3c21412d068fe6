//! Where a server may listen, and whom it lets in.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_wire::grpc::Status;
use rldb_wire::websocket::{Denial, Handshake};
use rldb_wire::{Address, Token};

use crate::listen::Listener;

pub const REFUSAL: &str = "the token is missing or wrong";
const NO_PAGES: &str = "a server with no token refuses what may be a web page; send no Origin \
                        header, or give the server a token";

#[derive(Clone, Debug)]
pub struct Guard {
    token: Option<Token>,
    may_go_without: bool,
}

impl Guard {
    /// From `--token`, `--token-file` and `--no-token`. With none of them, `RLDB_TOKEN` counts.
    pub fn new(token: Option<&str>, token_file: Option<&Path>, no_token: bool) -> Result<Guard> {
        let token = match (token, token_file, no_token) {
            (Some(text), None, false) => Some(Token::new(text)?),
            (None, file, false) => Token::find(file)?,
            (None, None, true) => None,
            _ => bail!("give only one of --token, --token-file and --no-token"),
        };
        Ok(Guard { token, may_go_without: no_token })
    }

    pub fn bind(&self, address: &Address) -> Result<Listener> {
        ensure!(address.path.is_empty(), "a server's address has no path; shorten {address}");
        // The name is looked up once, so that what is bound is what was checked.
        let sockets = address.resolve()?;
        self.permit(address, &sockets)?;
        let socket = TcpListener::bind(&sockets[..]);
        let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Listener { address: Address::at(address.protocol, socket.local_addr()?), socket })
    }

    fn permit(&self, address: &Address, sockets: &[SocketAddr]) -> Result<()> {
        let is_local = sockets.iter().all(|socket| socket.ip().to_canonical().is_loopback());
        ensure!(
            is_local || self.token.is_some() || self.may_go_without,
            "other machines can reach {address}; set RLDB_TOKEN or --token-file, or let anyone in \
             with --no-token"
        );
        Ok(())
    }

    pub fn admits(&self, offered: Option<&[u8]>) -> bool {
        self.token.as_ref().is_none_or(|token| token.matches(offered.unwrap_or_default()))
    }

    /// Takes an `Authorization` header: `Bearer TOKEN`, or openpi's `Api-Key TOKEN`.
    fn admits_header(&self, header: Option<&[u8]>) -> bool {
        self.admits(header.and_then(|header| header.rsplit(|&byte| byte == b' ').next()))
    }

    pub fn admit_call(&self, header: Option<&[u8]>) -> Result<(), Status> {
        self.admits_header(header).then_some(()).ok_or_else(|| Status::unauthenticated(REFUSAL))
    }

    /// A browser lets any page open a WebSocket, even to loopback, but names the page in `Origin`.
    /// A page cannot send the token's header, so a server that has a token need not look.
    pub fn admit_websocket(&self, handshake: &Handshake<'_>) -> Result<(), Denial> {
        if !self.admits_header(handshake.authorization) {
            return Err(Denial::Unauthorized(REFUSAL));
        }
        let is_program = |origin| self.is_own_origin(origin, handshake.host.unwrap_or_default());
        let is_admitted = self.token.is_some() || handshake.origin.is_none_or(is_program);
        is_admitted.then_some(()).ok_or(Denial::Forbidden(NO_PAGES))
    }

    /// Some libraries, such as Python's websocket-client, give the server's own address as their
    /// origin. No page comes from there, unless a site points its own name at this machine (DNS
    /// rebinding). So the name must be one that no site can have.
    fn is_own_origin(&self, origin: &[u8], host: &[u8]) -> bool {
        let [origin, host] =
            [origin, host].map(|text| String::from_utf8_lossy(text).to_lowercase());
        let Ok(Address { host: name, .. }) = format!("ws://{host}").parse() else { return false };
        // These are given out by the local network, which `--no-token` trusts.
        let is_local_name = !name.contains('.') || name.ends_with(".local");
        let is_safe_name = name == "localhost"
            || name.parse::<IpAddr>().is_ok()
            || (self.may_go_without && is_local_name);
        is_safe_name && ["http", "ws"].iter().any(|scheme| origin == format!("{scheme}://{host}"))
    }
}

/// The command line as a record may show it.
pub fn without_token(mut arguments: Vec<String>) -> Vec<String> {
    let mut is_value = false;
    for argument in &mut arguments {
        if std::mem::replace(&mut is_value, argument == "--token") {
            *argument = "HIDDEN".to_owned();
        } else if argument.starts_with("--token=") {
            *argument = "--token=HIDDEN".to_owned();
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn permits(token: Option<&str>, may_go_without: bool, address: &str) -> bool {
        let guard = Guard { token: token.map(|text| Token::new(text).unwrap()), may_go_without };
        let address: Address = address.parse().unwrap();
        guard.permit(&address, &address.resolve().unwrap()).is_ok()
    }

    #[test]
    fn only_loopback_needs_neither_a_token_nor_the_flag() {
        for local in ["ws://", "ws://127.0.0.2", "ws://[::1]", "ws://[::ffff:127.0.0.1]"] {
            assert!(permits(None, false, local), "{local}");
        }
        for open in ["ws://*", "ws://0.0.0.0", "ws://[::]", "ws://192.0.2.1"] {
            assert!(!permits(None, false, open), "{open}");
            assert!(permits(Some("secret"), false, open) && permits(None, true, open), "{open}");
        }
    }

    #[test]
    fn only_the_whole_token_admits() {
        let guard = Guard::new(Some("secret"), None, false).unwrap();
        assert!(guard.admits(Some(b"secret")) && guard.admits_header(Some(b"Api-Key secret")));
        for offered in [None, Some(&b""[..]), Some(b"secre"), Some(b"secrets"), Some(b"Secret")] {
            assert!(!guard.admits(offered));
        }
    }

    #[test]
    fn without_a_token_only_the_servers_own_origin_is_let_in() {
        let admits = |token: Option<&str>, may_go_without, origin: &str, host: &str| {
            let guard =
                Guard { token: token.map(|text| Token::new(text).unwrap()), may_go_without };
            let [origin, host] = [origin, host].map(|text| Some(text.as_bytes()));
            let authorization = token.map(str::as_bytes);
            guard.admit_websocket(&Handshake { authorization, origin, host }).is_ok()
        };
        for host in ["127.0.0.1:8000", "LocalHost:8000", "[::1]:8000", "192.0.2.1"] {
            assert!(admits(None, false, &format!("http://{host}"), host), "{host}");
            assert!(admits(None, false, &format!("ws://{host}"), host), "{host}");
        }
        for host in ["robot:8000", "robot.local:8000"] {
            let origin = format!("http://{host}");
            assert!(admits(None, true, &origin, host) && !admits(None, false, &origin, host));
        }
        for (page, host) in [
            ("https://example.org", "127.0.0.1:8000"),
            ("null", "127.0.0.1:8000"),
            ("", "127.0.0.1:8000"),
            ("http://127.0.0.1:3000", "127.0.0.1:8000"),
            ("https://127.0.0.1", "127.0.0.1"),
            ("http://rebound.example.org:8000", "rebound.example.org:8000"),
            ("http://localhost.example.org:8000", "localhost.example.org:8000"),
        ] {
            assert!(!admits(None, false, page, host) && !admits(None, true, page, host), "{page}");
            assert!(admits(Some("secret"), false, page, host), "{page}");
        }
    }

    #[test]
    fn a_token_is_kept_out_of_the_recorded_command() {
        let arguments = ["serve", "--token", "secret", "--token=secret", "--token-file", "file"];
        let shown = without_token(arguments.map(String::from).to_vec()).join(" ");
        assert_eq!(shown, "serve --token HIDDEN --token=HIDDEN --token-file file");
    }
}
