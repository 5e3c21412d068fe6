//! Where a server may listen, and whom it lets in.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rldb_wire::grpc::Status;
use rldb_wire::{Address, Token};

use crate::listen::Listener;

pub const REFUSAL: &str = "the token is missing or wrong";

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
    pub fn admits_header(&self, header: Option<&[u8]>) -> bool {
        self.admits(header.and_then(|header| header.rsplit(|&byte| byte == b' ').next()))
    }

    pub fn admit_call(&self, header: Option<&[u8]>) -> Result<(), Status> {
        self.admits_header(header).then_some(()).ok_or_else(|| Status::unauthenticated(REFUSAL))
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
    fn a_token_is_kept_out_of_the_recorded_command() {
        let arguments = ["serve", "--token", "secret", "--token=secret", "--token-file", "file"];
        let shown = without_token(arguments.map(String::from).to_vec()).join(" ");
        assert_eq!(shown, "serve --token HIDDEN --token=HIDDEN --token-file file");
    }
}
