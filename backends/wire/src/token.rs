use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use subtle::ConstantTimeEq;

/// A shared secret. It has no `Display`, and `Debug` hides it.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn new(text: &str) -> Result<Token> {
        let text = text.trim_start_matches('\u{feff}').trim();
        ensure!(!text.is_empty(), "the token is empty; give the secret itself");
        // It has to fit in a header.
        let fits = (1..=4096).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_graphic());
        ensure!(fits, "a token must be 1 to 4096 ASCII letters, digits or signs, with no space");
        Ok(Token(text.to_owned()))
    }

    /// From `file`, or else from `RLDB_TOKEN`.
    pub fn find(file: Option<&Path>) -> Result<Option<Token>> {
        if let Some(file) = file {
            let text = File::open(file).and_then(|file| io::read_to_string(file.take(1 << 16)));
            let token = text.map_err(Into::into).and_then(|text| Token::new(&text).map(Some));
            return token.with_context(|| format!("cannot read a token from {}", file.display()));
        }
        // An empty one is refused too. It is what a script sets when its secret has gone missing.
        let token = std::env::var_os("RLDB_TOKEN").map(|text| Token::new(&text.to_string_lossy()));
        token.transpose().context("cannot use RLDB_TOKEN (unset it to go without a token)")
    }

    /// Takes the same time wherever the two differ.
    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }

    /// For the wire alone.
    pub fn secret(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(hidden)")
    }
}
