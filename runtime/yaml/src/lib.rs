//! YAML as plain data, with the line of each value. A Python tag is never acted on.
//!
//! Internal to rldb. Scalars, merges and aliases read as they do in PyYAML, which wrote most of the
//! files that rldb meets.

mod parse;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, ensure};
pub use parse::parse;

/// Counted in bytes of text, and once more for an anchor and for each use of it.
const MAX_SIZE: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    /// From 1. The value of a key has the key's line, which is where a reader looks for it.
    pub line: usize,
    pub value: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(i64),
    Real(f64),
    /// A `!!python/name:` tag is the name's text.
    Text(String),
    List(Vec<Node>),
    /// In the file's order. A key that is written twice is here twice, and merged keys come last.
    Map(Vec<(String, Node)>),
}

impl Node {
    /// As in PyYAML, the last of a repeated key counts.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.as_map()?.iter().rfind(|(own, _)| own == key).map(|(_, node)| node)
    }

    pub fn as_map(&self) -> Option<&[(String, Node)]> {
        if let Value::Map(entries) = &self.value { Some(entries) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Node]> {
        if let Value::List(items) = &self.value { Some(items) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self.value {
            Value::Integer(integer) => Some(integer as f64),
            Value::Real(real) => Some(real),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        self.value == Value::Null
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    text_from(&mut File::open(path)?)
}

/// As [`read_text`], for a file that is open or has been read.
pub fn text_from(file: &mut dyn Read) -> Result<String> {
    // A pipe has no size to ask for, so one byte more than the limit is read.
    let mut file = file.take(MAX_SIZE as u64 + 1);
    let text = io::read_to_string(rldb_console::text(&mut file))?;
    ensure!(file.limit() > 0, "it is over the limit of 1 MB");
    // The parser would take a zero for the end of the file.
    ensure!(!text.contains('\0'), "it is damaged, or UTF-16 without a byte order mark");
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        let text = "\u{feff}normalize: true";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read_text(file.path()).unwrap(), "normalize: true");
        }
    }
}
